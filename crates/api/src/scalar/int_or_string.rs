use std::fmt;

use crate::{DecodeError, protobuf::first_fields, reflect::Element, wire::Value};

/// A port's number or name, or a count or percentage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IntOrString {
    Int(i32),
    String(String),
}

impl IntOrString {
    /// The number in a value such as `25%`.
    pub fn percent(&self) -> Option<i32> {
        match self {
            Self::Int(_) => None,
            Self::String(text) => text.strip_suffix('%')?.parse().ok(),
        }
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [which, number, text] = first_fields(bytes)?;
        Ok(match which.map_or(0, Value::bits) {
            0 => Self::Int(number.map_or(0, Value::bits) as i32),
            _ => text.map_or("", Value::text).into(),
        })
    }

    pub(crate) fn write_fields(&self, out: &mut Vec<u8>) {
        match self {
            Self::Int(number) => number.put(2, out),
            Self::String(text) => {
                1.put(1, out);
                text.put(3, out);
            }
        }
    }
}

impl Default for IntOrString {
    fn default() -> Self {
        Self::Int(0)
    }
}

impl From<i32> for IntOrString {
    fn from(number: i32) -> Self {
        Self::Int(number)
    }
}

impl From<&str> for IntOrString {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl fmt::Display for IntOrString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
        }
    }
}
