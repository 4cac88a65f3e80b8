//! A node: it registers itself, runs the pods that are bound to it, and serves their logs and sessions.
//!
//! - `startup` puts a node together from its `config`, and `teardown` removes what it has left on the machine.
//! - `shutdown` stops the pods in order when the host goes down.
//! - `registration` keeps its Node and Lease, and `api` answers on the kubelet's port.
//! - `pods` follows its pods, has `admission` judge each, and gives it a `worker`.
//! - `lifecycle` decides what happens to a pod and what its status is. It does no I/O.
//! - `worker` and `probes` carry that out, with the container settings that `spec` derives.
//! - `sources` has the ConfigMaps and Secrets that pods name, and `cleanup` gives back what a pod held.
//! - `platform` is all that they touch of the machine. `simulated` stands in for it and for the runtime.
//! - `static_pods` adds those that come from files, and `devices` gets containers their devices.
//! - `usage` measures what pods use, and `eviction` ends those that use too much.
//! - `unsupported` lists all that a pod can ask for and the node refuses.
//!
//! The node records only who has which device, which calls it has made to volume drivers, and what it needs to start
//! without a server. After a restart it reads the runtime, the kernel and the API, and goes on.

mod admission;
mod api;
mod cleanup;
mod config;
mod container_policy;
mod context;
mod critical;
mod devices;
mod error;
mod eviction;
#[cfg(test)]
mod fixtures;
mod host;
mod lifecycle;
mod logs;
mod platform;
mod pod_cache;
mod pods;
mod probes;
mod registration;
mod resource_policy;
mod settings;
mod shutdown;
mod simulated;
mod sources;
mod spec;
mod startup;
mod static_pods;
mod teardown;
mod time;
mod unsupported;
mod usage;
mod worker;

pub use config::{Config, cni_folder, cri_socket, images_folder, registries_file};
pub use container_policy::ContainerPolicy;
pub use context::SERVER_PATIENCE;
pub use coracle_network as network;
pub use coracle_volumes::remove_tree;
pub use error::Error;
pub use host::{host_address, host_ipv6_address, host_name};
pub use registration::enrolment::Enrolment;
pub use resource_policy::{Reservation, ResourcePolicy, Threshold, period};
pub use settings::Settings;
pub use shutdown::{ShutdownPolicy, Stopper};
pub use simulated::{SimulatedGroup, SimulatedNode};
pub use startup::{preflight, require_root, run};
pub use teardown::{down, reset};
