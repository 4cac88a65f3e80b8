//! The two versions of IP, and addresses as the kernel takes them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const ALL: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn of_range(range: IpNet) -> Self {
        Self::of(range.addr())
    }

    /// Its number in routing, which netfilter uses too.
    pub(crate) fn number(self) -> u8 {
        (if self == Self::V4 { libc::AF_INET } else { libc::AF_INET6 }) as u8
    }

    pub(crate) fn from_number(number: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|family| family.number() == number)
    }

    pub(crate) fn address_size(self) -> usize {
        if self == Self::V4 { 4 } else { 16 }
    }

    pub fn unspecified(self) -> IpAddr {
        if self == Self::V4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
    }

    pub(crate) fn loopback_range(self) -> IpNet {
        match self {
            Self::V4 => IpNet::new_assert(Ipv4Addr::LOCALHOST.into(), 8).trunc(),
            Self::V6 => IpAddr::from(Ipv6Addr::LOCALHOST).into(),
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::V4 { "IPv4" } else { "IPv6" })
    }
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

pub fn from_octets(octets: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(octets).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// The last four bytes.
pub fn low_bits(address: IpAddr) -> u32 {
    match address {
        IpAddr::V4(address) => address.to_bits(),
        IpAddr::V6(address) => address.to_bits() as u32,
    }
}

/// The address that comes `offset` after the start of a range, which must be large enough.
pub fn nth(range: IpNet, offset: u32) -> IpAddr {
    match range.network() {
        IpAddr::V4(start) => Ipv4Addr::from_bits(start.to_bits() | offset).into(),
        IpAddr::V6(start) => Ipv6Addr::from_bits(start.to_bits() | u128::from(offset)).into(),
    }
}

pub fn host_bits(range: IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}

pub fn overlap(one: IpNet, other: IpNet) -> bool {
    one.contains(&other) || other.contains(&one)
}
