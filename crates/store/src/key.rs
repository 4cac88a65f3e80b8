use std::ops::Bound;
use std::sync::Arc;

/// `namespace/name`, whose bytewise order is the order of lists. The namespace of a cluster-scoped object is empty.
pub(crate) type Key = Arc<str>;

pub(crate) fn key(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

/// A part of a collection, in list order.
#[derive(Clone, Debug)]
pub struct Range {
    start: Bound<String>,
    end: Bound<String>,
}

impl Range {
    pub fn all() -> Self {
        Self { start: Bound::Unbounded, end: Bound::Unbounded }
    }

    /// The objects of one namespace. The empty namespace stands for all, as it does in the API.
    pub fn namespace(namespace: &str) -> Self {
        if namespace.is_empty() {
            return Self::all();
        }
        // '0' is the character after '/'.
        Self { start: Bound::Included(key(namespace, "")), end: Bound::Excluded([namespace, "0"].concat()) }
    }

    /// Keeps only what follows the named object, which need not exist or lie within the range.
    #[must_use]
    pub fn after(mut self, namespace: &str, name: &str) -> Self {
        let last = key(namespace, name);
        if !matches!(&self.start, Bound::Included(start) | Bound::Excluded(start) if *start > last) {
            self.start = Bound::Excluded(last);
        }
        self
    }

    /// The bounds, unless the start has moved past the end.
    pub(crate) fn bounds(&self) -> Option<(Bound<&str>, Bound<&str>)> {
        match (self.start.as_ref().map(String::as_str), self.end.as_ref().map(String::as_str)) {
            (Bound::Excluded(start), Bound::Excluded(end)) if start >= end => None,
            bounds => Some(bounds),
        }
    }
}
