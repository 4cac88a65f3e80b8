//! OpenAPI's validation of values. A value that an update leaves as it was passes, so that a schema can be tightened
//! without locking the objects that already break it.

use std::cmp::{Ordering, Reverse};
use std::fmt::Display;
use std::sync::Arc;

use coracle_api::apiextensions::JSONSchemaProps;
use serde_json::{Map, Number, Value};

use super::formats::{self, is_known_format};
use super::{Compiler, Keys, Pair, Pattern, Schema, Surroundings, Type, parse};
use crate::check::{Checker, Findings, Omitted, Reason};

#[derive(Default)]
pub(super) struct Limits {
    format: Option<String>,
    values: Vec<Value>,
    minimum: Option<Bound>,
    maximum: Option<Bound>,
    multiple_of: Option<f64>,
    length: Count,
    pattern: Option<Arc<Pattern>>,
    items: Count,
    properties: Count,
    required: Vec<String>,
    forbids_others: bool,
    all_of: Vec<Schema>,
    any_of: Vec<Schema>,
    one_of: Vec<Schema>,
    not: Option<Box<Schema>>,
}

#[derive(Clone, Copy)]
struct Bound {
    number: f64,
    is_exclusive: bool,
}

#[derive(Clone, Copy, Default)]
struct Count {
    least: Option<i64>,
    most: Option<i64>,
}

impl Count {
    /// The upper bound, if `count` is over it.
    fn exceeded(self, count: usize) -> Option<i64> {
        self.most.filter(|most| count as i64 > *most)
    }

    /// The lower bound, if `count` is under it.
    fn missed(self, count: usize) -> Option<i64> {
        self.least.filter(|least| (count as i64) < *least)
    }
}

impl Limits {
    pub(super) fn new(props: &JSONSchemaProps, compiler: &mut Compiler) -> Self {
        let pattern = (!props.pattern.is_empty()).then(|| compiler.pattern(&props.pattern));
        let mut nested = |props| compiler.schema(props, Surroundings::default());
        Self {
            format: is_known_format(&props.format).then(|| props.format.clone()),
            values: props.r#enum.iter().map(parse).collect(),
            minimum: props.minimum.map(|number| Bound { number, is_exclusive: props.exclusive_minimum }),
            maximum: props.maximum.map(|number| Bound { number, is_exclusive: props.exclusive_maximum }),
            multiple_of: props.multiple_of,
            length: Count { least: props.min_length, most: props.max_length },
            pattern,
            items: Count { least: props.min_items, most: props.max_items },
            properties: Count { least: props.min_properties, most: props.max_properties },
            required: props.required.clone(),
            forbids_others: props.additional_properties.as_ref().is_some_and(|others| !others.allows),
            all_of: props.all_of.iter().map(&mut nested).collect(),
            any_of: props.any_of.iter().map(&mut nested).collect(),
            one_of: props.one_of.iter().map(&mut nested).collect(),
            not: props.not.as_deref().map(|not| nested(not).into()),
        }
    }

    /// Apply leaves it to validation to refuse a scalar of another type where there is such a format.
    pub(super) fn has_text_format(&self) -> bool {
        self.format.as_ref().is_some_and(|format| format != "byte")
    }
}

impl Schema {
    /// How many values each schema directly inside this one can describe, if that has a bound.
    pub(super) fn most_children(&self) -> Option<u64> {
        let most = match self.r#type {
            Type::Array => self.limits.items.most?,
            Type::Object if self.others.is_some() => self.limits.properties.most?,
            _ => 1,
        };
        Some(most.try_into().unwrap_or(0))
    }

    /// Some causes name no field of their own, and go to `whole`.
    pub fn check_values(&self, value: Pair, at: &Checker, whole: &Checker) {
        Run { whole, is_trial: false }.check(self, value, at);
    }
}

#[derive(Clone, Copy)]
struct Run<'a> {
    whole: &'a Checker<'a>,
    /// Only the outcome matters, and not its causes.
    is_trial: bool,
}

/// How an alternative of `anyOf` or `oneOf` fared.
struct Trial {
    passed: bool,
    reach: usize,
}

impl Run<'_> {
    /// Returns how many values the schema reached. Of alternatives that all fail, the farthest is reported.
    fn check(self, schema: &Schema, value: Pair, at: &Checker) -> usize {
        if value.is_unchanged() {
            return 1;
        }
        check_type(schema, value.new, at);
        check_enumeration(&schema.limits.values, value.new, at);
        match value.new {
            Value::Null => return 0,
            Value::Bool(_) => {}
            Value::Number(number) => self.check_number(schema, number, at),
            Value::String(text) => check_text(&schema.limits, text, at),
            Value::Array(items) => check_count(schema.limits.items, items.len(), "items", at),
            Value::Object(members) => check_members(schema, members, at),
        }
        let mut reach = 1 + self.check_combinations(&schema.limits, value, at);
        schema.each_child(value, Keys::Dotted, at, |schema, child, at| reach += self.check(schema, child, at));
        reach
    }

    fn check_number(self, schema: &Schema, number: &Number, at: &Checker) {
        let Limits { minimum, maximum, multiple_of, .. } = schema.limits;
        let refuse = |rule: &dyn Display| should(&number.clone().into(), rule, at);
        if schema.r#type == Type::Integer && !number.is_i64() {
            self.whole.invalid(Omitted, format_args!("{at} must be an integer of 64 bits"));
        }
        for (bound, side, word) in [(minimum, Ordering::Greater, "greater"), (maximum, Ordering::Less, "less")] {
            match bound.map(|bound| (compare(number, bound.number), bound)) {
                Some((order, Bound { number, is_exclusive: true })) if order != side => {
                    refuse(&format_args!("be {word} than {number}"));
                }
                Some((order, Bound { number, .. })) if order == side.reverse() => {
                    refuse(&format_args!("be {word} than or equal to {number}"));
                }
                _ => {}
            }
        }
        if let Some(factor) = multiple_of.filter(|factor| !is_multiple(number, *factor)) {
            refuse(&format_args!("be a multiple of {factor}"));
        }
    }

    fn check_combinations(self, limits: &Limits, value: Pair, at: &Checker) -> usize {
        let refuse = |rule: &str| self.whole.invalid(Omitted, format_args!("{:?} must {rule}", at.to_string()));
        let mut reach = 0;
        for (schemas, most, rule) in [
            (&limits.any_of, usize::MAX, "validate at least one schema (anyOf)"),
            (&limits.one_of, 1, "validate one and only one schema (oneOf)"),
        ] {
            let trials: Vec<_> = schemas.iter().map(|schema| (trial(schema, value), schema)).collect();
            let best = trials.iter().min_by_key(|(trial, _)| Reverse((trial.passed, trial.reach)));
            let Some((best, schema)) = best else { continue };
            reach += best.reach;
            if !(1..=most).contains(&trials.iter().filter(|(trial, _)| trial.passed).count()) {
                refuse(rule);
            }
            if !best.passed && !self.is_trial {
                self.check(schema, value, at);
            }
        }
        if !at.passes(|| reach += limits.all_of.iter().map(|schema| self.check(schema, value, at)).sum::<usize>()) {
            refuse("validate all the schemas (allOf)");
        }
        // Without the old value, since a part that passes for being unchanged would count as a match.
        if limits.not.as_ref().is_some_and(|not| trial(not, Pair::fresh(value.new)).passed) {
            refuse("not validate the schema (not)");
        }
        reach
    }
}

fn trial(schema: &Schema, value: Pair) -> Trial {
    let mut reach = 0;
    let found = Findings::of(|at| reach = Run { whole: at, is_trial: true }.check(schema, value, at));
    Trial { passed: found.causes.is_empty(), reach }
}

fn should(value: &Value, rule: &dyn Display, at: &Checker) {
    at.invalid(value, format_args!("{at} in body should {rule}"));
}

fn mistyped(wanted: &str, found: &str, at: &Checker) {
    at.report(Reason::TypeInvalid, &found, &format_args!("{at} in body must be of type {wanted}: {found:?}"));
}

fn check_type(schema: &Schema, value: &Value, at: &Checker) {
    let found = type_name(value);
    let wanted: &[_] = match schema.r#type {
        _ if value.is_null() && schema.nullable => return,
        Type::Any => return,
        Type::Number if found == "integer" => return,
        Type::Object => &["object"],
        Type::Array => &["array"],
        Type::String => &["string"],
        Type::Integer => &["integer"],
        Type::Number => &["number"],
        Type::Boolean => &["boolean"],
        Type::IntOrString => &["integer", "string"],
        Type::Unknown => &[],
    };
    if !wanted.contains(&found) {
        mistyped(&wanted.join(","), found, at);
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn check_enumeration(values: &[Value], value: &Value, at: &Checker) {
    let is_it = |known: &Value| known == value || (known.is_f64() && known.as_f64() == value.as_f64());
    if !values.is_empty() && (value.is_null() || !values.iter().any(is_it)) {
        let spell = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
        let spelled = || Vec::from_iter(values.iter().map(spell)).join("\", \"");
        at.report(
            Reason::NotSupported,
            value,
            &std::fmt::from_fn(|out| write!(out, "supported values: \"{}\"", spelled())),
        );
    }
}

fn check_text(limits: &Limits, text: &str, at: &Checker) {
    let length = text.chars().count();
    if let Some(most) = limits.length.exceeded(length) {
        at.report(Reason::TooLong, &Omitted, &format_args!("may not be more than {most} bytes"));
    } else if let Some(least) = limits.length.missed(length) {
        should(&text.into(), &format_args!("be at least {least} chars long"), at);
    } else if let Some(pattern) = &limits.pattern
        && !pattern.regex().as_ref().is_ok_and(|regex| regex.is_match(text))
    {
        should(&text.into(), &format_args!("match '{}'", pattern.text), at);
    }
    if let Some(format) = limits.format.as_ref().filter(|format| !formats::fits(format, text)) {
        mistyped(format, text, at);
    }
}

fn check_count(limits: Count, count: usize, what: &str, at: &Checker) {
    if let Some(least) = limits.missed(count) {
        should(&count.into(), &format_args!("have at least {least} {what}"), at);
    }
    if let Some(most) = limits.exceeded(count) {
        at.report(Reason::TooMany, &count, &format_args!("must have at most {most} items"));
    }
}

fn check_members(schema: &Schema, members: &Map<String, Value>, at: &Checker) {
    check_count(schema.limits.properties, members.len(), "properties", at);
    for name in schema.limits.required.iter().filter(|name| !members.contains_key(*name)) {
        at.field(name).missing("");
    }
    for name in members.keys().filter(|name| schema.limits.forbids_others && schema.property(name).is_none()) {
        at.invalid(name, "is a forbidden property");
    }
}

/// Exact for integers that a float cannot hold.
fn compare(number: &Number, bound: f64) -> Ordering {
    match number.as_i64() {
        Some(integer) if bound.fract() == 0.0 => i128::from(integer).cmp(&(bound as i128)),
        _ => number.as_f64().and_then(|float| float.partial_cmp(&bound)).unwrap_or(Ordering::Equal),
    }
}

fn is_multiple(number: &Number, factor: f64) -> bool {
    /// Decimal fractions such as 0.1 have no exact float.
    const TOLERANCE: f64 = 1e-9;
    match number.as_i64() {
        _ if factor <= 0.0 => false,
        Some(integer) if factor.fract() == 0.0 => i128::from(integer) % (factor as i128) == 0,
        _ => {
            let quotient = number.as_f64().unwrap_or_default() / factor;
            (quotient - quotient.round()).abs() <= TOLERANCE * quotient.abs()
        }
    }
}
