//! Matching selectors with labels in both directions, without going through a whole namespace.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use coracle_api::Object;
use coracle_api::selector::{Operator, Selector};
use coracle_client::{Cache, Entry, Index, Key};

/// The hash of a namespace and one label, or of the namespace alone. It only narrows a search, so collisions are safe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Term(u64);

impl Term {
    fn new(namespace: &str, label: Option<(&str, &str)>) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one((namespace, label)))
    }

    fn of_object(object: &Object) -> Vec<Self> {
        let namespace = object.namespace();
        object.meta().labels().map(Some).chain([None]).map(|label| Self::new(namespace, label)).collect()
    }

    /// Sets of terms such that an object that matches has one term of each set. The last is the whole namespace.
    fn of_selector(namespace: &str, selector: &Selector) -> impl Iterator<Item = Vec<Self>> {
        let positive =
            selector.requirements().iter().filter(|it| matches!(it.operator, Operator::Equals | Operator::In));
        positive
            .map(move |it| it.values.iter().map(|value| Self::new(namespace, Some((&it.key, value)))).collect())
            .chain([vec![Self::new(namespace, None)]])
    }
}

/// Finds the objects that a selector matches.
pub struct Labelled<S>(Index<S, Term>);

impl<S: Send + Sync + 'static> Labelled<S> {
    pub fn new(cache: &Cache<S>, include: fn(&Entry<S>) -> bool) -> Self {
        Self(cache.index(move |entry| if include(entry) { Term::of_object(&entry.object) } else { Vec::new() }))
    }

    pub fn matching(&self, namespace: &str, selector: &Selector) -> Vec<Arc<Entry<S>>> {
        let size = |terms: &Vec<Term>| terms.iter().map(|term| self.0.count(term)).sum::<usize>();
        let rarest = Term::of_selector(namespace, selector).min_by_key(size).unwrap_or_default();
        let mut found: Vec<_> = rarest.iter().flat_map(|term| self.0.get(term)).collect();
        found.retain(|entry| entry.key.namespace() == namespace && selector.matches_object(&entry.object));
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found.dedup_by(|a, b| a.key == b.key);
        found
    }
}

/// Finds the selectors that match an object.
#[derive(Clone)]
pub struct Selectors(Index<Selector, Term>);

impl Selectors {
    pub fn new(cache: &Cache<Selector>) -> Self {
        Self(cache.index(|entry| Term::of_selector(entry.key.namespace(), &entry.summary).next().unwrap_or_default()))
    }

    pub fn selecting(&self, object: &Object) -> impl Iterator<Item = Key> {
        let candidates = Term::of_object(object).into_iter().flat_map(|term| self.0.get(&term));
        candidates.filter(|entry| entry.summary.matches_object(object)).map(|entry| entry.key.clone())
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::Pod;
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn an_object_that_matches_has_a_term_of_every_set() {
        let pod = object::<Pod>(json!({"metadata": {"name": "a", "labels": {"app": "web", "tier": "b"}}}));
        for text in ["app=web", "app=web,tier in (a,b)", "app", "app!=db,!other", "tier notin (a)", ""] {
            let selector: Selector = text.parse().unwrap();
            assert!(selector.matches_object(&pod));
            let shares_a_term = |terms: Vec<Term>| terms.iter().any(|term| Term::of_object(&pod).contains(term));
            assert!(Term::of_selector(pod.namespace(), &selector).all(shares_a_term), "{text}");
        }
    }
}
