//! Literals of lists and maps, whose items must be of one type.

use super::{Checked, Checker, Checking, Extent, checked, mismatch};
use crate::Type;
use crate::cost::{NEW_LIST, NEW_MAP};
use crate::error::Fault;
use crate::program::{Item, Op};
use crate::syntax::{Entry, Expr};

/// What the items, the keys or the values of a literal have come to so far.
#[derive(Default)]
struct Column {
    r#type: Option<Type>,
    max_size: u64,
    cost: u64,
}

impl Checker<'_> {
    pub(super) fn list(&mut self, entries: &[Entry]) -> Checking {
        let (mut column, mut items) = (Column::default(), Vec::new());
        for entry in entries {
            items.push(self.item(&entry.value, entry.optional, &mut column)?);
        }
        let extent = Extent { entries: Some((1, column.max_size)), ..Extent::exactly(items.len()) };
        let r#type = Type::list(self.type_of(&column));
        checked(Op::List(items.into()), r#type, column.cost.saturating_add(NEW_LIST), extent)
    }

    pub(super) fn map(&mut self, entries: &[Entry]) -> Checking {
        let (mut keys, mut values, mut items) = (Column::default(), Column::default(), Vec::new());
        for (key, entry) in entries.iter().filter_map(|entry| Some((entry.key.as_ref()?, entry))) {
            let key = self.item(key, false, &mut keys)?.value;
            items.push((key, self.item(&entry.value, entry.optional, &mut values)?));
        }
        let extent = Extent { entries: Some((keys.max_size, values.max_size)), ..Extent::exactly(items.len()) };
        let r#type = Type::map(self.type_of(&keys), self.type_of(&values));
        checked(Op::Map(items.into()), r#type, super::total([NEW_MAP, keys.cost, values.cost]), extent)
    }

    fn type_of(&mut self, column: &Column) -> Type {
        column.r#type.clone().unwrap_or_else(|| self.unifier.unknown())
    }

    fn item(&mut self, expr: &Expr, optional: bool, column: &mut Column) -> Result<Item, Fault> {
        let item = self.check(expr)?;
        self.add(&item, optional, column, expr.at)?;
        Ok(Item { value: item.op, optional })
    }

    fn add(&mut self, item: &Checked, optional: bool, column: &mut Column, at: usize) -> Result<(), Fault> {
        let found = match &item.r#type {
            Type::Optional(inner) if optional => inner,
            other if optional && *other != Type::Dyn => {
                return Err(mismatch(at, &Type::optional(other.clone()), other));
            }
            other => other,
        };
        column.max_size = column.max_size.max(item.max_size());
        column.cost = column.cost.saturating_add(item.cost);
        let first = column.r#type.get_or_insert_with(|| found.clone());
        if !self.unifier.agree([(found, &*first)]) || self.unifier.conclude(first) != self.unifier.conclude(found) {
            if !self.mixed_items {
                return Err(mismatch(at, first, found));
            }
            *first = Type::Dyn;
        }
        Ok(())
    }
}
