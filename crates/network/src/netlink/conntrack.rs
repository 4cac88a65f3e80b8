//! The kernel's table of tracked connections.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use super::{Attributes, Socket, Writer, netfilter_header, netfilter_message, tolerate};
use crate::family::{Family, from_octets};

const GET: u16 = netfilter_message(libc::NFNL_SUBSYS_CTNETLINK, 1);
const DELETE: u16 = netfilter_message(libc::NFNL_SUBSYS_CTNETLINK, 2);

const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
/// The attributes of an IPv4 address, of an IPv6 address and of a port.
const SOURCE: [u16; 3] = [1, 3, 2];
const DESTINATION: [u16; 3] = [2, 4, 3];

pub struct UdpFlow {
    /// Where the client sends its packets.
    pub requested: SocketAddr,
    /// Where they go after translation.
    pub actual: SocketAddr,
}

/// Forgets the flows that `is_stale` picks, so that their next packet is translated afresh.
pub fn delete_udp_flows(socket: &Socket, family: Family, is_stale: impl Fn(&UdpFlow) -> bool) -> io::Result<()> {
    delete(socket, family, |entry| parse_udp_flow(entry).is_some_and(|flow| is_stale(&flow)))
}

/// Forgets every connection that comes from an address or, after translation, leads to it.
pub fn delete_flows_of(socket: &Socket, address: IpAddr) -> io::Result<()> {
    delete(socket, Family::of(address), |entry| {
        let sender = |direction| parse_address(entry.nested(direction)?, SOURCE);
        [CTA_TUPLE_ORIG, CTA_TUPLE_REPLY].map(sender).contains(&Some(address))
    })
}

fn delete(socket: &Socket, family: Family, is_stale: impl Fn(Attributes) -> bool) -> io::Result<()> {
    let (header, mut deletions) = (netfilter_header(family.number(), 0), Vec::new());
    socket.query(Writer::default().request(GET, libc::NLM_F_DUMP, |body| body.raw(&header)), |reply| {
        let entry = Attributes(reply.get(header.len()..).unwrap_or_default());
        if is_stale(entry) {
            deletions.extend(deletion(&header, entry));
        }
    })?;
    // A flow may have expired since the dump.
    deletions.iter().try_for_each(|request| tolerate(Errno::NOENT, socket.execute(request)))
}

fn parse_udp_flow(entry: Attributes) -> Option<UdpFlow> {
    let original = entry.nested(CTA_TUPLE_ORIG)?;
    if original.nested(CTA_TUPLE_PROTO)?.get(CTA_PROTO_NUM)? != [libc::IPPROTO_UDP as u8] {
        return None;
    }
    let actual = parse_end(entry.nested(CTA_TUPLE_REPLY)?, SOURCE)?;
    Some(UdpFlow { requested: parse_end(original, DESTINATION)?, actual })
}

fn parse_address(tuple: Attributes, [ipv4, ipv6, _]: [u16; 3]) -> Option<IpAddr> {
    let addresses = tuple.nested(CTA_TUPLE_IP)?;
    from_octets(addresses.get(ipv4).or(addresses.get(ipv6))?)
}

fn parse_end(tuple: Attributes, end @ [.., port]: [u16; 3]) -> Option<SocketAddr> {
    let address = parse_address(tuple, end)?;
    let port = tuple.nested(CTA_TUPLE_PROTO)?.array(port)?;
    Some(SocketAddr::new(address, u16::from_be_bytes(port)))
}

fn deletion(header: &[u8], entry: Attributes) -> Option<Writer> {
    // Without a tuple, the request would empty the whole table.
    let tuple = entry.get(CTA_TUPLE_ORIG)?;
    let mut request = Writer::default();
    request.request(DELETE, 0, |body| {
        body.raw(header).nested(CTA_TUPLE_ORIG, |original| original.raw(tuple));
        entry.get(CTA_ZONE).into_iter().fold(body, |body, zone| body.bytes(CTA_ZONE, zone))
    });
    Some(request)
}
