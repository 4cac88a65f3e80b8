//! Role and ClusterRole.

use coracle_api::rbac::{AggregationRule, ClusterRole, PolicyRule, Role};

use super::{PROFILE, Scope};
use crate::check::{Checker, Omitted};
use crate::rules::labels::check_selector;
use crate::strategy::{Profile, Strategy};

impl Strategy for Role {
    const PROFILE: Profile = PROFILE;

    fn validate(&self, at: &Checker) {
        at.field("rules").each(&self.rules, |rule, at| check_rule(rule, Scope::Namespace, at));
    }
}

impl Strategy for ClusterRole {
    const PROFILE: Profile = PROFILE;

    fn validate(&self, at: &Checker) {
        at.field("rules").each(&self.rules, |rule, at| check_rule(rule, Scope::Cluster, at));
        at.field("aggregationRule").nested(&self.aggregation_rule, check_aggregation);
    }
}

fn check_rule(rule: &PolicyRule, scope: Scope, at: &Checker) {
    at.field("verbs").present(&rule.verbs);
    let urls = &rule.non_resource_urls;
    if urls.is_empty() {
        at.field("apiGroups").present(&rule.api_groups);
        at.field("resources").present(&rule.resources);
    } else if scope == Scope::Namespace {
        at.field("nonResourceURLs").invalid(urls, "only a ClusterRole can grant URLs");
    } else if [&rule.api_groups, &rule.resources, &rule.resource_names].iter().any(|list| !list.is_empty()) {
        at.field("nonResourceURLs").invalid(urls, "a rule is either for resources or for URLs");
    }
}

fn check_aggregation(rule: &AggregationRule, at: &Checker) {
    let at = at.field("clusterRoleSelectors");
    at.present(&rule.cluster_role_selectors);
    at.each(&rule.cluster_role_selectors, |selector, at| {
        if !at.passes(|| check_selector(selector, at)) {
            at.invalid(Omitted, "invalid label selector");
        }
    });
}
