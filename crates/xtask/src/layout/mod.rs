//! The order of functions in a release build: two lists of patterns, which `crates/coracle/build.rs` gives the linker.
//!
//! `hot` lists what serves requests. `rare` lists what a quiet cluster never runs, as a `trace` shows it. Both describe a
//! function by the words in its name, which outlast edits and new versions where the whole name would not.

pub mod hot;
pub mod rare;
mod trace;

use std::{fs, path::Path, sync::LazyLock};

use anyhow::{Context, Result};
use elf::{ElfBytes, abi::STT_FUNC, endian::AnyEndian};
use regex::Regex;

use crate::cargo::ROOT;

struct Function {
    name: String,
    address: u64,
    bytes: u64,
}

/// By address. Identical functions may share one.
fn functions(binary: &Path) -> Result<Vec<Function>> {
    let program = fs::read(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    let table = ElfBytes::<AnyEndian>::minimal_parse(&program)?.symbol_table()?;
    let (symbols, names) = table.context("the program has no symbols; docs/performance.md says how to keep them")?;
    let mut functions = Vec::new();
    for symbol in symbols.iter().filter(|symbol| symbol.st_symtype() == STT_FUNC && symbol.st_size > 0) {
        let name = names.get(symbol.st_name as usize)?.into();
        functions.push(Function { name, address: symbol.st_value, bytes: symbol.st_size });
    }
    functions.sort_by_key(|function| function.address);
    Ok(functions)
}

/// Those of a name in Rust's v0 form, each with the length that stands before it. A name in C is one word.
fn words(name: &str) -> Vec<&str> {
    /// A hash or a reference, which is skipped, or the length of a word.
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("Cs[[:alnum:]]*_|[Bs][[:alnum:]]{0,3}_|[1-9][0-9]*").expect("it is valid"));
    let name = name.split('.').next().unwrap_or(name);
    if !name.starts_with("_R") {
        return vec![name];
    }
    let (mut words, mut next) = (Vec::new(), 0);
    while let Some(mark) = MARK.find_at(name, next) {
        next = mark.end();
        if let Ok(length) = mark.as_str().parse::<usize>() {
            // A word that starts with an underscore has one more.
            next = name.len().min(next + length + usize::from(name[next..].starts_with('_')));
            words.push(&name[mark.start()..next]);
        }
    }
    words
}

/// As the linker sees it: `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn write_list(name: &str, lines: &[String]) -> Result<()> {
    Ok(fs::write(
        Path::new(ROOT).join("crates/coracle/layout").join(name),
        lines.join("\n").trim_end().to_owned() + "\n",
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_references_and_suffixes_are_no_words() {
        let name = "_RNvMs1_NtCs7ab3XyZ_2h25protoNtB5_9___Visitor4poll.llvm.123";
        assert_eq!(words(name), ["2h2", "5proto", "9___Visitor", "4poll"]);
        assert_eq!(words("sqlite3Pragma.part.0"), ["sqlite3Pragma"]);
    }

    #[test]
    fn a_pattern_wants_its_parts_in_order() {
        let cases =
            [("*b*d*", true), ("*d*b*", false), ("a*e", true), ("b*", false), ("abcde", true), ("abc*cde", false)];
        for (pattern, expected) in cases {
            assert_eq!(matches(pattern, "abcde"), expected, "{pattern}");
        }
    }
}
