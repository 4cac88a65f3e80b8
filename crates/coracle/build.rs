//! Has the linker put the functions that serve requests side by side. Scattered over the whole program, each costs a
//! request a miss in the TLB. A name that no longer exists does no harm; `cargo xtask hot` writes the list anew.

use std::{env, fs, io, path::PathBuf};

const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let variable = |name| env::var(name).unwrap_or_default();
    // gold and mold do not know such scripts, and only these settings would choose them.
    let has_usual_linker = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && has_usual_linker {
        let pattern = |name: &str| format!("*(.text.{name}{})\n", if name.starts_with("_ZN") { "17h*" } else { "" });
        let patterns = String::from_iter(fs::read_to_string(LIST)?.split_whitespace().map(pattern));
        let script = PathBuf::from(variable("OUT_DIR")).join("hot.ld");
        fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{patterns}}} }} INSERT BEFORE .text;\n"))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}
