//! Labels, annotations and label selectors.

use std::collections::BTreeMap;

use coracle_api::meta::{LabelSelector, LabelSelectorRequirement};

use super::names::{annotation_key, label_value, qualified_name};
use crate::check::Checker;

pub type Labels = BTreeMap<String, String>;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub fn check_labels(labels: &Labels, at: &Checker) {
    for (key, value) in labels {
        at.check(key, qualified_name);
        at.check(value, label_value);
    }
}

pub fn check_annotations(annotations: &Labels, at: &Checker) {
    for key in annotations.keys() {
        at.check(key, annotation_key);
    }
    at.max_bytes(annotations.iter().map(|(key, value)| key.len() + value.len()).sum(), MAX_ANNOTATION_BYTES);
}

pub fn check_selector(selector: &LabelSelector, at: &Checker) {
    check_labels(&selector.match_labels, &at.field("matchLabels"));
    at.field("matchExpressions").each(&selector.match_expressions, check_requirement);
}

pub fn check_requirement(requirement: &LabelSelectorRequirement, at: &Checker) {
    check_operator(&requirement.operator, &requirement.values, at);
    at.field("key").check(&requirement.key, qualified_name);
    check_label_values(&requirement.values, at);
}

pub fn check_label_values(values: &[String], requirement: &Checker) {
    requirement.field("values").each(values, |value, at| {
        at.check(value, label_value);
    });
}

/// The `operator` of a requirement is a set operator, and its `values` suit it.
pub fn check_operator(operator: &str, values: &[String], requirement: &Checker) {
    let at = requirement.field("values");
    match operator {
        "In" | "NotIn" if values.is_empty() => at.missing(format_args!("the operator {operator} needs values")),
        "In" | "NotIn" => {}
        "Exists" | "DoesNotExist" => at.absent(values, format_args!("the operator {operator} takes no values")),
        _ => requirement.field("operator").invalid(operator, "not a valid selector operator"),
    }
}
