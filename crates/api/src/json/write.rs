//! Canonical protobuf to JSON in one pass, with no struct in between.

use std::{fmt::Display, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::tz::Offset;

use super::outline::Key;
use crate::{
    Duration, IntOrString, MicroTime, RawJson, Time, scan,
    table::{Field, FieldType, Form, MessageType, Shape},
    wire::{self, Fields, Value},
};

/// Writes a message, with `kind` and `apiVersion` if it has them.
pub fn write_object(r#type: &MessageType, canonical: &[u8], out: &mut Vec<u8>) {
    write_fields(r#type, canonical, &|_| true, out);
}

/// Like [`write_object`], but with only some of the top-level fields.
pub fn write_fields(r#type: &MessageType, canonical: &[u8], wanted: &dyn Fn(&Field) -> bool, out: &mut Vec<u8>) {
    out.push(b'{');
    if !r#type.api_version.is_empty() {
        plain_key("kind", out);
        write_string(r#type.kind.as_bytes(), out);
        // The one kind that is older than API versions.
        if r#type.kind != "APIVersions" {
            plain_key("apiVersion", out);
            write_string(r#type.api_version.as_bytes(), out);
        }
    }
    members(r#type, canonical, wanted, out);
    out.push(b'}');
}

/// Writes a message as it stands in another one, such as an item in its list.
pub fn write_item(r#type: &MessageType, canonical: &[u8], out: &mut Vec<u8>) {
    match r#type.form {
        Some(form) => special(r#type, form, canonical, out),
        None if r#type.kind == "PartialObjectMetadata" || r#type.is_custom() => write_object(r#type, canonical, out),
        None => {
            out.push(b'{');
            members(r#type, canonical, |_| true, out);
            out.push(b'}');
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

    fn is_at(&self, field: u32) -> bool {
        self.number == field
    }

    #[inline(always)]
    fn take(&mut self, field: u32) -> Option<Value<'a>> {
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
    pub fn take_all(&mut self, field: u32) -> &'a [u8] {
        let start = self.rest;
        while self.take(field).is_some() {}
        &start[..start.len() - self.rest.len()]
    }
}

fn members(r#type: &MessageType, canonical: &[u8], wanted: impl Fn(&Field) -> bool, out: &mut Vec<u8>) {
    let (mut cursor, outline) = (Cursor::new(canonical), &r#type.outline);
    for ((brief, quoted_name), field) in outline.briefs.iter().zip(outline.keys).zip(r#type.fields) {
        let number = brief.number.into();
        if brief.is_omitted_when_zero && !cursor.is_at(number) {
            continue;
        }
        if !wanted(field) {
            cursor.take_all(number);
        } else if brief.is_one_string
            && let Some(text) = cursor.take(number)
        {
            key(quoted_name, field, out);
            write_string(text.bytes(), out);
        } else if let Some(inner) = field.inlined() {
            inline_members(inner, cursor.take(number).map_or(&[], Value::bytes), out);
        } else if field.inline {
            content(cursor.take(number).map_or(&[], Value::bytes), out);
        } else {
            key(quoted_name, field, out);
            member(field, &mut cursor, out);
        }
    }
}

fn inline_members(r#type: &MessageType, canonical: &[u8], out: &mut Vec<u8>) {
    members(r#type, canonical, |_| true, out);
}

/// The members of a custom object's content, which is compact JSON already.
fn content(object: &[u8], out: &mut Vec<u8>) {
    if let [b'{', members @ .., b'}'] = object {
        comma(out);
        out.extend_from_slice(members);
    }
}

pub(super) fn member(field: &Field, cursor: &mut Cursor, out: &mut Vec<u8>) {
    let is_nil = !cursor.is_at(field.number)
        && (field.pointer || field.shape != Shape::Single || field.r#type == FieldType::Bytes);
    match field.shape {
        _ if is_nil && field.name != "items" => out.extend_from_slice(b"null"),
        Shape::Single => element(field, cursor.take(field.number).unwrap_or(Value::Varint(0)), out),
        Shape::List => {
            out.push(b'[');
            while let Some(value) = cursor.take(field.number) {
                comma(out);
                element(field, value, out);
            }
            out.push(b']');
        }
        Shape::Map => {
            out.push(b'{');
            while let Some(entry) = cursor.take(field.number) {
                let mut parts = Fields(entry.bytes()).map(|(_, value)| value);
                comma(out);
                write_string(parts.next().map_or(&[], Value::bytes), out);
                out.push(b':');
                element(field, parts.next().unwrap_or(Value::Varint(0)), out);
            }
            out.push(b'}');
        }
    }
}

#[inline(always)]
pub(super) fn element(field: &Field, value: Value, out: &mut Vec<u8>) {
    match field.r#type {
        FieldType::String => write_string(value.bytes(), out),
        FieldType::Message(inner) if field.name == "volumeClaimTemplates" => write_object(inner, value.bytes(), out),
        FieldType::Message(inner) => write_item(inner, value.bytes(), out),
        FieldType::Int32 | FieldType::Int64 => integer(value.bits().cast_signed(), out),
        FieldType::Bool => out.extend_from_slice(if value.bits() == 0 { b"false" } else { b"true" }),
        FieldType::Bytes => quoted(BASE64_STANDARD.encode(value.bytes()), out),
        FieldType::Double => double(f64::from_bits(value.bits()), out),
        FieldType::Any => out.extend_from_slice(b"null"),
    }
}

fn special(r#type: &MessageType, form: Form, canonical: &[u8], out: &mut Vec<u8>) {
    let first = || Fields(canonical).get(1).map_or(&[][..], Value::bytes);
    let has_second = || Fields(canonical).get(2).is_some();
    let only = |index: usize, out: &mut Vec<u8>| {
        let (field, mut cursor) = (&r#type.fields[index], Cursor::new(canonical));
        r#type.fields[..index].iter().for_each(|earlier| _ = cursor.take(earlier.number));
        member(field, &mut cursor, out);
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

#[inline]
fn comma(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

#[inline(always)]
fn key(Key { padded, length }: &Key, field: &Field, out: &mut Vec<u8>) {
    if *length == 0 {
        return plain_key(field.name, out);
    }
    comma(out);
    let end = out.len() + usize::from(*length);
    out.extend_from_slice(padded);
    out.truncate(end);
}

/// Writes a key that needs no escaping.
fn plain_key(name: &str, out: &mut Vec<u8>) {
    out.reserve(name.len() + 4);
    comma(out);
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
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
