//! Makes a value fit its schema: drops the fields that it does not declare, and fills in its defaults.

use coracle_api::meta::ObjectMeta;
use coracle_api::{DecodeError, json};
use serde_json::{Map, Value};

use super::{ENVELOPE, Schema};
use crate::check::{Checker, MAX_FINDINGS};

/// Defaults multiply with the items of a list. They stop here, where the object is too large to be stored anyway.
const MAX_DEFAULTED_BYTES: usize = 2 << 20;

impl Schema {
    /// Notes a complaint for each field that is dropped. Causes are for embedded resources that cannot be read.
    pub fn prune(&self, value: &mut Value, complaints: &mut Vec<String>, at: &Checker) {
        self.prune_within(value, false, complaints, at);
    }

    /// A list that keeps unknown fields does so for its items.
    fn prune_within(&self, value: &mut Value, keeps_unknown: bool, complaints: &mut Vec<String>, at: &Checker) {
        let keeps_unknown = keeps_unknown || self.keeps_unknown;
        match value {
            Value::Object(members) => members.retain(|name, member| match self.member(name) {
                _ if self.is_resource && ENVELOPE.contains(&name.as_str()) => {
                    coerce_envelope(name, member, complaints, at);
                    true
                }
                Some(schema) => {
                    schema.prune(member, complaints, &at.field(name));
                    !member.is_null() || schema.nullable || schema.default.is_some()
                }
                None => {
                    if !keeps_unknown && complaints.len() < MAX_FINDINGS {
                        complaints.push(format!("unknown field {:?}", at.field(name).to_string()));
                    }
                    keeps_unknown
                }
            }),
            Value::Array(items) => {
                let bare = Self::default();
                let schema = self.items.as_deref().unwrap_or(&bare);
                at.each(items, |item, at| schema.prune_within(item, keeps_unknown, complaints, at));
            }
            _ => {}
        }
    }

    pub fn fill_defaults(&self, value: &mut Value) {
        self.fill(value, &mut { MAX_DEFAULTED_BYTES });
    }

    fn fill(&self, value: &mut Value, room: &mut usize) {
        if value.is_null() && !self.nullable {
            *value = self.take_default(0, room).unwrap_or_default();
        }
        match (value, &self.items) {
            (Value::Object(members), _) => self.fill_members(members, room),
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.fill(item, room)),
            _ => {}
        }
    }

    fn fill_members(&self, members: &mut Map<String, Value>, room: &mut usize) {
        for (name, schema) in self.properties.iter().filter(|(_, schema)| schema.default.is_some()) {
            if !members.contains_key(name) {
                members.extend(schema.take_default(name.len(), room).map(|default| (name.clone(), default)));
            }
        }
        for (name, member) in members {
            self.member(name).inspect(|schema| schema.fill(member, room));
        }
    }

    fn take_default(&self, key_bytes: usize, room: &mut usize) -> Option<Value> {
        let default = self.default.as_ref().filter(|_| *room > 0)?;
        *room = room.saturating_sub(key_bytes + self.default_bytes);
        Some(default.clone())
    }
}

fn coerce_envelope(name: &str, value: &mut Value, complaints: &mut Vec<String>, resource: &Checker) {
    let at = resource.field(name);
    if name != "metadata" {
        if !value.is_string() {
            at.invalid(&*value, "must be a string");
        }
        return;
    }
    match canonical_metadata(value) {
        Ok((metadata, found)) => {
            let found = found.into_iter().take(MAX_FINDINGS.saturating_sub(complaints.len()));
            complaints.extend(found.map(|complaint| complaint.replacen('"', &format!("\"{at}."), 1)));
            *value = metadata;
        }
        Err(cause) => at.invalid(&*value, cause),
    }
}

fn canonical_metadata(value: &Value) -> Result<(Value, Vec<String>), DecodeError> {
    let mut metadata = ObjectMeta::default();
    let findings = json::read_value_into(&mut metadata, value)?;
    Ok((json::to_value(&metadata)?, findings.complaints))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_cannot_grow_an_object_without_bound() {
        let item =
            json!({"type": "object", "properties": {"text": {"type": "string", "default": "x".repeat(1 << 16)}}});
        let schema = Schema::new(&json::from_value(&json!({"type": "array", "items": item})).unwrap());
        let mut list = Value::from(vec![json!({}); 1000]);
        schema.fill_defaults(&mut list);
        let filled = list.as_array().unwrap().iter().filter(|item| item.get("text").is_some()).count();
        assert_eq!(filled, MAX_DEFAULTED_BYTES >> 16);
    }
}
