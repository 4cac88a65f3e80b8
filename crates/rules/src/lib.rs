//! What the scheduler, the node and the controllers must agree on about pods and nodes. No I/O.
//!
//! A pod fits a node if it has no [`Resources::shortages`] there, no [`HostPort`] of it is taken, its
//! [`NodeRequirement`] matches, and no taint is [`untolerated`].

mod affinity;
mod ports;
mod requests;
mod resources;
mod taints;

pub use affinity::{NodeRequirement, NodeTerm};
pub use ports::HostPort;
pub use requests::{has_ended, is_sidecar};
pub use resources::{Resources, Shortage};
pub use taints::{tolerates, untolerated};
