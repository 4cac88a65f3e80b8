//! What an evaluation spends.
//!
//! Cost is counted as upstream counts it, so that the same expressions pass. That count takes some long operations,
//! such as comparing nested lists, for one step. So the bytes that are really read and written are counted too, as
//! effort, and whichever of the two is higher is what an evaluation has spent.

use crate::decisions::Decisions;
use crate::error::{EvalError, Outcome};
use crate::limits::CALL_COST;

const EFFORT_PER_COST: u64 = 64;
/// The effort of visiting one value or one node of a program.
pub(crate) const STEP: usize = 8;
/// The effort of keeping one value in a list or a map.
pub(crate) const SLOT: usize = 32;

/// The cost that several evaluations may have together.
#[derive(Debug)]
pub struct Budget {
    left: u64,
}

impl Budget {
    pub fn new(cost: u64) -> Self {
        Self { left: cost }
    }

    pub fn left(&self) -> u64 {
        self.left
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    cost: u64,
    effort: u64,
}

impl Tally {
    fn spent(self) -> u64 {
        self.cost.max(self.effort / EFFORT_PER_COST)
    }
}

pub(crate) struct Meter<'m> {
    budget: &'m mut Budget,
    call: Tally,
    pub depth: usize,
    pub decisions: Option<&'m Decisions>,
}

impl<'m> Meter<'m> {
    pub fn new(budget: &'m mut Budget, decisions: Option<&'m Decisions>) -> Self {
        Self { budget, call: Tally::default(), depth: 0, decisions }
    }

    /// Runs one expression, which has a limit of its own even if another is waiting for its value.
    pub fn call<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let outer = std::mem::take(&mut self.call);
        let outcome = evaluate(self);
        let spent = std::mem::replace(&mut self.call, outer).spent();
        self.budget.left = self.budget.left.saturating_sub(spent.min(CALL_COST));
        outcome
    }

    pub fn charge(&mut self, cost: u64) -> Outcome<()> {
        self.call.cost = self.call.cost.saturating_add(cost);
        self.within_limits()
    }

    pub fn exert(&mut self, bytes: usize) -> Outcome<()> {
        self.call.effort = self.call.effort.saturating_add(bytes as u64);
        self.within_limits()
    }

    fn within_limits(&self) -> Outcome<()> {
        match self.call.spent() {
            spent if spent.min(CALL_COST) > self.budget.left => Err(EvalError::OutOfBudget),
            spent if spent > CALL_COST => Err(EvalError::CallLimit),
            _ => Ok(()),
        }
    }
}
