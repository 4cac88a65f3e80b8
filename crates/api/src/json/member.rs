//! Canonical protobuf, seen as the members that JSON makes of it.

use super::{
    outline::{Brief, Element, OUTLINE, Span},
    write::Cursor,
};
use crate::{
    table::{Field, MessageType, Shape},
    wire::{Fields, Value},
};

/// A field that JSON shows, or one that is inline.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub field: &'static Field,
    /// All its values with their tags. Equal values have equal bytes.
    pub bytes: &'a [u8],
}

/// An entry for each field of the type, which is `None` if JSON leaves the field out.
pub fn members<'a>(r#type: &MessageType, canonical: &'a [u8]) -> impl Iterator<Item = Option<Member<'a>>> {
    let mut cursor = Cursor::new(canonical);
    OUTLINE.briefs(Span::of(r#type)).iter().zip(r#type.fields).map(move |(brief, field)| {
        let bytes = cursor.take_all(brief.number);
        (!bytes.is_empty() || !brief.is_omitted_when_zero).then_some(Member { field, bytes })
    })
}

impl<'a> Member<'a> {
    /// The member with this key, which may belong to an inline message.
    pub fn find(r#type: &MessageType, canonical: &'a [u8], key: &str) -> Option<Self> {
        members(r#type, canonical).flatten().find_map(|member| match member.field.inlined() {
            Some(inner) => Self::find(inner, member.content(), key),
            None => (member.field.name == key).then_some(member),
        })
    }

    /// The items of a list.
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        Fields(self.bytes).map(|(_, value)| value)
    }

    /// The entries of a map, in the order of their keys.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.values().map(|entry| {
            let mut parts = Fields(entry.bytes()).map(|(_, value)| value);
            (parts.next().map_or("", Value::text), parts.next().unwrap_or(Value::Varint(0)))
        })
    }

    /// The fields of a single message.
    pub fn content(self) -> &'a [u8] {
        self.values().next().map_or(&[], Value::bytes)
    }

    /// Whether it is a single value that is unset.
    pub fn is_nil(self) -> bool {
        self.bytes.is_empty() && self.field.shape == Shape::Single && self.field.pointer
    }

    /// Writes its value, without the key.
    pub fn write(self, out: &mut Vec<u8>) {
        OUTLINE.value(&Brief::keyless(self.field), &mut Cursor::new(self.bytes), out);
    }
}

/// Writes one item of a list, or the value of one entry of a map.
pub fn write_element(field: &Field, value: Value, out: &mut Vec<u8>) {
    OUTLINE.element(Element::of(field), value, out);
}
