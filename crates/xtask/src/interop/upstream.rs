//! The end-to-end tests of controllers and scheduler, with upstream's programs on one side and ours on the other.

use std::process::Command;

use anyhow::{Result, ensure};

use super::bench::{Bench, pass};

const PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub fn server(bench: &Bench) -> Result<()> {
    run(bench, "server")
}

pub fn controllers(bench: &Bench) -> Result<()> {
    run(bench, "controllers")
}

fn run(bench: &Bench, side: &str) -> Result<()> {
    bench.program("etcd")?;
    for program in PROGRAMS {
        let asked = Command::new(bench.program(program)?).arg("--version").output()?;
        let version = String::from_utf8_lossy(&asked.stdout);
        ensure!(version.contains("v1.34."), "{program} is {}, not 1.34", version.trim());
    }
    let mut tests = bench.tests(&format!("upstream-{side}"), "coracle", "controllers::")?;
    pass(tests.env("CORACLE_INTEROP", side).env_remove("CORACLE_UPSTREAM"))
}
