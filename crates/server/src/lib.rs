//! The API server.
//!
//! A request comes from `http` or, inside the process, from `local`. Either way it goes through the one `pipeline`,
//! which has `access` authorize it, asks the `catalog` for the kind's strategy, has `admission` look at writes and
//! `allocation` fill in what the server assigns, and alone writes to the store. `operations` are the requests that
//! store no object of their own, and `upkeep` looks after the objects that the server makes by itself. `flow` decides
//! when a request from the network may run, and `audit` and `metrics` tell what has happened.
//!
//! `authentication` says whose a token is, and `tokens` judges those of service accounts. `aggregation` serves the
//! groups of other servers, and `usage` is the built-in `metrics.k8s.io`. The server calls webhooks through `remote`
//! and `outbound`, and passes requests on through `relay`.

mod access;
mod admission;
mod aggregation;
mod allocation;
mod apart;
mod audit;
mod authentication;
mod caller;
mod catalog;
mod compiled;
mod flow;
mod http;
mod local;
mod metrics;
mod operations;
mod outbound;
mod pipeline;
mod relay;
mod remote;
mod server;
mod services;
#[cfg(test)]
mod tests;
mod tokens;
mod upkeep;
mod usage;

pub use access::files::AccessFiles;
pub use audit::{Config as AuditConfig, Destination as AuditLog};
use caller::Caller;
pub use coracle_store::{Backup, EtcdConfig, Home, Limits as StoreLimits};
pub use flow::DEFAULT_SEATS;
pub use server::{Config, Error, Server};
