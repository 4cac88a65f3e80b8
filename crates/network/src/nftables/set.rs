//! Sets and maps, and their elements.

use std::net::IpAddr;

use super::{Batch, NFTA_LIST_ELEM, Verdict, constant};
use crate::family::{Family, octets};
use crate::netlink::Writer;

const NFTA_SET_NAME: u16 = 2;
const NFTA_SET_FLAGS: u16 = 3;
const NFTA_SET_KEY_TYPE: u16 = 4;
const NFTA_SET_KEY_LEN: u16 = 5;
const NFTA_SET_DATA_TYPE: u16 = 6;
const NFTA_SET_DATA_LEN: u16 = 7;
const NFTA_SET_ID: u16 = 10;
const NFTA_SET_GC_INTERVAL: u16 = 12;
const NFTA_SET_ELEM_LIST_SET: u16 = 2;
const NFTA_SET_ELEM_LIST_ELEMENTS: u16 = 3;
const NFTA_SET_ELEM_KEY: u16 = 1;
const NFTA_SET_ELEM_DATA: u16 = 2;

/// Each part of a tuple fills whole 32-bit registers.
const PART_SIZE: usize = 4;
/// Keeps a list of elements within the 64 KiB that an attribute can hold.
const ELEMENTS_PER_REQUEST: usize = 256;
/// Expired elements stop matching at once. By default the kernel would wake each second to free them.
const SWEEP_INTERVAL_MS: u32 = 60_000;

/// The type of one part of a tuple.
#[derive(Clone, Copy)]
pub enum Part {
    /// Of the table's family.
    Address,
    Protocol,
    Port,
    Number,
    LinkIndex,
}

impl Part {
    /// As `nft` numbers them, so that it can list the table. It has no type for a plain number, so that is a mark.
    fn type_number(self, family: Family) -> u32 {
        match (self, family) {
            (Self::Address, Family::V4) => 7,
            (Self::Address, Family::V6) => 8,
            (Self::Protocol, _) => 12,
            (Self::Port, _) => 13,
            (Self::Number, _) => 19,
            (Self::LinkIndex, _) => 20,
        }
    }

    fn size(self, family: Family) -> usize {
        if matches!(self, Self::Address) { family.address_size() } else { PART_SIZE }
    }
}

pub enum SetKind {
    Plain,
    /// Filled by rules, with elements that expire.
    Expiring,
    Map(&'static [Part]),
    VerdictMap,
}

/// A key or a value of several parts.
#[derive(Default)]
pub struct Tuple(Vec<u8>);

impl Tuple {
    pub fn address(self, address: IpAddr) -> Self {
        self.part(&octets(address))
    }

    pub fn protocol(self, number: u8) -> Self {
        self.part(&[number])
    }

    pub fn port(self, port: u16) -> Self {
        self.part(&port.to_be_bytes())
    }

    pub fn number(self, number: u32) -> Self {
        self.part(&number.to_ne_bytes())
    }

    fn part(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self.0.resize(self.0.len().next_multiple_of(PART_SIZE), 0);
        self
    }
}

pub enum Element {
    Key(Tuple),
    Value(Tuple, Tuple),
    Verdict(Tuple, Verdict),
}

impl Batch {
    pub fn add_set(&mut self, name: &str, key: &[Part], kind: SetKind) {
        let family = self.table.family;
        let (type_of, size_of_tuple) = (|parts| type_of(parts, family), |parts| size_of_tuple(parts, family));
        self.request(libc::NFT_MSG_NEWSET, libc::NLM_F_CREATE, |body| {
            // The kernel demands an id, though rules find the set by its name.
            body.string(NFTA_SET_NAME, name).be32(NFTA_SET_ID, 0);
            body.be32(NFTA_SET_KEY_TYPE, type_of(key)).be32(NFTA_SET_KEY_LEN, size_of_tuple(key));
            match kind {
                SetKind::Plain => body,
                SetKind::Expiring => body
                    .be32(NFTA_SET_FLAGS, (libc::NFT_SET_TIMEOUT | libc::NFT_SET_EVAL) as u32)
                    .be32(NFTA_SET_GC_INTERVAL, SWEEP_INTERVAL_MS),
                SetKind::Map(value) => body
                    .be32(NFTA_SET_FLAGS, libc::NFT_SET_MAP as u32)
                    .be32(NFTA_SET_DATA_TYPE, type_of(value))
                    .be32(NFTA_SET_DATA_LEN, size_of_tuple(value)),
                SetKind::VerdictMap => {
                    body.be32(NFTA_SET_FLAGS, libc::NFT_SET_MAP as u32).be32(NFTA_SET_DATA_TYPE, libc::NFT_DATA_VERDICT)
                }
            }
        });
    }

    /// Removes a set with its elements. No rule may use it.
    pub fn delete_set(&mut self, name: &str) {
        self.request(libc::NFT_MSG_DELSET, 0, |body| body.string(NFTA_SET_NAME, name));
    }

    pub fn add_elements(&mut self, set: &str, elements: impl IntoIterator<Item = Element>) {
        self.elements(libc::NFT_MSG_NEWSETELEM, libc::NLM_F_CREATE, set, &Vec::from_iter(elements));
    }

    pub fn delete_elements(&mut self, set: &str, keys: impl IntoIterator<Item = Tuple>) {
        self.elements(libc::NFT_MSG_DELSETELEM, 0, set, &Vec::from_iter(keys.into_iter().map(Element::Key)));
    }

    fn elements(&mut self, message: i32, flags: i32, set: &str, elements: &[Element]) {
        for chunk in elements.chunks(ELEMENTS_PER_REQUEST) {
            self.request(message, flags, |body| {
                body.string(NFTA_SET_ELEM_LIST_SET, set);
                body.nested(NFTA_SET_ELEM_LIST_ELEMENTS, |list| chunk.iter().fold(list, write_element))
            });
        }
    }
}

fn write_element<'w>(list: &'w mut Writer, element: &Element) -> &'w mut Writer {
    list.nested(NFTA_LIST_ELEM, |item| {
        let (Element::Key(key) | Element::Value(key, _) | Element::Verdict(key, _)) = element;
        constant(item, NFTA_SET_ELEM_KEY, &key.0);
        match element {
            Element::Key(_) => item,
            Element::Value(_, value) => constant(item, NFTA_SET_ELEM_DATA, &value.0),
            Element::Verdict(_, verdict) => item.nested(NFTA_SET_ELEM_DATA, |data| verdict.write(data)),
        }
    })
}

/// The type of a tuple is those of its parts, six bits each.
fn type_of(parts: &[Part], family: Family) -> u32 {
    parts.iter().fold(0, |packed, part| packed << 6 | part.type_number(family))
}

fn size_of_tuple(parts: &[Part], family: Family) -> u32 {
    parts.iter().map(|part| part.size(family) as u32).sum()
}
