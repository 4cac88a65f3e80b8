//! Protobuf's wire format.

use crate::{DecodeError, scan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Fixed32(u32),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    /// The content of a string or message; empty for other values.
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            _ => &[],
        }
    }

    /// The content of a string; empty for other values.
    pub fn text(self) -> &'a str {
        utf8(self.bytes()).unwrap_or_default()
    }

    /// The bits of a number; zero for other values.
    pub fn bits(self) -> u64 {
        match self {
            Self::Varint(bits) | Self::Fixed64(bits) => bits,
            Self::Fixed32(bits) => bits.into(),
            Self::Bytes(_) => 0,
        }
    }
}

/// Nearly all text is short and ASCII, for which the general check takes several times as long.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn utf8(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8.
    if scan::is_ascii(bytes) { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}

/// Iterates over the fields of a message, and stops before the first malformed one.
#[derive(Clone)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The bytes that have not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// After iterating, tells a complete message from a malformed one.
    pub fn finish(self) -> Result<(), DecodeError> {
        if self.0.is_empty() { Ok(()) } else { Err(DecodeError::new("the protobuf is malformed or cut short")) }
    }

    /// The first value of the field with this number.
    pub fn get(mut self, number: u32) -> Option<Value<'a>> {
        self.find(|(found, _)| *found == number).map(|(_, value)| value)
    }

    pub fn all(self, number: u32) -> impl Iterator<Item = Value<'a>> + Clone {
        self.filter(move |(found, _)| *found == number).map(|(_, value)| value)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (u32, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut rest = self.0;
        let tag = take_varint(&mut rest)?;
        let value = match tag & 7 {
            0 => Value::Varint(take_varint(&mut rest)?),
            1 => Value::Fixed64(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?)),
            2 => {
                let length = usize::try_from(take_varint(&mut rest)?).ok()?;
                Value::Bytes(rest.split_off(..length)?)
            }
            5 => Value::Fixed32(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?)),
            _ => return None,
        };
        let number = u32::try_from(tag >> 3).ok().filter(|number| *number > 0)?;
        self.0 = rest;
        Some((number, value))
    }
}

#[inline(always)]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let (value, length) = match **bytes {
        [only @ ..0x80, ..] => (only.into(), 1),
        [low, high @ ..0x80, ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
        [] => return None,
        _ => long_varint(bytes)?,
    };
    *bytes = bytes.get(length..)?;
    Some(value)
}

/// Its value and its length.
#[inline(never)]
fn long_varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some((bytes[..length].iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), length))
}

#[inline]
fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn push_tag(number: u32, wire_type: u64, out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3 | wire_type, out);
}

pub fn put_varint(number: u32, value: u64, out: &mut Vec<u8>) {
    push_tag(number, 0, out);
    push_varint(value, out);
}

pub fn put_double(number: u32, value: f64, out: &mut Vec<u8>) {
    push_tag(number, 1, out);
    out.extend_from_slice(&value.to_le_bytes());
}

pub fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    put_header(number, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Begins a string or message whose `length` bytes the caller writes next.
pub fn put_header(number: u32, length: usize, out: &mut Vec<u8>) {
    push_tag(number, 2, out);
    push_varint(length as u64, out);
}

/// Writes a message whose length is not known beforehand, and returns that length.
pub fn put_nested(number: u32, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) -> usize {
    push_tag(number, 2, out);
    out.push(0);
    let start = out.len();
    content(out);
    fill_in_length(start, out)
}

/// One byte was left for the length, which most messages fit; the others move up.
fn fill_in_length(start: usize, out: &mut Vec<u8>) -> usize {
    let length = out.len() - start;
    out[start - 1] = length as u8;
    if length >= 0x80 {
        out[start - 1] |= 0x80;
        push_varint(length as u64 >> 7, out);
        let added = out.len() - start - length;
        out[start..].rotate_right(added);
    }
    length
}
