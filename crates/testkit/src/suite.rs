//! Tests that need outside programs or take long, which only `cargo xtask interop` and `cargo xtask soak` run.

use std::env;

/// Names the suite that is running.
pub const SUITE_VARIABLE: &str = "CORACLE_SUITE";

/// Whether `cargo xtask interop` is running `suite`. A test of that suite does nothing otherwise.
pub fn in_suite(suite: &str) -> bool {
    env::var_os(SUITE_VARIABLE).is_some_and(|running| running == suite)
}

/// The suite of every test that `cargo xtask soak` runs.
pub const SOAK_SUITE: &str = "soak";

/// The size of a test: `short` under `cargo test`, and `long` under `cargo xtask soak`.
pub fn soak<T>(short: T, long: T) -> T {
    if in_suite(SOAK_SUITE) { long } else { short }
}
