//! Version `v1beta1` of the protocol between a node and a device plugin.

use std::collections::BTreeMap;

use coracle_grpc::Method;

pub const VERSION: &str = "v1beta1";
pub const HEALTHY: &str = "Healthy";

/// The one call that the plugin makes. The node makes the others.
pub const REGISTER: Method<Registration, ()> = Method::new("/v1beta1.Registration/Register");
pub const OPTIONS: Method<(), Options> = Method::new("/v1beta1.DevicePlugin/GetDevicePluginOptions");
pub const LIST_AND_WATCH: Method<(), DeviceList> = Method::new("/v1beta1.DevicePlugin/ListAndWatch");
pub const PREFER: Method<Choices, IdLists> = Method::new("/v1beta1.DevicePlugin/GetPreferredAllocation");
pub const ALLOCATE: Method<IdLists, Allocations> = Method::new("/v1beta1.DevicePlugin/Allocate");
pub const PRE_START: Method<Ids, ()> = Method::new("/v1beta1.DevicePlugin/PreStartContainer");

#[derive(Clone, prost::Message)]
pub struct Registration {
    #[prost(string, tag = "1")]
    pub version: String,
    /// The name of a socket beside the node's.
    #[prost(string, tag = "2")]
    pub endpoint: String,
    #[prost(string, tag = "3")]
    pub resource: String,
}

#[derive(Clone, Copy, prost::Message)]
pub struct Options {
    #[prost(bool, tag = "1")]
    pub needs_pre_start: bool,
    #[prost(bool, tag = "2")]
    pub has_preferences: bool,
}

#[derive(Clone, prost::Message)]
pub struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
}

#[derive(Clone, prost::Message)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub health: String,
    /// The encoded NUMA nodes, which are only passed on to those who ask for pods' resources.
    #[prost(bytes = "vec", optional, tag = "3")]
    pub topology: Option<Vec<u8>>,
}

#[derive(Clone, prost::Message)]
pub struct Ids {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

#[derive(Clone, prost::Message)]
pub struct IdLists {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<Ids>,
}

#[derive(Clone, prost::Message)]
pub struct Choices {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<Choice>,
}

#[derive(Clone, prost::Message)]
pub struct Choice {
    /// With those that must be included.
    #[prost(string, repeated, tag = "1")]
    pub available: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub must_include: Vec<String>,
    #[prost(int32, tag = "3")]
    pub size: i32,
}

#[derive(Clone, prost::Message)]
pub struct Allocations {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<Allocation>,
}

#[derive(Clone, prost::Message)]
pub struct Allocation {
    #[prost(btree_map = "string, string", tag = "1")]
    pub env: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    pub mounts: Vec<Mount>,
    #[prost(message, repeated, tag = "3")]
    pub devices: Vec<DeviceFile>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "5")]
    pub cdi_devices: Vec<CdiDevice>,
}

#[derive(Clone, prost::Message)]
pub struct Mount {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(bool, tag = "3")]
    pub read_only: bool,
}

#[derive(Clone, prost::Message)]
pub struct DeviceFile {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(string, tag = "3")]
    pub permissions: String,
}

#[derive(Clone, prost::Message)]
pub struct CdiDevice {
    #[prost(string, tag = "1")]
    pub name: String,
}
