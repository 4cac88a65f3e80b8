//! One reason for refusing an object, in the form that clients read.

use std::fmt::{self, Display};

use coracle_api::meta::StatusCause;

use super::Show;

/// Paths, values and details quote the client's input, which may be megabytes long.
pub(super) const MAX_TEXT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Required,
    Invalid,
    Forbidden,
    Duplicate,
    NotFound,
    NotSupported,
    TooLong,
    TooMany,
    TypeInvalid,
    Internal,
}

impl Reason {
    /// The name on the wire, and the words with which a message starts.
    fn spelling(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
            Self::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            Self::Internal => ("InternalError", "Internal error"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub field: String,
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub(super) fn new(field: String, reason: Reason, value: &dyn Show, detail: &dyn Display) -> Self {
        let parts = [reason.spelling().1.to_owned(), value.show(), detail.to_string()];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).map(shortened).collect();
        Self { field: shortened(field), reason, message: parts.join(": ") }
    }
}

impl Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.field, self.message)
    }
}

impl From<Cause> for StatusCause {
    fn from(cause: Cause) -> Self {
        Self { reason: cause.reason.spelling().0.into(), message: cause.message, field: cause.field }
    }
}

pub(super) fn shortened(text: String) -> String {
    if text.len() <= MAX_TEXT { text } else { format!("{}...", &text[..text.floor_char_boundary(MAX_TEXT)]) }
}
