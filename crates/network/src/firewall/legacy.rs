//! Reads the `filter` table of iptables from before nftables. The layouts are those of `ip_tables.h`.

use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::family::Family;

const TABLE: &str = "filter";
const SO_GET_INFO: i32 = 64;
const SO_GET_ENTRIES: i32 = 65;
const NAME_SIZE: usize = 32;
/// `struct ipt_getinfo`, and where it has the offset of FORWARD's policy and the size of all entries.
const INFO_SIZE: usize = 84;
const INFO_FORWARD_POLICY: usize = 64;
const INFO_ENTRIES_SIZE: usize = 80;
const ENTRIES_HEADER: usize = 40;
const TARGET_HEADER: usize = 32;
const DROP: i32 = -libc::NF_DROP - 1;

/// Whether FORWARD's policy is to drop, and no rule holds the text `exception`.
pub fn drops_forwarded(family: Family, exception: &str) -> io::Result<bool> {
    let (names, domain, level, entry_size) = match family {
        Family::V4 => ("ip_tables_names", AddressFamily::INET, libc::IPPROTO_IP, 112),
        Family::V6 => ("ip6_tables_names", AddressFamily::INET6, libc::IPPROTO_IPV6, 168),
    };
    // Asking for a table that is not in use would load it.
    let in_use = fs::read_to_string(format!("/proc/thread-self/net/{names}")).unwrap_or_default();
    if !in_use.lines().any(|name| name == TABLE) {
        return Ok(false);
    }
    let socket = rustix::net::socket_with(domain, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let info = ask(&socket, level, SO_GET_INFO, question(INFO_SIZE))?;
    let (policy, size) = (number(&info, INFO_FORWARD_POLICY)?, number(&info, INFO_ENTRIES_SIZE)?);
    let mut entries = question(ENTRIES_HEADER + size as usize);
    entries[NAME_SIZE..][..4].copy_from_slice(&size.to_ne_bytes());
    let entries = ask(&socket, level, SO_GET_ENTRIES, entries)?;
    let verdict = number(&entries, ENTRIES_HEADER + policy as usize + entry_size + TARGET_HEADER)?;
    Ok(verdict == DROP && !entries.windows(exception.len()).any(|bytes| bytes == exception.as_bytes()))
}

fn question(size: usize) -> Vec<u8> {
    let mut bytes = Vec::from(TABLE);
    bytes.resize(size, 0);
    bytes
}

fn ask(socket: &OwnedFd, level: i32, option: i32, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut length = buffer.len() as libc::socklen_t;
    // SAFETY: the kernel reads and writes at most `length` bytes, which the buffer has.
    #[expect(unsafe_code)]
    let outcome =
        unsafe { libc::getsockopt(socket.as_raw_fd(), level, option, buffer.as_mut_ptr().cast(), &raw mut length) };
    if outcome == 0 { Ok(buffer) } else { Err(io::Error::last_os_error()) }
}

fn number(bytes: &[u8], at: usize) -> io::Result<i32> {
    let found = bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or(io::ErrorKind::InvalidData)?;
    Ok(i32::from_ne_bytes(*found))
}
