//! The built-in ingress controller.
//!
//! [`publish`] runs with the server: it keeps the IngressClass (`class`) and the status of Ingresses. [`serve`] runs on
//! every node and writes only events. It compiles the `ingresses` of its class into `routes`, `backends` and
//! `certificates`. A request then passes through `listen`, `forward`, `upstream` and `dial`.
//!
//! Until there is such an Ingress, each half is no more than two watches.

mod backends;
mod certificates;
mod class;
mod dial;
mod forward;
mod headers;
mod ingresses;
mod listen;
mod publish;
mod routes;
mod serve;
mod upstream;

use std::sync::Arc;

use coracle_client::Cache;
use tokio::sync::Notify;

pub use crate::publish::{NODE_LABEL, publish, withdraw};
pub use crate::serve::serve;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Wakes `changed` whenever a summary in the cache changes.
fn notify_of<S: PartialEq + Send + Sync + 'static>(cache: &Cache<S>, changed: &Arc<Notify>) {
    let changed = changed.clone();
    cache.on_change(move |old, new| {
        if old.map(|entry| &entry.summary) != new.map(|entry| &entry.summary) {
            changed.notify_one();
        }
    });
}

/// Makes an object from the inside of a YAML flow mapping.
#[cfg(test)]
fn parse<K: coracle_api::Described>(fields: &str) -> K {
    let (tree, _) = coracle_api::yaml::parse(format!("{{{fields}}}").as_bytes()).unwrap();
    coracle_api::json::from_value(&tree).unwrap()
}
