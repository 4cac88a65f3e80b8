//! The ports that load balancers hold on this node.
//!
//! Each is bound but not listened on. That finds out whether a program of the host has it, and keeps one from taking
//! it only to get no traffic.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use coracle_client::Key;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, sockopt};

use crate::frontend::Protocol;

pub type Place = (SocketAddr, Protocol);

#[derive(Default)]
pub struct Ports(BTreeMap<Place, Holder>);

struct Holder {
    service: Key,
    /// None where the kernel has no sockets of that protocol, so that no program can have the port either.
    _socket: Option<OwnedFd>,
}

impl Ports {
    /// The error names who has the port.
    pub fn hold(&mut self, service: &Key, place: Place) -> Result<(), String> {
        match self.0.get(&place) {
            Some(holder) if holder.service == *service => Ok(()),
            Some(Holder { service, .. }) => {
                Err(format!("the Service {}/{} has it", service.namespace(), service.name()))
            }
            None => {
                let socket = bind(place).map_err(|error| match error.kind() {
                    io::ErrorKind::AddrInUse => "a program on the node has it".into(),
                    _ => error.to_string(),
                })?;
                self.0.insert(place, Holder { service: service.clone(), _socket: socket });
                Ok(())
            }
        }
    }

    /// Lets go of a Service's other ports, and says whether there were any.
    pub fn keep_only(&mut self, service: &Key, kept: &[Place]) -> bool {
        let before = self.0.len();
        self.0.retain(|place, holder| holder.service != *service || kept.contains(place));
        self.0.len() < before
    }
}

fn bind((address, protocol): Place) -> io::Result<Option<OwnedFd>> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let (kind, number) = match protocol {
        Protocol::Tcp => (SocketType::STREAM, ipproto::TCP),
        Protocol::Udp => (SocketType::DGRAM, ipproto::UDP),
        Protocol::Sctp => (SocketType::STREAM, ipproto::SCTP),
    };
    let socket = match rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(number)) {
        Err(Errno::PROTONOSUPPORT | Errno::SOCKTNOSUPPORT) => return Ok(None),
        socket => socket?,
    };
    // On while binding, to get past connections that linger, and off afterwards, to share the port with nobody.
    sockopt::set_socket_reuseaddr(&socket, protocol == Protocol::Tcp)?;
    rustix::net::bind(&socket, &address)?;
    sockopt::set_socket_reuseaddr(&socket, false)?;
    Ok(Some(socket))
}
