//! A child of the supervisor, from the fork to its end.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};

use super::waiting::{Interests, Ready};
use crate::cgroup::Cgroup;
use crate::channel::{Channel, wait_readable};
use crate::container::{Report, Stdio};
use crate::sys::{self, Fork, SingleThreaded};
use crate::{RunAs, Streams};

/// A cause can quote the user's command, which may be larger than a message.
const MOST_CAUSE_BYTES: usize = 4096;
const UNKNOWN_EXIT_CODE: i32 = 255;

pub struct Placement<'a> {
    /// `None` leaves the child in the supervisor's.
    pub cgroup: Option<&'a Cgroup>,
    /// The pidfd of a process whose PID namespace the child joins, or makes its own below.
    pub beside: BorrowedFd<'a>,
    /// The namespaces that the child gets new ones of.
    pub namespaces: UnshareFlags,
}

pub struct Child {
    pub pid: Pid,
    pidfd: OwnedFd,
    /// The pidfd of the program, if the child only monitors it.
    program: Option<OwnedFd>,
    /// Open until the child runs its program or gives up.
    reports: Option<Channel>,
    pub terminal: Option<OwnedFd>,
    /// The parcel of [`Report::Process`].
    pub process: Option<OwnedFd>,
    pub user: Option<RunAs>,
    /// Why it gave up.
    pub failure: Option<String>,
}

impl Child {
    /// Forks a child that runs `body` with no descriptor but those in `keep`.
    pub fn spawn(
        process: SingleThreaded,
        placement: &Placement<'_>,
        keep: Vec<BorrowedFd<'_>>,
        body: impl FnOnce(&Channel) -> Result<Infallible>,
    ) -> Result<Self> {
        let (reports, report) = Channel::pair()?;
        let keep = [keep, vec![report.as_fd()]].concat();
        let birthplace = placement.cgroup.map_or(Ok(None), Cgroup::birthplace)?;
        // This moves only the children that follow.
        move_into_thread_name_spaces(placement.beside, ThreadNameSpaceType::PROCESS_ID)
            .context("cannot enter the PID namespace")?;
        let options =
            Fork { namespaces: placement.namespaces, cgroup: birthplace.as_ref().map(AsFd::as_fd), keep: &keep };
        let forked = process.fork(options, || {
            let Err(error) = placement.cgroup.map_or(Ok(()), Cgroup::join).and_then(|()| body(&report));
            let mut cause = format!("{error:#}");
            cause.truncate(cause.floor_char_boundary(MOST_CAUSE_BYTES));
            let _ = report.send(&Report::Failed(cause), &[]);
        });
        let (pid, pidfd) = forked.context("cannot fork")?;
        let (program, terminal, process, user, failure) = Default::default();
        Ok(Self { pid, pidfd, program, reports: Some(reports), terminal, process, user, failure })
    }

    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// The pidfd of the process that runs the program.
    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_ref().unwrap_or(&self.pidfd).as_fd()
    }

    pub fn register<'a>(&'a self, interests: &mut Interests<'a>) {
        // Its end is looked at only after all its reports.
        interests.read(self.reports.as_ref().map_or(self.pidfd(), Channel::as_fd));
    }

    /// Reads a report if one is ready, and tells whether the child has just started its program.
    pub fn has_just_started(&mut self, ready: &Ready) -> bool {
        self.reports.as_ref().is_some_and(|reports| ready.has(reports)) && self.read_report()
    }

    pub fn wait_until_started(&mut self) -> Result<()> {
        while let Some(reports) = &self.reports {
            wait_readable(reports.as_fd())?;
            self.read_report();
        }
        match self.failure.take() {
            Some(cause) => bail!(cause),
            None => Ok(()),
        }
    }

    fn read_report(&mut self) -> bool {
        let Some(reports) = &self.reports else { return false };
        match reports.receive() {
            Ok(Some((Report::Terminal, mut descriptors))) => self.terminal = descriptors.pop(),
            Ok(Some((Report::Process(user), mut descriptors))) => {
                (self.process, self.user) = (descriptors.pop(), Some(user));
            }
            Ok(Some((Report::Program, mut descriptors))) => self.program = descriptors.pop(),
            Ok(Some((Report::Failed(cause), _))) => self.failure = Some(cause),
            Ok(None) => self.reports = None,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.abandon(format!("cannot follow the start: {error}")),
        }
        self.reports.is_none() && self.failure.is_none()
    }

    /// Kills the child, whose start then counts as failed.
    pub fn abandon(&mut self, cause: String) {
        self.signal(libc::SIGKILL);
        self.reports = None;
        self.failure = Some(cause);
    }

    pub fn exit_code(&self, ready: &Ready) -> Option<i32> {
        ready.has(&self.pidfd).then(|| self.reap())
    }

    /// Waits for the end, and gives the code as a shell would.
    pub fn reap(&self) -> i32 {
        let status = waitid(WaitId::PidFd(self.pidfd()), WaitIdOptions::EXITED).ok().flatten();
        let code =
            status.and_then(|status| status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)));
        code.unwrap_or(UNKNOWN_EXIT_CODE)
    }

    /// A child that has already ended needs no signal.
    pub fn signal(&self, signal: i32) {
        let _ = sys::send_signal(self.program(), signal);
    }

    /// Kills the child with the processes that it started. Its id cannot have been reused, since it is not reaped.
    pub fn kill_group(&self) {
        self.signal(libc::SIGKILL);
        // A monitor has to live to reap its program.
        if self.program.is_none() {
            let _ = rustix::process::kill_process_group(self.pid, Signal::KILL);
        }
    }
}

/// The child's streams, and the other ends of its input, output and error, which do not block.
pub fn make_stdio(streams: Streams, tty: bool) -> io::Result<(Stdio, [Option<OwnedFd>; 3])> {
    let (mut theirs, mut ours) = <([Option<OwnedFd>; 3], [Option<OwnedFd>; 3])>::default();
    if tty {
        return Ok((Stdio::Terminal, ours));
    }
    for (index, wanted) in [streams.stdin, streams.stdout, streams.stderr].into_iter().enumerate() {
        if wanted {
            let (reader, writer) = io::pipe()?;
            let (child, parent): (OwnedFd, OwnedFd) =
                if index == 0 { (reader.into(), writer.into()) } else { (writer.into(), reader.into()) };
            rustix::io::ioctl_fionbio(&parent, true)?;
            (theirs[index], ours[index]) = (Some(child), Some(parent));
        }
    }
    Ok((Stdio::Pipes(theirs), ours))
}
