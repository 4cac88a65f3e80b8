//! Kubernetes' JSON, for any message of the table.

mod member;
mod outline;
mod read;
mod write;

use std::fmt;

use serde_json::Value;

pub use self::{
    member::{Member, members, write_element},
    read::{Findings, read_into, read_value_into},
    write::{write_fields, write_item, write_object, write_string},
};
use crate::{DecodeError, Described, Message};

pub const MEDIA_TYPE: &str = "application/json";

/// How deeply a body may nest, in any encoding. It leaves room for the levels that `managedFields` adds.
pub const MAX_DEPTH: usize = 120;

pub fn to_vec(message: &dyn Message) -> Vec<u8> {
    let mut out = Vec::new();
    write_object(message.message_type(), &message.encode(), &mut out);
    out
}

pub fn to_value(message: &dyn Message) -> Result<Value, DecodeError> {
    parse(&to_vec(message))
}

/// The `Debug` form of every generated struct. JSON leaves out the many fields that are unset.
pub(crate) fn debug(message: &dyn Message, f: &mut fmt::Formatter) -> fmt::Result {
    f.write_str(&String::from_utf8_lossy(&to_vec(message)))
}

/// Reads JSON of any schema.
pub fn parse(json: &[u8]) -> Result<Value, DecodeError> {
    Ok(serde_json::from_slice(json)?)
}

/// Unknown fields are passed over; [`read_into`] reports them.
pub fn from_slice<M: Described>(json: &[u8]) -> Result<M, DecodeError> {
    let mut message = M::default();
    read_into(&mut message, json)?;
    Ok(message)
}

/// Unknown fields are passed over; [`read_value_into`] reports them.
pub fn from_value<M: Described>(value: &Value) -> Result<M, DecodeError> {
    let mut message = M::default();
    read_value_into(&mut message, value)?;
    Ok(message)
}
