//! Builds the fuzzer with cargo-fuzz and runs it on each target.
//!
//! The fuzzer is this same program with the feature `libfuzzer`, so one build serves all targets.
#![cfg_attr(feature = "libfuzzer", no_main, allow(dead_code))]

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, builder::PossibleValuesParser};
use coracle_fuzz::{TARGETS, Target};

/// Tells the fuzzer which target to check.
const TARGET_VARIABLE: &str = "CORACLE_FUZZ_TARGET";

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var(TARGET_VARIABLE).unwrap_or_default();
    Target::named(&name).unwrap_or_else(|| panic!("{TARGET_VARIABLE} must name a target, and is {name:?}"))
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| (CHOSEN.check)(input));

/// Fuzz Coracle's parsers. It needs cargo-fuzz and a C++ compiler, and root for those that unpack images
#[derive(Parser)]
struct Options {
    /// The targets to fuzz [default: all]
    #[arg(value_name = "TARGET", value_parser = PossibleValuesParser::new(TARGETS.iter().map(|target| target.name)))]
    names: Vec<String>,
    /// How long to fuzz each
    #[arg(long, default_value_t = 45, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Where the build, and each target's corpus, log and failing inputs are kept
    #[arg(long, default_value = "target/fuzz")]
    folder: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let folder = path::absolute(&options.folder)?;
    let fuzzer = build(&folder)?;
    let is_chosen = |target: &&Target| options.names.is_empty() || options.names.iter().any(|it| it == target.name);
    let mut failed = Vec::new();
    for target in TARGETS.iter().filter(is_chosen) {
        if !fuzz(&fuzzer, target, &folder.join(target.name), options.seconds)? {
            failed.push(target.name);
        }
    }
    ensure!(failed.is_empty(), "not passed: {}", failed.join(", "));
    Ok(())
}

/// The parsers are safe Rust, so overflow checks and debug assertions do what a sanitizer would, on stable.
fn build(folder: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    cargo.args(["fuzz", "build", "--dev", "--debug-assertions", "--sanitizer=none", "--features=libfuzzer"]);
    cargo.args(["--fuzz-dir", env!("CARGO_MANIFEST_DIR"), "--target-dir"]).arg(folder).arg("fuzz");
    // Build scripts watch what `cargo run` has set for this program.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1").status().context("cannot run cargo")?;
    ensure!(built.success(), "the fuzzer does not build; `cargo install --locked cargo-fuzz` installs cargo-fuzz");
    let mut programs = fs::read_dir(folder)?.flatten().map(|platform| platform.path().join("debug/fuzz"));
    programs.find(|program| program.is_file()).context("cargo-fuzz has left no program")
}

/// Whether nothing was found.
fn fuzz(fuzzer: &Path, target: &Target, folder: &Path, seconds: u32) -> Result<bool> {
    let (corpus, log) = (folder.join("corpus"), folder.join("log"));
    fs::create_dir_all(&corpus)?;
    for (number, seed) in target.seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }
    let quoted = |word: &[u8]| format!("\"{}\"\n", String::from_iter(word.iter().map(|it| format!("\\x{it:02x}"))));
    fs::write(folder.join("dictionary"), String::from_iter(target.dictionary().into_iter().map(quoted)))?;

    let mut run = Command::new(fuzzer);
    run.current_dir(folder).env(TARGET_VARIABLE, target.name).stdout(Stdio::null()).stderr(fs::File::create(&log)?);
    // The entropic schedule starts with a step that takes the square of the number of edges.
    run.args(["corpus", "-entropic=0", "-dict=dictionary", "-max_len=8192", "-timeout=20", "-rss_limit_mb=1024"]);
    let has_passed = run.arg(format!("-max_total_time={seconds}")).status()?.success();

    let said = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    if has_passed {
        println!("{}: {}", target.name, said.lines().last().unwrap_or_default());
    } else {
        println!("{}: failed. The cause is in {}, and the input beside it.", target.name, log.display());
    }
    Ok(has_passed)
}
