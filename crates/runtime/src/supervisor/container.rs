//! One container under supervision.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::SystemTime;

use anyhow::{Context, Result};
use rustix::thread::UnshareFlags;

use super::child::{Child, make_stdio};
use super::log::{Log, Stream};
use super::output::{Outlet, Source};
use super::pod::Pod;
use super::waiting::{Interests, Ready};
use super::{SessionEnds, answer};
use crate::cgroup::Cgroup;
use crate::channel::Channel;
use crate::container::{self, Site};
use crate::protocol::{Reply, Supervision};
use crate::{ContainerId, Exit, ExitReason, Streams, folder};

const START_ERROR_CODE: i32 = 128;

pub struct Container {
    supervision: Supervision,
    pub cgroup: Cgroup,
    child: Child,
    /// Waits to hear whether the program started.
    starter: Option<Channel>,
    stdin: Option<OwnedFd>,
    sources: Vec<Source>,
    log: Log,
}

impl Container {
    /// `beside` is a process whose PID namespace it joins.
    pub fn start(
        pod: &Pod,
        supervision: Supervision,
        config: &OwnedFd,
        gate: Option<BorrowedFd<'_>>,
        beside: Option<BorrowedFd<'_>>,
        starter: Channel,
    ) -> Result<Self> {
        let folder = pod.folder.container(&supervision.id);
        let cgroup = pod.cgroup.child(&supervision.id.0);
        let log = Log::open(supervision.log.clone())
            .with_context(|| format!("cannot open the log {}", supervision.log.path.display()))?;
        let streams = Streams { stdin: supervision.stdin, stdout: true, stderr: true };
        let (stdio, [stdin, stdout, stderr]) = make_stdio(streams, supervision.tty)?;
        std::fs::rename(folder.planned(), folder.started()).context("cannot record the start")?;
        let (id, shared_memory, users) = (&supervision.id, &pod.shared_memory, pod.users.as_ref());
        let site = Site { id, folder: &folder, cgroup: &cgroup, shared_memory, users, gate };
        let beside = beside.or(pod.shared_processes());
        let needed = [Some(config.as_fd()), gate, users.map(AsFd::as_fd), pod.oci_runtime.as_ref().and(beside)];
        let keep = stdio.descriptors().chain(needed.into_iter().flatten()).collect();
        let placement = pod.placement(&cgroup, beside, UnshareFlags::NEWNS);
        let child = Child::spawn(pod.process, &placement, keep, |report| match &pod.oci_runtime {
            Some(runtime) => container::external::start(runtime, &site, beside, config.as_fd(), &stdio, report),
            None => container::start(&site, config.as_fd(), &stdio, report),
        })?;
        let pipes = [(Stream::Stdout, stdout), (Stream::Stderr, stderr)];
        let sources = pipes.into_iter().filter_map(|(stream, pipe)| Some(Source::new(stream, pipe?))).collect();
        Ok(Self { supervision, cgroup, child, starter: Some(starter), stdin, sources, log })
    }

    pub fn id(&self) -> &ContainerId {
        &self.supervision.id
    }

    pub fn first_process(&self) -> BorrowedFd<'_> {
        self.child.program()
    }

    /// The child's pidfd and the parcel that describes it, which an exec needs.
    pub fn entrance(&self) -> Result<(BorrowedFd<'_>, BorrowedFd<'_>)> {
        let process = self.child.process.as_ref().context("the container is still starting")?;
        Ok((self.child.pidfd(), process.as_fd()))
    }

    pub fn register<'a>(&'a self, interests: &mut Interests<'a>) {
        self.child.register(interests);
        self.sources.iter().for_each(|source| source.register(interests, &self.log));
    }

    /// Gives the exit code once the first process has ended.
    pub fn advance(&mut self, ready: &Ready) -> Option<i32> {
        self.sources.retain_mut(|source| source.advance(ready, &mut self.log));
        if self.child.has_just_started(ready) {
            let started = Reply::Started(self.child.user.take());
            match self.take_up_terminal() {
                Ok(()) => self.starter.take().into_iter().for_each(|starter| answer(&starter, &started, &[])),
                Err(error) => self.child.abandon(format!("cannot read the terminal: {error}")),
            }
        }
        self.child.exit_code(ready)
    }

    fn take_up_terminal(&mut self) -> std::io::Result<()> {
        if let Some(terminal) = &self.child.terminal {
            self.sources.push(Source::new(Stream::Stdout, terminal.try_clone()?));
            self.stdin = self.supervision.stdin.then(|| terminal.try_clone()).transpose()?;
        }
        Ok(())
    }

    pub fn stop(&self, force: bool) {
        self.child.signal(if force { libc::SIGKILL } else { self.supervision.stop_signal });
    }

    pub fn attach(&mut self, streams: Streams, client: &Channel) -> Result<()> {
        let mut ends = SessionEnds::default();
        for source in &mut self.sources {
            match source.stream() {
                Stream::Stdout if streams.stdout => ends.streams[1] = Some(source.tap()?),
                Stream::Stderr if streams.stderr => ends.streams[2] = Some(source.tap()?),
                _ => {}
            }
        }
        ends.terminal = self.child.terminal.as_ref().map(OwnedFd::try_clone).transpose()?;
        if streams.stdin {
            ends.streams[0] = self.stdin.as_ref().map(OwnedFd::try_clone).transpose()?;
            // The session then holds the only end, and the input is over when it lets go.
            self.stdin.take_if(|_| self.supervision.stdin_once && !self.supervision.tty);
        }
        ends.send(client);
        Ok(())
    }

    /// Clears up after the first process, records its end and gives the message that announces it.
    pub fn finish(mut self, code: i32, pod: &Pod, draining: &mut Vec<Outlet>) -> Reply {
        // Others live on if the PID namespace was not the container's own. What fails here, the main process does
        // again when it removes the container, and reports.
        let _ = self.cgroup.kill();
        for source in self.sources {
            draining.extend(source.finish(&mut self.log));
        }
        let (code, reason) = match code {
            _ if self.child.failure.is_some() => (START_ERROR_CODE, ExitReason::StartError),
            0 => (code, ExitReason::Completed),
            _ if self.cgroup.saw_oom_kill() => (code, ExitReason::OomKilled),
            _ => (code, ExitReason::Error),
        };
        let _ = self.cgroup.remove();
        let exit =
            Exit { code, reason, message: self.child.failure.unwrap_or_default(), finished_at: SystemTime::now() };
        // On a full disk the subscriber still hears of it.
        let _ = folder::save(&pod.folder.container(&self.supervision.id).exit(), &exit);
        let ended = Reply::Ended(self.supervision.id, exit);
        if let Some(starter) = &self.starter {
            answer(starter, &ended, &[]);
        }
        ended
    }
}
