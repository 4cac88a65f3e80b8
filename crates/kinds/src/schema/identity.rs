//! What tells things apart: the items of a set or a keyed list, and the envelope of an embedded resource.

use std::collections::HashMap;

use coracle_api::json;
use coracle_api::meta::ObjectMeta;
use coracle_merge::schema::ListType;
use serde_json::Value;

use super::{Keys, Pair, Schema};
use crate::check::{Checker, Omitted, Reason, Verdict, must};
use crate::rules::api_version::group_and_version;
use crate::rules::metadata::{NameRule, check_metadata};
use crate::rules::names::{dns_1035_label, ignoring_case};

impl Schema {
    /// The JSON of an item of this list, or of its keys if the list has any.
    pub(super) fn identity(&self, item: &Value) -> String {
        if self.list_type != Some(ListType::Map) {
            return item.to_string();
        }
        Value::from_iter(self.list_keys.iter().filter_map(|key| Some((key, item.get(key)?.clone())))).to_string()
    }

    pub fn check_lists(&self, value: &Value, at: &Checker) {
        if let (Value::Array(items), Some(_)) = (value, self.list_type) {
            self.check_unique(items, at);
        }
        self.each_child(Pair::fresh(value), Keys::Bracketed, at, |schema, child, at| schema.check_lists(child.new, at));
    }

    /// An item that is repeated is reported once, where it comes the second time.
    fn check_unique(&self, items: &[Value], at: &Checker) {
        let has_no_keys = |item: &Value| self.list_type == Some(ListType::Map) && !item.is_object() && !item.is_null();
        if let Some(index) = items.iter().position(has_no_keys) {
            return at.index(index).invalid(&items[index], "must be an object for an array of list-type map");
        }
        let mut seen = HashMap::new();
        at.each(items, |item, at| {
            if *seen.entry(self.identity(item)).and_modify(|count| *count += 1).or_insert(1_usize) == 2 {
                at.report(Reason::Duplicate, &Omitted, &self.identity(item));
            }
        });
    }

    /// Checks the resources inside a value, but not the value itself.
    pub fn check_embedded(&self, value: &Value, at: &Checker) {
        self.each_child(Pair::fresh(value), Keys::Bracketed, at, |schema, child, at| {
            if schema.is_resource && child.new.is_object() {
                check_envelope(child.new, at);
            }
            schema.check_embedded(child.new, at);
        });
    }
}

pub(super) fn check_envelope(resource: &Value, at: &Checker) {
    let api_version = |text: &str| -> Verdict {
        group_and_version(text)?;
        must(!text.is_empty(), "must not be empty")
    };
    let kind = |text: &str| ignoring_case(text, dns_1035_label);
    for (name, rule) in [("apiVersion", &api_version as &dyn Fn(&str) -> Verdict), ("kind", &kind)] {
        match resource.get(name) {
            None => at.field(name).missing(""),
            Some(Value::String(text)) => _ = at.field(name).check(text, rule),
            Some(other) => at.field(name).invalid(other, "must be a string"),
        }
    }
    match resource.get("metadata").map(json::from_value::<ObjectMeta>) {
        Some(Ok(mut meta)) => {
            // A template needs no name.
            if meta.name.is_empty() {
                meta.name = "unnamed".into();
            }
            check_metadata(&meta, NameRule::PathSegment, !meta.namespace.is_empty(), &at.field("metadata"));
        }
        Some(Err(cause)) => at.field("metadata").invalid(&resource["metadata"], cause),
        None => {}
    }
}
