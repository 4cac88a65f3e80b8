//! The paths at which two trees differ.

use serde_json::{Map, Value};

use super::parts::{Parts, accepted_field};
use crate::Misfit;
use crate::fields::{FieldSet, Step};
use crate::schema::Schema;
use crate::tree::{has_content, items, same};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delta<'a> {
    /// What was added, or given another value.
    pub changed: FieldSet<'a>,
    pub removed: FieldSet<'a>,
}

/// Compares two values, either of which may be absent. Equal subtrees are passed over without a look at the schema.
pub fn diff<'a>(schema: &dyn Schema, old: Option<&'a Value>, new: Option<&'a Value>) -> Result<Delta<'a>, Misfit> {
    let mut below = Children::default();
    let divided = match Parts::of(schema) {
        Parts::Whole => false,
        Parts::Fields => {
            below.diff_fields(schema, old.and_then(Value::as_object), new.and_then(Value::as_object))?;
            [old, new].into_iter().flatten().all(|side| side.is_object() || side.is_null())
        }
        Parts::Items(list) => {
            let [old, new] = [old, new].map(|side| side.map_or(&[][..], items));
            below.diff_items(old, new, |item| list.step(item), same, |old, new| diff(list.schema, old, new))?;
            true
        }
    };
    let changed = match (old, new) {
        (Some(old), Some(new)) => !(divided && (has_content(old) || has_content(new)) || same(old, new)),
        _ => new.is_some(),
    };
    Ok(below.into_delta(changed, new.is_none()))
}

/// The differences below one place.
#[derive(Default)]
pub(super) struct Children<'a> {
    changed: Vec<(Step<'a>, FieldSet<'a>)>,
    removed: Vec<(Step<'a>, FieldSet<'a>)>,
}

type Object = Map<String, Value>;

impl<'a> Children<'a> {
    fn diff_fields(
        &mut self,
        schema: &dyn Schema,
        old: Option<&'a Object>,
        new: Option<&'a Object>,
    ) -> Result<(), Misfit> {
        let mut unmatched = old.map_or(0, Object::len);
        for (name, value) in new.into_iter().flatten() {
            let before = old.and_then(|old| old.get(name));
            unmatched -= usize::from(before.is_some());
            if !before.is_some_and(|before| same(before, value)) {
                self.push(Step::field(name), diff(accepted_field(schema, name), before, Some(value)))?;
            }
        }
        let gone = old.into_iter().flatten().filter(|(name, _)| !new.is_some_and(|new| new.contains_key(*name)));
        for (name, value) in gone.take(unmatched) {
            self.push(Step::field(name), diff(accepted_field(schema, name), Some(value), None))?;
        }
        Ok(())
    }

    /// Pairs the items of two lists by their `step`, and has `diff` compare those that are not the `same`.
    pub fn diff_items<T: Copy>(
        &mut self,
        old: impl IntoIterator<Item = T>,
        new: impl IntoIterator<Item = T>,
        step: impl Fn(T) -> Result<Step<'a>, Misfit>,
        same: impl Fn(T, T) -> bool,
        diff: impl Fn(Option<T>, Option<T>) -> Result<Delta<'a>, Misfit>,
    ) -> Result<(), Misfit> {
        let sides = old.into_iter().map(|value| (false, value)).chain(new.into_iter().map(|value| (true, value)));
        let items = sides.map(|(is_new, value)| Ok(Item { step: step(value)?, is_new, value }));
        let mut all = items.collect::<Result<Vec<_>, Misfit>>()?;
        all.sort_by(|a, b| a.step.cmp(&b.step));
        for group in all.chunk_by(|a, b| a.step == b.step) {
            let (old, new) = group.split_at(group.partition_point(|item| !item.is_new));
            if old.len() != new.len() || old.iter().zip(new).any(|(old, new)| !same(old.value, new.value)) {
                self.push(group[0].step.clone(), diff_namesakes(old, new, &diff))?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.removed.is_empty()
    }

    /// The differences at and below a place that itself is `changed`, `removed` or neither.
    pub fn into_delta(self, changed: bool, removed: bool) -> Delta<'a> {
        Delta { changed: FieldSet::new(changed, self.changed), removed: FieldSet::new(removed, self.removed) }
    }

    pub fn push(&mut self, step: Step<'a>, delta: Result<Delta<'a>, Misfit>) -> Result<(), Misfit> {
        let Delta { changed, removed } = delta.map_err(|misfit| misfit.within(&step))?;
        if !removed.is_empty() {
            self.removed.push((step.clone(), removed));
        }
        if !changed.is_empty() {
            self.changed.push((step, changed));
        }
        Ok(())
    }
}

struct Item<'a, T> {
    step: Step<'a>,
    is_new: bool,
    value: T,
}

/// Compares the items that have one key. Several on one side, as with repeated environment variables, are one piece.
fn diff_namesakes<'a, T: Copy>(
    old: &[Item<'a, T>],
    new: &[Item<'a, T>],
    diff: impl Fn(Option<T>, Option<T>) -> Result<Delta<'a>, Misfit>,
) -> Result<Delta<'a>, Misfit> {
    let single = |side: &[Item<'a, T>]| if let [item] = side { Some(item.value) } else { None };
    let mut delta = match (single(old), single(new)) {
        (None, None) => Delta::default(),
        (old, new) => diff(old, new)?,
    };
    delta.changed.member |= new.len() > 1;
    delta.removed.member |= old.len() > 1 && new.len() <= 1;
    Ok(delta)
}
