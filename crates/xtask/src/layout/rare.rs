//! Lists the functions that a quiet cluster never runs. The kernel reads and maps a program in large pieces, so they
//! cost memory unless they lie together.

use std::{
    collections::{BTreeSet, BinaryHeap, HashMap, HashSet},
    ffi::OsString,
    fs::File,
    io::{Read, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{Function, functions, matches, trace, words, write_list};

/// Each pattern slows the linker, so it must move this much.
const LEAST_BYTES: u64 = 2 << 10;
/// Pairs are made of a name's first words. Later ones mostly name type arguments.
const PAIRED_WORDS: usize = 7;
/// Shorter ones could turn up in the hashes of another build.
const SHORTEST_PATTERN: usize = 5;

#[derive(Args)]
pub struct Options {
    /// A release build of Coracle, with symbols
    binary: PathBuf,
    /// The names of the functions that have run. Each run adds to this file, and all of it counts
    #[arg(long, value_name = "FILE")]
    ran: PathBuf,
    /// Run the build with these arguments until it ends, and note what it runs [default: only write the list]
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub fn run(Options { binary, ran, arguments }: &Options) -> Result<()> {
    let (functions, mut earlier) = (functions(binary)?, String::new());
    let file = File::options().read(true).append(true).create(true).open(ran);
    let mut file = file.with_context(|| format!("cannot open {}", ran.display()))?;
    file.read_to_string(&mut earlier)?;
    let mut names = BTreeSet::from_iter(earlier.lines());
    if !arguments.is_empty() {
        let reached = trace::reached(binary, arguments, &Vec::from_iter(functions.iter().map(|it| it.address)))?;
        let new = functions.iter().filter(|it| reached.contains(&it.address) && names.insert(&it.name));
        file.write_all(String::from_iter(new.flat_map(|it| [&it.name, "\n"])).as_bytes())?;
    }
    ensure!(!names.is_empty(), "{} names no function; give arguments with which to run the build", ran.display());
    let (patterns, bytes): (Vec<_>, Vec<_>) = choose(&functions, &names).into_iter().unzip();
    println!("Listed {} patterns for {:.1} MB of code.", patterns.len(), bytes.iter().sum::<u64>() as f64 / 1e6);
    write_list("rare.txt", &patterns)
}

/// Patterns that match nothing that `ran`, and the bytes that each adds. The broadest are first, since new code is the
/// least likely to prove them wrong.
fn choose(functions: &[Function], ran: &BTreeSet<&str>) -> Vec<(String, u64)> {
    let common = HashSet::<_>::from_iter(ran.iter().flat_map(|name| traits(name)));
    let mut candidates = HashMap::<_, Vec<&Function>>::new();
    for function in functions {
        let rare = traits(&function.name).into_iter().filter(|it| !common.contains(it));
        rare.for_each(|it| candidates.entry(it).or_default().push(function));
    }
    let (mut covered, mut chosen) = (HashSet::new(), Vec::new());
    let mut queue = BinaryHeap::from_iter(candidates.keys().map(|&key| (u64::MAX, key)));
    while let Some((promised, key)) = queue.pop() {
        let new = || candidates[&key].iter().filter(|it| !covered.contains(&it.address));
        match new().map(|it| it.bytes).sum() {
            ..LEAST_BYTES => {}
            bytes if bytes < promised => queue.push((bytes, key)),
            bytes => {
                let pattern = format!("*{}*{}*", key.0, key.1).replace("**", "*");
                if key.0.len() + key.1.len() >= SHORTEST_PATTERN && !ran.iter().any(|name| matches(&pattern, name)) {
                    covered.extend(candidates[&key].iter().map(|it| it.address));
                    chosen.push((pattern, bytes));
                }
            }
        }
    }
    chosen
}

/// Its words, alone and in pairs.
fn traits(name: &str) -> BTreeSet<(&str, &str)> {
    let words = words(name);
    let first = &words[..words.len().min(PAIRED_WORDS)];
    let pairs = first.iter().zip(1..).flat_map(|(&one, next)| first[next..].iter().map(move |&other| (one, other)));
    words.iter().map(|&word| (word, "")).chain(pairs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patterns_cover_what_has_not_run_and_nothing_else() {
        let ran = ["_RNvNt4node4pods5start", "_RNvNt5store4disk4stop", "restart_all"];
        let idle = ["_RNvNt4moka5cache3get", "_RNvNt4moka5table3put", "_RNvNt4node4pods4stop", "start_all"];
        let function = |(name, address): (&&str, u64)| Function { name: (*name).into(), address, bytes: LEAST_BYTES };
        let chosen = choose(&Vec::from_iter(ran.iter().chain(&idle).zip(0..).map(function)), &ran.into());
        assert_eq!(chosen, [("*4moka*".into(), 2 * LEAST_BYTES), ("*4pods*4stop*".into(), LEAST_BYTES)]);
    }
}
