//! ResourceQuota.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::core::{ResourceQuota, ResourceQuotaSpec, ScopedResourceSelectorRequirement};

use crate::check::{Checker, Verdict, must};
use crate::rules::names::qualified_name;
use crate::rules::resources::{ResourceList, amount_of, is_standard_for_quotas, round_to_millis};
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

const OF_PODS: &[&str] = &["pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
const OPPOSITES: [[&str; 2]; 2] = [["BestEffort", "NotBestEffort"], ["Terminating", "NotTerminating"]];

impl Strategy for ResourceQuota {
    const PROFILE: Profile = Profile {
        delete_returns_object: true,
        columns: &[NAME, Column::text("Request"), Column::text("Limit"), AGE],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        [&mut self.spec.hard, &mut self.status.hard, &mut self.status.used].into_iter().for_each(round_to_millis);
    }

    fn validate(&self, at: &Checker) {
        check_spec(&self.spec, &at.field("spec"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("spec.scopes").immutable(&BTreeSet::from_iter(&self.spec.scopes), &old.spec.scopes.iter().collect());
        self.validate(at);
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        check_amounts(&self.status.hard, &at.field("status.hard"));
        check_amounts(&self.status.used, &at.field("status.used"));
    }

    fn row(&self, now: Time) -> Row {
        let cell = |of_limits: bool| {
            let bounds = self.status.hard.iter().filter(|(name, _)| name.starts_with("limits.") == of_limits);
            let used = |name| self.status.used.get(name).copied().unwrap_or_default();
            bounds.map(|(name, hard)| format!("{name}: {}/{hard}", used(name))).collect::<Vec<_>>().join(", ")
        };
        row![self.metadata.name, cell(false), cell(true), age(&self.metadata, now)]
    }
}

fn check_spec(spec: &ResourceQuotaSpec, at: &Checker) {
    check_amounts(&spec.hard, &at.field("hard"));
    for scope in &spec.scopes {
        at.field("scopes").check(scope, known_scope);
    }
    check_scopes(&spec.scopes.iter().map(String::as_str).collect(), &spec.hard, &at.field("scopes"));
    at.field("scopeSelector.matchExpressions").nested(&spec.scope_selector, |selector, at| {
        selector.match_expressions.iter().for_each(|requirement| check_requirement(requirement, at));
        check_scopes(&selector.match_expressions.iter().map(|it| it.scope_name.as_str()).collect(), &spec.hard, at);
    });
}

fn check_amounts(list: &ResourceList, at: &Checker) {
    for (name, amount) in list {
        at.key(name).check(name, quota_resource_name);
        at.key(name).check(amount, amount_of(name));
    }
}

fn quota_resource_name(name: &str) -> Verdict {
    qualified_name(name)?;
    must(name.contains('/') || is_standard_for_quotas(name), "must be a standard resource for quota or have a prefix")
}

/// The standard resources that a quota with this scope can count.
fn counted_in(scope: &str) -> Option<&'static [&'static str]> {
    match scope {
        "BestEffort" => Some(&["pods"]),
        "NotBestEffort" | "Terminating" | "NotTerminating" | "PriorityClass" | "CrossNamespacePodAffinity" => {
            Some(OF_PODS)
        }
        "VolumeAttributesClass" => Some(&["persistentvolumeclaims", "requests.storage"]),
        _ => None,
    }
}

fn known_scope(scope: &str) -> Verdict {
    must(counted_in(scope).is_some(), "unsupported scope")
}

fn check_scopes(scopes: &BTreeSet<&str>, hard: &ResourceList, at: &Checker) {
    for (scope, counted) in scopes.iter().filter_map(|scope| Some((scope, counted_in(scope)?))) {
        if let Some(name) = hard.keys().find(|name| is_standard_for_quotas(name) && !counted.contains(&name.as_str())) {
            at.invalid(scope, format_args!("unsupported scope applied to resource {name}"));
        }
    }
    for pair in OPPOSITES.iter().filter(|pair| pair.iter().all(|scope| scopes.contains(scope))) {
        at.invalid(pair.as_slice(), "conflicting scopes");
    }
}

fn check_requirement(requirement: &ScopedResourceSelectorRequirement, at: &Checker) {
    let ScopedResourceSelectorRequirement { scope_name: scope, operator, values } = requirement;
    let names_a_class = matches!(scope.as_str(), "PriorityClass" | "VolumeAttributesClass");
    if at.field("scopeName").check(scope, known_scope) && !names_a_class && operator != "Exists" {
        at.field("operator").invalid(operator, format_args!("must be 'Exists' when the scope is {scope}"));
    }
    match (operator.as_str(), values.is_empty()) {
        ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
        ("In" | "NotIn", true) => at.field("values").missing(format_args!("the operator {operator} needs values")),
        ("Exists" | "DoesNotExist", false) => at.field("values").invalid(values, "the operator takes no values"),
        _ => at.field("operator").invalid(operator, "not a valid selector operator"),
    }
}
