//! A collection's objects by the value of one field, so that reading those of one value costs no pass over the rest.

use std::borrow::Cow;
use std::collections::HashMap;

use coracle_api::Object;
use imbl::OrdMap;

use crate::key::Key;

/// A field by which a collection is read, as pods are by their node.
#[derive(Clone, Copy)]
pub struct IndexedField {
    pub path: &'static str,
    pub read: fn(&Object) -> Cow<'_, str>,
}

pub(crate) struct FieldIndex {
    pub field: IndexedField,
    /// No map within it is empty. Objects whose field is empty are left out.
    by_value: HashMap<Box<str>, OrdMap<Key, Object>>,
}

impl FieldIndex {
    pub fn new(field: IndexedField, objects: &OrdMap<Key, Object>) -> Self {
        let mut index = Self { field, by_value: HashMap::new() };
        objects.iter().for_each(|(key, object)| index.refile(key, None, Some(object)));
        index
    }

    /// `None` if the index cannot tell.
    pub fn objects(&self, value: &str) -> Option<OrdMap<Key, Object>> {
        (!value.is_empty()).then(|| self.by_value.get(value).cloned().unwrap_or_default())
    }

    pub fn refile(&mut self, key: &Key, before: Option<&Object>, after: Option<&Object>) {
        let [former, value] = [before, after].map(|object| object.map(self.field.read).unwrap_or_default());
        if former != value
            && let Some(objects) = self.by_value.get_mut(&*former)
        {
            objects.remove(key);
            if objects.is_empty() {
                self.by_value.remove(&*former);
            }
        }
        if let Some(object) = after.filter(|_| !value.is_empty()) {
            self.by_value.entry(value.into()).or_default().insert(key.clone(), object.clone());
        }
    }
}
