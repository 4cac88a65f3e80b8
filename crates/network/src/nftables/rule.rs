//! Rules: conditions and an action, compiled to the kernel's expressions as they are chained.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use ipnet::Ipv4Net;

use super::{NFTA_LIST_ELEM, constant};
use crate::netlink::Writer;

const NFTA_EXPR_NAME: u16 = 1;
const NFTA_EXPR_DATA: u16 = 2;
const NFTA_DATA_VERDICT: u16 = 2;
const NFTA_VERDICT_CODE: u16 = 1;
const NFTA_VERDICT_CHAIN: u16 = 2;

// The attributes of each kind of expression.
const BITWISE_SREG: u16 = 1;
const BITWISE_DREG: u16 = 2;
const BITWISE_LEN: u16 = 3;
const BITWISE_MASK: u16 = 4;
const BITWISE_XOR: u16 = 5;
const CMP_SREG: u16 = 1;
const CMP_OP: u16 = 2;
const CMP_DATA: u16 = 3;
const CT_KEY: u16 = 2;
const CT_DIRECTION: u16 = 3;
const DYNSET_SET_NAME: u16 = 1;
const DYNSET_OP: u16 = 3;
const DYNSET_SREG_KEY: u16 = 4;
const DYNSET_TIMEOUT: u16 = 6;
const FIB_RESULT: u16 = 2;
const FIB_FLAGS: u16 = 3;
const IMMEDIATE_DATA: u16 = 2;
const LOOKUP_SET: u16 = 1;
const LOOKUP_SREG: u16 = 2;
const LOOKUP_DREG: u16 = 3;
const MASQ_FLAGS: u16 = 1;
const META_KEY: u16 = 2;
const NAT_TYPE: u16 = 1;
const NAT_FAMILY: u16 = 2;
const NAT_REG_ADDR_MIN: u16 = 3;
const NAT_REG_PROTO_MIN: u16 = 5;
const NUMGEN_MODULUS: u16 = 2;
const NUMGEN_TYPE: u16 = 3;
const PAYLOAD_BASE: u16 = 2;
const PAYLOAD_OFFSET: u16 = 3;
const PAYLOAD_LEN: u16 = 4;
const REJECT_TYPE: u16 = 1;
const REJECT_ICMP_CODE: u16 = 2;
/// Every expression that loads a value names its register in its first attribute.
const LOAD_DREG: u16 = 1;

const NFT_FIB_RESULT_OIF: u32 = 1;
const NFT_FIB_RESULT_ADDRTYPE: u32 = 3;
const NFTA_FIB_F_SADDR: u32 = 1;
const NFTA_FIB_F_DADDR: u32 = 2;
const NFTA_FIB_F_IIF: u32 = 8;
const NF_NAT_RANGE_PROTO_RANDOM_FULLY: u32 = 16;
const ICMP_PORT_UNREACH: u8 = 3;

const VERDICT_REGISTER: u32 = libc::NFT_REG_VERDICT as u32;
/// The first of the 32-bit registers. A tuple continues in the next ones.
const REGISTER: u32 = libc::NFT_REG32_00 as u32;

/// Something that a rule can know about a packet.
#[derive(Clone, Copy)]
pub enum Field {
    Source,
    Destination,
    Protocol,
    DestinationPort,
    /// The name of a link. A comparison covers only as many bytes as it is given.
    InputLink,
    OutputLink,
    ConnectionState,
    ConnectionStatus,
    /// The destination port before translation.
    RequestedPort,
    /// The index of the input link if a reply would leave by it, else zero.
    ReversePath,
    /// The type of the route to the destination, such as `RTN_LOCAL`.
    DestinationType,
    /// A random number below this one.
    Random(u32),
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Accept,
    Drop,
    Goto(String),
}

impl Verdict {
    pub fn goto(chain: &str) -> Self {
        Self::Goto(chain.to_owned())
    }

    pub(super) fn write<'w>(&self, data: &'w mut Writer) -> &'w mut Writer {
        data.nested(NFTA_DATA_VERDICT, |verdict| match self {
            Self::Accept => verdict.be32(NFTA_VERDICT_CODE, libc::NF_ACCEPT as u32),
            Self::Drop => verdict.be32(NFTA_VERDICT_CODE, libc::NF_DROP as u32),
            Self::Goto(chain) => {
                verdict.be32(NFTA_VERDICT_CODE, libc::NFT_GOTO as u32).string(NFTA_VERDICT_CHAIN, chain)
            }
        })
    }
}

#[derive(Default)]
pub struct Rule(Writer);

/// Conditions.
impl Rule {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn equals(self, field: Field, value: impl AsRef<[u8]>) -> Self {
        self.load(&[field]).compare(libc::NFT_CMP_EQ, value.as_ref())
    }

    pub fn differs(self, field: Field, value: impl AsRef<[u8]>) -> Self {
        self.load(&[field]).compare(libc::NFT_CMP_NEQ, value.as_ref())
    }

    pub fn within(self, field: Field, range: Ipv4Net) -> Self {
        self.load(&[field]).mask(range.netmask().octets()).compare(libc::NFT_CMP_EQ, &range.network().octets())
    }

    pub fn has_any(self, field: Field, bits: u32) -> Self {
        self.load(&[field]).mask(bits.to_ne_bytes()).compare(libc::NFT_CMP_NEQ, &[0; 4])
    }

    pub fn in_set(self, key: &[Field], set: &str) -> Self {
        self.load(key).expression("lookup", |data| data.string(LOOKUP_SET, set).be32(LOOKUP_SREG, REGISTER))
    }
}

/// Actions.
impl Rule {
    pub fn then(self, verdict: Verdict) -> Self {
        self.expression("immediate", |data| {
            data.be32(LOAD_DREG, VERDICT_REGISTER).nested(IMMEDIATE_DATA, |value| verdict.write(value))
        })
    }

    /// Takes the verdict that `map` holds for `key`, if there is one.
    pub fn dispatch(self, key: &[Field], map: &str) -> Self {
        self.look_up(key, map, VERDICT_REGISTER)
    }

    /// Adds `key` to an expiring set, or renews it.
    pub fn remember(self, key: &[Field], set: &str, lifetime: Duration) -> Self {
        self.load(key).expression("dynset", |data| {
            data.string(DYNSET_SET_NAME, set).be32(DYNSET_OP, libc::NFT_DYNSET_OP_UPDATE as u32);
            data.be32(DYNSET_SREG_KEY, REGISTER).bytes(DYNSET_TIMEOUT, &(lifetime.as_millis() as u64).to_be_bytes())
        })
    }

    pub fn dnat_to(self, target: SocketAddrV4) -> Self {
        self.immediate(REGISTER, &target.ip().octets()).immediate(REGISTER + 1, &target.port().to_be_bytes()).dnat()
    }

    /// Sends the connection to the address and port that `map` holds for `key`, if there are any.
    pub fn dnat_by_map(self, key: &[Field], map: &str) -> Self {
        self.look_up(key, map, REGISTER).dnat()
    }

    pub fn snat_to(self, source: Ipv4Addr) -> Self {
        self.immediate(REGISTER, &source.octets()).expression("nat", |data| nat(data, libc::NFT_NAT_SNAT))
    }

    /// Ports are random because pods that start connections at once would race for the same one.
    pub fn masquerade(self) -> Self {
        self.expression("masq", |data| data.be32(MASQ_FLAGS, NF_NAT_RANGE_PROTO_RANDOM_FULLY))
    }

    pub fn reject_with_reset(self) -> Self {
        self.expression("reject", |data| data.be32(REJECT_TYPE, libc::NFT_REJECT_TCP_RST as u32))
    }

    pub fn reject_as_port_unreachable(self) -> Self {
        self.expression("reject", |data| {
            data.be32(REJECT_TYPE, libc::NFT_REJECT_ICMP_UNREACH as u32).bytes(REJECT_ICMP_CODE, &[ICMP_PORT_UNREACH])
        })
    }
}

/// Expressions.
impl Rule {
    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    fn load(self, fields: &[Field]) -> Self {
        fields.iter().zip(REGISTER..).fold(self, |rule, (&field, register)| rule.load_into(register, field))
    }

    fn load_into(self, register: u32, field: Field) -> Self {
        let payload = |base: i32, offset, length| {
            ("payload", vec![(PAYLOAD_BASE, base as u32), (PAYLOAD_OFFSET, offset), (PAYLOAD_LEN, length)])
        };
        let meta = |key: i32| ("meta", vec![(META_KEY, key as u32)]);
        let connection = |key: i32| ("ct", vec![(CT_KEY, key as u32)]);
        let route = |result, flags| ("fib", vec![(FIB_RESULT, result), (FIB_FLAGS, flags)]);
        let (name, settings) = match field {
            Field::Source => payload(libc::NFT_PAYLOAD_NETWORK_HEADER, 12, 4),
            Field::Destination => payload(libc::NFT_PAYLOAD_NETWORK_HEADER, 16, 4),
            Field::DestinationPort => payload(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2),
            Field::Protocol => meta(libc::NFT_META_L4PROTO),
            Field::InputLink => meta(libc::NFT_META_IIFNAME),
            Field::OutputLink => meta(libc::NFT_META_OIFNAME),
            Field::ConnectionState => connection(libc::NFT_CT_STATE),
            Field::ConnectionStatus => connection(libc::NFT_CT_STATUS),
            Field::RequestedPort => connection(libc::NFT_CT_PROTO_DST),
            Field::ReversePath => route(NFT_FIB_RESULT_OIF, NFTA_FIB_F_SADDR | NFTA_FIB_F_IIF),
            Field::DestinationType => route(NFT_FIB_RESULT_ADDRTYPE, NFTA_FIB_F_DADDR),
            Field::Random(bound) => {
                ("numgen", vec![(NUMGEN_MODULUS, bound), (NUMGEN_TYPE, libc::NFT_NG_RANDOM as u32)])
            }
        };
        self.expression(name, |data| {
            if matches!(field, Field::RequestedPort) {
                let original_direction = [0];
                data.bytes(CT_DIRECTION, &original_direction);
            }
            settings.into_iter().fold(data.be32(LOAD_DREG, register), |data, (kind, value)| data.be32(kind, value))
        })
    }

    fn immediate(self, register: u32, value: &[u8]) -> Self {
        self.expression("immediate", |data| constant(data.be32(LOAD_DREG, register), IMMEDIATE_DATA, value))
    }

    fn compare(self, operator: i32, value: &[u8]) -> Self {
        self.expression("cmp", |data| {
            constant(data.be32(CMP_SREG, REGISTER).be32(CMP_OP, operator as u32), CMP_DATA, value)
        })
    }

    fn mask(self, bits: [u8; 4]) -> Self {
        self.expression("bitwise", |data| {
            data.be32(BITWISE_SREG, REGISTER).be32(BITWISE_DREG, REGISTER).be32(BITWISE_LEN, 4);
            constant(constant(data, BITWISE_MASK, &bits), BITWISE_XOR, &[0; 4])
        })
    }

    fn look_up(self, key: &[Field], map: &str, into: u32) -> Self {
        self.load(key).expression("lookup", |data| {
            data.string(LOOKUP_SET, map).be32(LOOKUP_SREG, REGISTER).be32(LOOKUP_DREG, into)
        })
    }

    fn dnat(self) -> Self {
        self.expression("nat", |data| nat(data, libc::NFT_NAT_DNAT).be32(NAT_REG_PROTO_MIN, REGISTER + 1))
    }

    fn expression(mut self, name: &str, data: impl FnOnce(&mut Writer) -> &mut Writer) -> Self {
        self.0.nested(NFTA_LIST_ELEM, |item| item.string(NFTA_EXPR_NAME, name).nested(NFTA_EXPR_DATA, data));
        self
    }
}

fn nat(data: &mut Writer, kind: i32) -> &mut Writer {
    data.be32(NAT_TYPE, kind as u32).be32(NAT_FAMILY, libc::NFPROTO_IPV4 as u32).be32(NAT_REG_ADDR_MIN, REGISTER)
}
