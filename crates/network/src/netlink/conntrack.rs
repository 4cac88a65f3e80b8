//! The kernel's table of tracked connections.

use std::io;
use std::net::SocketAddrV4;

use rustix::io::Errno;

use super::{Attributes, Socket, Writer, netfilter_header, netfilter_message, tolerate};

const GET: u16 = netfilter_message(libc::NFNL_SUBSYS_CTNETLINK, 1);
const DELETE: u16 = netfilter_message(libc::NFNL_SUBSYS_CTNETLINK, 2);
const HEADER: [u8; 4] = netfilter_header(0);

const CTA_TUPLE_ORIG: u16 = 1;
const CTA_TUPLE_REPLY: u16 = 2;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
/// The attributes of an address and of a port.
const SOURCE: (u16, u16) = (1, 2);
const DESTINATION: (u16, u16) = (2, 3);

pub struct UdpFlow {
    /// Where the client sends its packets.
    pub requested: SocketAddrV4,
    /// Where they go after translation.
    pub actual: SocketAddrV4,
}

/// Forgets the flows that `is_stale` picks, so that their next packet is translated afresh.
pub fn delete_udp_flows(socket: &Socket, is_stale: impl Fn(&UdpFlow) -> bool) -> io::Result<()> {
    let mut deletions = Vec::new();
    socket.query(Writer::default().request(GET, libc::NLM_F_DUMP, |body| body.raw(&HEADER)), |reply| {
        let entry = Attributes(reply.get(HEADER.len()..).unwrap_or_default());
        if parse_udp_flow(entry).is_some_and(|flow| is_stale(&flow)) {
            deletions.extend(deletion(entry));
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

fn parse_end(tuple: Attributes, (address, port): (u16, u16)) -> Option<SocketAddrV4> {
    let address = tuple.nested(CTA_TUPLE_IP)?.array::<4>(address)?;
    let port = tuple.nested(CTA_TUPLE_PROTO)?.array(port)?;
    Some(SocketAddrV4::new(address.into(), u16::from_be_bytes(port)))
}

fn deletion(entry: Attributes) -> Option<Writer> {
    // Without a tuple, the request would empty the whole table.
    let tuple = entry.get(CTA_TUPLE_ORIG)?;
    let mut request = Writer::default();
    request.request(DELETE, 0, |body| {
        body.raw(&HEADER).nested(CTA_TUPLE_ORIG, |original| original.raw(tuple));
        entry.get(CTA_ZONE).into_iter().fold(body, |body, zone| body.bytes(CTA_ZONE, zone))
    });
    Some(request)
}
