//! Lists in which `*` stands for everything.

use crate::check::Checker;

pub const ALL: &str = "*";

/// The list has items, or else `*` alone. True if it has no `*`, so that each item can be checked.
pub fn check_items_or_all(items: &[String], at: &Checker) -> bool {
    at.present(items);
    let has_all = items.iter().any(|item| item == ALL);
    if has_all && items.len() > 1 {
        at.invalid(items, "may hold nothing else beside '*'");
    }
    !has_all
}
