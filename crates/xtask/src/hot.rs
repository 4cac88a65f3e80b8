//! Writes the list of hot functions, which a release build places side by side.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use elf::{ElfBytes, endian::AnyEndian};
use regex::Regex;

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../coracle/hot-functions.txt");
/// Without its hash, the name of a generic function stands for all its copies. Past this size most of them are cold.
const MOST_BYTES: u64 = 64 << 10;

#[derive(Args)]
pub struct Options {
    /// A release build of Coracle
    binary: PathBuf,
    /// What `perf record` wrote while that build served requests, the most important kind of request first
    #[arg(required = true)]
    profiles: Vec<PathBuf>,
}

pub fn run(Options { binary, profiles }: &Options) -> Result<()> {
    let (hashes, program) = (Regex::new(r"17h[0-9a-f]{16}E.*|\.llvm\..*")?, fs::read(binary)?);
    let stem = |symbol: &str| hashes.replace(symbol, "").into_owned();
    let (symbols, names) =
        ElfBytes::<AnyEndian>::minimal_parse(&program)?.symbol_table()?.context("it has no symbols")?;
    let mut bytes = BTreeMap::<String, (u64, u64)>::new();
    for symbol in symbols.iter().filter(|symbol| symbol.st_symtype() == elf::abi::STT_FUNC) {
        let (all, largest) = bytes.entry(stem(names.get(symbol.st_name as usize)?)).or_default();
        (*all, *largest) = (*all + symbol.st_size, symbol.st_size.max(*largest));
    }
    let (mut listed, mut list) = (HashSet::new(), String::new());
    for profile in profiles {
        let report = ["report", "--stdio", "--quiet", "--no-demangle", "--sort", "sym", "--input"];
        let report = Command::new("perf").args(report).arg(profile).output().context("cannot run perf")?;
        ensure!(report.status.success(), "perf cannot read {}", profile.display());
        let report = String::from_utf8(report.stdout)?;
        let sampled = report.lines().filter_map(|line| line.split_once("[.] ")?.1.split_whitespace().next()).map(stem);
        // The standard library's names have a hash in the middle, which changes with the compiler.
        let is_worth =
            |name: &String| !name.starts_with("_R") && bytes.get(name).is_some_and(|(all, one)| all - one < MOST_BYTES);
        let mut names = Vec::from_iter(sampled.filter(|name| is_worth(name) && listed.insert(name.clone())));
        names.sort();
        list += &(names.join("\n") + "\n\n");
    }
    fs::write(LIST, list.trim_end().to_owned() + "\n")?;
    println!("Listed {} functions.", listed.len());
    Ok(())
}
