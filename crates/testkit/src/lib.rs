//! Support for tests that need root: a private stand-in for a machine, and small images.
//!
//! ```text
//! #[test]
//! fn a_container_runs() {
//!     coracle_testkit::isolated(|machine| {
//!         let root = RootFs::with_programs(&["sh", "sleep"]);
//!         root.write_archive(&machine.scratch().join("image.tar"), "example.test/shell:1", &["sh"]);
//!     });
//! }
//! ```
//!
//! Everything here panics when it fails, since its only callers are tests.

mod boot;
mod cgroups;
mod containerd;
mod daemon;
mod isolation;
mod machine;
mod mounts;
mod network;
mod other_machine;
mod registry;
mod rootfs;
mod suite;
mod waiting;

pub use boot::{Boot, started_processes};
pub use cgroups::Cap;
pub use containerd::Containerd;
pub use daemon::Daemon;
pub use isolation::{isolated, isolated_program, isolated_under, isolated_within};
pub use machine::Machine;
pub use mounts::enter_empty_root;
pub use network::NetworkNamespace;
pub use other_machine::OtherMachine;
pub use registry::start_registry;
pub use rootfs::RootFs;
pub use suite::{SOAK_SUITE, SUITE_VARIABLE, in_suite, soak};
pub use waiting::eventually;
