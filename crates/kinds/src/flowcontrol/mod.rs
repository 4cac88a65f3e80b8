//! The kinds of the `flowcontrol` group.

mod flow_schema;
mod mandatory;
mod priority_level;

use std::collections::BTreeSet;

use coracle_api::flowcontrol as api;

use crate::check::Checker;
use crate::{AnyStrategy, Profile};

pub(crate) static KINDS: &[AnyStrategy] =
    &[AnyStrategy::of::<api::FlowSchema>(), AnyStrategy::of::<api::PriorityLevelConfiguration>()];

const PROFILE: Profile = Profile { counts_generations: true, status_ignores: &["metadata", "spec"], ..Profile::USUAL };

/// A member of a union is required if the union's type selects it, and forbidden if not.
fn check_member<T>(is_selected: bool, member: &Option<Box<T>>, at: &Checker, check: impl FnOnce(&T, &Checker)) {
    if !is_selected {
        at.absent(member, "does not go with the chosen type");
    } else if at.present(member) {
        at.nested(member, check);
    }
}

fn check_condition_types<'a>(types: impl Iterator<Item = &'a String>, root: &Checker) {
    let mut seen = BTreeSet::new();
    root.field("status.conditions").each(types, |r#type, at| {
        at.field("type").present(r#type);
        at.field("type").unique(&mut seen, r#type);
    });
}
