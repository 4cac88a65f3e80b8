//! What the scheduler, the node and the controllers must agree on about pods and nodes. No I/O.
//!
//! A pod fits a node if it has no [`Resources::shortages`] there, no [`HostPort`] of it is taken, its
//! [`NodeRequirement`] matches, and no taint is [`untolerated`].
//!
//! A namespace lets a pod in if its [`pod_security`] level allows it and its [`quota`] has room for it.
//!
//! [`storage`] matches claims with volumes, and names what is attached to a node.
//!
//! [`membership`] and [`bootstrap_token`] are the names and Secrets by which machines join a cluster.

mod affinity;
pub mod bootstrap_token;
pub mod membership;
pub mod pod_security;
mod ports;
pub mod quota;
mod readiness;
mod requests;
mod resources;
pub mod storage;
mod taints;

pub use affinity::{NodeRequirement, NodeTerm};
pub use ports::HostPort;
pub use readiness::{is_node_ready, is_pod_ready};
pub use requests::{has_ended, is_sidecar};
pub use resources::{Resources, Shortage};
pub use taints::{tolerates, untolerated};

/// The label by which an EndpointSlice names its Service.
pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
