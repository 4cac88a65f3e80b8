use std::borrow::Cow;

use crate::{
    DecodeError, Object,
    table::{Field, FieldType, MessageType, Shape},
    wire::{Fields, Value},
};

/// One term of a field selector, such as `spec.nodeName!=a`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldTerm {
    pub field: String,
    pub equal: bool,
    pub value: String,
}

pub fn parse_fields(selector: &str) -> Result<Vec<FieldTerm>, DecodeError> {
    let mut escaped = false;
    let is_separator = |letter| {
        let found = letter == ',' && !escaped;
        escaped = letter == '\\' && !escaped;
        found
    };
    let invalid = |term| DecodeError::new(format!("invalid selector: '{selector}'; can't understand '{term}'"));
    let terms = selector.split(is_separator).filter(|term| !term.is_empty());
    terms.map(|term| parse_term(term).ok_or_else(|| invalid(term))).collect()
}

fn parse_term(term: &str) -> Option<FieldTerm> {
    let (left, right) = term.split_once('=')?;
    let (field, equal, escaped) = match left.strip_suffix('!') {
        Some(field) => (field, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    let (mut value, mut letters) = (String::new(), escaped.chars());
    while let Some(letter) = letters.next() {
        value.push(match letter {
            '\\' => letters.next().filter(|next| matches!(next, '\\' | ',' | '='))?,
            '=' => return None,
            plain => plain,
        });
    }
    Some(FieldTerm { field: field.into(), equal, value })
}

/// Reads one scalar from objects without decoding them.
#[derive(Clone, Debug)]
pub struct FieldReader {
    numbers: Vec<u32>,
    r#type: FieldType,
}

impl FieldReader {
    /// `path` is dotted, as in `spec.nodeName`, and leads through single fields to a scalar.
    pub fn new(root: &'static MessageType, path: &str) -> Option<Self> {
        let mut reader = Self { numbers: Vec::new(), r#type: FieldType::Message(root) };
        for key in path.split('.') {
            let FieldType::Message(message) = reader.r#type else { return None };
            let is_next = |field: &&Field| field.name == key && field.shape == Shape::Single;
            let field = message.fields.iter().find(is_next)?;
            reader.numbers.push(field.number);
            reader.r#type = field.r#type;
        }
        Some(reader)
    }

    /// The value as a selector spells it.
    pub fn read<'a>(&self, object: &'a Object) -> Cow<'a, str> {
        let found =
            self.numbers.iter().try_fold(Value::Bytes(object.bytes()), |at, number| Fields(at.bytes()).get(*number));
        let value = found.unwrap_or(Value::Varint(0));
        match self.r#type {
            FieldType::Bool => if value.bits() == 0 { "false" } else { "true" }.into(),
            FieldType::Int32 | FieldType::Int64 => value.bits().cast_signed().to_string().into(),
            _ => value.text().into(),
        }
    }
}
