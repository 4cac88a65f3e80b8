//! A further process in a container. Its streams go straight to the main process.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use rustix::thread::UnshareFlags;

use super::child::{Child, make_stdio};
use super::container::Container;
use super::pod::Pod;
use super::waiting::{Interests, Ready};
use super::{SessionEnds, answer};
use crate::channel::Channel;
use crate::protocol::Reply;
use crate::{Error, Streams, container};

pub struct Exec {
    child: Child,
    client: Channel,
    /// Held until the program has started.
    pipes: [Option<OwnedFd>; 3],
    killed: bool,
}

impl Exec {
    pub fn start(
        pod: &Pod,
        within: &Container,
        command: &OwnedFd,
        streams: Streams,
        tty: bool,
        client: Channel,
    ) -> Result<Self> {
        let (first, process) = within.entrance()?;
        let (stdio, pipes) = make_stdio(streams, tty)?;
        let placement = pod.placement(&within.cgroup, Some(first), UnshareFlags::empty());
        let needed = [first, process, command.as_fd()];
        let keep = stdio.descriptors().chain(needed).collect();
        let child = Child::spawn(pod.process, &placement, keep, |report| match &pod.oci_runtime {
            Some(runtime) => container::external::join(runtime, within.id(), needed, &stdio, report),
            None => container::join(needed, &stdio, report),
        })?;
        Ok(Self { child, client, pipes, killed: false })
    }

    pub fn register<'a>(&'a self, interests: &mut Interests<'a>) {
        self.child.register(interests);
        if !self.killed {
            // The client says nothing more, so this reports only that it has hung up.
            interests.read(self.client.as_fd());
        }
    }

    /// Tells whether the process is still there.
    pub fn advance(&mut self, ready: &Ready) -> bool {
        if self.child.has_just_started(ready) {
            SessionEnds { streams: std::mem::take(&mut self.pipes), terminal: self.child.terminal.take() }
                .send(&self.client);
        }
        if ready.has(&self.client) {
            self.kill();
        }
        let Some(code) = self.child.exit_code(ready) else { return true };
        let reply = self.child.failure.take().map_or(Reply::Exited(code), |cause| Reply::Refused(Error::Start(cause)));
        answer(&self.client, &reply, &[]);
        false
    }

    pub fn kill(&mut self) {
        self.child.kill_group();
        self.killed = true;
    }
}
