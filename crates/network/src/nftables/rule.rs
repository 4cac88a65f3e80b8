//! Rules: conditions and an action, which become the kernel's expressions for their table's family.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use super::{NFTA_LIST_ELEM, constant};
use crate::family::{Family, octets};
use crate::netlink::Writer;

pub(super) const NFTA_EXPR_NAME: u16 = 1;
pub(super) const NFTA_EXPR_DATA: u16 = 2;
pub(super) const NFTA_DATA_VERDICT: u16 = 2;
pub(super) const NFTA_VERDICT_CODE: u16 = 1;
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
pub(super) const IMMEDIATE_DATA: u16 = 2;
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
const ICMP6_PORT_UNREACH: u8 = 4;
const NFT_META_IIFKIND: i32 = 26;
const NFT_CT_DST_IP: i32 = 20;
const NFT_CT_DST_IP6: i32 = 22;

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
    InputIndex,
    OutputIndex,
    /// Such as `bridge`.
    InputKind,
    /// That of the socket which sent it.
    Mark,
    ConnectionState,
    ConnectionStatus,
    /// The destination and its port before translation.
    RequestedAddress,
    RequestedPort,
    /// The index of the input link if a reply would leave by it, else zero.
    ReversePath,
    /// The type of the route to the destination, such as `RTN_LOCAL`.
    DestinationType,
    SourceType,
    /// A random number below this one.
    Random(u32),
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Accept,
    Drop,
    Goto(String),
    /// Comes back if the chain has no verdict.
    Jump(String),
    Return,
}

impl Verdict {
    pub fn goto(chain: &str) -> Self {
        Self::Goto(chain.to_owned())
    }

    pub fn jump(chain: &str) -> Self {
        Self::Jump(chain.to_owned())
    }

    pub(super) fn write<'w>(&self, data: &'w mut Writer) -> &'w mut Writer {
        let (code, chain) = match self {
            Self::Accept => (libc::NF_ACCEPT, None),
            Self::Drop => (libc::NF_DROP, None),
            Self::Goto(chain) => (libc::NFT_GOTO, Some(chain)),
            Self::Jump(chain) => (libc::NFT_JUMP, Some(chain)),
            Self::Return => (libc::NFT_RETURN, None),
        };
        data.nested(NFTA_DATA_VERDICT, |verdict| {
            verdict.be32(NFTA_VERDICT_CODE, code as u32);
            chain.into_iter().fold(verdict, |verdict, chain| verdict.string(NFTA_VERDICT_CHAIN, chain))
        })
    }
}

#[derive(Default)]
pub struct Rule(Vec<Step>);

/// An expression, or what it takes to write some once the family is known.
enum Step {
    Encoded(Writer),
    Load(Vec<Field>),
    /// Translates to the address in the first registers. A destination's port follows it.
    Translate(i32),
    RejectAsPortUnreachable,
}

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

    pub fn within(self, field: Field, range: IpNet) -> Self {
        self.load(&[field]).mask(&octets(range.netmask())).compare(libc::NFT_CMP_EQ, &octets(range.network()))
    }

    pub fn outside(self, field: Field, range: IpNet) -> Self {
        self.load(&[field]).mask(&octets(range.netmask())).compare(libc::NFT_CMP_NEQ, &octets(range.network()))
    }

    /// Both bounds are included, and are in network byte order.
    pub fn between(self, field: Field, low: impl AsRef<[u8]>, high: impl AsRef<[u8]>) -> Self {
        self.load(&[field]).compare(libc::NFT_CMP_GTE, low.as_ref()).compare(libc::NFT_CMP_LTE, high.as_ref())
    }

    pub fn has_any(self, field: Field, bits: u32) -> Self {
        self.load(&[field]).mask(&bits.to_ne_bytes()).compare(libc::NFT_CMP_NEQ, &[0; 4])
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

    pub fn dnat_to(self, target: SocketAddr) -> Self {
        let port_register = after_address(REGISTER, Family::of(target.ip()));
        let loaded =
            self.immediate(REGISTER, &octets(target.ip())).immediate(port_register, &target.port().to_be_bytes());
        loaded.step(Step::Translate(libc::NFT_NAT_DNAT))
    }

    /// Sends the connection to the address and port that `map` holds for `key`, if there are any.
    pub fn dnat_by_map(self, key: &[Field], map: &str) -> Self {
        self.look_up(key, map, REGISTER).step(Step::Translate(libc::NFT_NAT_DNAT))
    }

    pub fn snat_to(self, source: IpAddr) -> Self {
        self.immediate(REGISTER, &octets(source)).step(Step::Translate(libc::NFT_NAT_SNAT))
    }

    /// Ports are random because pods that start connections at once would race for the same one.
    pub fn masquerade(self) -> Self {
        self.expression("masq", |data| data.be32(MASQ_FLAGS, NF_NAT_RANGE_PROTO_RANDOM_FULLY))
    }

    pub fn reject_with_reset(self) -> Self {
        self.expression("reject", |data| data.be32(REJECT_TYPE, libc::NFT_REJECT_TCP_RST as u32))
    }

    pub fn reject_as_port_unreachable(self) -> Self {
        self.step(Step::RejectAsPortUnreachable)
    }
}

/// Expressions.
impl Rule {
    pub(super) fn compile(&self, family: Family) -> Writer {
        let mut list = Writer::default();
        for step in &self.0 {
            match step {
                Step::Encoded(encoded) => list.raw(encoded.as_bytes()),
                Step::Load(fields) => load_all(&mut list, fields, family),
                Step::Translate(kind) => expression(&mut list, "nat", |data| translate(data, *kind, family)),
                Step::RejectAsPortUnreachable => expression(&mut list, "reject", |data| {
                    let code = if family == Family::V4 { ICMP_PORT_UNREACH } else { ICMP6_PORT_UNREACH };
                    data.be32(REJECT_TYPE, libc::NFT_REJECT_ICMP_UNREACH as u32).bytes(REJECT_ICMP_CODE, &[code])
                }),
            };
        }
        list
    }

    fn load(self, fields: &[Field]) -> Self {
        self.step(Step::Load(fields.into()))
    }

    fn immediate(self, register: u32, value: &[u8]) -> Self {
        self.expression("immediate", |data| constant(data.be32(LOAD_DREG, register), IMMEDIATE_DATA, value))
    }

    fn compare(self, operator: i32, value: &[u8]) -> Self {
        self.expression("cmp", |data| {
            constant(data.be32(CMP_SREG, REGISTER).be32(CMP_OP, operator as u32), CMP_DATA, value)
        })
    }

    fn mask(self, bits: &[u8]) -> Self {
        self.expression("bitwise", |data| {
            data.be32(BITWISE_SREG, REGISTER).be32(BITWISE_DREG, REGISTER).be32(BITWISE_LEN, bits.len() as u32);
            constant(constant(data, BITWISE_MASK, bits), BITWISE_XOR, &vec![0; bits.len()])
        })
    }

    fn look_up(self, key: &[Field], map: &str, into: u32) -> Self {
        self.load(key).expression("lookup", |data| {
            data.string(LOOKUP_SET, map).be32(LOOKUP_SREG, REGISTER).be32(LOOKUP_DREG, into)
        })
    }

    fn expression(self, name: &str, data: impl FnOnce(&mut Writer) -> &mut Writer) -> Self {
        let mut encoded = Writer::default();
        expression(&mut encoded, name, data);
        self.step(Step::Encoded(encoded))
    }

    fn step(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }
}

fn expression<'w>(list: &'w mut Writer, name: &str, data: impl FnOnce(&mut Writer) -> &mut Writer) -> &'w mut Writer {
    list.nested(NFTA_LIST_ELEM, |item| item.string(NFTA_EXPR_NAME, name).nested(NFTA_EXPR_DATA, data))
}

fn after_address(register: u32, family: Family) -> u32 {
    register + family.address_size() as u32 / 4
}

fn load_all<'w>(list: &'w mut Writer, fields: &[Field], family: Family) -> &'w mut Writer {
    let mut register = REGISTER;
    for &field in fields {
        load(list, register, field, family);
        let is_address = matches!(field, Field::Source | Field::Destination | Field::RequestedAddress);
        register = if is_address { after_address(register, family) } else { register + 1 };
    }
    list
}

fn load(list: &mut Writer, register: u32, field: Field, family: Family) {
    let payload = |base: i32, offset, length| {
        ("payload", vec![(PAYLOAD_BASE, base as u32), (PAYLOAD_OFFSET, offset), (PAYLOAD_LEN, length)])
    };
    let meta = |key: i32| ("meta", vec![(META_KEY, key as u32)]);
    let connection = |key: i32| ("ct", vec![(CT_KEY, key as u32)]);
    let route = |result, flags| ("fib", vec![(FIB_RESULT, result), (FIB_FLAGS, flags)]);
    let (source_offset, requested) = if family == Family::V4 { (12, NFT_CT_DST_IP) } else { (8, NFT_CT_DST_IP6) };
    let size = family.address_size() as u32;
    let (name, settings) = match field {
        Field::Source => payload(libc::NFT_PAYLOAD_NETWORK_HEADER, source_offset, size),
        Field::Destination => payload(libc::NFT_PAYLOAD_NETWORK_HEADER, source_offset + size, size),
        Field::DestinationPort => payload(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2),
        Field::Protocol => meta(libc::NFT_META_L4PROTO),
        Field::InputLink => meta(libc::NFT_META_IIFNAME),
        Field::OutputLink => meta(libc::NFT_META_OIFNAME),
        Field::InputIndex => meta(libc::NFT_META_IIF),
        Field::OutputIndex => meta(libc::NFT_META_OIF),
        Field::InputKind => meta(NFT_META_IIFKIND),
        Field::Mark => meta(libc::NFT_META_MARK),
        Field::ConnectionState => connection(libc::NFT_CT_STATE),
        Field::ConnectionStatus => connection(libc::NFT_CT_STATUS),
        Field::RequestedAddress => connection(requested),
        Field::RequestedPort => connection(libc::NFT_CT_PROTO_DST),
        Field::ReversePath => route(NFT_FIB_RESULT_OIF, NFTA_FIB_F_SADDR | NFTA_FIB_F_IIF),
        Field::DestinationType => route(NFT_FIB_RESULT_ADDRTYPE, NFTA_FIB_F_DADDR),
        Field::SourceType => route(NFT_FIB_RESULT_ADDRTYPE, NFTA_FIB_F_SADDR),
        Field::Random(bound) => ("numgen", vec![(NUMGEN_MODULUS, bound), (NUMGEN_TYPE, libc::NFT_NG_RANDOM as u32)]),
    };
    expression(list, name, |data| {
        if matches!(field, Field::RequestedAddress | Field::RequestedPort) {
            let original_direction = [0];
            data.bytes(CT_DIRECTION, &original_direction);
        }
        settings.into_iter().fold(data.be32(LOAD_DREG, register), |data, (kind, value)| data.be32(kind, value))
    });
}

fn translate(data: &mut Writer, kind: i32, family: Family) -> &mut Writer {
    data.be32(NAT_TYPE, kind as u32).be32(NAT_FAMILY, family.number().into()).be32(NAT_REG_ADDR_MIN, REGISTER);
    if kind == libc::NFT_NAT_DNAT { data.be32(NAT_REG_PROTO_MIN, after_address(REGISTER, family)) } else { data }
}
