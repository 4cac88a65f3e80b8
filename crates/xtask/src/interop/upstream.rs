//! End-to-end tests with upstream's programs on one side and ours on the other.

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

pub fn nodes(bench: &Bench) -> Result<()> {
    for program in ["containerd", "ctr", "runc", "ip", "nft", "kubeadm", "kubectl", "kube-proxy"] {
        bench.program(program)?;
    }
    check_control_plane(bench)?;
    check_version(bench, "kubelet")?;
    pass(bench.tests("upstream-nodes", "coracle", "mixed::")?.env_remove("CORACLE_UPSTREAM"))
}

fn run(bench: &Bench, side: &str) -> Result<()> {
    check_control_plane(bench)?;
    let mut tests = bench.tests(&format!("upstream-{side}"), "coracle", "controllers::")?;
    pass(tests.env("CORACLE_INTEROP", side).env_remove("CORACLE_UPSTREAM"))
}

fn check_control_plane(bench: &Bench) -> Result<()> {
    bench.program("etcd")?;
    PROGRAMS.into_iter().try_for_each(|program| check_version(bench, program))
}

fn check_version(bench: &Bench, program: &str) -> Result<()> {
    let asked = Command::new(bench.program(program)?).arg("--version").output()?;
    let version = String::from_utf8_lossy(&asked.stdout);
    ensure!(version.contains("v1.34."), "{program} is {}, not 1.34", version.trim());
    Ok(())
}
