//! The release archive. It is laid out like `/usr/local`, so unpacking it there installs it.

mod manual;

use std::{
    collections::BTreeMap,
    env::consts::{ARCH, OS},
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use flate2::{Compression, write::GzEncoder};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::cargo::{self, ROOT};

const MOST_PROGRAM_BYTES: usize = 40_000_000;
const PROGRAM: &str = "bin/coracle";
/// Files and folders of the repository that go into `share/doc/coracle`, where their links to each other still hold.
const DOCUMENTS: [&str; 5] = ["README.md", "CHANGELOG.md", "LICENSE", "docs", "dist"];

/// Contents by their paths in the archive.
type Files = BTreeMap<String, Vec<u8>>;

#[derive(Args)]
pub struct Options {
    /// Pack this build [default: make a release build]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// The folder for the archive and its checksum
    #[arg(long, default_value = "target/dist", value_name = "DIR")]
    out: PathBuf,
}

pub fn run(Options { program, out }: &Options) -> Result<()> {
    let program = program.clone().map_or_else(build, Ok)?;
    let mut files = Files::from([(PROGRAM.into(), read(&program)?)]);
    let size = files[PROGRAM].len();
    ensure!(size < MOST_PROGRAM_BYTES, "the program has {size} bytes, and must have under {MOST_PROGRAM_BYTES}");
    let command = manual::command_line_of(&program)?;
    let name = format!("coracle-{}-{OS}-{ARCH}", command.get_version().context("the program has no version")?);
    manual::add(&mut files, command)?;
    files.insert("lib/systemd/system/coracle.service".into(), read(&Path::new(ROOT).join("dist/coracle.service"))?);
    DOCUMENTS.iter().try_for_each(|path| add_documents(&mut files, path))?;

    let (archive, file) = (pack(&name, &files)?, format!("{name}.tar.gz"));
    let checksum = format!("{}  {file}\n", hex::encode(digest(&SHA256, &archive)));
    let write = || {
        fs::create_dir_all(out)?;
        fs::write(out.join(&file), &archive)?;
        fs::write(out.join(format!("{file}.sha256")), checksum)
    };
    write().with_context(|| format!("cannot write to {}", out.display()))?;
    let [archive, program] = [archive.len(), size].map(|bytes| bytes as f64 / 1e6);
    println!("Wrote {} of {archive:.1} MB, with a program of {program:.1} MB.", out.join(file).display());
    Ok(())
}

fn build() -> Result<PathBuf> {
    let mut cargo = cargo::command();
    cargo.args(["build", "--release", "--locked", "--package=coracle", "--message-format=json-render-diagnostics"]);
    let built = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(built.status.success(), "the program does not build");
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(Result::ok);
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo built no program")
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

fn add_documents(files: &mut Files, path: &str) -> Result<()> {
    let source = Path::new(ROOT).join(path);
    if source.is_dir() {
        fs::read_dir(source)?
            .try_for_each(|entry| add_documents(files, &format!("{path}/{}", entry?.file_name().display())))
    } else {
        files.insert(format!("share/doc/coracle/{path}"), read(&source)?);
        Ok(())
    }
}

/// The same files give the same bytes. Folders have no entries, so unpacking leaves the modes of existing ones alone.
fn pack(name: &str, files: &Files) -> Result<Vec<u8>> {
    /// Some programs take a time of zero for none.
    const MODIFIED: u64 = 1_700_000_000;
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(if path == PROGRAM { 0o755 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_mtime(MODIFIED);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{name}/{path}"), content.as_slice())?;
    }
    Ok(archive.into_inner()?.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_is_executable_and_all_is_in_one_folder() {
        let mut files = Files::from([(PROGRAM.into(), b"program".into())]);
        add_documents(&mut files, "dist").unwrap();
        let archive = pack("top", &files).unwrap();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive.as_slice()));
        let entries = archive.entries().unwrap().map(Result::unwrap);
        let modes =
            BTreeMap::from_iter(entries.map(|it| (it.path().unwrap().into_owned(), it.header().mode().unwrap())));
        assert_eq!(modes[Path::new("top/bin/coracle")], 0o755);
        assert_eq!(modes[Path::new("top/share/doc/coracle/dist/coracle.service")], 0o644);
        assert_eq!(modes.len(), files.len());
    }
}
