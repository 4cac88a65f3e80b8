//! What the people who run a cluster do to it: look at it, give it manifests, and stop it.
//!
//! - `status` counts what runs, and `why` follows one object down to what keeps it from running. Both need only the API.
//! - `manifests` reads and applies files, and `example` is the web server that a new cluster can be tried with.
//! - `process` finds and stops the process that has claimed a data folder.

pub mod example;
pub mod manifests;
pub mod process;
pub mod status;
pub mod why;
