//! A set of paths, held as a trie.

use super::Step;

/// One long key may stand in every path.
const MAX_PATH_LETTERS: usize = 1024;

/// The paths at and below one place in an object. Names are borrowed from the tree or the bytes that they came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet<'a> {
    /// Whether this place is in the set itself, apart from what lies below it.
    pub member: bool,
    /// Sorted by step, each step once, none of them empty.
    children: Vec<(Step<'a>, FieldSet<'a>)>,
}

impl<'a> FieldSet<'a> {
    /// Takes children in any order. Of several with one step, one is kept.
    pub fn new(member: bool, mut children: Vec<(Step<'a>, Self)>) -> Self {
        children.retain(|(_, child)| !child.is_empty());
        children.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        children.dedup_by(|(a, _), (b, _)| a == b);
        Self { member, children }
    }

    /// The set of one dotted path of field names, such as `spec.replicas`.
    pub fn of(path: &'a str) -> Self {
        Self::new(true, Vec::new()).under(path)
    }

    /// The same paths, moved below a dotted path.
    pub fn under(self, path: &'a str) -> Self {
        path.rsplit('.').fold(self, |set, name| Self::new(false, vec![(Step::field(name), set)]))
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub fn children(&self) -> &[(Step<'a>, Self)] {
        &self.children
    }

    pub fn child(&self, step: &Step<'_>) -> Option<&Self> {
        self.position(step).map(|position| &self.children[position].1)
    }

    fn position(&self, step: &Step<'_>) -> Option<usize> {
        self.children.binary_search_by(|(other, _)| other.cmp(step)).ok()
    }

    /// Lets `edit` change each child, and drops those that it leaves empty.
    pub fn edit_children(&mut self, mut edit: impl FnMut(&Step<'a>, &mut Self)) {
        self.children.retain_mut(|(step, child)| {
            edit(step, child);
            !child.is_empty()
        });
    }

    /// Removes and gives what lies at and below a dotted path.
    pub fn take(&mut self, path: &str) -> Self {
        let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
        let Some(position) = self.position(&Step::field(name)) else { return Self::default() };
        let child = &mut self.children[position].1;
        let taken = match rest {
            Some(rest) => child.take(rest),
            None => std::mem::take(child),
        };
        if child.is_empty() {
            self.children.remove(position);
        }
        taken
    }

    /// Adds the paths of `other`, and tells whether any was new.
    pub fn add(&mut self, other: Self) -> bool {
        let mut grew = other.member && !self.member;
        self.member |= other.member;
        let mut fresh = Vec::new();
        for (step, child) in other.children {
            match self.position(&step) {
                Some(position) => grew |= self.children[position].1.add(child),
                None => fresh.push((step, child)),
            }
        }
        if fresh.is_empty() {
            return grew;
        }
        self.children.append(&mut fresh);
        self.children.sort_by(|(a, _), (b, _)| a.cmp(b));
        true
    }

    /// The paths of all `sets`. They are joined in pairs, since each addition takes as long as the sum is large.
    pub fn union(mut sets: Vec<Self>) -> Self {
        if sets.len() < 2 {
            return sets.pop().unwrap_or_default();
        }
        let second = Self::union(sets.split_off(sets.len() / 2));
        let mut all = Self::union(sets);
        all.add(second);
        all
    }

    /// Removes exactly the paths of `other`, not what lies below them, and tells whether any was there.
    pub fn subtract(&mut self, other: &FieldSet<'_>) -> bool {
        let mut shrank = self.member && other.member;
        self.member &= !other.member;
        self.edit_children(|step, child| shrank |= other.child(step).is_some_and(|other| child.subtract(other)));
        shrank
    }

    pub fn intersection(&self, other: &FieldSet<'_>) -> Self {
        let shared = |(step, child): &(Step<'a>, Self)| Some((step.clone(), child.intersection(other.child(step)?)));
        // The smaller is walked, since one large set may meet those of many managers.
        let children = if self.children.len() <= other.children.len() {
            self.children.iter().filter_map(shared).collect()
        } else {
            other.children.iter().filter_map(|(step, _)| shared(&self.children[self.position(step)?])).collect()
        };
        Self::new(self.member && other.member, children)
    }

    /// The first `most` paths as text. At each place its own fields come before those that lie deeper.
    pub fn paths(&self, most: usize) -> Vec<String> {
        let members = self.children.iter().filter(|(_, child)| child.member).map(|(step, _)| step.to_string());
        let deeper = self
            .children
            .iter()
            .flat_map(|(step, child)| child.paths(most).into_iter().map(move |path| format!("{step}{path}")));
        members.chain(deeper).take(most).map(|path| format!("{path:.MAX_PATH_LETTERS$}")).collect()
    }

    /// Brings the steps of a set that a client wrote into our spelling. `None` if one is not valid.
    pub fn respell(self) -> Option<Self> {
        let children = self.children.into_iter().map(|(step, child)| Some((step.respell()?, child.respell()?)));
        Some(Self::new(self.member, children.collect::<Option<_>>()?))
    }
}
