//! The standard conditions of a status.

use std::collections::BTreeSet;

use coracle_api::meta::Condition;

use super::names::{is_alphanumeric_or, qualified_name};
use super::numbers::non_negative;
use crate::check::{Checker, Verdict, must};

pub const CONDITION_STATUSES: &[&str] = &["False", "True", "Unknown"];

pub fn check_conditions(conditions: &[Condition], at: &Checker) {
    let mut types = BTreeSet::new();
    at.each(conditions, |condition, at| {
        at.field("type").unique(&mut types, &condition.r#type);
        at.field("type").check(&condition.r#type, qualified_name);
        at.field("status").one_of(&condition.status, CONDITION_STATUSES);
        at.field("observedGeneration").check(condition.observed_generation, non_negative);
        at.field("lastTransitionTime").present(condition.last_transition_time);
        at.field("reason").required(&condition.reason, reason);
        at.field("reason").max_bytes(condition.reason.len(), 1024);
        at.field("message").max_bytes(condition.message.len(), 32 * 1024);
    });
}

fn reason(text: &str) -> Verdict {
    let holds = is_alphanumeric_or(text, b"_,:")
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && !text.ends_with([',', ':']);
    must(holds, "must be a word such as 'MyReason', or several joined by ',' or ':'")
}
