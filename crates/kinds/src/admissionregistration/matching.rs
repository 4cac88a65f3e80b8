//! Which requests a webhook or a policy sees.

use std::collections::BTreeSet;

use coracle_api::admissionregistration::{MatchResources, NamedRuleWithOperations, RuleWithOperations};

use crate::check::Checker;
use crate::rules::labels::check_selector;
use crate::rules::names::path_segment;
use crate::rules::wildcards::{ALL, check_items_or_all};

pub const MATCH_POLICIES: &[&str] = &["Equivalent", "Exact"];

pub fn default_scope(rule: &mut RuleWithOperations) {
    rule.rule.scope.get_or_insert_with(|| ALL.into());
}

pub fn default_match(matching: &mut MatchResources) {
    matching.match_policy.get_or_insert_with(|| "Equivalent".into());
    matching.namespace_selector.get_or_insert_default();
    matching.object_selector.get_or_insert_default();
    for named in matching.resource_rules.iter_mut().chain(&mut matching.exclude_resource_rules) {
        default_scope(&mut named.rule_with_operations);
    }
}

pub fn check_match(matching: &MatchResources, at: &Checker) {
    at.field("matchPolicy").one_of(&matching.match_policy, MATCH_POLICIES);
    at.field("namespaceSelector").nested(&matching.namespace_selector, check_selector);
    at.field("objectSelector").nested(&matching.object_selector, check_selector);
    at.field("resourceRules").each(&matching.resource_rules, check_named_rule);
    at.field("excludeResourceRules").each(&matching.exclude_resource_rules, check_named_rule);
}

fn check_named_rule(rule: &NamedRuleWithOperations, at: &Checker) {
    let mut names = BTreeSet::new();
    at.field("resourceNames").each(&rule.resource_names, |name, at| {
        at.check(name, path_segment);
        at.unique(&mut names, name);
    });
    check_rule(&rule.rule_with_operations, at);
}

pub fn check_rule(RuleWithOperations { operations, rule }: &RuleWithOperations, at: &Checker) {
    check_items_or_all(operations, &at.field("operations"));
    at.field("operations").each(operations, |operation, at| {
        at.one_of(operation, &[ALL, "CONNECT", "CREATE", "DELETE", "UPDATE"]);
    });
    check_items_or_all(&rule.api_groups, &at.field("apiGroups"));
    check_items_or_all(&rule.api_versions, &at.field("apiVersions"));
    at.field("apiVersions").each(&rule.api_versions, |version, at| {
        at.present(version);
    });
    check_resources(&rule.resources, &at.field("resources"));
    at.field("scope").one_of(&rule.scope, &[ALL, "Cluster", "Namespaced"]);
}

/// No item follows a wildcard that covers it. Upstream accepts the other order, and so manifests have it.
fn check_resources(resources: &[String], at: &Checker) {
    at.present(resources);
    let mut earlier = BTreeSet::new();
    at.each(resources, |item, at| {
        at.present(item);
        let Some((resource, subresource)) = item.split_once('/') else { return };
        if earlier.contains(&(resource, ALL)) || earlier.contains(&(ALL, subresource)) {
            at.invalid(item, "is covered by an earlier wildcard");
        }
        earlier.insert((resource, subresource));
    });
    if resources.len() > 1 && earlier.contains(&(ALL, ALL)) {
        at.invalid(resources, "may hold nothing else beside '*/*'");
    }
    let mut plain = resources.iter().filter(|item| !item.is_empty() && !item.contains('/'));
    if plain.next_back().is_some_and(|last| last != ALL) && plain.any(|item| item == ALL) {
        at.invalid(resources, "may hold only subresources beside '*'");
    }
}
