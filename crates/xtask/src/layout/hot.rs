//! Lists the functions that serve requests. Scattered over the whole program, each costs a request a miss in the TLB.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{functions, matches, words, write_list};

/// A pattern also stands for functions with longer names. Past this size most of what it stands for is cold.
const MOST_OTHER_BYTES: u64 = 8 << 10;
/// The least share of a profile in percent, and the words of a pattern. What runs for each request comes first, and is
/// named more exactly, so that little else lies in between.
const TIERS: [(&str, usize); 2] = [("0.015", 20), ("0", 8)];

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
    for (least_percent, most_words) in TIERS {
        for profile in profiles {
            let names = sampled(profile, least_percent)?.into_iter().filter(|name| seen.insert(name.clone()));
            let patterns = names.map(|name| pattern(&name, most_words)).filter(|it| !lines.contains(it));
            let new = BTreeSet::from_iter(patterns.filter(is_narrow));
            println!("Listed {} more patterns from {}.", new.len(), profile.display());
            lines.extend(new.into_iter().chain([String::new()]));
        }
    }
    write_list("hot.txt", &lines)
}

fn sampled(profile: &Path, least_percent: &str) -> Result<Vec<String>> {
    let mut perf = Command::new("perf");
    perf.args(["report", "--stdio", "--quiet", "--no-demangle", "--sort", "sym", "--percent-limit", least_percent]);
    let report = perf.arg("--input").arg(profile).output().context("cannot run perf")?;
    ensure!(report.status.success(), "perf cannot read {}", profile.display());
    let report = String::from_utf8(report.stdout)?;
    Ok(report.lines().filter_map(|line| Some(line.split_once("[.] ")?.1.split_whitespace().next()?.into())).collect())
}

/// It keeps the letters before the first hash, by which the linker dismisses most names at once.
fn pattern(name: &str, most_words: usize) -> String {
    match name.split_once("Cs").filter(|_| name.starts_with("_R")) {
        Some((start, _)) => format!("{start}*{}*", Vec::from_iter(words(name).into_iter().take(most_words)).join("*")),
        None => name.into(),
    }
}
