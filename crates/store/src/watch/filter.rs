use std::borrow::Cow;
use std::sync::Arc;

use coracle_api::Object;

use super::EventKind;
use crate::Range;
use crate::contents::Change;

type Reader = dyn for<'a> Fn(&'a Object) -> Cow<'a, str> + Send + Sync;
type Predicate = dyn Fn(&Object) -> bool + Send + Sync;

/// Which objects a watcher follows: those that meet all its conditions.
///
/// Watchers are indexed by their name, or else a field, or else their namespace, and a write costs nothing for those
/// that wait for another value. Conditions run on the store's writer, so they must be quick and not call the store.
#[derive(Default)]
pub struct Filter {
    namespace: Option<Equality>,
    name: Option<Equality>,
    fields: Vec<Equality>,
    predicates: Vec<Box<Predicate>>,
}

/// The condition that a field has one value.
pub(super) struct Equality {
    pub path: String,
    pub value: String,
    pub read: Arc<Reader>,
}

impl Filter {
    pub fn all() -> Self {
        Self::default()
    }

    /// The empty namespace stands for all, as it does in the API.
    #[must_use]
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = (!namespace.is_empty())
            .then(|| Equality::new("metadata.namespace", namespace, Arc::new(|object| object.namespace().into())));
        self
    }

    #[must_use]
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(Equality::new("metadata.name", name, Arc::new(|object| object.name().into())));
        self
    }

    /// Requires that `read` gives `value`. All of a collection's watchers must read the same thing under one `path`.
    #[must_use]
    pub fn field(
        mut self,
        path: &str,
        value: &str,
        read: impl for<'a> Fn(&'a Object) -> Cow<'a, str> + Send + Sync + 'static,
    ) -> Self {
        self.fields.push(Equality::new(path, value, Arc::new(read)));
        self
    }

    #[must_use]
    pub fn matching(mut self, predicate: impl Fn(&Object) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// The most selective first.
    fn equalities(&self) -> impl Iterator<Item = &Equality> {
        self.name.iter().chain(&self.fields).chain(&self.namespace)
    }

    pub(super) fn indexed_by(&self) -> Option<&Equality> {
        self.equalities().next()
    }

    /// The value that the field at `path` must have.
    pub(super) fn required(&self, path: &str) -> Option<&str> {
        self.equalities().find(|equality| equality.path == path).map(|equality| &*equality.value)
    }

    /// The part of the collection outside which nothing passes.
    pub(super) fn range(&self) -> Range {
        Range::namespace(self.namespace.as_ref().map_or("", |namespace| &namespace.value))
    }

    pub(super) fn passes(&self, object: &Object) -> bool {
        self.equalities().all(|equality| (equality.read)(object) == equality.value)
            && self.predicates.iter().all(|predicate| predicate(object))
    }

    /// What a change looks like through this filter.
    pub(super) fn sees(&self, change: &Change) -> Option<EventKind> {
        let passes = |object: Option<&Object>| object.is_some_and(|object| self.passes(object));
        match (passes(change.previous.as_ref()), passes(change.current())) {
            (false, true) => Some(EventKind::Added),
            (true, true) => Some(EventKind::Modified),
            (true, false) => Some(EventKind::Deleted),
            (false, false) => None,
        }
    }
}

impl Equality {
    fn new(path: &str, value: &str, read: Arc<Reader>) -> Self {
        Self { path: path.into(), value: value.into(), read }
    }
}
