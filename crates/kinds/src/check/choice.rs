//! Sibling fields of which only one may be set.

use super::Checker;

/// Checks the first alternative that is set, and forbids any later one.
#[must_use]
pub struct Choice<'a> {
    what: &'a str,
    at: &'a Checker<'a>,
    made: bool,
}

impl<'a> Choice<'a> {
    pub fn of(what: &'a str, at: &'a Checker) -> Self {
        Self { what, at, made: false }
    }

    pub fn or<T>(self, field: &str, alternative: &Option<Box<T>>, check: impl FnOnce(&T, &Checker)) -> Self {
        let Some(alternative) = alternative else { return self };
        if self.made {
            self.at.field(field).forbidden(format_args!("may not specify more than 1 {}", self.what));
        } else {
            check(alternative, &self.at.field(field));
        }
        Self { made: true, ..self }
    }

    /// As [`Self::or`], for an alternative that upstream accepts beside an earlier one.
    pub fn or_also<T>(self, field: &str, alternative: &Option<Box<T>>, check: impl FnOnce(&T, &Checker)) -> Self {
        self.at.field(field).nested(alternative, check);
        Self { made: self.made || alternative.is_some(), ..self }
    }

    pub fn required(self) {
        if !self.made {
            self.at.missing(format_args!("must specify a {}", self.what));
        }
    }
}
