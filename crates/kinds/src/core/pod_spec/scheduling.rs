//! Where a pod may run: node selectors, affinity, tolerations and topology spread.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::{
    Affinity, NodeAffinity, PodAffinityTerm, PodSpec, Toleration, TopologySpreadConstraint, WeightedPodAffinityTerm,
};
use coracle_api::meta::{LabelSelector, LabelSelectorRequirement};

use crate::check::{Checker, must};
use crate::rules::labels::{Labels, check_labels, check_selector};
use crate::rules::names::{MAX_LABEL, clipped, dns_label, dns_subdomain, label_value, qualified_name};
use crate::rules::node_selector::{check_node_selector, check_preferred_term};
use crate::rules::numbers::{between, positive};

pub(crate) const TAINT_EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The name of a field of [`Affinity`], with its required and its preferred terms.
type Terms<'a> = (&'static str, &'a [PodAffinityTerm], &'a [WeightedPodAffinityTerm]);

pub(super) fn pod_terms(affinity: &Affinity) -> impl Iterator<Item = Terms<'_>> {
    macro_rules! terms {
        ($name:literal, $field:expr) => {
            $field.as_ref().map(|it| {
                let required = it.required_during_scheduling_ignored_during_execution.as_slice();
                ($name, required, it.preferred_during_scheduling_ignored_during_execution.as_slice())
            })
        };
    }
    terms!("podAffinity", affinity.pod_affinity)
        .into_iter()
        .chain(terms!("podAntiAffinity", affinity.pod_anti_affinity))
}

pub(in crate::core) fn for_each_affinity_term(affinity: &mut Affinity, mut change: impl FnMut(&mut PodAffinityTerm)) {
    macro_rules! visit {
        ($field:expr) => {
            if let Some(it) = &mut $field {
                let preferred = it.preferred_during_scheduling_ignored_during_execution.iter_mut();
                preferred.for_each(|weighted| change(&mut weighted.pod_affinity_term));
                it.required_during_scheduling_ignored_during_execution.iter_mut().for_each(&mut change);
            }
        };
    }
    visit!(affinity.pod_affinity);
    visit!(affinity.pod_anti_affinity);
}

/// Narrows a selector by the values that the pod's own `labels` have for `keys`.
pub(in crate::core) fn require_own_labels(
    selector: &mut Option<Box<LabelSelector>>,
    operator: &str,
    keys: &[String],
    labels: &Labels,
) {
    let Some(selector) = selector else { return };
    selector.match_expressions.extend(keys.iter().filter_map(|key| {
        Some(LabelSelectorRequirement {
            // Labels are not validated yet, and each key copies its value.
            values: vec![clipped(labels.get(key)?, MAX_LABEL).into()],
            key: key.clone(),
            operator: operator.into(),
        })
    }));
}

pub(super) fn check_placement(spec: &PodSpec, at: &Checker) {
    check_labels(&spec.node_selector, &at.field("nodeSelector"));
    at.field("nodeName").optional(&spec.node_name, dns_subdomain);
    at.field("priorityClassName").optional(&spec.priority_class_name, dns_subdomain);
    if spec.preemption_policy.is_some() {
        at.field("preemptionPolicy").required_one_of(&spec.preemption_policy, &["PreemptLowerPriority", "Never"]);
    }
    at.field("affinity").nested(&spec.affinity, check_affinity);
    check_tolerations(&spec.tolerations, &at.field("tolerations"));
    check_spread(&spec.topology_spread_constraints, &at.field("topologySpreadConstraints"));
}

fn check_affinity(affinity: &Affinity, at: &Checker) {
    at.field("nodeAffinity").nested(&affinity.node_affinity, check_node_affinity);
    for (field, required, preferred) in pod_terms(affinity) {
        at.field(field).field(REQUIRED).each(required, check_pod_term);
        at.field(field).field(PREFERRED).each(preferred, |weighted, at| {
            at.field("weight").check(weighted.weight, between(1, 100));
            check_pod_term(&weighted.pod_affinity_term, &at.field("podAffinityTerm"));
        });
    }
}

fn check_node_affinity(affinity: &NodeAffinity, at: &Checker) {
    at.field(REQUIRED).nested(&affinity.required_during_scheduling_ignored_during_execution, check_node_selector);
    at.field(PREFERRED).each(&affinity.preferred_during_scheduling_ignored_during_execution, |term, at| {
        at.field("weight").check(term.weight, between(1, 100));
        check_preferred_term(&term.preference, &at.field("preference"));
    });
}

fn check_pod_term(term: &PodAffinityTerm, at: &Checker) {
    at.field("labelSelector").nested(&term.label_selector, check_selector);
    at.field("namespaceSelector").nested(&term.namespace_selector, check_selector);
    for namespace in &term.namespaces {
        at.field("namespace").check(namespace, dns_label);
    }
    at.field("topologyKey").present(&term.topology_key);
    at.field("topologyKey").check(&term.topology_key, qualified_name);
    check_label_keys(&term.match_label_keys, &term.mismatch_label_keys, term.label_selector.as_deref(), at);
}

fn check_label_keys(matching: &[String], differing: &[String], selector: Option<&LabelSelector>, at: &Checker) {
    for (field, keys) in [("matchLabelKeys", matching), ("mismatchLabelKeys", differing)] {
        match selector {
            None => at.field(field).absent(keys, "must not be specified when labelSelector is not set"),
            Some(_) => at.field(field).each(keys, |key, at| _ = at.check(key, qualified_name)),
        }
    }
    if matching.is_empty() {
        return;
    }
    let differing: BTreeSet<_> = differing.iter().collect();
    at.field("matchLabelKeys").each(matching, |key, at| {
        at.check(key, |_| must(!differing.contains(key), "exists in both matchLabelKeys and mismatchLabelKeys"));
    });
    // A created pod has each of these keys in its selector once, from `require_own_labels`. Twice is a clash.
    let Some(selector) = selector else { return };
    let places: BTreeMap<_, _> = matching.iter().zip(0..).collect();
    let mut selected: BTreeSet<_> = selector.match_labels.keys().collect();
    for key in selector.match_expressions.iter().map(|requirement| &requirement.key) {
        if let (false, Some(place)) = (selected.insert(key), places.get(key)) {
            at.index(*place).invalid(key, "exists in both matchLabelKeys and labelSelector");
        }
    }
}

fn check_spread(constraints: &[TopologySpreadConstraint], at: &Checker) {
    fn purpose(constraint: &TopologySpreadConstraint) -> (&str, &str) {
        (&constraint.topology_key, &constraint.when_unsatisfiable)
    }
    let last: BTreeMap<_, _> = constraints.iter().map(purpose).zip(0..).collect();
    at.each(constraints.iter().zip(0..), |(constraint, place), at| {
        let (key, action) = purpose(constraint);
        at.field("maxSkew").check(constraint.max_skew, positive);
        at.field("topologyKey").present(key);
        at.field("whenUnsatisfiable").one_of(action, &["DoNotSchedule", "ScheduleAnyway"]);
        if last.get(&(key, action)) != Some(&place) {
            at.field("{topologyKey, whenUnsatisfiable}").duplicate(format!("{{{key}, {action}}}"));
        }
        at.field("minDomains").check(constraint.min_domains, |domains| {
            positive(domains)?;
            must(action == "DoNotSchedule", "needs whenUnsatisfiable to be DoNotSchedule")
        });
        at.field("nodeAffinityPolicy").one_of(&constraint.node_affinity_policy, &["Honor", "Ignore"]);
        at.field("nodeTaintsPolicy").one_of(&constraint.node_taints_policy, &["Honor", "Ignore"]);
        at.field("labelSelector").nested(&constraint.label_selector, check_selector);
        check_label_keys(&constraint.match_label_keys, &[], constraint.label_selector.as_deref(), at);
    });
}

pub(crate) fn check_tolerations(tolerations: &[Toleration], at: &Checker) {
    at.each(tolerations, |Toleration { key, operator, value, effect, toleration_seconds }, at| {
        at.field("key").optional(key, qualified_name);
        let at_operator = at.field("operator");
        if key.is_empty() && operator != "Exists" {
            at_operator.invalid(operator, "must be Exists when `key` is empty, which matches every taint");
        }
        match operator.as_str() {
            "" | "Equal" => _ = at_operator.check(value, label_value),
            "Exists" => {
                _ = at_operator.optional(value, |_| must(false, "value must be empty when `operator` is Exists"))
            }
            _ => at_operator.unsupported(operator, &["Equal", "Exists"]),
        }
        if toleration_seconds.is_some() && effect != "NoExecute" {
            at.field("effect").invalid(effect, "must be NoExecute when `tolerationSeconds` is set");
        }
        if !effect.is_empty() {
            at.field("effect").one_of(effect, TAINT_EFFECTS);
        }
    });
}
