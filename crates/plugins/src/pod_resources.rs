//! The PodResources socket, where monitoring agents and network plugins learn which container has which device.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::path::Path;
use std::sync::Arc;

use coracle_grpc::{Method, Routes, Status};

use crate::devices::DevicePlugins;
use crate::devices::protocol::{self as plugin, CdiDevice};
use crate::{dra, listen};

pub const LIST: Method<(), PodList> = Method::new("/v1.PodResourcesLister/List");
pub const GET: Method<PodName, OnePod> = Method::new("/v1.PodResourcesLister/Get");
pub const ALLOCATABLE: Method<(), Allocatable> = Method::new("/v1.PodResourcesLister/GetAllocatableResources");

/// `pods` gives those that have not ended.
pub async fn serve(
    kubelet_folder: &Path,
    plugins: Arc<DevicePlugins>,
    pods: impl Fn() -> Vec<Pod> + Clone + Send + Sync + 'static,
) -> io::Result<Infallible> {
    let all = pods.clone();
    let get = move |PodName { name, namespace }| {
        let pod = all().into_iter().find(|pod| pod.name == name && pod.namespace == namespace);
        let missing = || Status::not_found(format!("pod {name} in namespace {namespace} not found"));
        ready(pod.map(|pod| OnePod { pod: Some(pod) }).ok_or_else(missing))
    };
    let allocatable =
        move |()| ready(Ok(Allocatable { devices: plugins.allocatable().into_iter().map(Into::into).collect() }));
    let routes = Routes::default().unary(&LIST, move |()| ready(Ok(PodList { pods: pods() })));
    let listener = listen(&kubelet_folder.join("pod-resources/kubelet.sock"))?;
    routes.unary(&GET, get).unary(&ALLOCATABLE, allocatable).serve(listener).await
}

#[derive(Clone, prost::Message)]
pub struct PodName {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
}

#[derive(Clone, prost::Message)]
pub struct PodList {
    #[prost(message, repeated, tag = "1")]
    pub pods: Vec<Pod>,
}

#[derive(Clone, prost::Message)]
pub struct OnePod {
    #[prost(message, optional, tag = "1")]
    pub pod: Option<Pod>,
}

#[derive(Clone, prost::Message)]
pub struct Allocatable {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Devices>,
}

#[derive(Clone, prost::Message)]
pub struct Pod {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(message, repeated, tag = "3")]
    pub containers: Vec<Container>,
}

#[derive(Clone, prost::Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub devices: Vec<Devices>,
    #[prost(message, repeated, tag = "5")]
    pub claims: Vec<Claim>,
}

#[derive(Clone, prost::Message)]
pub struct Devices {
    #[prost(string, tag = "1")]
    pub resource: String,
    #[prost(string, repeated, tag = "2")]
    pub ids: Vec<String>,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub topology: Option<Vec<u8>>,
}

#[derive(Clone, prost::Message)]
pub struct Claim {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(message, repeated, tag = "4")]
    pub devices: Vec<ClaimedDevice>,
}

#[derive(Clone, prost::Message)]
pub struct ClaimedDevice {
    #[prost(message, repeated, tag = "1")]
    pub cdi_devices: Vec<CdiDevice>,
    #[prost(string, tag = "2")]
    pub driver: String,
    #[prost(string, tag = "3")]
    pub pool: String,
    #[prost(string, tag = "4")]
    pub name: String,
}

impl From<(String, plugin::Device)> for Devices {
    fn from((resource, device): (String, plugin::Device)) -> Self {
        Self { resource, ids: vec![device.id], topology: device.topology }
    }
}

impl From<(String, dra::protocol::Device)> for ClaimedDevice {
    fn from((driver, device): (String, dra::protocol::Device)) -> Self {
        let cdi_devices = device.cdi_names.into_iter().map(|name| CdiDevice { name }).collect();
        Self { cdi_devices, driver, pool: device.pool, name: device.name }
    }
}
