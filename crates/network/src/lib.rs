//! The pod network, Services and DNS, programmed over netlink with no helper programs.
//!
//! - `pods` and `links` give each pod a routed veth; `forwarding` lets the host route for them.
//! - `catalog` indexes Services and endpoints. `proxy` turns it into `table`, and `dns` answers from it.
//! - `netlink` and `nftables` speak to the kernel and know nothing of Kubernetes.
//!
//! Nothing is kept on disk: the kernel's own state says what an earlier run did.

mod catalog;
mod config;
mod dns;
mod error;
mod forwarding;
mod frontend;
mod links;
mod namespace;
mod netlink;
mod network;
mod nftables;
mod pods;
mod preflight;
mod proxy;
mod table;
#[cfg(test)]
mod tests;

pub use config::Config;
pub use error::{Error, Result};
pub use network::{Network, tear_down};
pub use preflight::preflight;

/// Runs netlink calls, which wait for locks in the kernel, off the threads of the runtime.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller next.
        Err(Err(_)) => std::future::pending().await,
    }
}
