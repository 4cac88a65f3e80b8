//! Suites of tests that need outside programs or take long. A suite is a module and a line of [`SUITES`].

pub mod bench;
mod containerd;
mod containers;
mod etcd;
mod guest;
mod machines;
mod upstream;

use anyhow::Result;
use clap::Args;

use self::bench::Bench;
use crate::suite::{self, Suite};

const SUITES: &[Suite] = &[
    Suite::new("guest", "Containers on cgroup v2, AppArmor and SELinux, in qemu", guest::run),
    Suite::new("oci-runtime", "Containers that runc makes", containers::oci_runtime),
    Suite::new("containerd", "The node's tests with --cri, on containerd", containerd::run),
    Suite::new("density", "110 pods on a node, and 500 starts and deletions", containers::density),
    Suite::new("machines", "Machines that join, talk, are cut off, leave and have a cloud", machines::run),
    Suite::new("etcd-store", "The store's contract, on etcd", etcd::store),
    Suite::new("etcd-servers", "Several servers on one etcd, killed and cut off under load", etcd::servers),
    Suite::new("upstream-server", "Our controllers and scheduler against upstream's API server", upstream::server),
    Suite::new("upstream-controllers", "Upstream's controllers and scheduler against ours", upstream::controllers),
    Suite::new("upstream-nodes", "Upstream's node with our control plane, and ours with upstream's", upstream::nodes),
];

#[derive(Args)]
pub struct Options {
    /// The suites to run [default: all]
    #[arg(value_name = "SUITE", value_parser = suite::names(SUITES))]
    suites: Vec<String>,
    #[command(flatten)]
    bench: Bench,
}

pub fn run(options: &Options) -> Result<()> {
    suite::run(SUITES, &options.suites, &options.bench)
}
