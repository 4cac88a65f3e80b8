//! A node whose pods run in a real containerd.

use anyhow::Result;

use super::bench::{Bench, pass};

const SUITE: &str = "containerd";

/// The tests of the embedded runtime that hold for any runtime. A test of the suite starts its cluster with `--cri`.
const SHARED: [&str; 8] = [
    // Those of static pods too.
    "pods::",
    "node::after_a_crash",
    "node::down_",
    "containers::an_ephemeral",
    "containers::a_resize",
    "pulls::an_image",
    "usage::usage_is_reported",
    "devices::a_plugins",
];

pub fn run(bench: &Bench) -> Result<()> {
    ["containerd", "ctr", "runc"].into_iter().try_for_each(|name| bench.program(name).map(drop))?;
    pass(&mut bench.tests(SUITE, "cri", "")?)?;
    let is_filtered = !bench.filter("").is_empty();
    let mut tests = bench.tests(SUITE, "coracle", "cri::")?;
    // Their names end in `pods` too, but only the embedded runtime paces a log.
    pass(tests.args(SHARED.iter().filter(|_| !is_filtered)).args(["--skip", "greedy_pods::"]))
}
