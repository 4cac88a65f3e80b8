//! A bound on what decoding may build. Three bytes of input can stand for a struct of a kilobyte.

use std::cell::Cell;

use crate::DecodeError;

const MAX_STRUCTS: usize = 100_000;
/// Each takes two bytes or more, so no object that can be stored has as many.
const MAX_STORED_STRUCTS: usize = 1 << 20;

/// Counts the structs that one body has made.
pub struct StructBudget {
    spent: Cell<usize>,
    most: usize,
}

impl Default for StructBudget {
    fn default() -> Self {
        Self { spent: Cell::new(0), most: MAX_STRUCTS }
    }
}

impl StructBudget {
    pub fn for_stored() -> Self {
        Self { most: MAX_STORED_STRUCTS, ..Self::default() }
    }

    pub fn spend(&self) -> Result<(), DecodeError> {
        self.spent.update(|spent| spent + 1);
        if self.spent.get() > self.most {
            return Err(DecodeError::new(format!("the body exceeds the limit of {} nested objects", self.most)));
        }
        Ok(())
    }
}
