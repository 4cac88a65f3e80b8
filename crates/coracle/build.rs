//! Has the linker lay out a release build so that little of it is ever in memory.
//!
//! The functions that match `layout/hot.txt` go side by side, and those that match `layout/rare.txt` out of the way. A
//! pattern that no longer matches does no harm. `cargo xtask hot` and `cargo xtask rare` write the lists anew.

use std::{env, fs, io, path::PathBuf, process::Command};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=layout");
    // For src/memory/comparing.rs.
    println!("cargo::rustc-link-arg-bins=-Wl,--wrap=memcmp,--wrap=bcmp");
    // The patterns are for names of this form, which .cargo/config.toml asks for.
    let has_known_names = variable("CARGO_ENCODED_RUSTFLAGS").contains("symbol-mangling-version=v0");
    if variable("PROFILE") != "release" || !has_known_names || variable("HOST") != variable("TARGET") {
        return Ok(());
    }
    let script = scratch("layout.ld");
    fs::write(&script, layout()?)?;
    // Identical functions become one, and the relocations that each start reads shrink from megabytes to kilobytes.
    for option in [&format!("-T{}", script.display()), "-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"] {
        if works(option)? {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
    Ok(())
}

/// The tables that only a panic reads and the rare functions end up together, between the constants and the rest.
fn layout() -> io::Result<String> {
    let sections = |list| {
        let patterns = fs::read_to_string(format!("layout/{list}.txt"))?;
        io::Result::Ok(String::from_iter(patterns.split_whitespace().map(|it| format!("*(.text.{it})\n"))))
    };
    Ok(format!(
        "SECTIONS {{ .gcc_except_table : {{ *(.gcc_except_table .gcc_except_table.*) }} }} INSERT AFTER .eh_frame;\n\
         SECTIONS {{ .text.hot : {{\n{}}} }} INSERT BEFORE .text;\n\
         SECTIONS {{ .text.rare : {{\n{}}} }} INSERT BEFORE .text.hot;\n",
        sections("hot")?,
        sections("rare")?,
    ))
}

/// Whether an empty program links and runs with it. Linkers and C libraries differ in what they know.
fn works(option: &str) -> io::Result<bool> {
    let (source, program) = (scratch("empty.rs"), scratch("empty"));
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&program).args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f'));
    rustc.arg(format!("-Clink-arg={option}")).args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.status()?.success() && Command::new(program).status()?.success())
}

fn scratch(name: &str) -> PathBuf {
    PathBuf::from(variable("OUT_DIR")).join(name)
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
