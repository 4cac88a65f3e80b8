//! What the people who run a cluster do to it: look at it, give it manifests, and stop it.

pub mod example;
pub mod manifests;
pub mod process;
pub mod status;
pub mod why;
