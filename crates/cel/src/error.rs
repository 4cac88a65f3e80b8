//! Why an expression was refused, or failed.

use std::fmt::Display;

/// Messages quote the client's input, which may be megabytes long.
const MAX_MESSAGE: usize = 512;
/// The characters that an excerpt shows on each side of a fault.
const EXCERPT: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// With the place and an excerpt, as in `ERROR: <input>:1:5: undefined field 'x'`.
    #[error("compilation failed: {0}")]
    Invalid(String),
    #[error("must evaluate to {expected} but got {found}")]
    WrongType { expected: String, found: String },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("{0}")]
    Failed(String),
    #[error("operation cancelled: actual cost limit exceeded")]
    CallLimit,
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OutOfBudget,
}

pub(crate) type Outcome<T> = Result<T, EvalError>;

pub(crate) fn failure(message: impl Display) -> EvalError {
    EvalError::Failed(shortened(message))
}

pub(crate) fn no_overload<T>() -> Outcome<T> {
    Err(failure("no such overload"))
}

fn shortened(message: impl Display) -> String {
    let mut text = message.to_string();
    text.truncate(text.floor_char_boundary(MAX_MESSAGE));
    text
}

/// What is wrong at a byte of the source.
#[derive(Debug)]
pub(crate) struct Fault {
    at: usize,
    message: String,
}

impl Fault {
    pub fn new(at: usize, message: impl Display) -> Self {
        Self { at, message: shortened(message) }
    }

    pub fn locate(self, source: &str) -> CompileError {
        let (before, after) = source.split_at(source.floor_char_boundary(self.at));
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let column = before.chars().count();
        let rest = after.chars().take_while(|each| *each != '\n').take(EXCERPT);
        let excerpt: String = before.chars().skip(column.saturating_sub(EXCERPT)).chain(rest).collect();
        let (message, dots) = (self.message, ".".repeat(column.min(EXCERPT)));
        CompileError::Invalid(format!("ERROR: <input>:{line}:{}: {message}\n | {excerpt}\n | {dots}^", column + 1))
    }
}
