//! Starts supervisors, by way of the zygote.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::mount::{MountPropagationFlags, OpenTreeFlags, open_tree};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::link::Link;
use crate::channel::Channel;
use crate::folder::SandboxFolder;
use crate::protocol::Launch;
use crate::supervisor::zygote;
use crate::sys::{self, Reach};

pub struct Launcher {
    /// This program on a read-only mount of its own. A container can make its first process execute
    /// `/proc/self/exe`, and must not be able to overwrite the program through that (CVE-2019-5736).
    program: OwnedFd,
    /// Started for the first pod, and again if it has been killed.
    zygote: Mutex<Option<Link>>,
}

impl Launcher {
    pub fn new() -> Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let program =
            open_tree(rustix::fs::CWD, std::env::current_exe()?, flags).context("cannot mount the program")?;
        sys::set_read_only(program.as_fd(), Reach::Top).context("cannot mount the program read-only")?;
        // Older kernels propagate nothing through an unattached peer, which would cut volumes off from the host.
        sys::set_propagation(program.as_fd(), MountPropagationFlags::PRIVATE)?;
        Ok(Self { program, zygote: Mutex::default() })
    }

    pub async fn launch(&self, folder: &SandboxFolder, listener: OwnedFd) -> Result<()> {
        let (launch, descriptors) = (Launch { folder: folder.0.clone() }, [listener.as_fd()]);
        let mut zygote = self.zygote.lock().await;
        if let Some(running) = &*zygote
            && running.send(&launch, &descriptors).await.is_ok()
        {
            return Ok(());
        }
        let started = zygote.insert(self.start_zygote().context("cannot start the pods' supervisor")?);
        Ok(started.send(&launch, &descriptors).await?)
    }

    fn start_zygote(&self) -> std::io::Result<Link> {
        let (ours, theirs) = Channel::pair()?;
        // It ends when its channel closes, and tokio reaps it.
        Command::new(format!("/proc/self/fd/{}", self.program.as_raw_fd()))
            .arg0(zygote::NAME)
            .env_clear()
            // One huge page would outweigh all else that a supervisor holds.
            .env("MIMALLOC_ALLOW_THP", "0")
            .current_dir("/")
            .stdin(theirs.0)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Link::new(ours)
    }
}
