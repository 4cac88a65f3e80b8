//! A node: it registers itself, runs the pods that are bound to it, and serves their logs and sessions.
//!
//! - `pods` follows those pods, has `admission` judge each, and gives it a `worker`.
//! - `lifecycle` decides what happens to a pod and what its status is. It does no I/O.
//! - `worker` and `probes` carry that out, with the container settings that `spec` derives.
//! - `platform` is all that they touch of the machine. `simulated` stands in for it and for the runtime.
//! - `unsupported` lists all that a pod can ask for and the node refuses.
//!
//! The node writes no state of its own. After a restart it reads the runtime, the kernel and the API, and goes on.

mod admission;
mod api;
mod cleanup;
mod config;
mod context;
mod error;
#[cfg(test)]
mod fixtures;
mod host;
mod lifecycle;
mod logs;
mod platform;
mod pods;
mod probes;
mod registration;
mod settings;
mod simulated;
mod sources;
mod spec;
mod startup;
mod time;
mod unsupported;
mod worker;

pub use config::{Config, images_folder};
pub use error::Error;
pub use host::{host_address, host_name};
pub use settings::Settings;
pub use simulated::{SimulatedGroup, SimulatedNode};
pub use startup::{down, preflight, require_root, run};
