//! A container's output on its way to the log and to attached sessions.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Result, ensure};
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::log::{Lines, Log, Stream};
use super::waiting::{Interests, Ready};

const CHUNK_BYTES: usize = 16 << 10;
/// More than a pipe can be made to hold. It bounds the last read if a stray process keeps writing.
const LAST_CHUNKS: usize = (2 << 20) / CHUNK_BYTES;
const MOST_SESSIONS: usize = 64;

/// A pipe or terminal that the container writes to.
pub struct Source {
    fd: OwnedFd,
    lines: Lines,
    outlets: Vec<Outlet>,
}

#[derive(PartialEq)]
enum Flow {
    Data,
    Dry,
    Closed,
}

impl Source {
    pub fn new(stream: Stream, fd: OwnedFd) -> Self {
        Self { fd, lines: Lines::new(stream), outlets: Vec::new() }
    }

    pub fn stream(&self) -> Stream {
        self.lines.stream
    }

    /// A pipe that gets a copy of all output from here on.
    pub fn tap(&mut self) -> Result<OwnedFd> {
        ensure!(self.outlets.len() < MOST_SESSIONS, "the container already has {MOST_SESSIONS} attached sessions");
        let (reader, pipe) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::NONBLOCK)?;
        self.outlets.push(Outlet { pipe, backlog: Vec::new() });
        Ok(reader)
    }

    pub fn register<'a>(&'a self, interests: &mut Interests<'a>, log: &Log) {
        // The log's pace or a slow session holds the container back, so that nothing is lost or piles up here.
        if let Some(rest) = log.rest() {
            interests.at_most(rest);
        } else if !self.outlets.iter().any(Outlet::is_behind) {
            interests.read(self.fd.as_fd());
        }
        self.outlets.iter().for_each(|outlet| outlet.register(interests));
    }

    /// Tells whether the source is still open.
    pub fn advance(&mut self, ready: &Ready, log: &mut Log) -> bool {
        self.outlets.retain_mut(|outlet| outlet.advance(ready));
        !ready.has(&self.fd) || self.pump(log) != Flow::Closed
    }

    fn pump(&mut self, log: &mut Log) -> Flow {
        let mut chunk = [std::mem::MaybeUninit::uninit(); CHUNK_BYTES];
        match rustix::io::read(&self.fd, &mut chunk) {
            Err(Errno::AGAIN | Errno::INTR) => Flow::Dry,
            // A terminal ends with an error.
            Ok(([], _)) | Err(_) => {
                self.lines.finish(log);
                Flow::Closed
            }
            Ok((bytes, _)) => {
                self.lines.push(bytes, log);
                self.outlets.retain_mut(|outlet| outlet.send(bytes));
                Flow::Data
            }
        }
    }

    /// Takes what the container left unread, and gives the sessions that have not got all of it.
    pub fn finish(mut self, log: &mut Log) -> impl Iterator<Item = Outlet> + use<> {
        for _ in 0..LAST_CHUNKS {
            if self.pump(log) != Flow::Data {
                break;
            }
        }
        self.lines.finish(log);
        self.outlets.into_iter().filter(Outlet::is_behind)
    }
}

/// The pipe to one attached session.
pub struct Outlet {
    pipe: OwnedFd,
    backlog: Vec<u8>,
}

impl Outlet {
    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn register<'a>(&'a self, interests: &mut Interests<'a>) {
        interests.add(self.pipe.as_fd(), if self.is_behind() { PollFlags::OUT } else { PollFlags::empty() });
    }

    /// Tells whether the session is still there. With no backlog, only its end makes the pipe ready.
    pub fn advance(&mut self, ready: &Ready) -> bool {
        !ready.has(&self.pipe) || (self.is_behind() && self.send(&[]))
    }

    fn send(&mut self, bytes: &[u8]) -> bool {
        self.backlog.extend_from_slice(bytes);
        match rustix::io::write(&self.pipe, &self.backlog) {
            Ok(written) => drop(self.backlog.drain(..written)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return false,
        }
        true
    }
}
