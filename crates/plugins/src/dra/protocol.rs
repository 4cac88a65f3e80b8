//! The protocol between a node and a DRA driver, whose two versions differ only in their names.

use std::collections::BTreeMap;

use coracle_grpc::Method;
use serde::{Deserialize, Serialize};

pub struct Service {
    /// As a driver lists it among its versions.
    pub name: &'static str,
    pub prepare: Method<Claims, Preparations>,
    pub unprepare: Method<Claims, Unpreparations>,
}

/// The better one first.
pub static SERVICES: [Service; 2] = [
    Service {
        name: "v1.DRAPlugin",
        prepare: Method::new("/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources"),
        unprepare: Method::new("/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources"),
    },
    Service {
        name: "v1beta1.DRAPlugin",
        prepare: Method::new("/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodePrepareResources"),
        unprepare: Method::new("/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodeUnprepareResources"),
    },
];

#[derive(Clone, prost::Message)]
pub struct Claims {
    #[prost(message, repeated, tag = "1")]
    pub claims: Vec<Claim>,
}

#[derive(Clone, prost::Message, Serialize, Deserialize)]
pub struct Claim {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub name: String,
}

#[derive(Clone, prost::Message)]
pub struct Preparations {
    /// By the claim's uid.
    #[prost(btree_map = "string, message", tag = "1")]
    pub claims: BTreeMap<String, Preparation>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Preparation {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Clone, PartialEq, prost::Message, Serialize, Deserialize)]
pub struct Device {
    /// The claim's requests that it answers. None means all.
    #[prost(string, repeated, tag = "1")]
    pub requests: Vec<String>,
    #[prost(string, tag = "2")]
    pub pool: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub cdi_names: Vec<String>,
}

#[derive(Clone, prost::Message)]
pub struct Unpreparations {
    /// By the claim's uid.
    #[prost(btree_map = "string, message", tag = "1")]
    pub claims: BTreeMap<String, Unpreparation>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Unpreparation {
    #[prost(string, tag = "1")]
    pub error: String,
}
