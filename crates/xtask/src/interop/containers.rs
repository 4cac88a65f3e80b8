//! Containers under an OCI runtime, and a node that is full or busy.

use anyhow::Result;

use super::bench::{Bench, pass};

pub fn oci_runtime(bench: &Bench) -> Result<()> {
    bench.program("runc")?;
    pass(&mut bench.tests("oci-runtime", "runtime", "oci_runtime::")?)?;
    pass(&mut bench.tests("oci-runtime", "coracle", "containers::a_runtime_class")?)
}

pub fn density(bench: &Bench) -> Result<()> {
    pass(bench.tests("density", "coracle", "density::")?.arg("--nocapture"))
}
