//! Turns the table of API facts into Rust: one static description and one struct for each message.

mod facts;
mod naming;
mod statics;
mod structs;

use std::{env, error::Error, fs, path::PathBuf};

const TABLE: &str = "table/schema-1.34.json";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={TABLE}");
    let table: facts::Table = serde_json::from_slice(&fs::read(TABLE)?)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("statics.rs"), statics::generate(&table))?;
    fs::write(out.join("structs.rs"), structs::generate(&table))?;
    Ok(())
}
