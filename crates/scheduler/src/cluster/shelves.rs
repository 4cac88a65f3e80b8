//! Matching pods with what selects them, in both directions, at a cost that does not grow with the cluster.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use coracle_api::selector::{Operator, Selector};

use crate::kin::{Kin, Term};

/// A requirement with more values than this, in all its namespaces together, is not worth filing by.
const WIDEST_CLUE: usize = 64;

/// The hash of something that is true of a pod. It only narrows a search, so collisions are safe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(u64);

/// Tags of which a pod must have one to be selected.
pub type Clue = Vec<Tag>;

impl Tag {
    /// `None` stands for any namespace, and for any labels.
    fn labelled(namespace: Option<&str>, label: Option<(&str, &str)>) -> Self {
        Self::hash_of((namespace, label))
    }

    pub fn bearing(term: &Term) -> Self {
        Self::hash_of(term)
    }

    fn hash_of(fact: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(fact))
    }

    pub fn all_of(pod: &Kin) -> Vec<Self> {
        let labels = pod.labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str()))).chain([None]);
        let labelled = labels.flat_map(|label| [Some(&*pod.namespace), None].map(|it| Self::labelled(it, label)));
        labelled.chain(pod.terms.iter().map(|term| Self::bearing(term))).collect()
    }
}

/// The clues to the pods that `selector` matches in these namespaces, or in any. There is always one, and the last is
/// the vaguest.
pub fn clues(namespaces: Option<&[String]>, selector: &Selector) -> Vec<Clue> {
    let namespaces = namespaces.map_or(vec![None], |names| names.iter().map(|name| Some(name.as_str())).collect());
    let tags = |label| namespaces.iter().map(move |&namespace| Tag::labelled(namespace, label));
    let positive = selector.requirements().iter().filter(|it| matches!(it.operator, Operator::Equals | Operator::In));
    positive
        .filter(|it| it.values.len() * namespaces.len() <= WIDEST_CLUE)
        .map(|it| it.values.iter().flat_map(|value| tags(Some((it.key.as_str(), value.as_str())))).collect())
        .chain([tags(None).collect()])
        .collect()
}

/// Items under tags. No shelf is empty.
pub struct Shelves<T>(HashMap<Tag, HashSet<T>>);

impl<T> Default for Shelves<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone + Eq + Hash> Shelves<T> {
    pub fn file(&mut self, tags: &[Tag], item: &T) {
        tags.iter().for_each(|&tag| _ = self.0.entry(tag).or_default().insert(item.clone()));
    }

    pub fn remove(&mut self, tags: &[Tag], item: &T) {
        for tag in tags {
            if self.0.get_mut(tag).is_some_and(|shelf| shelf.remove(item) && shelf.is_empty()) {
                self.0.remove(tag);
            }
        }
    }

    /// Each item that is under one of the tags, once.
    pub fn under(&self, tags: &[Tag]) -> Vec<&T> {
        let shelves = Vec::from_iter(tags.iter().filter_map(|tag| self.0.get(tag)));
        let mut items = Vec::new();
        for (at, shelf) in shelves.iter().enumerate() {
            items.extend(shelf.iter().filter(|item| !shelves[..at].iter().any(|earlier| earlier.contains(*item))));
        }
        items
    }

    /// The first of the clues under which the fewest items are.
    pub fn narrowest<'a>(&self, clues: &'a [Clue]) -> &'a [Tag] {
        let items = |clue: &&Clue| clue.iter().filter_map(|tag| self.0.get(tag)).map(HashSet::len).sum::<usize>();
        clues.iter().min_by_key(items).map_or(&[], |clue| clue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_is_selected_has_a_tag_of_every_clue() {
        let labels = [("app".into(), "web".into()), ("tier".into(), "b".into())].into();
        let pod = Kin { namespace: "b".into(), labels, is_terminating: false, terms: Vec::new() };
        let (tags, many) = (Tag::all_of(&pod), Vec::from_iter((0..99).map(|it| it.to_string()).chain(["b".into()])));
        for text in ["app=web", "app=web,tier in (a,b)", "app", "app!=db,!other", "tier notin (a)", ""] {
            for namespaces in [None, Some(&many[99..]), Some(&many[97..]), Some(&many[..])] {
                let clues = clues(namespaces, &text.parse().unwrap());
                let is_met = |clue: &Clue| clue.iter().any(|tag| tags.contains(tag));
                assert!(!clues.is_empty() && clues.iter().all(is_met), "{text} in {namespaces:?}");
            }
        }
    }

    #[test]
    fn an_item_is_found_once_until_it_is_removed() {
        let (mut shelves, [a, b, c]) = (Shelves::default(), [1, 2, 3].map(Tag));
        shelves.file(&[a, b], &"both");
        shelves.file(&[b], &"one");
        assert_eq!(shelves.under(&[a, b, a, c]), [&"both", &"one"]);
        assert!(shelves.narrowest(&[vec![b], vec![a, c]]) == [a, c]);
        shelves.remove(&[a, b, c], &"both");
        assert_eq!((shelves.under(&[a, b]), shelves.0.len()), (vec![&"one"], 1));
    }
}
