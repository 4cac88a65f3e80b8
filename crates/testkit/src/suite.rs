//! Tests that need outside programs or take long, which only `cargo xtask interop` runs.

use std::env;

/// Names the suite that is running.
pub const SUITE_VARIABLE: &str = "CORACLE_SUITE";

/// Whether `cargo xtask interop` is running `suite`. A test of that suite does nothing otherwise.
pub fn in_suite(suite: &str) -> bool {
    env::var_os(SUITE_VARIABLE).is_some_and(|running| running == suite)
}
