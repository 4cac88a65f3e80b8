//! The pod network, Services and DNS, programmed over netlink with no helper programs.
//!
//! - `pods` and `links` give each pod a routed veth, or `cni` has plugins connect it. `routes` and `forwarding` let
//!   the host route for them, and `firewall` says when another program's rules do not.
//! - `catalog` indexes Services and endpoints. `proxy` turns it into `table`, and `dns` answers from it.
//! - `balancer` gives LoadBalancer Services the node's addresses, and `health` answers other load balancers.
//! - `policy` enforces NetworkPolicy, in tables of its own.
//! - `overlay` connects this node's pods to those of other machines.
//! - `netlink` and `nftables` speak to the kernel and know nothing of Kubernetes.
//!
//! Except for CNI, nothing is kept on disk: the kernel's own state says what an earlier run did.

mod balancer;
mod catalog;
mod cni;
mod config;
mod dns;
mod error;
mod family;
mod firewall;
mod forwarding;
mod frontend;
mod health;
mod links;
mod namespace;
mod netlink;
mod network;
mod nftables;
mod overlay;
mod pods;
mod policy;
mod preflight;
mod proxy;
mod routes;
mod table;
#[cfg(test)]
mod tests;

pub use cni::detach_all as detach_from_cni;
pub use config::{CniConfig, Config, Options, Part, Stack};
pub use error::{Error, Result};
pub use family::{Family, nth as nth_address};
pub use firewall::obstacles as firewall_obstacles;
pub use network::{Network, PodName, tear_down};
pub use overlay::{INGRESS_MARK, PORT as OVERLAY_PORT};
pub use preflight::{check_overlay, preflight};

/// Runs [`blocking`] work that is done afresh after a failure, and counts a panic as one.
async fn attempt(work: impl FnOnce() -> std::io::Result<()> + Send + 'static) -> std::io::Result<()> {
    coracle_client::caught(blocking(work)).await.map_err(std::io::Error::other)?
}

/// Runs netlink calls, which wait for locks in the kernel, off the threads of the runtime.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}
