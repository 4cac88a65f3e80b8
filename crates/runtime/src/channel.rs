//! JSON messages with descriptors over a unix packet socket.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MOST_DESCRIPTORS: usize = 4;
const BACKLOG: i32 = 1024;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// A message and the descriptors that came with it, or `None` once the peer has hung up.
pub type Received<T> = Option<(T, Vec<OwnedFd>)>;

/// One end of a connection. Calls that would have to wait fail with `WouldBlock`.
pub struct Channel<Socket = OwnedFd>(pub Socket);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
        Ok((Self(one), Self(other)))
    }

    pub fn listen(path: &Path) -> io::Result<OwnedFd> {
        let listener = socket_at(path, |socket, address| net::bind(socket, address))?;
        net::listen(&listener, BACKLOG)?;
        Ok(listener)
    }

    pub fn connect(path: &Path) -> io::Result<Self> {
        socket_at(path, |socket, address| net::connect(socket, address)).map(Self)
    }

    pub fn accept(listener: BorrowedFd<'_>) -> io::Result<Self> {
        Ok(Self(net::accept_with(listener, FLAGS)?))
    }
}

impl<Socket: AsFd> Channel<Socket> {
    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        net::sendmsg(self, &[IoSlice::new(&serde_json::to_vec(message)?)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        let (_, length) = net::recv(self, &mut [0u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC)?;
        if length == 0 {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        let descriptors = self.receive_into(&mut bytes)?;
        Ok(Some((serde_json::from_slice(&bytes)?, descriptors)))
    }

    /// Reads a message of any form, and gives its descriptors.
    pub fn receive_into(&self, bytes: &mut [u8]) -> io::Result<Vec<OwnedFd>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let outcome = net::recvmsg(self, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        if outcome.flags.contains(ReturnFlags::CTRUNC) {
            return Err(rustix::io::Errno::MFILE.into());
        }
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok(descriptors)
    }

    pub fn receive_blocking<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        wait_readable(self.as_fd())?;
        self.receive()
    }
}

impl<Socket: AsFd> AsFd for Channel<Socket> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn wait_readable(fd: BorrowedFd<'_>) -> io::Result<()> {
    retry_on_intr(|| poll(&mut [PollFd::new(&fd, PollFlags::IN)], None))?;
    Ok(())
}

/// A socket's address holds only 108 bytes, so it goes through a descriptor of the folder.
fn socket_at(
    path: &Path,
    action: impl FnOnce(&OwnedFd, &SocketAddrUnix) -> rustix::io::Result<()>,
) -> io::Result<OwnedFd> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = File::open(folder)?;
    let address = SocketAddrUnix::new(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))?;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    action(&socket, &address)?;
    Ok(socket)
}

/// Puts a value in a memory file.
///
/// A supervisor hands these on unread, so they can be of any size, and secrets reach neither its heap nor the disk.
pub fn pack(value: &impl Serialize) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create(c"parcel", MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(value)?)?;
    Ok(file.into())
}

/// Reads what [`pack`] wrote, without moving the offset that copies of the descriptor share.
pub fn unpack<T: DeserializeOwned>(parcel: BorrowedFd<'_>) -> io::Result<T> {
    let file = File::from(parcel.try_clone_to_owned()?);
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(serde_json::from_slice(&bytes)?)
}
