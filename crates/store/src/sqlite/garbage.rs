//! The obsolete rows of the log, and when each is deleted.
//!
//! A delete writes the row's page again, and often its neighbours. So the youngest garbage is spared, until the rows
//! around it have had time to become obsolete too. The oldest always goes first, so the record of a delete never goes
//! before the rows that it hides.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use coracle_api::Revision;

/// What a row takes beside its object, roughly.
const ROW_BYTES: usize = 64;
/// A quarter of the data is spared, up to this much. Each start has to read it.
const MOST_SPARED_BYTES: usize = 64 << 20;
/// A compaction waits for this many rows, or this many bytes of them.
const STEP_ROWS: usize = 512;
const STEP_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Garbage {
    spared: BinaryHeap<Reverse<(Revision, usize)>>,
    spared_bytes: usize,
    allowance: usize,
    due: Vec<Revision>,
    due_bytes: usize,
}

impl Garbage {
    /// A row that a later one has replaced, or that records a delete.
    pub fn add(&mut self, row: Revision, object_bytes: usize) {
        self.spared.push(Reverse((row, object_bytes + ROW_BYTES)));
        self.spared_bytes += object_bytes + ROW_BYTES;
    }

    /// Says how much the file holds, garbage included.
    pub fn measure(&mut self, data_bytes: usize) {
        self.allowance = (data_bytes / 4).min(MOST_SPARED_BYTES);
    }

    /// The rows to delete now, all or none, if they are worth a transaction.
    pub fn step(&mut self) -> Option<Vec<Revision>> {
        self.spare_at_most(self.allowance);
        (self.due.len() >= STEP_ROWS || self.due_bytes >= STEP_BYTES).then(|| self.due_in_order())
    }

    pub fn all(&mut self) -> Vec<Revision> {
        self.spare_at_most(0);
        self.due_in_order()
    }

    /// The rows that were last given out are gone, except for `newest` if it was among them.
    pub fn forget(&mut self, newest: Revision) {
        self.due.retain(|&row| row == newest);
        self.due_bytes = 0;
    }

    fn spare_at_most(&mut self, bytes: usize) {
        while self.spared_bytes > bytes
            && let Some(Reverse((row, size))) = self.spared.pop()
        {
            self.spared_bytes -= size;
            self.due.push(row);
            self.due_bytes += size;
        }
    }

    fn due_in_order(&mut self) -> Vec<Revision> {
        self.due.sort_unstable();
        self.due.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn garbage(data_mib: usize, rows: impl IntoIterator<Item = u64>) -> Garbage {
        let mut garbage = Garbage::default();
        garbage.measure(data_mib * MIB);
        rows.into_iter().for_each(|row| garbage.add(Revision(row), MIB - ROW_BYTES));
        garbage
    }

    #[test]
    fn the_oldest_rows_beyond_a_quarter_of_the_data_go() {
        assert_eq!(garbage(12, [9, 2, 7, 5]).step(), None);
        assert_eq!(garbage(12, [9, 2, 7, 5, 3]).step(), Some(vec![Revision(2), Revision(3)]));
        assert_eq!(garbage(10_000, 1..=66).step(), Some(vec![Revision(1), Revision(2)]));
    }

    #[test]
    fn rows_are_given_again_until_they_are_gone_and_the_newest_stays() {
        let mut garbage = garbage(0, [4, 1]);
        let both = Some(vec![Revision(1), Revision(4)]);
        assert_eq!([garbage.step(), garbage.step()], [both.clone(), both]);
        garbage.forget(Revision(4));
        assert_eq!((garbage.step(), garbage.all()), (None, vec![Revision(4)]));
    }
}
