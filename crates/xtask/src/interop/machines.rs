//! Clusters whose machines are namespaces.

use anyhow::Result;

use super::bench::{Bench, pass};

pub fn run(bench: &Bench) -> Result<()> {
    bench.program("ip")?;
    bench.program("nft")?;
    pass(&mut bench.tests("machines", "coracle", "machines::")?)
}
