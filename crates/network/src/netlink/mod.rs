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

pub use self::message::{Attributes, Writer};
use self::message::{Reply, replies};

/// The kernel fills at most 32 KiB at a time when it dumps a table.
const RECEIVE_BUFFER: usize = 32 * 1024;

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
                    Reply::Data(body) => on_reply(body),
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

    /// Turns the socket into a listener to one multicast group, numbered from 1 to 32.
    pub fn monitor(self, group: u32) -> io::Result<Monitor> {
        rustix::net::bind(&self.0, &SocketAddrNetlink::new(0, 1 << (group - 1)))?;
        // SAFETY: the descriptor is owned, and nothing replaces it inside the `AsyncFd`.
        #[expect(unsafe_code)]
        let registered = unsafe { AsyncFd::register_with_interest(self.0, Interest::READABLE) }?;
        Ok(Monitor(registered))
    }
}

/// Tells that something changed in the kernel. Its user then looks at what is there, so lost
/// notifications do no harm.
pub struct Monitor(AsyncFd<OwnedFd>);

impl Monitor {
    pub async fn changed(&self) -> io::Result<()> {
        let mut ready = self.0.readable().await?;
        loop {
            match rustix::net::recv(&self.0, &mut [0; 1], RecvFlags::empty()) {
                Ok(_) | Err(Errno::NOBUFS) => {}
                Err(Errno::AGAIN) => break,
                Err(error) => return Err(error.into()),
            }
        }
        ready.clear_ready();
        Ok(())
    }
}

/// Treats one kind of error as success, for requests whose aim may already be met.
pub fn tolerate(harmless: Errno, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if Errno::from_io_error(&error) == Some(harmless) { Ok(()) } else { Err(error) })
}

/// The `struct nfgenmsg` that starts every netfilter message.
pub const fn netfilter_header(resource: u16) -> [u8; 4] {
    let [high, low] = resource.to_be_bytes();
    [libc::NFPROTO_IPV4 as u8, libc::NFNETLINK_V0 as u8, high, low]
}

/// The type of a netfilter message.
pub const fn netfilter_message(subsystem: i32, message: i32) -> u16 {
    (subsystem << 8 | message) as u16
}
