//! A write as webhooks and policies see it.

use std::sync::Arc;

use coracle_api::{
    AnyKind, ApiError, Kind, Message, Object,
    core::Namespace,
    json,
    request::FieldValidation,
    table::{MessageType, Resource},
};
use serde_json::{Value, json};

use super::Change;
use crate::{catalog::Served, pipeline::Call};

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub call: Call<'a>,
    subject: Subject<'a>,
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    /// With the new object, or the one that is deleted.
    Write(Change<'a>, &'a dyn AnyKind),
    /// With the options of an exec, a proxy or the like.
    Connect(&'a dyn Message),
}

/// An attempt as JSON, in one version of its resource. An object that it does not have is null.
pub struct View {
    /// An AdmissionRequest without its uid and its objects.
    pub request: Value,
    pub object: Value,
    pub old_object: Value,
}

impl<'a> Attempt<'a> {
    pub fn write(call: Call<'a>, change: Change<'a>, object: &'a dyn AnyKind) -> Self {
        Self { call, subject: Subject::Write(change, object) }
    }

    pub fn connect(call: Call<'a>, options: &'a dyn Message) -> Self {
        Self { call, subject: Subject::Connect(options) }
    }

    pub fn operation(&self) -> &'static str {
        match self.subject {
            Subject::Write(Change::Create, _) => "CREATE",
            Subject::Write(Change::Update(_), _) => "UPDATE",
            Subject::Write(Change::Delete(_), _) => "DELETE",
            Subject::Connect(_) => "CONNECT",
        }
    }

    /// Empty while a name is still to be generated.
    pub fn name(&self) -> &'a str {
        self.new_object().filter(|_| self.call.name.is_empty()).map_or(self.call.name, |new| &new.metadata().name)
    }

    /// A Namespace counts as being in itself.
    pub fn namespace(&self) -> &'a str {
        if self.call.resource() == Namespace::RESOURCE { self.name() } else { self.call.namespace }
    }

    /// The stored Namespace that the object is in.
    pub fn namespace_object(&self) -> Option<Object> {
        self.call.pipeline.catalog.stored::<Namespace>("", self.call.namespace)
    }

    pub(super) fn new_object(&self) -> Option<&'a dyn AnyKind> {
        match self.subject {
            Subject::Write(Change::Create | Change::Update(_), new) => Some(new),
            _ => None,
        }
    }

    pub(super) fn old_object(&self) -> Option<&'a dyn AnyKind> {
        match self.subject {
            Subject::Write(Change::Update(old), _) | Subject::Write(Change::Delete(_), old) => Some(old),
            _ => None,
        }
    }

    /// `at` is the call's resource or an equivalent one.
    pub async fn view(&self, at: &Arc<Served>) -> Result<View, ApiError> {
        let object = match self.subject {
            Subject::Connect(options) => json::to_value(options)?,
            Subject::Write(..) => self.tree(self.new_object(), at).await?,
        };
        Ok(View { request: self.request(at)?, object, old_object: self.tree(self.old_object(), at).await? })
    }

    /// The type of the attempt's objects in a version of its resource. A Scale is the same in all.
    pub(super) fn type_at(&self, at: &Served) -> &'static MessageType {
        let own = self.call.endpoint.message();
        if own == self.call.resource().message { at.resource.message } else { own }
    }

    async fn tree(&self, object: Option<&dyn AnyKind>, at: &Served) -> Result<Value, ApiError> {
        Ok(match object {
            None => Value::Null,
            Some(object) if object.message_type() == self.type_at(at) => json::to_value(object)?,
            Some(object) => json::to_value(&*convert(object.boxed_clone(), self.call.served(), at).await?)?,
        })
    }

    fn request(&self, at: &Served) -> Result<Value, ApiError> {
        let Call { endpoint, caller, options, .. } = self.call;
        let kind = |r#type: &MessageType| json!({"group": r#type.group(), "version": r#type.api_version.rsplit('/').next(), "kind": r#type.kind});
        let resource = |it: &Resource| json!({"group": it.group, "version": it.version, "resource": it.name});
        let mut request = json!({
            "kind": kind(self.type_at(at)),
            "resource": resource(at.resource),
            "requestKind": kind(endpoint.message()),
            "requestResource": resource(self.call.resource()),
            "operation": self.operation(),
            "userInfo": json::to_value(&caller.user)?,
            "dryRun": options.dry_run,
            "options": self.options()?,
        });
        let subresource = endpoint.subresource_name();
        let names = [("name", self.name()), ("namespace", self.namespace())];
        put_given(
            &mut request,
            names.into_iter().chain([("subResource", subresource), ("requestSubResource", subresource)]),
        );
        Ok(request)
    }

    fn options(&self) -> Result<Value, ApiError> {
        let asked = self.call.options;
        let (kind, mut options) = match self.subject {
            Subject::Connect(_) => return Ok(Value::Null),
            Subject::Write(Change::Create, _) => ("CreateOptions", json!({})),
            Subject::Write(Change::Update(_), _) => ("UpdateOptions", json!({})),
            Subject::Write(Change::Delete(options), _) => ("DeleteOptions", json::to_value(options)?),
        };
        let validation = match asked.field_validation {
            FieldValidation::Ignore => "Ignore",
            FieldValidation::Warn => "",
            FieldValidation::Strict => "Strict",
        };
        let typed = [("apiVersion", "meta.k8s.io/v1"), ("kind", kind)];
        put_given(
            &mut options,
            typed.into_iter().chain([("fieldManager", &*asked.field_manager), ("fieldValidation", validation)]),
        );
        if asked.dry_run {
            options["dryRun"] = json!(["All"]);
        }
        Ok(options)
    }
}

fn put_given<'a>(object: &mut Value, fields: impl Iterator<Item = (&'a str, &'a str)>) {
    fields.filter(|(_, value)| !value.is_empty()).for_each(|(key, value)| object[key] = value.into());
}

/// The same object in another version, by way of its stored form.
pub(super) async fn convert(
    mut object: Box<dyn AnyKind>,
    from: &Served,
    to: &Served,
) -> Result<Box<dyn AnyKind>, ApiError> {
    let mut converted = to.load(&Object::unversioned(&from.encode(&mut *object).await?)).await?;
    converted.metadata_mut().resource_version.clone_from(&object.metadata().resource_version);
    Ok(converted)
}
