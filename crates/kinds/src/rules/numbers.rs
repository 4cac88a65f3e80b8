//! Bounds on integers and percentages.

use coracle_api::IntOrString;

use crate::check::{Verdict, must};

pub fn non_negative(number: i64) -> Verdict {
    must(number >= 0, "must be greater than or equal to 0")
}

pub fn positive(number: i64) -> Verdict {
    must(number > 0, "must be greater than zero")
}

pub fn between(least: i64, most: i64) -> impl Fn(i64) -> Verdict {
    move |number| {
        let inside = (least..=most).contains(&number);
        if inside { Ok(()) } else { Err(format!("must be between {least} and {most}, inclusive").into()) }
    }
}

/// The number in a text such as `25%`.
fn percentage(text: &str) -> Option<i64> {
    let digits = text.strip_suffix('%').filter(|digits| !digits.is_empty())?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().unwrap_or(i64::MAX))
}

/// The number in a count or a percentage, or zero if there is none.
pub fn magnitude(value: &IntOrString) -> i64 {
    match value {
        IntOrString::Int(count) => i64::from(*count),
        IntOrString::String(text) => percentage(text).or_else(|| text.parse().ok()).unwrap_or(0),
    }
}

pub fn count_or_percentage(value: &IntOrString) -> Verdict {
    match value {
        IntOrString::Int(count) => non_negative(i64::from(*count)),
        IntOrString::String(text) => must(percentage(text).is_some(), "must be a number or a percentage such as '25%'"),
    }
}

/// A count, or a percentage up to 100.
pub fn count_or_share(value: &IntOrString) -> Verdict {
    count_or_percentage(value)?;
    must(matches!(value, IntOrString::Int(_)) || magnitude(value) <= 100, "must not be greater than 100%")
}
