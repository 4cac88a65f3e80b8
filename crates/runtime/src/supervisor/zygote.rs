//! The process that supervisors are forked from, so that they share its memory.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::UnshareFlags;

use crate::channel::Channel;
use crate::container::adjust_oom_score;
use crate::folder::SandboxFolder;
use crate::protocol::Launch;
use crate::sys::{self, Fork, SingleThreaded};

/// The name that it and the supervisors run under. It differs from the program's so that `pkill` spares the pods.
pub const NAME: &str = "pod-supervisor";

/// Only just above what can never be killed, and below every container.
const OOM_SCORE: i32 = -998;
/// Some programs take time or memory for each descriptor that they could open.
const MOST_OPEN_FILES: u64 = 1 << 20;

/// Call this first in `main`, before any thread starts.
///
/// The embedded runtime runs the program again to supervise pods. In that process this never returns.
pub fn enter() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(serve().is_err()));
    }
}

/// Takes launches from its standard input until the main process hangs up.
fn serve() -> Result<()> {
    let process = SingleThreaded::check()?;
    let main = Channel(std::io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    prepare_heritage()?;
    // Nobody waits for a supervisor: the main process learns of its end from its socket.
    sys::ignore_signal(libc::SIGCHLD);
    while let Some((Launch { folder }, listener)) = main.receive_blocking()? {
        let Ok([listener]) = <[OwnedFd; 1]>::try_from(listener) else { continue };
        let options = Fork { namespaces: UnshareFlags::empty(), cgroup: None, keep: &[listener.as_fd()] };
        // If this fails the listener closes, and the launch with it.
        let _ = process.fork(options, || super::run(process, SandboxFolder(folder), listener.as_fd()));
    }
    Ok(())
}

/// Sets what supervisors and containers inherit.
fn prepare_heritage() -> Result<()> {
    rustix::process::setsid()?;
    rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
    // A container can see a child that is still being set up, and must not reach its descriptors or its root.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    adjust_oom_score(OOM_SCORE)?;
    let files = getrlimit(Resource::Nofile).maximum.map_or(MOST_OPEN_FILES, |most| most.min(MOST_OPEN_FILES));
    Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(files), maximum: Some(files) })?)
}
