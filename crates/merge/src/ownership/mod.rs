//! Who owns which field: the `managedFields` of an object, kept up on every write and obeyed by apply.

mod apply;
mod entries;
mod ignored;
mod last_applied;
pub mod scale;
mod update;
mod versions;

use coracle_api::Time;
use coracle_api::meta::ManagedFieldsEntry as Entry;
use coracle_api::table::MessageType;
use serde_json::Value;

pub use self::apply::Applied;
use self::entries::Operation;
pub use self::entries::{accept as accept_entries, same_ownership};
pub use self::ignored::Ignored;
use crate::Misfit;
use crate::fields::FieldSet;
use crate::schema::Schema;
use crate::walk::{Delta, diff, diff_encoded};

/// One manager, writing through one endpoint at one time. No tree that it is given has `managedFields`.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub schema: &'a dyn Schema,
    pub api_version: &'a str,
    pub kind: &'a str,
    /// Empty for the resource itself.
    pub subresource: &'a str,
    pub ignored: Ignored<'a>,
    pub manager: &'a str,
    pub now: Time,
}

/// An object before and after a write.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Fields that are equal in the two may be left out of both.
    Trees { old: &'a Value, new: &'a Value },
    /// The canonical protobuf of a built-in type, which is much cheaper to compare.
    Encoded { r#type: &'a MessageType, old: &'a [u8], new: &'a [u8] },
}

impl Writer<'_> {
    /// This writer's entry, without fields or a time.
    fn entry(&self, operation: Operation) -> Entry {
        let manager = if self.manager.is_empty() { "unknown" } else { self.manager };
        Entry { subresource: self.subresource.into(), ..entries::new(manager, operation, self.api_version) }
    }

    /// The differences that bear on ownership.
    fn delta<'t>(&self, change: Change<'t>) -> Result<Delta<'t>, Misfit> {
        let mut delta = match change {
            Change::Trees { old, new } => diff(self.schema, Some(old), Some(new))?,
            Change::Encoded { r#type, old, new } => diff_encoded(r#type, old, new)?,
        };
        for set in [&mut delta.changed, &mut delta.removed] {
            self.ignored.remove_from(set);
            ignored::remove_unowned(set);
        }
        Ok(delta)
    }

    /// Takes the paths of `sets` from whoever holds them, and drops the entries that are left with nothing.
    fn take_from(&self, entries: &mut Vec<Entry>, sets: &[&FieldSet<'_>]) {
        entries.retain_mut(|entry| {
            let sets: Vec<_> =
                sets.iter().map(|set| versions::translate(set, self.api_version, &entry.api_version)).collect();
            !sets.iter().any(|set| entries::may_hold(entry, set))
                || entries::edit(entry, |held| sets.iter().fold(false, |shrank, set| held.subtract(set) | shrank))
        });
    }
}
