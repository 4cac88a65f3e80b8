//! Ownership after any write but an apply: whoever changes a field takes it.

use super::entries::{self, Operation};
use super::{Change, Entry, Writer};
use crate::Misfit;
use crate::walk::Delta;

impl Writer<'_> {
    /// The entries of a new object, which has changed from its kind's zero value. `submitted` are those that its client sent.
    pub fn track_create(&self, change: Change<'_>, submitted: Vec<Entry>) -> Vec<Entry> {
        let entries = if self.subresource.is_empty() { entries::accept(submitted) } else { None };
        self.record(change, entries.unwrap_or_default()).unwrap_or_default()
    }

    /// The entries after a change.
    ///
    /// Valid `submitted` entries replace the `live` ones, except through a subresource, and `[]` or `[{}]` clears
    /// them. An object without entries is not tracked until its next apply. Nor, as upstream, is one that has a list
    /// item without any key: tracking never fails a write.
    pub fn track_update(&self, change: Change<'_>, live: Vec<Entry>, submitted: Option<Vec<Entry>>) -> Vec<Entry> {
        let entries = match submitted {
            Some(submitted) if self.subresource.is_empty() && submitted != live => match &submitted[..] {
                [only] if *only == Entry::default() => Vec::new(),
                _ => entries::accept(submitted).unwrap_or(live),
            },
            _ => live,
        };
        if entries.is_empty() { entries } else { self.record(change, entries).unwrap_or_default() }
    }

    pub(super) fn record(&self, change: Change<'_>, mut entries: Vec<Entry>) -> Result<Vec<Entry>, Misfit> {
        let Delta { changed, removed } = self.delta(change)?;
        let fresh = self.entry(Operation::Update);
        let mut own = Vec::from_iter(entries::remove(&mut entries, &fresh));
        self.take_from(&mut entries, &[&changed, &removed]);
        self.take_from(&mut own, &[&removed]);
        if !changed.is_empty() {
            let mut entry = Entry { time: Some(self.now), ..own.pop().unwrap_or(fresh) };
            entries::extend(&mut entry, changed);
            own.push(entry);
        }
        entries.append(&mut own);
        entries::sort(&mut entries);
        entries::cap_updaters(&mut entries);
        Ok(entries)
    }
}
