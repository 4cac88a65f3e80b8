//! Netlink sockets.
//!
//! The kernel handles a request inside `send`, so once that returns every reply is waiting. No call
//! here waits for an answer or asks for an acknowledgement: a request without an error has worked.

pub mod conntrack;
mod message;
pub mod route;

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::message::{Attributes, Message, Writer};
use self::message::{Reply, replies};

/// The kernel fills at most 32 KiB at a time when it dumps a table.
const RECEIVE_BUFFER: usize = 32 * 1024;
const LARGEST_NOTIFICATION: usize = 8 * 1024;

/// A socket, which stays in the network namespace of the thread that opened it.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn route() -> io::Result<Self> {
        Self::open(None)
    }

    pub fn netfilter() -> io::Result<Self> {
        Self::open(Some(rustix::net::netlink::NETFILTER))
    }

    fn open(protocol: Option<Protocol>) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        Ok(Self(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?))
    }

    /// Sends requests, and returns the first error among their outcomes.
    pub fn execute(&self, requests: &Writer) -> io::Result<()> {
        self.query(requests, |_| {})
    }

    /// Sends requests and passes the body of each reply to `on_reply`.
    pub fn query(&self, requests: &Writer, mut on_reply: impl FnMut(&[u8])) -> io::Result<()> {
        self.send(requests.as_bytes())?;
        let mut buffer = vec![0; RECEIVE_BUFFER];
        let mut first_error = None;
        loop {
            let length = match rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::empty()) {
                Ok((length, _)) => length,
                Err(Errno::AGAIN) => return first_error.map_or(Ok(()), Err),
                // Only a flood of errors overflows the socket, and the first of them is still queued.
                Err(Errno::NOBUFS) => continue,
                Err(error) => return Err(error.into()),
            };
            for reply in replies(&buffer[..length]) {
                match reply {
                    Reply::Data(message) => on_reply(message.body),
                    Reply::Outcome(outcome) => first_error = first_error.or(outcome.err()),
                }
            }
        }
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let send = || rustix::net::send(&self.0, bytes, SendFlags::empty());
        let mut sent = send();
        if sent == Err(Errno::MSGSIZE) {
            // A transaction has to be one datagram, however large it is.
            sockopt::set_socket_send_buffer_size_force(&self.0, bytes.len())?;
            sent = send();
        }
        Ok(sent.map(drop)?)
    }

    /// The number by which notifications name this socket as their cause.
    pub fn port(&self) -> io::Result<u32> {
        // A socket has none until it is bound or has sent something.
        let port = || io::Result::Ok(SocketAddrNetlink::try_from(rustix::net::getsockname(&self.0)?)?.pid());
        if port()? == 0 {
            rustix::net::bind(&self.0, &SocketAddrNetlink::new(0, 0))?;
        }
        port()
    }

    /// Turns the socket into a listener to multicast groups, which are numbered from 1 to 32.
    pub fn monitor(self, groups: &[u32]) -> io::Result<Monitor> {
        let mask = groups.iter().fold(0, |mask, group| mask | 1 << (group - 1));
        rustix::net::bind(&self.0, &SocketAddrNetlink::new(0, mask))?;
        // SAFETY: the descriptor is owned, and nothing replaces it inside the `AsyncFd`.
        #[expect(unsafe_code)]
        let registered = unsafe { AsyncFd::register_with_interest(self.0, Interest::READABLE) }?;
        Ok(Monitor(registered))
    }
}

/// Tells that something changed in the kernel. Its user then looks at what is there, so lost
/// notifications do no harm.
pub struct Monitor(AsyncFd<OwnedFd>);

#[derive(Clone, Copy, PartialEq)]
pub enum News {
    Seen,
    /// There were more notifications than the socket holds, and none of those that it held mattered.
    Missed,
}

impl Monitor {
    pub async fn changed(&self) -> io::Result<()> {
        self.news(|_| true).await.map(drop)
    }

    /// Waits for a notification that `matters`. Cancelling the wait loses nothing.
    pub async fn news(&self, matters: impl Fn(&Message) -> bool) -> io::Result<News> {
        loop {
            let mut ready = self.0.readable().await?;
            let news = self.drain(&matters)?;
            ready.clear_ready();
            if let Some(news) = news {
                return Ok(news);
            }
        }
    }

    fn drain(&self, matters: &dyn Fn(&Message) -> bool) -> io::Result<Option<News>> {
        let (mut buffer, mut news) = ([0; LARGEST_NOTIFICATION], None);
        loop {
            match rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::empty()) {
                Ok((length, _)) => {
                    if replies(&buffer[..length]).any(|reply| matches!(reply, Reply::Data(it) if matters(&it))) {
                        news = Some(News::Seen);
                    }
                }
                Err(Errno::NOBUFS) => news = news.or(Some(News::Missed)),
                Err(Errno::AGAIN) => return Ok(news),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Treats one kind of error as success, for requests whose aim may already be met.
pub fn tolerate(harmless: Errno, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if Errno::from_io_error(&error) == Some(harmless) { Ok(()) } else { Err(error) })
}

/// The `struct nfgenmsg` that starts every netfilter message.
pub const fn netfilter_header(family: u8, resource: u16) -> [u8; 4] {
    let [high, low] = resource.to_be_bytes();
    [family, libc::NFNETLINK_V0 as u8, high, low]
}

/// The type of a netfilter message.
pub const fn netfilter_message(subsystem: i32, message: i32) -> u16 {
    (subsystem << 8 | message) as u16
}
