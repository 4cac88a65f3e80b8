//! JSON to a struct, by the rules of Go's decoder, noting what a strict reader would refuse.

mod tree;

use std::{borrow::Cow, fmt};

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::MAX_DEPTH;
use crate::{
    DecodeError, IntOrString, Message,
    budget::StructBudget,
    custom::{CONTENT, Content},
    reflect::{Place, Slot, clear_if_null, is_schema_or_list},
    table::Form,
};

const MAX_COMPLAINTS: usize = 100;
/// A key may be megabytes long, and stand in the path of every complaint.
const MAX_QUOTED_KEY: usize = 1024;
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// What a body held besides the fields of its message.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub api_version: String,
    pub kind: String,
    /// Such as `unknown field "spec.colour"` and `duplicate field "metadata.name"`.
    pub complaints: Vec<String>,
    /// The paths of the first lists that were `[]`, which a struct cannot tell from absent ones.
    pub empty_lists: Vec<String>,
}

/// Sets the fields that `json` names and leaves the others as they are.
pub fn read_into(message: &mut dyn Message, json: &[u8]) -> Result<Findings, DecodeError> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let findings = read(message, &mut deserializer)?;
    deserializer.end()?;
    Ok(findings)
}

/// Sets the fields that `value` names and leaves the others as they are.
pub fn read_value_into(message: &mut dyn Message, value: &Value) -> Result<Findings, DecodeError> {
    Ok(read(message, value)?)
}

fn read<'de, D: Deserializer<'de>>(message: &mut dyn Message, deserializer: D) -> Result<Findings, D::Error> {
    let mut findings = Findings::default();
    let path = Path { parent: None, step: Step::Root, depth: 0, budget: &StructBudget::default() };
    Reader { into: Place::Message(message), path: &path, findings: &mut findings }.deserialize(deserializer)?;
    Ok(findings)
}

/// Where a value stands. It lives on the stack and is only spelled out in a complaint.
struct Path<'a> {
    parent: Option<&'a Path<'a>>,
    step: Step<'a>,
    depth: usize,
    budget: &'a StructBudget,
}

enum Step<'a> {
    Root,
    Key(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    fn then(&'a self, step: Step<'a>) -> Self {
        Self { parent: Some(self), step, depth: self.depth + 1, budget: self.budget }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.parent.filter(|parent| parent.depth > 0), &self.step) {
            (_, Step::Root) => f.write_str("the body"),
            (None, Step::Key(key)) => write!(f, "{key:.MAX_QUOTED_KEY$}"),
            (None, Step::Index(index)) => write!(f, "[{index}]"),
            (Some(parent), Step::Key(key)) => write!(f, "{parent}.{key:.MAX_QUOTED_KEY$}"),
            (Some(parent), Step::Index(index)) => write!(f, "{parent}[{index}]"),
        }
    }
}

impl Findings {
    fn complain(&mut self, problem: &str, path: &Path) {
        if self.complaints.len() < MAX_COMPLAINTS {
            self.complaints.push(format!("{problem} field {:?}", path.to_string()));
        }
    }
}

/// A key, borrowed from the input unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads one JSON value into a whole field ([`Slot`]) or into one value of a field ([`Place`]).
struct Reader<'a, T> {
    into: T,
    path: &'a Path<'a>,
    findings: &'a mut Findings,
}

impl<'a, T> Reader<'a, T> {
    fn redirect<U>(self, redirect: impl FnOnce(T) -> U) -> Reader<'a, U> {
        Reader { into: redirect(self.into), path: self.path, findings: self.findings }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_, Slot<'_>> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_, Slot<'_>> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} for {}", if matches!(self.into, Slot::List(_)) { "an array" } else { "an object" }, self.path)
    }

    fn visit_none<E>(mut self) -> Result<(), E> {
        if !matches!(self.into, Slot::Plain(_)) {
            self.into.clear();
        }
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Self { into, path, findings } = self;
        match into {
            Slot::Plain(plain) => Reader { into: plain.get(), path, findings }.deserialize(deserializer),
            Slot::Optional(optional) => {
                Reader { into: optional.get_or_insert(), path, findings }.deserialize(deserializer)?;
                clear_if_null(optional);
                Ok(())
            }
            Slot::List(_) => deserializer.deserialize_seq(Self { into, path, findings }),
            Slot::Map(_) => deserializer.deserialize_map(Self { into, path, findings }),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let Slot::List(list) = self.into else { return Err(de::Error::invalid_type(Unexpected::Seq, &self)) };
        list.clear();
        for index in 0.. {
            let path = self.path.then(Step::Index(index));
            let reader = Reader { into: Appended(&mut *list), path: &path, findings: self.findings };
            if elements.next_element_seed(reader)?.is_none() {
                if index == 0 && self.findings.empty_lists.len() < MAX_COMPLAINTS {
                    self.findings.empty_lists.push(self.path.to_string());
                }
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let Slot::Map(map) = self.into else { return Err(de::Error::invalid_type(Unexpected::Map, &self)) };
        while let Some(Key(key)) = entries.next_key()? {
            let path = self.path.then(Step::Key(&key));
            let (place, repeated) = map.insert(key.to_string());
            if repeated {
                self.findings.complain("duplicate", &path);
            }
            entries.next_value_seed(Reader { into: place, path: &path, findings: self.findings })?;
        }
        Ok(())
    }
}

/// The next element of a list, which is only made once the input turns out to have one.
struct Appended<'a>(&'a mut dyn crate::reflect::List);

impl<'de> DeserializeSeed<'de> for Reader<'_, Appended<'_>> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.redirect(|Appended(list)| list.push()).deserialize(deserializer)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_, Place<'_>> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.depth >= MAX_DEPTH {
            return Err(de::Error::custom(DecodeError::too_deep()));
        }
        if matches!(self.into, Place::Message(_)) {
            self.path.budget.spend().map_err(de::Error::custom)?;
        }
        let Place::Raw(raw) = self.into else { return deserializer.deserialize_any(self) };
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        raw.0 = if &*text == "null" { Vec::new() } else { text.into_boxed_bytes().into_vec() };
        raw.check_depth(self.path.depth).map_err(de::Error::custom)
    }
}

impl<'de> Visitor<'de> for Reader<'_, Place<'_>> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let wanted = match self.into {
            Place::String(_) | Place::Time(_) | Place::MicroTime(_) | Place::Duration(_) => "a string",
            Place::Bytes(_) => "base64 text",
            Place::Bool(_) => "true or false",
            Place::Int32(_) => "a 32-bit integer",
            Place::Int64(_) => "a 64-bit integer",
            Place::Double(_) => "a number",
            Place::Quantity(_) => "a quantity",
            Place::IntOrString(_) => "a 32-bit integer or a string",
            Place::Raw(_) | Place::Message(_) | Place::Content(_) => "an object",
        };
        write!(f, "{wanted} for {}", self.path)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(mut self, flag: bool) -> Result<(), E> {
        match &mut self.into {
            Place::Bool(place) => **place = flag,
            Place::Message(message) if message.message_type().form == Some(Form::SchemaOrBool) => {
                set_allows(*message, flag)
            }
            _ => return Err(E::invalid_type(Unexpected::Bool(flag), &self)),
        }
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        match (self.into, i32::try_from(number)) {
            (Place::Int64(place), _) => *place = number,
            (Place::Int32(place), Ok(small)) => *place = small,
            (Place::IntOrString(place), Ok(small)) => *place = IntOrString::Int(small),
            (Place::Double(place), _) => *place = number as f64,
            (into @ Place::Quantity(_), _) => return Self { into, ..self }.visit_str(&number.to_string()),
            (into, _) => return Err(E::invalid_type(Unexpected::Signed(number), &Self { into, ..self })),
        }
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(signed) => self.visit_i64(signed),
            Err(_) => self.visit_f64(number as f64),
        }
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        match self.into {
            Place::Double(place) => *place = number,
            Place::Quantity(_) => return self.visit_str(&number.to_string()),
            _ if number.fract() == 0.0 && number.abs() <= EXACT => return self.visit_i64(number as i64),
            _ => return Err(E::invalid_type(Unexpected::Float(number), &self)),
        }
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        let path = self.path;
        let invalid = |cause: DecodeError| E::custom(format_args!("{path}: {cause}"));
        match self.into {
            Place::String(place) => text.clone_into(place),
            Place::IntOrString(place) => *place = text.into(),
            Place::Quantity(place) => *place = text.trim().parse().map_err(invalid)?,
            Place::Time(place) => *place = text.parse().map_err(invalid)?,
            Place::MicroTime(place) => *place = text.parse().map_err(invalid)?,
            Place::Duration(place) => *place = text.parse().map_err(invalid)?,
            Place::Bytes(place) => {
                let decoded = BASE64.decode(text.replace(['\r', '\n'], ""));
                *place = decoded.map_err(|_| invalid(DecodeError::new("illegal base64 data")))?;
            }
            // Upstream takes any other value for a schema's `items` or `dependencies` as no value.
            Place::Message(message) if is_schema_or_list(message) => self.findings.complain("ignored", path),
            // The text is left out of the message, since it may be a secret.
            _ => return Err(E::invalid_type(Unexpected::Other("string"), &self)),
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, elements: A) -> Result<(), A::Error> {
        let list = match &mut self.into {
            Place::Message(message) => match message.message_type().form {
                Some(Form::Items) => message.slot(1),
                Some(Form::SchemaOrArray | Form::SchemaOrStrings) => message.slot(2),
                _ => None,
            },
            _ => None,
        };
        match list {
            Some(list) => Reader { into: list, path: self.path, findings: self.findings }.visit_seq(elements),
            None => Err(de::Error::invalid_type(Unexpected::Seq, &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, entries: A) -> Result<(), A::Error> {
        let message = match &mut self.into {
            Place::Message(message) => match message.message_type().form {
                None => Some(&mut **message),
                Some(Form::SchemaOrArray | Form::SchemaOrStrings) => message.slot(1).and_then(Slot::into_message),
                Some(Form::SchemaOrBool) => {
                    set_allows(*message, true);
                    message.slot(2).and_then(Slot::into_message)
                }
                Some(_) => None,
            },
            _ => None,
        };
        match message {
            Some(message) => read_members(message, entries, self.path, self.findings),
            None => Err(de::Error::invalid_type(Unexpected::Map, &self)),
        }
    }
}

fn set_allows(schema_or_bool: &mut dyn Message, flag: bool) {
    if let Some(Slot::Plain(allows)) = schema_or_bool.slot(1)
        && let Place::Bool(allows) = allows.get()
    {
        *allows = flag;
    }
}

fn read_members<'de, A: MapAccess<'de>>(
    message: &mut dyn Message,
    mut entries: A,
    parent: &Path,
    findings: &mut Findings,
) -> Result<(), A::Error> {
    let is_kind = !message.message_type().api_version.is_empty();
    let mut seen = 0_u128;
    while let Some(Key(key)) = entries.next_key()? {
        let path = parent.then(Step::Key(&key));
        let mut position = 0;
        if let Some(slot) = find_slot(message, &key, &mut position) {
            if seen & 1 << position != 0 {
                findings.complain("duplicate", &path);
            }
            seen |= 1 << position;
            entries.next_value_seed(Reader { into: slot, path: &path, findings })?;
        } else if is_kind && matches!(&*key, "kind" | "apiVersion") {
            let mut text = String::new();
            entries.next_value_seed(Reader { into: Place::String(&mut text), path: &path, findings })?;
            match (parent.depth, &*key) {
                (0, "kind") => findings.kind = text,
                (0, _) => findings.api_version = text,
                _ => {}
            }
        } else if let Some(content) = content_of(message) {
            tree::read_member(content, &mut entries, &key, &path, findings)?;
        } else {
            findings.complain("unknown", &path);
            entries.next_value::<IgnoredAny>()?;
        }
    }
    Ok(())
}

fn content_of(message: &mut dyn Message) -> Option<&mut Content> {
    let is_custom = message.message_type().is_custom();
    let Slot::Plain(plain) = message.slot(CONTENT).filter(|_| is_custom)? else { return None };
    if let Place::Content(content) = plain.get() { Some(content) } else { None }
}

/// Finds the field with this key, through inline messages. `position` ends as a number that only it has.
fn find_slot<'m>(message: &'m mut dyn Message, key: &str, position: &mut usize) -> Option<Slot<'m>> {
    let fields = message.message_type().fields;
    let at = fields
        .iter()
        .position(|field| field.inlined().map_or(field.name == key, |inner| inner.field(key).is_some()))?;
    let slot = message.slot(fields[at].number)?;
    if fields[at].inline {
        // No message has two inline fields, so those of this one can be counted after its own.
        *position += fields.len();
        find_slot(slot.into_message()?, key, position)
    } else {
        *position += at;
        Some(slot)
    }
}
