//! Strategic merge patch: a merge patch that merges lists as the schema says, steered by `$` directives.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::into_object;
use super::strategic_list::{self as list, List};
use crate::Error;
use crate::schema::{PatchStrategy, Schema, field_type};
use crate::tree::drop_null_fields;

pub const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder";
const DELETE_VALUES: &str = "$deleteFromPrimitiveList";

type Object = Map<String, Value>;

pub fn strategic_merge_patch(target: &mut Value, patch: Value, schema: &dyn Schema) -> Result<(), Error> {
    let patch = into_object("a strategic merge patch", patch)?;
    let target = target.as_object_mut().ok_or_else(|| Error::Inapplicable("only an object can be patched".into()))?;
    merge_object(target, patch, schema)
}

pub fn merge_object(target: &mut Object, mut patch: Object, schema: &dyn Schema) -> Result<(), Error> {
    if let Some(directive) = patch.remove(DIRECTIVE) {
        *target = match directive.as_str() {
            Some("replace") => patch,
            Some("delete") => Object::new(),
            _ => return Err(unknown_directive(&directive)),
        };
        return Ok(());
    }
    if let Some(retained) = patch.remove(RETAIN_KEYS) {
        retain_keys(target, &patch, &retained)?;
    }
    let orders = take_list_directives(&mut patch, SET_ORDER)?;
    let deletions = take_list_directives(&mut patch, DELETE_VALUES)?;
    for (name, order) in orders {
        let items = patch.remove(&name);
        merge_in_order(target, name, items, &order, schema)?;
    }
    for (name, value) in patch {
        merge_field(target, name, value, schema)?;
    }
    for (name, unwanted) in deletions {
        if let Some(Value::Array(items)) = target.get_mut(&name) {
            let unwanted: HashSet<_> = unwanted.iter().collect();
            items.retain(|item| !unwanted.contains(item));
        }
    }
    Ok(())
}

pub fn unknown_directive(directive: &Value) -> Error {
    Error::Malformed(format!("unknown patch type: {DIRECTIVE} must be \"replace\" or \"delete\", not {directive}"))
}

fn retain_keys(target: &mut Object, patch: &Object, retained: &Value) -> Result<(), Error> {
    let retained = retained.as_array().ok_or_else(|| Error::Malformed(format!("{RETAIN_KEYS} must be a list")))?;
    let retained: HashSet<_> = retained.iter().filter_map(Value::as_str).collect();
    let is_directive = |name: &str| name.starts_with(SET_ORDER) || name.starts_with(DELETE_VALUES);
    let mut set = patch.iter().filter(|(name, value)| !value.is_null() && !is_directive(name));
    if let Some((name, _)) = set.find(|(name, _)| !retained.contains(name.as_str())) {
        return Err(Error::Malformed(format!("the patch sets {name:?}, which its {RETAIN_KEYS} leaves out")));
    }
    target.retain(|name, _| retained.contains(name.as_str()));
    Ok(())
}

/// Removes each `"DIRECTIVE/name": [...]` from the patch, and gives the names with their lists.
fn take_list_directives(patch: &mut Object, directive: &str) -> Result<Vec<(String, Vec<Value>)>, Error> {
    let keys: Vec<_> = patch.keys().filter(|key| key.starts_with(directive)).cloned().collect();
    let take = |key: String| match (key[directive.len()..].strip_prefix('/'), patch.remove(&key)) {
        (Some(name), Some(Value::Array(values))) => Ok((name.to_owned(), values)),
        _ => Err(Error::Malformed(format!("{key:?} must have the form \"{directive}/FIELD\": [...]"))),
    };
    keys.into_iter().map(take).collect()
}

fn merge_field(target: &mut Object, name: String, patch: Value, parent: &dyn Schema) -> Result<(), Error> {
    match (target.get_mut(&name), patch) {
        (Some(Value::Object(fields)), Value::Object(patch)) => match described(parent, &name)? {
            schema if schema.patch_strategy() == PatchStrategy::Replace => *fields = patch,
            schema => merge_object(fields, patch, schema)?,
        },
        (Some(Value::Array(items)), Value::Array(patch)) => {
            List::new(&name, described(parent, &name)?).merge(items, patch, None)?;
        }
        (_, mut value) => {
            drop_null_fields(&mut value);
            if value.is_null() || !drop_directed(&mut value) {
                target.remove(&name);
            } else {
                target.insert(name, value);
            }
        }
    }
    Ok(())
}

fn merge_in_order(
    target: &mut Object,
    name: String,
    patch: Option<Value>,
    order: &[Value],
    parent: &dyn Schema,
) -> Result<(), Error> {
    let list = List::new(&name, described(parent, &name)?);
    let not_a_list = || Error::Malformed(format!("{SET_ORDER} names {name:?}, which is not a list"));
    let patch = match patch {
        Some(Value::Array(items)) => Some(items),
        Some(_) => return Err(not_a_list()),
        None => None,
    };
    list.check_order(patch.as_deref().unwrap_or_default(), order)?;
    match (target.get_mut(&name), patch) {
        (Some(Value::Array(items)), Some(patch)) => list.merge(items, patch, Some(order)),
        (Some(Value::Array(items)), None) => list.reorder(items, order),
        (None | Some(Value::Null), Some(mut items)) => {
            items.retain_mut(drop_directed);
            target.insert(name, Value::Array(items));
            Ok(())
        }
        (None | Some(Value::Null), None) => Ok(()),
        (Some(_), _) => Err(not_a_list()),
    }
}

fn described<'a>(parent: &'a dyn Schema, name: &str) -> Result<&'a dyn Schema, Error> {
    field_type(parent, name)
        .ok_or_else(|| Error::Malformed(format!("cannot merge {name:?}, because no schema describes it")))
}

/// Drops the objects that carry a directive from a value that has nothing to merge with. False if it is one itself.
fn drop_directed(value: &mut Value) -> bool {
    match value {
        _ if list::directive(value).is_some() => return false,
        Value::Object(fields) => fields.retain(|_, field| drop_directed(field)),
        Value::Array(items) => items.retain_mut(drop_directed),
        _ => {}
    }
    true
}
