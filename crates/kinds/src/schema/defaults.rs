//! Checks that a schema's defaults are values that it accepts.

use coracle_cel::Budget;
use serde_json::{Value, json};

use super::identity::check_envelope;
use super::rules::fresh_budget;
use super::{ENVELOPE, Pair, Schema};
use crate::check::{Checker, Findings};

/// Puts a value where it would stand in the envelope of a resource.
type Placement<'a> = &'a dyn Fn(Value) -> Value;

impl Schema {
    /// `at` is the place of this schema in its definition.
    pub fn check_defaults(&self, at: &Checker) {
        self.check_defaults_within(None, &mut fresh_budget(), at);
    }

    fn check_defaults_within(&self, envelope: Option<Placement>, budget: &mut Option<Budget>, at: &Checker) {
        let envelope = envelope.filter(|_| !self.is_resource);
        if let Some(default) = &self.default {
            self.check_default(default, envelope, budget, &at.field("default"));
        }
        if let Some(items) = &self.items {
            let place = envelope.map(|place| move |item| place(json!([item])));
            items.check_defaults_within(place.as_ref().map(|place| place as _), budget, &at.field("items"));
        }
        for (name, schema) in &self.properties {
            let begins = self.is_resource && ENVELOPE.contains(&name.as_str());
            let place = envelope.or(begins.then_some(&in_resource));
            let place = place.map(|place| move |member| place(json!({ name: member })));
            schema.check_defaults_within(
                place.as_ref().map(|place| place as _),
                budget,
                &at.field("properties").key(name),
            );
        }
    }

    fn check_default(&self, default: &Value, envelope: Option<Placement>, budget: &mut Option<Budget>, at: &Checker) {
        let is_readable = match envelope {
            Some(place) => {
                let found = Findings::of(|at| check_envelope(&place(default.clone()), at));
                let refuse = |cause| at.invalid(default, format_args!("must result in valid metadata: {cause}"));
                found.causes.first().map(refuse).is_none()
            }
            None => self.check_default_fields(default, at),
        };
        if is_readable && at.passes(|| self.check_values(Pair::fresh(default), at, at)) {
            self.check_rules_of_default(default, budget, at);
        }
    }

    fn check_default_fields(&self, default: &Value, at: &Checker) -> bool {
        let mut unknown = Vec::new();
        let is_valid = at.passes(|| self.prune(&mut default.clone(), &mut unknown, at))
            && at.passes(|| {
                if self.is_resource && default.is_object() {
                    check_envelope(default, at);
                }
                self.check_embedded(default, at);
            });
        // Unknown fields of embedded metadata are dropped when the default is used.
        if unknown.iter().any(|complaint| !complaint.contains(".metadata.")) {
            at.invalid(default, "must not have unknown fields");
        }
        is_valid
    }
}

/// A valid resource, but for the given part of its envelope.
fn in_resource(mut part: Value) -> Value {
    for (name, valid) in [("apiVersion", "v1"), ("kind", "Any")] {
        if part.get(name).is_none() {
            part[name] = valid.into();
        }
    }
    part
}
