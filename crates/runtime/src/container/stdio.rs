//! A process's standard streams and its session.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{OFlags, Uid, fchown};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::{Report, mounting};
use crate::channel::Channel;

type Redirect = fn(BorrowedFd<'_>) -> rustix::io::Result<()>;

pub const REDIRECTS: [Redirect; 3] = [|fd| dup2_stdin(fd), |fd| dup2_stdout(fd), |fd| dup2_stderr(fd)];

pub enum Stdio {
    /// The child's ends for input, output and error. A missing one becomes `/dev/null`.
    Pipes([Option<OwnedFd>; 3]),
    Terminal,
}

impl Stdio {
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let pipes = match self {
            Self::Pipes(pipes) => pipes.as_slice(),
            Self::Terminal => &[],
        };
        pipes.iter().flatten().map(AsFd::as_fd)
    }

    /// Runs inside the container. The streams are given to `owner`, who could otherwise not reopen `/dev/stdout`.
    pub(super) fn install(&self, owner: u32, report: &Channel) -> Result<()> {
        rustix::process::setsid()?;
        let owner = Some(Uid::from_raw(owner));
        let Self::Pipes(pipes) = self else {
            let terminal = open_terminal(report).context("cannot make a terminal")?;
            fchown(&terminal, owner, None)?;
            return Ok(REDIRECTS.iter().try_for_each(|redirect| redirect(terminal.as_fd()))?);
        };
        for (pipe, redirect) in pipes.iter().zip(REDIRECTS) {
            match pipe {
                Some(pipe) => fchown(pipe, owner, None).and_then(|()| redirect(pipe.as_fd()))?,
                // The container's own node, since it could change the mode of the host's through the descriptor.
                None => redirect(open_device("/dev/null")?.as_fd())?,
            }
        }
        Ok(())
    }
}

fn open_terminal(report: &Channel) -> Result<OwnedFd> {
    let master = open_device("/dev/pts/ptmx")?;
    unlockpt(&master)?;
    let terminal = ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    report.send(&Report::Terminal, &[master.as_fd()])?;
    Ok(terminal)
}

/// The container may have put anything at the path, and this process still has every capability.
fn open_device(path: &str) -> Result<OwnedFd> {
    let device = mounting::open(Path::new(path), OFlags::RDWR | OFlags::NOCTTY | OFlags::NOFOLLOW);
    let device = device.with_context(|| format!("cannot open {path}"))?;
    anyhow::ensure!(mounting::file_type(&device)?.is_char_device(), "{path} is not a device");
    Ok(device)
}
