//! Runs a program of the host to its end, with a deadline. It blocks, and starts no thread.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::sys;

pub const PATIENCE: Duration = Duration::from_secs(120);
const MOST_QUOTED_BYTES: u64 = 2048;

pub fn run(command: &mut Command, patience: Duration) -> Result<()> {
    let mut child = sys::with_defaults(command).spawn().context("cannot run it")?;
    let has_ended = (|| {
        let (end, timeout) = (pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?, Timespec::try_from(patience)?);
        anyhow::Ok(retry_on_intr(|| poll(&mut [PollFd::new(&end, PollFlags::IN)], Some(&timeout)))? > 0)
    })();
    if !matches!(has_ended, Ok(true)) {
        child.kill()?;
    }
    let status = child.wait()?;
    ensure!(has_ended?, "it did not end within {patience:?}");
    ensure!(status.success(), "{status}");
    Ok(())
}

/// Gives the program `input` to read. An error ends with the last that it printed.
pub fn run_quietly(command: &mut Command, input: &[u8], patience: Duration) -> Result<()> {
    let scratch = || memfd_create(c"stream", MemfdFlags::CLOEXEC).map(File::from);
    let (stdin, output) = (scratch()?, scratch()?);
    stdin.write_all_at(input, 0)?;
    run(command.stdin(stdin).stdout(output.try_clone()?).stderr(output.try_clone()?), patience)
        .map_err(|error| quoting(&error, &output))
}

/// The error, followed by the end of what a program wrote to `output`.
pub fn quoting(error: &anyhow::Error, output: &File) -> anyhow::Error {
    let length = output.metadata().map_or(0, |metadata| metadata.len());
    let mut tail = vec![0; length.min(MOST_QUOTED_BYTES) as usize];
    let read = output.read_at(&mut tail, length.saturating_sub(MOST_QUOTED_BYTES)).unwrap_or(0);
    match String::from_utf8_lossy(&tail[..read]).trim() {
        "" => anyhow::anyhow!("{error:#}"),
        said => anyhow::anyhow!("{error:#}: {said}"),
    }
}
