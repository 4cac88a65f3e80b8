//! Lists the functions that serve requests. Scattered over the whole program, each costs a request a miss in the TLB.

use std::{collections::HashSet, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{functions, matches, words, write_list};

/// A pattern also stands for functions with longer names. Past this size most of what it stands for is cold.
const MOST_OTHER_BYTES: u64 = 8 << 10;
const MOST_WORDS: usize = 8;

#[derive(Args)]
pub struct Options {
    /// A release build of Coracle, with symbols
    binary: PathBuf,
    /// What `perf record` wrote while that build served requests, the most important kind of request first
    #[arg(required = true)]
    profiles: Vec<PathBuf>,
}

pub fn run(Options { binary, profiles }: &Options) -> Result<()> {
    let (functions, mut seen, mut lines) = (functions(binary)?, HashSet::new(), Vec::new());
    let is_narrow = |pattern: &String| {
        let sizes = Vec::from_iter(functions.iter().filter(|it| matches(pattern, &it.name)).map(|it| it.bytes));
        sizes.iter().max().is_some_and(|largest| sizes.iter().sum::<u64>() - largest < MOST_OTHER_BYTES)
    };
    for profile in profiles {
        let report = ["report", "--stdio", "--quiet", "--no-demangle", "--sort", "sym", "--input"];
        let report = Command::new("perf").args(report).arg(profile).output().context("cannot run perf")?;
        ensure!(report.status.success(), "perf cannot read {}", profile.display());
        let report = String::from_utf8(report.stdout)?;
        let sampled = report.lines().filter_map(|line| line.split_once("[.] ")?.1.split_whitespace().next());
        let mut new = Vec::from_iter(sampled.map(pattern).filter(|it| seen.insert(it.clone())).filter(is_narrow));
        new.sort();
        println!("Listed {} more patterns from {}.", new.len(), profile.display());
        lines.extend(new.into_iter().chain([String::new()]));
    }
    write_list("hot.txt", &lines)
}

/// It keeps the letters before the first hash, by which the linker dismisses most names at once.
fn pattern(name: &str) -> String {
    match name.split_once("Cs").filter(|_| name.starts_with("_R")) {
        Some((start, _)) => format!("{start}*{}*", Vec::from_iter(words(name).into_iter().take(MOST_WORDS)).join("*")),
        None => name.into(),
    }
}
