//! The long forms of the tests that take their size from [`coracle_testkit::soak`]. Each is a line of [`SOAKS`].

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use clap::Args;
use coracle_testkit::SOAK_SUITE;

use crate::{
    interop::bench::{Bench, pass},
    suite::{self, Suite},
};

/// The commit of 0.1.0.
const LAST_RELEASE: &str = "001a773";

const SOAKS: &[Suite] = &[
    Suite::new("limits", "Every stated limit, and the cost of ten times the usual input", |it| {
        long(it, "coracle", "limits::")?;
        long(it, "coracle", "webhooks::an_answer_may_have")?;
        long(it, "images", "unpack::an_image_may_have")
    }),
    Suite::new("parsers", "30,000 seeded inputs for each parser", |it| long(it, "fuzz", "")),
    Suite::new("watches", "One user opens watches until it is refused", |it| long(it, "coracle", "many_watches")),
    Suite::new("reboots", "A machine that loses its processes and /run, 25 times", |it| {
        long(it, "coracle", "field::reboots::")
    }),
    Suite::new("kills", "30 minutes of kills at random while workloads roll", |it| {
        long(it, "coracle", "field::kills::")
    }),
    Suite::new("power", "1,000 power cuts", |it| long(it, "coracle", "power_cuts::")),
    Suite::new("damage", "10,000 damaged databases", |it| long(it, "store", "damage::")),
    Suite::new("disk", "A disk that stays full for minutes, and a stalled watcher", |it| {
        long(it, "coracle", "failing_disk::")
    }),
    Suite::new("history", "A million updates of one object", |it| long(it, "store", "stalled_watcher")),
    Suite::new("upgrade", "The last release, built from the repository, is replaced under its pods", upgrade),
];

#[derive(Args)]
pub struct Options {
    /// The long forms to run [default: all]
    #[arg(value_name = "NAME", value_parser = suite::names(SOAKS))]
    names: Vec<String>,
    #[command(flatten)]
    bench: Bench,
}

pub fn run(options: &Options) -> Result<()> {
    suite::run(SOAKS, &options.names, &options.bench)
}

/// Runs the integration tests of `crates/{folder}` that match `filter`. What they print is shown at once.
fn long(bench: &Bench, folder: &str, filter: &str) -> Result<()> {
    let listing = bench.tests(SOAK_SUITE, folder, filter)?.arg("--list").output()?;
    ensure!(String::from_utf8_lossy(&listing.stdout).contains(": test"), "no test matches {}", bench.filter(filter));
    pass(bench.tests(SOAK_SUITE, folder, filter)?.arg("--nocapture"))
}

fn upgrade(bench: &Bench) -> Result<()> {
    let root = Path::new(crate::cargo::ROOT);
    let folder = root.join("target/last-release");
    let build =
        r#"mkdir -p "$1" && git archive "$0" | tar -xC "$1" && cd "$1" && cargo build --locked --target-dir=target"#;
    pass(Command::new("sh").args(["-c", build, LAST_RELEASE]).arg(&folder).current_dir(root))?;
    pass(
        bench
            .tests(SOAK_SUITE, "coracle", "upgrades::")?
            .env("CORACLE_OLDER_PROGRAM", folder.join("target/debug/coracle")),
    )
}
