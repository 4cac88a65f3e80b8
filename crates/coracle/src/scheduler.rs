//! The scheduler of `coracle up`.

use std::fs;

use anyhow::{Context, Result, ensure};
use coracle_scheduler::Config;

use crate::cli::{Part, Up};

pub fn config(options: &Up) -> Result<Config> {
    let Some(file) = &options.scheduler_config else { return Ok(Config::default()) };
    ensure!(options.runs(Part::Scheduler), "--scheduler-config cannot go with --without scheduler");
    let read = || anyhow::Ok(Config::parse(&fs::read(file)?)?);
    read().with_context(|| file.display().to_string())
}
