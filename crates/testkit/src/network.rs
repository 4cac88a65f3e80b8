//! Network namespaces, and the private machine's links.
//!
//! The few netlink messages are spelled out here so that tests of Coracle's own networking do not
//! rest on the code that they test.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};

use crate::Machine;
use crate::isolation::{on_new_thread, unshare};

/// Where the neighbour's namespace is mounted.
pub(crate) const NEIGHBOUR: &str = "/run/neighbour";
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";
const UPLINK: &str = "uplink";
const ABSENT_GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 254);
const VETH_INFO_PEER: u16 = 1;

/// A network namespace, which lasts while this handle or a socket made in it does.
pub struct NetworkNamespace(File);

impl NetworkNamespace {
    /// A new namespace that has only a loopback link, which is down.
    pub fn empty() -> Self {
        on_new_thread(|| {
            unshare(UnshareFlags::NEWNET).expect("making a network namespace");
            Self::open(OWN_NAMESPACE)
        })
    }

    /// That of a file such as `/proc/1/ns/net`.
    pub fn open(path: &str) -> Self {
        Self(File::open(path).expect("opening a network namespace"))
    }

    /// Runs `work` in the namespace. Sockets that it returns stay in there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_new_thread(|| {
            rustix::thread::move_into_link_name_space(self.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("entering a network namespace");
            work()
        })
    }
}

impl AsFd for NetworkNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(crate) fn connect_uplink() {
    let neighbour = NetworkNamespace::empty();
    let name = attribute(libc::IFLA_IFNAME, UPLINK.as_bytes());
    let place = attribute(libc::IFLA_NET_NS_FD, &neighbour.0.as_raw_fd().to_ne_bytes());
    let peer = attribute(VETH_INFO_PEER, &[link_header(0, 0), name.clone(), place].concat());
    let veth = [attribute(libc::IFLA_INFO_KIND, b"veth"), attribute(libc::IFLA_INFO_DATA, &peer)].concat();
    request(libc::RTM_NEWLINK, &[link_header(0, 0), name, attribute(libc::IFLA_LINKINFO, &veth)]);

    configure_host(Machine::ADDRESS, ABSENT_GATEWAY);
    neighbour.enter(|| {
        configure_host(Machine::NEIGHBOUR_ADDRESS, Machine::ADDRESS);
        fs::write(NEIGHBOUR, "").expect("making a mount point");
        rustix::mount::mount_bind(OWN_NAMESPACE, NEIGHBOUR).expect("keeping the neighbour's namespace");
    });
}

fn configure_host(address: Ipv4Addr, gateway: Ipv4Addr) {
    // A new namespace inherits this setting from the real host.
    fs::write("/proc/sys/net/ipv4/ip_forward", "0").expect("turning forwarding off");
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None).expect("opening a socket");
    let [loopback, uplink] =
        ["lo", UPLINK].map(|name| rustix::net::netdevice::name_to_index(&socket, name).expect("finding a link"));
    for index in [loopback, uplink] {
        request(libc::RTM_NEWLINK, &[link_header(index, libc::IFF_UP as u32)]);
    }

    let family = libc::AF_INET as u8;
    let ifaddrmsg = [[family, 24, 0, libc::RT_SCOPE_UNIVERSE], uplink.to_ne_bytes()].concat();
    request(libc::RTM_NEWADDR, &[ifaddrmsg, attribute(libc::IFA_LOCAL, &address.octets())]);
    let route = [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RT_SCOPE_UNIVERSE, libc::RTN_UNICAST];
    let rtmsg = [[family, 0, 0, 0], route, [0; 4]].concat();
    request(libc::RTM_NEWROUTE, &[rtmsg, attribute(libc::RTA_GATEWAY, &gateway.octets())]);
}

/// A `struct ifinfomsg` that sets `flags` and leaves the others alone.
fn link_header(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn request(kind: u16, parts: &[Vec<u8>]) {
    let body = parts.concat();
    let length = (size_of::<libc::nlmsghdr>() + body.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();

    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)
        .expect("opening a netlink socket");
    rustix::net::send(&socket, &message, SendFlags::empty()).expect("sending a netlink request");
    let mut reply = [0; size_of::<libc::nlmsghdr>() + size_of::<i32>()];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty()).expect("reading a netlink reply");
    let code = i32::from_ne_bytes(*reply.last_chunk().expect("the reply ends with its code"));
    assert!(code == 0, "netlink request {kind} failed: {}", std::io::Error::from_raw_os_error(-code));
}
