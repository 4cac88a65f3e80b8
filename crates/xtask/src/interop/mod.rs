//! Suites of tests that need outside programs or take long. A suite is a module and a line of [`SUITES`].

mod bench;
mod containerd;
mod containers;
mod etcd;
mod guest;
mod machines;
mod upstream;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser},
};

use self::bench::Bench;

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

struct Suite {
    name: &'static str,
    about: &'static str,
    run: fn(&Bench) -> Result<()>,
}

impl Suite {
    const fn new(name: &'static str, about: &'static str, run: fn(&Bench) -> Result<()>) -> Self {
        Self { name, about, run }
    }

    fn passes(&self, bench: &Bench) -> bool {
        println!("{}: {}", self.name, self.about);
        let began = Instant::now();
        let outcome = (self.run)(bench);
        match &outcome {
            Ok(()) => println!("{} passed in {:.0?}", self.name, began.elapsed()),
            Err(error) => eprintln!("{} failed: {error:#}", self.name),
        }
        outcome.is_ok()
    }
}

#[derive(Args)]
pub struct Options {
    /// The suites to run [default: all]
    #[arg(value_name = "SUITE", value_parser = suite_names())]
    suites: Vec<String>,
    #[command(flatten)]
    bench: Bench,
}

fn suite_names() -> PossibleValuesParser {
    PossibleValuesParser::new(SUITES.iter().map(|suite| PossibleValue::new(suite.name).help(suite.about)))
}

pub fn run(options: &Options) -> Result<()> {
    let is_chosen = |suite: &&Suite| options.suites.is_empty() || options.suites.iter().any(|name| name == suite.name);
    let failed = SUITES.iter().filter(is_chosen).filter(|suite| !suite.passes(&options.bench));
    let failed = Vec::from_iter(failed.map(|suite| suite.name));
    ensure!(failed.is_empty(), "not passed: {}", failed.join(", "));
    Ok(())
}
