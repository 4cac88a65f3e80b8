//! Requests about one resource, whatever its kind.

use std::borrow::Cow;

use coracle_api::meta::{DeleteOptions, ListOptions};
use coracle_api::request::{
    Action, Body, Page, PatchType, Reply, Request, ResourceName, Target, WatchStream, WriteOptions,
};
use coracle_api::{AnyKind, ApiError, Object, Revision};
use serde_json::Value;

use crate::Client;

const PAGE_SIZE: i64 = 1000;

/// Which objects of a resource a list or a watch is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    labels: String,
    fields: String,
}

impl Selection {
    pub fn all() -> Self {
        Self::default()
    }

    /// The one object of this name.
    pub fn named(name: &str) -> Self {
        Self::all().field("metadata.name", name)
    }

    /// Adds a label selector, written as kubectl takes it.
    pub fn labels(mut self, selector: impl AsRef<str>) -> Self {
        append(&mut self.labels, selector.as_ref());
        self
    }

    /// Adds a field selector, written as kubectl takes it.
    pub fn fields(mut self, selector: impl AsRef<str>) -> Self {
        append(&mut self.fields, selector.as_ref());
        self
    }

    /// Requires the field at `path` to equal `value`, which may be any text.
    pub fn field(self, path: &str, value: &str) -> Self {
        self.fields(format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")))
    }

    fn options(&self) -> ListOptions {
        ListOptions { label_selector: self.labels.clone(), field_selector: self.fields.clone(), ..Default::default() }
    }
}

fn append(selectors: &mut String, selector: &str) {
    if !selectors.is_empty() && !selector.is_empty() {
        selectors.push(',');
    }
    selectors.push_str(selector);
}

/// A change that the server makes to its copy of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    Json(Value),
    Merge(Value),
    Strategic(Value),
    /// Server-side apply. With `force` it takes over the fields of other managers.
    Apply {
        object: Value,
        manager: String,
        force: bool,
    },
}

impl From<Patch> for Action {
    fn from(patch: Patch) -> Self {
        let (r#type, body, options) = match patch {
            Patch::Json(body) => (PatchType::Json, body, WriteOptions::default()),
            Patch::Merge(body) => (PatchType::Merge, body, WriteOptions::default()),
            Patch::Strategic(body) => (PatchType::Strategic, body, WriteOptions::default()),
            Patch::Apply { object, manager, force } => {
                (PatchType::Apply, object, WriteOptions { field_manager: manager, force, ..Default::default() })
            }
        };
        Self::Patch(r#type, body.to_string().into(), options)
    }
}

/// One resource in one namespace or in all, or one of its subresources.
#[derive(Clone)]
pub struct Collection {
    client: Client,
    target: Target,
}

impl Collection {
    pub(crate) fn new(client: Client, resource: ResourceName, namespace: &str) -> Self {
        Self { client, target: Target::new(resource, namespace, "") }
    }

    pub fn resource(&self) -> &ResourceName {
        &self.target.resource
    }

    /// Directs requests at a subresource, such as `status`, of the objects that they name.
    pub fn subresource(&self, name: impl Into<Cow<'static, str>>) -> Self {
        Self { client: self.client.clone(), target: Target { subresource: name.into(), ..self.target.clone() } }
    }

    pub async fn get(&self, name: &str) -> Result<Object, ApiError> {
        object(self.call(name, Action::Get).await?)
    }

    /// As [`Self::get`], for callers to whom absence is an answer.
    pub async fn get_opt(&self, name: &str) -> Result<Option<Object>, ApiError> {
        match self.get(name).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    /// All pages of a list, and the revision of the snapshot that they come from.
    pub async fn list(&self, selection: &Selection) -> Result<(Vec<Object>, Revision), ApiError> {
        let (mut objects, mut options) = (Vec::new(), ListOptions { limit: PAGE_SIZE, ..selection.options() });
        loop {
            let Page { metadata, items } = match self.call("", Action::List(options.clone())).await {
                Ok(Reply::Page(page)) => page,
                // The snapshot went away between two pages. A list in one piece cannot meet that again.
                Err(error) if error.is_expired() && !options.r#continue.is_empty() => {
                    (objects, options) = (Vec::new(), selection.options());
                    continue;
                }
                other => return Err(other.err().unwrap_or_else(|| unexpected("a list"))),
            };
            objects.extend(items);
            if metadata.r#continue.is_empty() {
                return Ok((objects, metadata.resource_version.parse().unwrap_or_default()));
            }
            options.r#continue = metadata.r#continue;
        }
    }

    /// The events after `revision`, with bookmarks.
    pub async fn watch(&self, selection: &Selection, revision: Revision) -> Result<WatchStream, ApiError> {
        let resource_version = revision.to_string();
        let options = ListOptions { watch: true, allow_watch_bookmarks: true, resource_version, ..selection.options() };
        match self.call("", Action::Watch(options)).await? {
            Reply::Watch(events) => Ok(events),
            _ => Err(unexpected("a watch")),
        }
    }

    pub async fn create(&self, new: Box<dyn AnyKind>) -> Result<Object, ApiError> {
        let target = self.target_for("", &*new);
        let action = Action::Create(Body::Typed(new), WriteOptions::default());
        object(self.client.call(Request { target, action }).await?)
    }

    /// Posts to a subresource. Some, such as `token`, reply with an object; others, such as `binding`, do not.
    pub async fn create_for(&self, name: &str, body: Box<dyn AnyKind>) -> Result<Option<Object>, ApiError> {
        let target = self.target_for(name, &*body);
        let action = Action::Create(Body::Typed(body), WriteOptions::default());
        Ok(object(self.client.call(Request { target, action }).await?).ok())
    }

    /// Fails with a conflict unless the stored object has the resource version of `changed`, if that has one.
    pub async fn update(&self, changed: Box<dyn AnyKind>) -> Result<Object, ApiError> {
        let target = self.target_for(&changed.metadata().name, &*changed);
        let action = Action::Update(Body::Typed(changed), WriteOptions::default());
        object(self.client.call(Request { target, action }).await?)
    }

    pub async fn patch(&self, name: &str, patch: Patch) -> Result<Object, ApiError> {
        object(self.call(name, patch.into()).await?)
    }

    /// Returns the object if the server replies with it: always if it lingers, and for some kinds if it is gone.
    pub async fn delete(&self, name: &str, options: DeleteOptions) -> Result<Option<Object>, ApiError> {
        Ok(object(self.call(name, Action::Delete(options)).await?).ok())
    }

    pub async fn delete_all(&self, selection: &Selection, options: DeleteOptions) -> Result<(), ApiError> {
        self.call("", Action::DeleteCollection(options, selection.options())).await.map(drop)
    }

    async fn call(&self, name: &str, action: Action) -> Result<Reply, ApiError> {
        self.client.call(Request { target: Target { name: name.into(), ..self.target.clone() }, action }).await
    }

    /// A collection that spans all namespaces writes an object into its own.
    fn target_for(&self, name: &str, body: &dyn AnyKind) -> Target {
        let mut target = Target { name: name.into(), ..self.target.clone() };
        if target.namespace.is_empty() {
            target.namespace.clone_from(&body.metadata().namespace);
        }
        target
    }
}

fn object(reply: Reply) -> Result<Object, ApiError> {
    match reply {
        Reply::Object(object) | Reply::Created(object) => Ok(object),
        _ => Err(unexpected("an object")),
    }
}

fn unexpected(expected: &str) -> ApiError {
    ApiError::internal(format_args!("the server did not reply with {expected}"))
}

#[cfg(test)]
mod tests {
    use coracle_api::Kind;
    use coracle_api::core::ConfigMap;
    use coracle_api::selector::parse_fields;

    use super::*;
    use crate::scripted::{Script, config_map, page};

    #[test]
    fn a_value_stays_one_term_of_a_field_selector() {
        let value = r"a,b=c\";
        let terms = parse_fields(&Selection::named(value).fields).unwrap();
        assert_eq!(terms.iter().map(|term| term.value.as_str()).collect::<Vec<_>>(), [value]);
    }

    #[tokio::test]
    async fn a_list_whose_snapshot_expires_starts_again_in_one_piece() {
        let (client, mut script) = Script::new();
        let server = async {
            let mut first = page(&[config_map("a", 1)], 5);
            first.metadata.r#continue = "more".into();
            script.answer(Ok(Reply::Page(first))).await;
            let second = script.answer(Err(ApiError::expired("too old"))).await;
            assert!(matches!(second.action, Action::List(options) if options.r#continue == "more"));
            let third = script.answer(Ok(Reply::Page(page(&[config_map("b", 7)], 9)))).await;
            assert!(matches!(third.action, Action::List(options) if options == ListOptions::default()));
        };
        let (collection, all) = (client.collection(ConfigMap::RESOURCE, ""), Selection::all());
        let (listed, ()) = tokio::join!(collection.list(&all), server);
        assert_eq!(listed.unwrap(), (vec![config_map("b", 7)], Revision(9)));
    }
}
