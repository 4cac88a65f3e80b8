//! Kubernetes' protobuf: messages, the `k8s\0` envelope around bodies, and watch frames.

use crate::{
    DecodeError, Described, Duration, IntOrString, Message, MicroTime, RawJson, Time,
    budget::StructBudget,
    json::MAX_DEPTH,
    reflect::{Place, Slot, clear_if_null},
    table::{FieldType, Form, MessageType},
    wire::{self, Fields, Value},
};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

/// Decodes a message from any sender.
pub fn decode<M: Described>(bytes: &[u8]) -> Result<M, DecodeError> {
    let mut message = M::default();
    decode_into(&mut message, bytes)?;
    Ok(message)
}

/// Decodes a message that this program has encoded, which has no limit on its size.
pub fn decode_canonical<M: Described>(bytes: &[u8]) -> Result<M, DecodeError> {
    let mut message = M::default();
    decode_canonical_into(&mut message, bytes)?;
    Ok(message)
}

/// Decodes an object that a server has stored, which defaults and admission may have made larger than any body.
pub(crate) fn decode_stored_into(message: &mut dyn Message, bytes: &[u8]) -> Result<(), DecodeError> {
    Decoder { depth: 0, foreign: Some(&StructBudget::for_stored()) }.message(message, bytes)
}

pub fn decode_into(message: &mut dyn Message, bytes: &[u8]) -> Result<(), DecodeError> {
    Decoder { depth: 0, foreign: Some(&StructBudget::default()) }.message(message, bytes)
}

/// Decodes bytes that [`Message::write`] made, whose embedded JSON needs no second check.
pub fn decode_canonical_into(message: &mut dyn Message, bytes: &[u8]) -> Result<(), DecodeError> {
    Decoder { depth: 0, foreign: None }.message(message, bytes)
}

/// A request or response body: a message and what it claims to be.
#[derive(Debug, PartialEq, Eq)]
pub struct Envelope<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn new(r#type: &MessageType, message: &'a [u8]) -> Self {
        Self { api_version: r#type.api_version, kind: r#type.kind, message }
    }

    pub fn open(body: &'a [u8]) -> Result<Self, DecodeError> {
        let content =
            body.strip_prefix(MAGIC).ok_or_else(|| DecodeError::new("the protobuf does not begin with k8s\\0"))?;
        let (mut envelope, mut fields) = (Self { api_version: "", kind: "", message: &[] }, Fields(content));
        for (number, value) in &mut fields {
            let inner = |number| Fields(value.bytes()).get(number).map_or("", Value::text);
            match number {
                1 => (envelope.api_version, envelope.kind) = (inner(1), inner(2)),
                2 => envelope.message = value.bytes(),
                _ => {}
            }
        }
        fields.finish().map(|()| envelope)
    }

    /// Writes what precedes a message of `length` bytes, so that a large one can follow in pieces.
    pub fn write_header(api_version: &str, kind: &str, length: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(MAGIC);
        wire::put_nested(1, out, |out| {
            wire::put_bytes(1, api_version.as_bytes(), out);
            wire::put_bytes(2, kind.as_bytes(), out);
        });
        wire::put_header(2, length, out);
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        Self::write_header(self.api_version, self.kind, self.message.len(), out);
        out.extend_from_slice(self.message);
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.message.len() + 96);
        self.write(&mut out);
        out
    }
}

/// Appends one event of a watch, behind its length as four big-endian bytes.
pub fn write_watch_frame(event_type: &str, object: &Envelope, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    wire::put_bytes(1, event_type.as_bytes(), out);
    wire::put_nested(2, out, |out| {
        wire::put_nested(1, out, |out| object.write(out));
    });
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

/// The type and the object of one event of a watch, given without its length.
pub fn read_watch_frame(frame: &[u8]) -> Result<(&str, Envelope<'_>), DecodeError> {
    let object = Fields(frame).get(2).and_then(|object| Fields(object.bytes()).get(1));
    Ok((Fields(frame).get(1).map_or("", Value::text), Envelope::open(object.map_or(&[], Value::bytes))?))
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    depth: usize,
    /// Set for bytes from another program, which are trusted neither in size nor in the JSON that they embed.
    foreign: Option<&'a StructBudget>,
}

impl Decoder<'_> {
    fn message(self, message: &mut dyn Message, bytes: &[u8]) -> Result<(), DecodeError> {
        if self.depth >= MAX_DEPTH {
            return Err(DecodeError::too_deep());
        }
        self.foreign.map_or(Ok(()), StructBudget::spend)?;
        let r#type = message.message_type();
        // A message that JSON does not show is no level, or what JSON lets in could not be read back.
        let inner = Self { depth: self.depth + usize::from(r#type.form.is_none()), ..self };
        let mut fields = Fields(bytes);
        for (number, value) in &mut fields {
            let element_type = || r#type.fields.iter().find(|field| field.number == number).map(|field| field.r#type);
            match (message.slot(number), value) {
                (None, _) => {}
                (Some(Slot::Plain(plain)), _) => inner.value(plain.get(), value)?,
                (Some(Slot::Optional(_)), Value::Bytes([])) if element_type().is_some_and(is_time) => {}
                (Some(Slot::Optional(optional)), _) => {
                    inner.value(optional.get_or_insert(), value)?;
                    if self.foreign.is_some() {
                        clear_if_null(optional);
                    }
                }
                (Some(Slot::List(list)), Value::Bytes(mut packed)) if element_type().is_some_and(is_integer) => {
                    while let Some(bits) = wire::take_varint(&mut packed) {
                        inner.value(list.push(), Value::Varint(bits))?;
                    }
                }
                (Some(Slot::List(list)), _) => inner.value(list.push(), value)?,
                (Some(Slot::Map(map)), _) => {
                    let [key, element] = first_fields(value.bytes())?;
                    let (place, _) = map.insert(text(key.map_or(&[], Value::bytes)));
                    element.map_or(Ok(()), |element| inner.value(place, element))?;
                }
            }
        }
        fields.finish()
    }

    fn value(self, place: Place, value: Value) -> Result<(), DecodeError> {
        match (place, value) {
            (Place::Message(message), Value::Bytes(bytes)) => self.message(message, bytes)?,
            (Place::String(place), Value::Bytes(bytes)) => *place = text(bytes),
            (Place::Bytes(place), Value::Bytes(bytes)) => *place = bytes.to_vec(),
            (Place::Bool(place), Value::Varint(bits)) => *place = bits != 0,
            (Place::Int32(place), Value::Varint(bits)) => *place = bits as i32,
            (Place::Int64(place), Value::Varint(bits)) => *place = bits.cast_signed(),
            (Place::Double(place), Value::Fixed64(bits)) if f64::from_bits(bits).is_finite() => {
                *place = f64::from_bits(bits)
            }
            (Place::Time(place), Value::Bytes(bytes)) => *place = Time::read(bytes)?,
            (Place::MicroTime(place), Value::Bytes(bytes)) => *place = MicroTime::read(bytes)?,
            (Place::Duration(place), Value::Bytes(bytes)) => *place = Duration::read(bytes)?,
            (Place::IntOrString(place), Value::Bytes(bytes)) => *place = IntOrString::read(bytes)?,
            (Place::Quantity(place), Value::Bytes(bytes)) => {
                *place = first_fields::<1>(bytes)?[0].map_or("0", Value::text).parse()?
            }
            (Place::Content(place), Value::Bytes(bytes)) => *place = serde_json::from_slice(bytes)?,
            (Place::Raw(place), Value::Bytes(bytes)) => {
                *place = RawJson(first_fields::<1>(bytes)?[0].map_or(&[][..], Value::bytes).to_vec());
                if self.foreign.is_some() {
                    place.check(self.depth)?;
                }
            }
            _ => return Err(DecodeError::new("a protobuf field holds a value of the wrong type")),
        }
        Ok(())
    }
}

/// The fields numbered 1 to `N` of a small message.
pub(crate) fn first_fields<const N: usize>(bytes: &[u8]) -> Result<[Option<Value<'_>>; N], DecodeError> {
    let (mut values, mut fields) = ([None; N], Fields(bytes));
    for (number, value) in &mut fields {
        if let Some(place) = values.get_mut(number as usize - 1) {
            *place = Some(value);
        }
    }
    fields.finish().map(|()| values)
}

/// Go's strings may be cut in the middle of a character, and upstream accepts those.
fn text(bytes: &[u8]) -> String {
    wire::utf8(bytes).map_or_else(|| String::from_utf8_lossy(bytes).into_owned(), str::to_owned)
}

fn is_time(r#type: FieldType) -> bool {
    matches!(r#type, FieldType::Message(MessageType { form: Some(Form::Time | Form::MicroTime), .. }))
}

fn is_integer(r#type: FieldType) -> bool {
    matches!(r#type, FieldType::Int32 | FieldType::Int64)
}
