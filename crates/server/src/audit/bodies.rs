//! What the pipeline adds to a record: the bodies of the request and the response, and the outcome.

use std::sync::Arc;

use coracle_api::{
    ApiError, Object, json,
    request::{Action, Body, Page, PatchType, Request},
    table::MessageType,
    yaml,
};
use serde_json::{Value, json};

use super::{CURRENT, Record, annotate, policy::Level};
use crate::pipeline::{MAX_BODY_BYTES, Outcome, Pipeline, decode};

const TRUNCATED: &str = "audit.k8s.io/truncated";

/// Follows an audited request through the pipeline.
pub struct Witness {
    record: Arc<Record>,
    r#type: &'static MessageType,
}

impl Witness {
    pub fn of(pipeline: &Pipeline, request: &Request) -> Option<Self> {
        let record = CURRENT.try_with(Clone::clone).ok().flatten()?;
        let served = pipeline.catalog.find(&request.target.resource).ok()?;
        let witness = Self { record, r#type: served.endpoint(&request.target).ok()?.message() };
        if witness.record.extent.level >= Level::Request {
            witness.record.event.lock().request_object = witness.sent(&request.action).map(|it| witness.trimmed(it));
        }
        Some(witness)
    }

    pub fn saw(self, outcome: &Result<Outcome, ApiError>) {
        match outcome {
            Err(ApiError(status)) | Ok(Outcome::Status(status)) => self.record.set_status(status),
            Ok(Outcome::Created(object)) => {
                // The path of a create has no name.
                self.record.event.lock().object_ref.entry("name").or_insert_with(|| object.name().into());
                self.record.set_code(201);
            }
            Ok(_) => self.record.set_code(200),
        }
        if self.record.extent.level == Level::RequestResponse {
            let answer = match outcome {
                Err(ApiError(status)) | Ok(Outcome::Status(status)) => json::to_value(&**status).ok(),
                Ok(Outcome::Object(object) | Outcome::Created(object) | Outcome::Removed(object)) => self.tree(object),
                Ok(Outcome::Page(page)) => self.list(page),
                Ok(Outcome::Watch(_)) => None,
            };
            self.record.event.lock().response_object = answer;
        }
    }

    /// `None` if there is no body, or if it cannot be read.
    fn sent(&self, action: &Action) -> Option<Value> {
        match action {
            Action::Get | Action::List(_) | Action::Watch(_) => None,
            Action::Create(Body::Typed(object), _) | Action::Update(Body::Typed(object), _) => {
                json::to_value(&**object).ok()
            }
            Action::Create(body, _) | Action::Update(body, _) => {
                let mut object = self.r#type.blank()?;
                decode::fill(&mut *object, body).ok()?;
                json::to_value(&*object).ok()
            }
            Action::Patch(PatchType::Apply, body, _) => Some(yaml::parse(body).ok()?.0),
            Action::Patch(_, body, _) => json::parse(body).ok(),
            Action::Delete(options) | Action::DeleteCollection(options, _) => json::to_value(options).ok(),
        }
    }

    fn tree(&self, object: &Object) -> Option<Value> {
        let mut text = Vec::new();
        json::write_object(self.r#type, object.bytes(), &mut text);
        json::parse(&text).ok().map(|tree| self.trimmed(tree))
    }

    /// A line is made whole in memory, so a list may be no larger than a request.
    fn list(&self, Page { metadata, items }: &Page) -> Option<Value> {
        if items.iter().map(|item| item.bytes().len()).sum::<usize>() > MAX_BODY_BYTES {
            annotate(TRUNCATED, true);
            return None;
        }
        let (kind, metadata) = (format!("{}List", self.r#type.kind), json::to_value(metadata).ok()?);
        let mut list = json!({"kind": kind, "apiVersion": self.r#type.api_version, "metadata": metadata});
        list["items"] = items.iter().map(|item| self.tree(item)).collect::<Option<_>>()?;
        Some(list)
    }

    fn trimmed(&self, mut object: Value) -> Value {
        if self.record.extent.omits_managed_fields
            && let Some(Value::Object(metadata)) = object.get_mut("metadata")
        {
            metadata.remove("managedFields");
        }
        object
    }
}
