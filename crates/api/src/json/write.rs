//! Canonical protobuf to JSON in one pass, with no struct in between.

use std::{fmt::Display, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::tz::Offset;

use super::outline::{Brief, Element, OUTLINE, Outline, Span};
use crate::{
    Duration, IntOrString, MicroTime, RawJson, Time, scan,
    table::{Field, Form, MESSAGES, MessageType, Shape},
    wire::{self, Fields, Value},
};

/// Writes a message, with `kind` and `apiVersion` if it has them.
pub fn write_object(r#type: &MessageType, canonical: &[u8], out: &mut Vec<u8>) {
    open_object(r#type, out);
    OUTLINE.members(Span::of(r#type), canonical, out);
    out.push(b'}');
}

/// Like [`write_object`], but with only some of the top-level fields.
pub fn write_fields(r#type: &MessageType, canonical: &[u8], wanted: &dyn Fn(&Field) -> bool, out: &mut Vec<u8>) {
    open_object(r#type, out);
    let mut cursor = Cursor::new(canonical);
    for (brief, field) in OUTLINE.briefs(Span::of(r#type)).iter().zip(r#type.fields) {
        if wanted(field) {
            OUTLINE.member(brief, &mut cursor, out);
        } else {
            cursor.take_all(brief.number);
        }
    }
    out.push(b'}');
}

/// Writes a message as it stands in another one, such as an item in its list.
pub fn write_item(r#type: &MessageType, canonical: &[u8], out: &mut Vec<u8>) {
    if r#type.is_custom() {
        return write_object(r#type, canonical, out);
    }
    OUTLINE.element(Element::item(r#type), Value::Bytes(canonical), out);
}

fn open_object(r#type: &MessageType, out: &mut Vec<u8>) {
    out.push(b'{');
    if !r#type.api_version.is_empty() {
        out.extend_from_slice(br#""kind":"#);
        write_string(r#type.kind.as_bytes(), out);
        // The one kind that is older than API versions.
        if r#type.kind != "APIVersions" {
            out.extend_from_slice(br#","apiVersion":"#);
            write_string(r#type.api_version.as_bytes(), out);
        }
    }
}

/// The fields of a message, taken in the order in which both the table and canonical bytes have them.
pub(super) struct Cursor<'a> {
    /// That of the next field, or zero at the end.
    number: u32,
    /// From the next field on.
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(canonical: &'a [u8]) -> Self {
        let tag = wire::take_varint(&mut { canonical }).unwrap_or(0);
        Self { number: (tag >> 3) as u32, rest: canonical }
    }

    fn is_at(&self, field: u8) -> bool {
        self.number == u32::from(field)
    }

    #[inline(always)]
    fn take(&mut self, field: u8) -> Option<Value<'a>> {
        if !self.is_at(field) {
            return None;
        }
        let mut fields = Fields(self.rest);
        let (_, value) = fields.next()?;
        *self = Self::new(fields.rest());
        Some(value)
    }

    /// The bytes of all its values.
    #[inline]
    pub fn take_all(&mut self, field: u8) -> &'a [u8] {
        let start = self.rest;
        while self.take(field).is_some() {}
        &start[..start.len() - self.rest.len()]
    }
}

impl Outline {
    fn members(&self, message: Span, canonical: &[u8], out: &mut Vec<u8>) {
        let mut cursor = Cursor::new(canonical);
        for brief in self.briefs(message) {
            self.member(brief, &mut cursor, out);
        }
    }

    #[inline(always)]
    fn member(&self, brief: &Brief, cursor: &mut Cursor, out: &mut Vec<u8>) {
        if brief.is_omitted_when_zero && !cursor.is_at(brief.number) {
            return;
        }
        if brief.is_inline {
            return self.inline(brief.element, cursor.take(brief.number).map_or(&[], Value::bytes), out);
        }
        comma(out);
        self.write_key(brief, out);
        self.value(brief, cursor, out);
    }

    fn inline(&self, element: Element, bytes: &[u8], out: &mut Vec<u8>) {
        match (element, bytes) {
            (Element::Message(inner), _) => self.members(inner, bytes, out),
            // A custom object's content is compact JSON already.
            (_, [b'{', members @ .., b'}']) => {
                comma(out);
                out.extend_from_slice(members);
            }
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn value(&self, brief: &Brief, cursor: &mut Cursor, out: &mut Vec<u8>) {
        match brief.shape {
            _ if !cursor.is_at(brief.number) && brief.is_nullable => out.extend_from_slice(b"null"),
            Shape::Single => self.element(brief.element, cursor.take(brief.number).unwrap_or(Value::Varint(0)), out),
            Shape::List => self.list(brief, cursor, out),
            Shape::Map => self.map(brief, cursor, out),
        }
    }

    fn list(&self, brief: &Brief, cursor: &mut Cursor, out: &mut Vec<u8>) {
        out.push(b'[');
        while let Some(value) = cursor.take(brief.number) {
            comma(out);
            self.element(brief.element, value, out);
        }
        out.push(b']');
    }

    fn map(&self, brief: &Brief, cursor: &mut Cursor, out: &mut Vec<u8>) {
        out.push(b'{');
        while let Some(entry) = cursor.take(brief.number) {
            let mut parts = Fields(entry.bytes()).map(|(_, value)| value);
            comma(out);
            write_string(parts.next().map_or(&[], Value::bytes), out);
            out.push(b':');
            self.element(brief.element, parts.next().unwrap_or(Value::Varint(0)), out);
        }
        out.push(b'}');
    }

    #[inline(always)]
    pub(super) fn element(&self, element: Element, value: Value, out: &mut Vec<u8>) {
        match element {
            Element::String => write_string(value.bytes(), out),
            Element::Message(inner) => {
                out.push(b'{');
                self.members(inner, value.bytes(), out);
                out.push(b'}');
            }
            Element::Object(at) => write_object(MESSAGES[usize::from(at)], value.bytes(), out),
            Element::Special(form, inner) => self.special(form, inner, value.bytes(), out),
            Element::Integer => integer(value.bits().cast_signed(), out),
            Element::Bool => out.extend_from_slice(if value.bits() == 0 { b"false" } else { b"true" }),
            Element::Bytes => base64(value.bytes(), out),
            Element::Double => double(f64::from_bits(value.bits()), out),
            Element::Any => out.extend_from_slice(b"null"),
        }
    }

    fn special(&self, form: Form, message: Span, canonical: &[u8], out: &mut Vec<u8>) {
        let first = || Fields(canonical).get(1).map_or(&[][..], Value::bytes);
        let has_second = || Fields(canonical).get(2).is_some();
        let only = |index: usize, out: &mut Vec<u8>| {
            let (briefs, mut cursor) = (self.briefs(message), Cursor::new(canonical));
            briefs[..index].iter().for_each(|earlier| _ = cursor.take(earlier.number));
            self.value(&briefs[index], &mut cursor, out);
        };
        match form {
            Form::Time | Form::MicroTime | Form::Raw | Form::Items if canonical.is_empty() => {
                out.extend_from_slice(b"null")
            }
            Form::Time => quoted_time(Time::read(canonical).unwrap_or_default(), out),
            Form::MicroTime => quoted(MicroTime::read(canonical).unwrap_or_default(), out),
            Form::Duration => quoted(Duration::read(canonical).unwrap_or_default(), out),
            Form::Quantity => write_string(if canonical.is_empty() { b"0" } else { first() }, out),
            Form::IntOrString => match IntOrString::read(canonical).unwrap_or_default() {
                IntOrString::Int(number) => integer(number.into(), out),
                IntOrString::String(text) => write_string(text.as_bytes(), out),
            },
            Form::Raw => RawJson::write_compact(first(), out),
            Form::Items => only(0, out),
            Form::SchemaOrArray | Form::SchemaOrStrings | Form::SchemaOrBool => only(usize::from(has_second()), out),
            Form::Envelope => out.extend_from_slice(b"null"),
        }
    }
}

#[inline]
fn comma(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

#[inline(never)]
fn base64(bytes: &[u8], out: &mut Vec<u8>) {
    quoted(BASE64_STANDARD.encode(bytes), out);
}

fn integer(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn double(number: f64, out: &mut Vec<u8>) {
    let is_plain = number == 0.0 || (1e-6..1e21).contains(&number.abs());
    _ = if is_plain { write!(out, "{number}") } else { write!(out, "{number:e}") };
}

fn quoted(text: impl Display, out: &mut Vec<u8>) {
    _ = write!(out, "\"{text}\"");
}

/// Every object has a few times, so they do without the general formatter.
fn quoted_time(time: Time, out: &mut Vec<u8>) {
    let it = Offset::UTC.to_datetime(time.timestamp());
    let (century, year) = ((it.year() / 100) as i8, (it.year() % 100) as i8);
    let pairs = [century, year, it.month(), it.day(), it.hour(), it.minute(), it.second()];
    let mut text = *b"\"0000-00-00T00:00:00Z\"";
    for (at, pair) in [1, 3, 6, 9, 12, 15, 18].into_iter().zip(pairs.map(i8::cast_unsigned)) {
        text[at] += pair / 10;
        text[at + 1] += pair % 10;
    }
    out.extend_from_slice(&text);
}

/// Writes UTF-8 text as a JSON string.
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    if scan::needs_escapes(text) {
        return escaped(text, out);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text);
    out.push(b'"');
}

#[cold]
fn escaped(text: &[u8], out: &mut Vec<u8>) {
    _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_string_is_escaped_wherever_it_needs_it(text in "[a-zé]{0,20}[\"\\\\\n]?[a-z]{0,20}") {
            let mut out = Vec::new();
            write_string(text.as_bytes(), &mut out);
            prop_assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }

        #[test]
        fn a_time_is_written_as_it_is_displayed(seconds in -70_000_000_000i64..260_000_000_000) {
            let (time, mut out) = (Time::from_seconds(seconds), Vec::new());
            quoted_time(time, &mut out);
            prop_assert_eq!(String::from_utf8_lossy(&out), format!("\"{time}\""));
        }
    }
}
