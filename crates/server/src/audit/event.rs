//! One line of the log, in the form of `audit.k8s.io/v1`.

use std::{borrow::Cow, collections::BTreeMap};

use coracle_api::{Message, authentication::UserInfo, json};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use super::policy::{API_VERSION, Level, Stage};
use crate::access::Attributes;

/// What a client chooses freely is cut to this length.
const MAX_URI_BYTES: usize = 8192;
const MAX_AGENT_BYTES: usize = 1024;

/// Where a request comes from.
pub struct Origin<'a> {
    pub id: &'a str,
    pub uri: Cow<'a, str>,
    /// The last is the peer's. Those before it are only what the request's headers claim.
    pub addresses: Vec<String>,
    pub agent: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    kind: &'static str,
    api_version: &'static str,
    level: Level,
    #[serde(rename = "auditID")]
    audit_id: String,
    stage: Stage,
    #[serde(rename = "requestURI")]
    request_uri: String,
    verb: String,
    user: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub impersonated_user: Option<Box<RawValue>>,
    #[serde(rename = "sourceIPs", skip_serializing_if = "Vec::is_empty")]
    source_ips: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    user_agent: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub object_ref: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_status: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_object: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_object: Option<serde_json::Value>,
    request_received_timestamp: String,
    stage_timestamp: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Event {
    pub fn new(level: Level, user: &UserInfo, request: &Attributes, origin: Origin) -> Self {
        let cut = |text: &str, length| text[..text.floor_char_boundary(length)].to_owned();
        let reference = [
            ("apiGroup", request.group),
            ("apiVersion", request.version),
            ("resource", request.resource),
            ("subresource", request.subresource),
            ("namespace", request.namespace),
            ("name", &request.name),
        ];
        let reference = reference.into_iter().filter(|(_, value)| !value.is_empty());
        Self {
            kind: "Event",
            api_version: API_VERSION,
            level,
            audit_id: origin.id.into(),
            stage: Stage::RequestReceived,
            request_uri: cut(&origin.uri, MAX_URI_BYTES),
            verb: request.verb.into(),
            user: embedded(user),
            impersonated_user: None,
            source_ips: origin.addresses,
            user_agent: cut(origin.agent, MAX_AGENT_BYTES),
            object_ref: reference.map(|(key, value)| (key, cut(value, MAX_URI_BYTES))).collect(),
            response_status: None,
            request_object: None,
            response_object: None,
            request_received_timestamp: now(),
            stage_timestamp: String::new(),
            annotations: BTreeMap::new(),
        }
    }

    pub fn line(&mut self, stage: Stage) -> Vec<u8> {
        (self.stage, self.stage_timestamp) = (stage, now());
        let mut line = serde_json::to_vec(self).expect("an event has only strings as keys");
        line.push(b'\n');
        line
    }
}

/// A message as a field of another, which has no kind.
pub fn embedded(message: &dyn Message) -> Option<Box<RawValue>> {
    let mut text = Vec::new();
    json::write_item(message.message_type(), &message.encode(), &mut text);
    serde_json::from_slice(&text).ok()
}

fn now() -> String {
    format!("{:.6}", Timestamp::now())
}
