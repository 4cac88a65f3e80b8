//! One round of waiting for descriptors.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

#[derive(Default)]
pub struct Interests<'a> {
    descriptors: Vec<PollFd<'a>>,
    longest: Option<Duration>,
}

impl<'a> Interests<'a> {
    pub fn read(&mut self, fd: BorrowedFd<'a>) {
        self.add(fd, PollFlags::IN);
    }

    /// Errors and hang-ups are reported whatever the flags.
    pub fn add(&mut self, fd: BorrowedFd<'a>, flags: PollFlags) {
        self.descriptors.push(PollFd::from_borrowed_fd(fd, flags));
    }

    pub fn at_most(&mut self, wait: Duration) {
        self.longest = Some(self.longest.map_or(wait, |longest| longest.min(wait)));
    }

    pub fn wait(mut self) -> Ready {
        // An interrupted wait is a round in which nothing is ready.
        let _ = poll(&mut self.descriptors, self.longest.and_then(|wait| wait.try_into().ok()).as_ref());
        Ready(self.descriptors.iter().filter(|fd| !fd.revents().is_empty()).map(|fd| fd.as_fd().as_raw_fd()).collect())
    }
}

pub struct Ready(Vec<RawFd>);

impl Ready {
    pub fn has(&self, fd: impl AsFd) -> bool {
        self.0.contains(&fd.as_fd().as_raw_fd())
    }
}
