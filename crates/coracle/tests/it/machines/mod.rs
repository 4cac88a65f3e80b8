//! Clusters of several machines, which `cargo xtask interop machines` runs.

mod cloud;
mod commands;
mod ingress;
mod membership;
pub mod site;
pub mod traffic;
mod workloads;
