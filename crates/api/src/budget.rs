//! A bound on what decoding may build. Three bytes of input can stand for a struct of a kilobyte.

use std::cell::Cell;

use crate::DecodeError;

const MAX_STRUCTS: usize = 100_000;

/// Counts the structs that one body has made.
#[derive(Default)]
pub struct StructBudget(Cell<usize>);

impl StructBudget {
    pub fn spend(&self) -> Result<(), DecodeError> {
        self.0.update(|spent| spent + 1);
        if self.0.get() > MAX_STRUCTS {
            return Err(DecodeError::new(format!("the body exceeds the limit of {MAX_STRUCTS} nested objects")));
        }
        Ok(())
    }
}
