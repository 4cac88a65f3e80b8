use coracle_api::{Object, Revision};
use imbl::OrdMap;

use crate::key::{Key, Range, key};

/// A collection as it was at one revision. Later writes do not change it, and taking one copies nothing.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) objects: OrdMap<Key, Object>,
    pub(crate) revision: Revision,
}

impl Snapshot {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object> {
        self.objects.get(key(namespace, name).as_str())
    }

    /// The objects within `range`, in list order. Counting them gives a page's remaining item count.
    pub fn iter<'a>(&'a self, range: &Range) -> impl Iterator<Item = &'a Object> + Send + use<'a> {
        range
            .bounds()
            .map(|bounds| self.objects.range::<_, str>(bounds))
            .into_iter()
            .flatten()
            .map(|(_, object)| object)
    }

    /// Whether a later snapshot is known to hold the same objects. It compares none of them.
    pub fn is_unchanged_in(&self, later: &Self) -> bool {
        self.objects.ptr_eq(&later.objects)
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }
}
