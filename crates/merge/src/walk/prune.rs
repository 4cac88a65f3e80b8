//! Removes what an applier has stopped applying.

use serde_json::Value;

use super::parts::{Parts, accepted_field};
use crate::fields::{FieldSet, Step};
use crate::schema::Schema;
use crate::tree::has_content;

/// Removes from `value` what is in `previous` and not in `owned`, with all that lies below it. A declared field counts
/// as being in a set when anything below it is, so an object goes with its last owned field, defaults included.
pub fn prune(schema: &dyn Schema, value: &mut Value, previous: &FieldSet<'_>, owned: Option<&FieldSet<'_>>) {
    if previous.children().is_empty() || !has_content(value) {
        return;
    }
    let keep = |step: &Step<'_>, declared: bool, schema: &dyn Schema, value: &mut Value| {
        let Some(previous) = previous.child(step) else { return true };
        let owned = owned.and_then(|owned| owned.child(step));
        let includes = |set: &FieldSet<'_>| declared || set.member;
        if includes(previous) && !owned.is_some_and(includes) {
            return false;
        }
        prune(schema, value, previous, owned);
        true
    };
    match (Parts::of(schema), &mut *value) {
        (Parts::Fields, Value::Object(fields)) => fields.retain(|name, field| {
            keep(&Step::field(name), schema.field(name).is_some(), accepted_field(schema, name), field)
        }),
        (Parts::Items(list), Value::Array(items)) => {
            items.retain_mut(|item| list.step(item).ok().is_none_or(|step| keep(&step, false, list.schema, item)));
        }
        _ => {}
    }
    // As upstream has it, what pruning empties is null, so that an optional object decodes as unset.
    if !has_content(value) {
        *value = Value::Null;
    }
}
