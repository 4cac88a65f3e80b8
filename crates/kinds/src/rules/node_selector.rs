//! Selectors over nodes, which pods, volumes and devices use.

use coracle_api::core::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};

use super::labels::{check_label_values, check_operator};
use super::names::{dns_subdomain, qualified_name};
use crate::check::{Checker, must};

pub fn check_node_selector(selector: &NodeSelector, at: &Checker) {
    let at = at.field("nodeSelectorTerms");
    at.present(&selector.node_selector_terms);
    at.each(&selector.node_selector_terms, |term, at| {
        check_preferred_term(term, at);
        at.field("matchExpressions").each(&term.match_expressions, |each, at| check_label_values(&each.values, at));
    });
}

/// A term that is only a preference may name values that no label can have.
pub fn check_preferred_term(term: &NodeSelectorTerm, at: &Checker) {
    at.field("matchExpressions").each(&term.match_expressions, check_label_requirement);
    at.field("matchFields").each(&term.match_fields, check_field_requirement);
}

fn check_label_requirement(requirement: &NodeSelectorRequirement, at: &Checker) {
    match requirement.operator.as_str() {
        "Gt" | "Lt" => check_single_value(requirement, at),
        operator => check_operator(operator, &requirement.values, at),
    }
    at.field("key").check(&requirement.key, qualified_name);
}

fn check_field_requirement(requirement: &NodeSelectorRequirement, at: &Checker) {
    if at.field("operator").check(&requirement.operator, |op| must(matches!(op, "In" | "NotIn"), "must be In or NotIn"))
    {
        check_single_value(requirement, at);
    }
    if at.field("key").check(&requirement.key, |key| must(key == "metadata.name", "must be metadata.name")) {
        at.field("values").each(&requirement.values, |name, at| {
            at.check(name, dns_subdomain);
        });
    }
}

fn check_single_value(requirement: &NodeSelectorRequirement, at: &Checker) {
    if requirement.values.len() != 1 {
        at.field("values").missing(format_args!("the operator {} needs exactly one value", requirement.operator));
    }
}

/// Warns of a node label that nodes no longer carry.
pub fn warn_of_deprecated_label(key: &str, at: &Checker) {
    let advice = match key {
        "beta.kubernetes.io/arch" => r#"deprecated since v1.14; use "kubernetes.io/arch" instead"#,
        "beta.kubernetes.io/os" => r#"deprecated since v1.14; use "kubernetes.io/os" instead"#,
        "beta.kubernetes.io/instance-type" => {
            r#"deprecated since v1.17; use "node.kubernetes.io/instance-type" instead"#
        }
        "failure-domain.beta.kubernetes.io/region" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/region" instead"#
        }
        "failure-domain.beta.kubernetes.io/zone" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/zone" instead"#
        }
        "node-role.kubernetes.io/master" => r#"deprecated; use "node-role.kubernetes.io/control-plane" instead"#,
        "app.kubernetes.io/created-by" => "deprecated since v1.9",
        "scheduler.alpha.kubernetes.io/preferAvoidPods" => "deprecated since v1.22; use taints instead",
        _ => return,
    };
    at.warn(format_args!("{key} is {advice}"));
}

pub fn warn_of_term(term: &NodeSelectorTerm, at: &Checker) {
    at.field("matchExpressions").each(&term.match_expressions, |requirement, at| {
        warn_of_deprecated_label(&requirement.key, &at.field("key"));
        at.field("values").each(&requirement.values, |value, at| {
            if let Err(rule) = super::names::label_value(value) {
                at.warn(format_args!("{value:?} matches no node, since a label {rule}"));
            }
        });
    });
}
