//! What must hold for any input to the parsers that are written here.
//!
//! Each of [`TARGETS`] has one check, which panics if its property fails. The program of this crate runs the checks
//! under cargo-fuzz, and its tests run them on seeded changes to the same seeds. An input that has shown a fault is
//! kept under `found/TARGET`, where it is a seed too.

mod seeds;
mod targets;

use std::path::Path;

pub use targets::TARGETS;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    /// Its check confines itself to an empty file system, which takes root.
    pub writes_files: bool,
    examples: fn() -> Vec<Vec<u8>>,
    /// With spaces between them.
    words: &'static [&'static str],
}

impl Target {
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Inputs to start from.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let found = Path::new("fuzz/found").join(self.name);
        [(self.examples)(), seeds::files(&found)].concat()
    }

    /// Pieces of input that mean something to the parser.
    pub fn dictionary(&self) -> Vec<&'static [u8]> {
        self.words.iter().flat_map(|words| words.split(' ')).map(str::as_bytes).collect()
    }
}
