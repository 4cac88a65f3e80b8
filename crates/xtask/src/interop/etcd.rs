//! Coracle on a real etcd.

use anyhow::Result;

use super::bench::{Bench, pass};

pub fn store(bench: &Bench) -> Result<()> {
    bench.program("etcd")?;
    pass(&mut bench.tests("etcd-store", "store", "etcd::")?)
}

pub fn servers(bench: &Bench) -> Result<()> {
    bench.program("etcd")?;
    bench.program("ip")?;
    pass(bench.tests("etcd-servers", "coracle", "replicated::")?.arg("--show-output"))
}
