//! The part of CSI 1.x that a node uses. Some requests hold secrets, so none may be logged.

use std::collections::BTreeMap;

use coracle_grpc::Method;
use prost::Message;

pub const PROBE: Method<(), Readiness> = Method::new("/csi.v1.Identity/Probe");
pub const GET_INFO: Method<(), NodeInfo> = Method::new("/csi.v1.Node/NodeGetInfo");
pub const GET_CAPABILITIES: Method<(), Capabilities> = Method::new("/csi.v1.Node/NodeGetCapabilities");
pub const STAGE: Method<Stage, ()> = Method::new("/csi.v1.Node/NodeStageVolume");
pub const UNSTAGE: Method<VolumeAt, ()> = Method::new("/csi.v1.Node/NodeUnstageVolume");
pub const PUBLISH: Method<Publish, ()> = Method::new("/csi.v1.Node/NodePublishVolume");
pub const UNPUBLISH: Method<VolumeAt, ()> = Method::new("/csi.v1.Node/NodeUnpublishVolume");
pub const EXPAND: Method<Expand, ()> = Method::new("/csi.v1.Node/NodeExpandVolume");
pub const GET_STATS: Method<VolumeAt, Usages> = Method::new("/csi.v1.Node/NodeGetVolumeStats");

/// The values of [`Rpc::kind`].
pub mod capability {
    pub const STAGE_UNSTAGE_VOLUME: i32 = 1;
    pub const GET_VOLUME_STATS: i32 = 2;
    pub const EXPAND_VOLUME: i32 = 3;
    pub const SINGLE_NODE_MULTI_WRITER: i32 = 5;
    pub const VOLUME_MOUNT_GROUP: i32 = 6;
}

/// The values of [`AccessMode::mode`].
pub mod access {
    pub const SINGLE_NODE_WRITER: i32 = 1;
    pub const MULTI_NODE_READER_ONLY: i32 = 3;
    pub const MULTI_NODE_MULTI_WRITER: i32 = 5;
    pub const SINGLE_NODE_SINGLE_WRITER: i32 = 6;
    pub const SINGLE_NODE_MULTI_WRITER: i32 = 7;
}

/// The values of [`Usage::unit`].
pub mod unit {
    pub const BYTES: i32 = 1;
    pub const INODES: i32 = 2;
}

#[derive(Clone, Message)]
pub struct Readiness {
    /// A driver that does not say is ready.
    #[prost(message, optional, tag = "1")]
    pub ready: Option<bool>,
}

#[derive(Clone, Message)]
pub struct NodeInfo {
    #[prost(string, tag = "1")]
    pub node_id: String,
    #[prost(int64, tag = "2")]
    pub max_volumes: i64,
    #[prost(message, optional, tag = "3")]
    pub topology: Option<Topology>,
}

#[derive(Clone, Message)]
pub struct Topology {
    #[prost(btree_map = "string, string", tag = "1")]
    pub segments: BTreeMap<String, String>,
}

#[derive(Clone, Message)]
pub struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<Capability>,
}

#[derive(Clone, Message)]
pub struct Capability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<Rpc>,
}

#[derive(Clone, Message)]
pub struct Rpc {
    #[prost(int32, tag = "1")]
    pub kind: i32,
}

/// Has either `block` or `mount`.
#[derive(Clone, Message)]
pub struct VolumeCapability {
    #[prost(message, optional, tag = "1")]
    pub block: Option<()>,
    #[prost(message, optional, tag = "2")]
    pub mount: Option<MountVolume>,
    #[prost(message, optional, tag = "3")]
    pub access: Option<AccessMode>,
}

#[derive(Clone, Message)]
pub struct MountVolume {
    #[prost(string, tag = "1")]
    pub fs_type: String,
    #[prost(string, repeated, tag = "2")]
    pub flags: Vec<String>,
    #[prost(string, tag = "3")]
    pub group: String,
}

#[derive(Clone, Message)]
pub struct AccessMode {
    #[prost(int32, tag = "1")]
    pub mode: i32,
}

#[derive(Clone, Message)]
pub struct Stage {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub publish_context: BTreeMap<String, String>,
    #[prost(string, tag = "3")]
    pub staging_path: String,
    #[prost(message, optional, tag = "4")]
    pub capability: Option<VolumeCapability>,
    #[prost(btree_map = "string, string", tag = "5")]
    pub secrets: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub volume_context: BTreeMap<String, String>,
}

#[derive(Clone, Message)]
pub struct Publish {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub publish_context: BTreeMap<String, String>,
    #[prost(string, tag = "3")]
    pub staging_path: String,
    #[prost(string, tag = "4")]
    pub target_path: String,
    #[prost(message, optional, tag = "5")]
    pub capability: Option<VolumeCapability>,
    #[prost(bool, tag = "6")]
    pub read_only: bool,
    #[prost(btree_map = "string, string", tag = "7")]
    pub secrets: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "8")]
    pub volume_context: BTreeMap<String, String>,
}

/// The request of three calls, which number these fields alike.
#[derive(Clone, Message)]
pub struct VolumeAt {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(string, tag = "2")]
    pub path: String,
    /// Only for [`GET_STATS`].
    #[prost(string, tag = "3")]
    pub staging_path: String,
}

#[derive(Clone, Message)]
pub struct Expand {
    #[prost(string, tag = "1")]
    pub volume_id: String,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(message, optional, tag = "3")]
    pub range: Option<CapacityRange>,
    #[prost(string, tag = "4")]
    pub staging_path: String,
    #[prost(message, optional, tag = "5")]
    pub capability: Option<VolumeCapability>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub secrets: BTreeMap<String, String>,
}

#[derive(Clone, Message)]
pub struct CapacityRange {
    #[prost(int64, tag = "1")]
    pub required_bytes: i64,
}

#[derive(Clone, Message)]
pub struct Usages {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<Usage>,
}

#[derive(Clone, Message)]
pub struct Usage {
    #[prost(int64, tag = "1")]
    pub available: i64,
    #[prost(int64, tag = "2")]
    pub total: i64,
    #[prost(int64, tag = "3")]
    pub used: i64,
    #[prost(int32, tag = "4")]
    pub unit: i32,
}
