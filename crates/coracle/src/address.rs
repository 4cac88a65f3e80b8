//! The names and the address under which this machine serves.

use std::{
    convert::Infallible,
    env, io,
    net::{IpAddr, UdpSocket},
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use coracle_api::names::is_dns_subdomain;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink::SocketAddrNetlink};
use tokio::{net::unix::pipe::Receiver, time::sleep};

/// `RTMGRP_IPV4_IFADDR` and `RTMGRP_IPV4_ROUTE`.
const ADDRESSES_AND_ROUTES: u32 = 0x10 | 0x40;
/// A DHCP client changes addresses and routes in several steps.
const SETTLING: Duration = Duration::from_secs(1);

pub fn parse_certificate_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    let is_valid = name.parse::<IpAddr>().is_ok() || is_dns_subdomain(name.strip_prefix("*.").unwrap_or(&name));
    is_valid.then_some(name).ok_or("it must be a DNS name or an IP address, with no scheme or port")
}

/// Waits until the machine has a new address in place of `current`, and returns it. It keeps `current` for as long as
/// that works or there is no other.
pub async fn moved_from(current: IpAddr) -> io::Result<IpAddr> {
    let notices = Receiver::from_owned_fd_unchecked(subscribe()?)?;
    loop {
        if current.is_loopback() || !is_assigned(current) {
            let found = IpAddr::from(coracle_node::host_address());
            if found != current && !found.is_loopback() {
                return Ok(found);
            }
        }
        notices.readable().await?;
        sleep(SETTLING).await;
        // What they say does not matter, nor the error that tells that some were dropped.
        while notices.try_read(&mut [0]).is_ok() {}
    }
}

fn subscribe() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, ADDRESSES_AND_ROUTES))?;
    Ok(socket)
}

/// Some hosts let any address be bound, but none routes from it. Nothing is sent.
fn is_assigned(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).and_then(|socket| socket.connect((address, 9))).is_ok()
}

/// A cause for [`start_over`].
pub fn moved_to(address: IpAddr) -> String {
    format!("this machine's address is now {address}")
}

/// Replaces this process by a new run of its command. Every part then follows what has changed, as after any restart.
pub fn start_over(program: &Path, cause: &str) -> Result<Infallible> {
    tracing::info!("{cause}, so Coracle starts again; pods keep running");
    let mut arguments = env::args_os();
    let error = Command::new(program).arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    Err(error).with_context(|| format!("cannot start {} again", program.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_name_is_a_host_or_an_address() {
        for name in ["api.example.com", "*.example.com", "192.0.2.7", "2001:db8::1"] {
            assert_eq!(parse_certificate_name(&name.to_uppercase()).as_deref(), Ok(name));
        }
        for name in ["", "https://example.com", "example.com:6443", "a b", "bücher.example"] {
            assert!(parse_certificate_name(name).is_err(), "{name}");
        }
    }
}
