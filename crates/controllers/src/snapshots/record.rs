//! An object of the snapshot API. Those are custom resources, so no generated struct has their fields.

use coracle_api::core::ObjectReference;
use coracle_api::request::{ResourceName, Target};
use coracle_api::wire::Fields;
use coracle_api::{Object, Time, custom};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::API_VERSION;
use crate::plan::{Action, Operation};

#[derive(Clone)]
pub struct Record {
    pub object: Object,
    body: Value,
}

impl Record {
    pub fn of(object: &Object) -> Self {
        let content = Fields(object.bytes()).get(custom::CONTENT);
        let body = content.and_then(|json| serde_json::from_slice(json.bytes()).ok());
        Self { object: object.clone(), body: body.unwrap_or_default() }
    }

    pub fn at(&self, pointer: &str) -> &Value {
        self.body.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// An empty text counts as none.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer).as_str().filter(|text| !text.is_empty())
    }

    pub fn is_ready(&self) -> bool {
        *self.at("/status/readyToUse") == true
    }

    pub fn is_deleted(&self) -> bool {
        self.object.meta().deletion_timestamp().is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.object.meta().finalizers().any(|it| it == finalizer)
    }

    pub fn reference(&self, kind: &str) -> ObjectReference {
        let meta = self.object.meta();
        let [namespace, name, uid] = [meta.namespace(), meta.name(), meta.uid()].map(String::from);
        ObjectReference {
            api_version: API_VERSION.into(),
            kind: kind.into(),
            namespace,
            name,
            uid,
            ..Default::default()
        }
    }

    /// A merge patch of this version.
    pub fn patch(&self, resource: ResourceName, mut patch: Value) -> Action {
        patch["metadata"]["resourceVersion"] = self.object.revision().to_string().into();
        Action::new(Target::new(resource, self.object.namespace(), self.object.name()), Operation::Merge(patch))
    }

    /// Sets the given fields of the status, unless they are so already.
    pub fn set_status(&self, resource: ResourceName, fields: Value) -> Option<Action> {
        fields.as_object()?.iter().find(|(name, value)| self.at("/status")[name] != **value)?;
        let action = self.patch(resource, json!({"status": fields}));
        Some(Action { target: action.target.subresource("status"), ..action })
    }

    pub fn fail(&self, resource: ResourceName, why: &str, now: Timestamp) -> Option<Action> {
        let error = json!({"message": why, "time": Time::from(now).to_string()});
        let is_news = self.text("/status/error/message") != Some(why);
        self.set_status(resource, json!({"readyToUse": false, "error": error})).filter(|_| is_news)
    }
}

/// `fields` are all but `apiVersion` and `kind`.
pub fn create(resource: ResourceName, kind: &str, mut fields: Value) -> Action {
    (fields["apiVersion"], fields["kind"]) = (API_VERSION.into(), kind.into());
    let target = Target::new(resource, "", fields["metadata"]["name"].as_str().unwrap_or_default());
    Action::new(target, Operation::CreateJson(fields))
}
