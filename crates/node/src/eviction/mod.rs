//! Keeps pods from using up the machine.
//!
//! `pressure` judges what is left, `victims` chooses who goes, and `storage_limits` holds each pod to its own limits.
//! `monitor` measures for them and acts. A pod's worker ends it once it is in [`Evictions`], and the
//! successors of `culprits` wait.

mod branches;
mod culprits;
mod monitor;
mod pressure;
mod storage_limits;
mod victims;

use std::collections::BTreeMap;

use coracle_runtime::SandboxStatus;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::culprits::Culprits;
pub use self::monitor::{Monitor, supplies};
pub use self::pressure::Pressure;
use crate::context::Context;
use crate::lifecycle::Eviction;

/// By the uid of the pod.
pub type Orders = BTreeMap<String, Eviction>;

#[derive(Default)]
pub struct Evictions {
    /// They do not go through the API, which a machine in trouble may be unable to write to.
    orders: watch::Sender<Orders>,
    pub pressure: watch::Sender<Pressure>,
    /// Workers ring it whenever something has happened to their pod.
    pub pod_changed: Notify,
    pub culprits: Mutex<Culprits>,
    /// By the name of the signal.
    pub counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl Evictions {
    /// Has the pod stopped and failed. Only the first order for a pod counts.
    pub fn order(&self, uid: &str, eviction: Eviction) {
        self.orders.send_modify(|orders| _ = orders.entry(uid.into()).or_insert(eviction));
    }

    pub fn subscribe(&self) -> watch::Receiver<Orders> {
        self.orders.subscribe()
    }

    pub fn is_ordered(&self, uid: &str) -> bool {
        self.orders.borrow().contains_key(uid)
    }

    pub fn forget(&self, uid: &str) {
        self.orders.send_if_modified(|orders| {
            orders.remove(uid);
            false
        });
    }
}

/// Returns once no container of the pod runs.
pub async fn stopped(node: &Context, uid: &str) {
    until(node, uid, |sandbox| sandbox.containers.iter().all(|container| container.exit.is_some())).await;
}

/// Returns once each sandbox of the pod is gone or as wanted.
async fn until(node: &Context, uid: &str, wanted: fn(&SandboxStatus) -> bool) {
    for sandbox in node.sandboxes_of(uid) {
        if let Ok(mut status) = node.runtime.watch(&sandbox.id) {
            drop(status.wait_for(wanted).await);
        }
    }
}
