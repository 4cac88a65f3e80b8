//! Tables of suites, from which the user chooses by name.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::interop::bench::Bench;

pub struct Suite {
    name: &'static str,
    about: &'static str,
    run: fn(&Bench) -> Result<()>,
}

impl Suite {
    pub const fn new(name: &'static str, about: &'static str, run: fn(&Bench) -> Result<()>) -> Self {
        Self { name, about, run }
    }

    fn passes(&self, bench: &Bench) -> bool {
        let began = Instant::now();
        let outcome = (self.run)(bench);
        match &outcome {
            Ok(()) => println!("{} passed in {:.0?}", self.name, began.elapsed()),
            Err(error) => eprintln!("{} failed: {error:#}", self.name),
        }
        outcome.is_ok()
    }
}

pub fn names(table: &[Suite]) -> PossibleValuesParser {
    PossibleValuesParser::new(table.iter().map(|suite| PossibleValue::new(suite.name).help(suite.about)))
}

/// Runs those of `table` that have one of the `names`, or all if none is given.
pub fn run(table: &[Suite], names: &[String], bench: &Bench) -> Result<()> {
    let is_chosen = |suite: &&Suite| names.is_empty() || names.iter().any(|name| name == suite.name);
    let chosen = Vec::from_iter(table.iter().filter(is_chosen));
    let mut failed = Vec::new();
    for (number, suite) in (1..).zip(&chosen) {
        println!("[{number}/{}] {}: {}", chosen.len(), suite.name, suite.about);
        if !suite.passes(bench) {
            failed.push(suite.name);
        }
    }
    ensure!(failed.is_empty(), "not passed: {}", failed.join(", "));
    Ok(())
}
