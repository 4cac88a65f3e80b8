//! How a strategic merge patch matches the items of a list, and the order in which it leaves them.

use std::collections::{HashMap, HashSet};
use std::mem::{discriminant, take};

use serde_json::Value;

use super::strategic::{DIRECTIVE, merge_object, unknown_directive};
use crate::Error;
use crate::schema::{PatchStrategy, Schema, Shape};

/// Where each identity first occurs in a list.
type Positions = HashMap<Value, usize>;

pub struct List<'a> {
    name: &'a str,
    schema: &'a dyn Schema,
}

pub fn directive(item: &Value) -> Option<&Value> {
    item.get(DIRECTIVE)
}

impl<'a> List<'a> {
    pub fn new(name: &'a str, schema: &'a dyn Schema) -> Self {
        Self { name, schema }
    }

    /// Merges `patch` into `items`. They end up in the given `order`, or else in the patch's own.
    pub fn merge(&self, items: &mut Vec<Value>, mut patch: Vec<Value>, order: Option<&[Value]>) -> Result<(), Error> {
        let strategy = self.schema.patch_strategy();
        if matches!(strategy, PatchStrategy::Default | PatchStrategy::Replace) {
            *items = patch;
            return Ok(());
        }
        self.check_uniform(items, &patch)?;
        let live_length = items.len();
        self.follow_directives(items, &mut patch)?;
        let survivors = items.len();
        let wanted = self.positions(order.unwrap_or(&patch))?;
        match strategy {
            PatchStrategy::MergeByKey(_) => self.merge_objects(items, patch)?,
            _ => {
                let mut seen = HashSet::new();
                items.extend(patch);
                items.retain(|item| seen.insert(item.clone()));
            }
        }
        // Under an explicit order, upstream counts one added item as live for each deleted one.
        let live = if order.is_some() { live_length } else { survivors };
        self.arrange(items, &wanted, live)
    }

    pub fn reorder(&self, items: &mut Vec<Value>, order: &[Value]) -> Result<(), Error> {
        self.arrange(items, &self.positions(order)?, items.len())
    }

    /// The items that a patch sets must all occur in its explicit order, and in the same sequence.
    pub fn check_order(&self, patch: &[Value], order: &[Value]) -> Result<(), Error> {
        let order: Vec<_> = order.iter().map(|item| self.identity(item)).collect::<Result<_, _>>()?;
        let mut rest = order.iter();
        for item in patch.iter().filter(|item| !order.is_empty() && directive(item).is_none()) {
            let identity = self.identity(item)?;
            if !rest.any(|&next| next == identity) {
                let name = self.name;
                return Err(Error::Malformed(format!("the order of {name:?} does not match its $setElementOrder")));
            }
        }
        Ok(())
    }

    fn check_uniform(&self, items: &[Value], patch: &[Value]) -> Result<(), Error> {
        let mut all = items.iter().chain(patch);
        match all.next() {
            Some(Value::Array(_)) => Err(Error::Inapplicable("lists of lists cannot be merged".into())),
            Some(first) if first.is_null() || all.any(|item| discriminant(item) != discriminant(first)) => {
                Err(Error::Malformed(format!("the items of {:?} must all have one type, and not be null", self.name)))
            }
            _ => Ok(()),
        }
    }

    /// Carries out the items of `patch` that are directives, and leaves the others in it.
    fn follow_directives(&self, items: &mut Vec<Value>, patch: &mut Vec<Value>) -> Result<(), Error> {
        let directed: Vec<_> = patch.extract_if(.., |item| directive(item).is_some()).collect();
        let mut deleted = HashSet::new();
        for item in &directed {
            match item[DIRECTIVE].as_str() {
                Some("delete") => _ = deleted.insert(self.identity(item)?),
                Some("replace") => {}
                _ => return Err(unknown_directive(&item[DIRECTIVE])),
            }
        }
        if directed.iter().any(|item| item[DIRECTIVE] == "replace") {
            *items = take(patch);
        } else if !deleted.is_empty() {
            items.retain(|item| !self.identity(item).is_ok_and(|identity| deleted.contains(identity)));
        }
        Ok(())
    }

    fn merge_objects(&self, items: &mut Vec<Value>, patch: Vec<Value>) -> Result<(), Error> {
        let Shape::List { items: item_schema, .. } = self.schema.shape() else {
            return Err(Error::Malformed(format!("{:?} is not a list", self.name)));
        };
        let mut positions = self.positions(items)?;
        for item in patch {
            let position = *positions.entry(self.identity(&item)?.clone()).or_insert(items.len());
            match (items.get_mut(position), item) {
                (Some(Value::Object(fields)), Value::Object(patch)) => merge_object(fields, patch, item_schema)?,
                (_, item) => items.push(item),
            }
        }
        Ok(())
    }

    /// Sorts the `wanted` items into their order. Each other item goes before the first wanted one that it preceded
    /// among the first `live` items.
    fn arrange(&self, items: &mut Vec<Value>, wanted: &Positions, live: usize) -> Result<(), Error> {
        let positions = self.positions(items)?;
        let (mut named, mut others) = (Vec::new(), Vec::new());
        for item in take(items) {
            let identity = self.identity(&item)?;
            let position = positions[identity];
            match wanted.get(identity) {
                Some(&rank) => named.push((rank, position, item)),
                None => others.push((position, item)),
            }
        }
        named.sort_by_key(|&(rank, ..)| rank);
        others.sort_by_key(|&(position, _)| position);
        let mut others = others.into_iter().peekable();
        for (_, position, item) in named {
            while let Some((_, earlier)) = others.next_if(|&(other, _)| other < position && position < live) {
                items.push(earlier);
            }
            items.push(item);
        }
        items.extend(others.map(|(_, item)| item));
        Ok(())
    }

    fn positions(&self, items: &[Value]) -> Result<Positions, Error> {
        items.iter().enumerate().rev().map(|(position, item)| Ok((self.identity(item)?.clone(), position))).collect()
    }

    fn identity<'v>(&self, item: &'v Value) -> Result<&'v Value, Error> {
        let PatchStrategy::MergeByKey(key) = self.schema.patch_strategy() else { return Ok(item) };
        item.get(key).ok_or_else(|| {
            Error::Malformed(format!("an item of {:?} does not contain declared merge key: {key}", self.name))
        })
    }
}
