//! Makes a value fit its schema: drops the fields that it does not declare, and fills in its defaults.

use coracle_api::meta::ObjectMeta;
use coracle_api::{DecodeError, json};
use serde_json::{Map, Value};

use super::{ENVELOPE, Schema};
use crate::check::{Checker, MAX_FINDINGS};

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
        if let Some(default) = self.default.as_ref().filter(|_| value.is_null() && !self.nullable) {
            value.clone_from(default);
        }
        match (value, &self.items) {
            (Value::Object(members), _) => self.fill_members(members),
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.fill_defaults(item)),
            _ => {}
        }
    }

    fn fill_members(&self, members: &mut Map<String, Value>) {
        for (name, schema) in &self.properties {
            if let Some(default) = schema.default.as_ref().filter(|_| !members.contains_key(name)) {
                members.insert(name.clone(), default.clone());
            }
        }
        for (name, member) in members {
            self.member(name).inspect(|schema| schema.fill_defaults(member));
        }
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
