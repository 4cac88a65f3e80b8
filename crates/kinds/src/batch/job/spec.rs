//! The spec of a Job, which is the template of a CronJob too.

use std::collections::BTreeSet;

use coracle_api::batch::{JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule, SuccessPolicyRule};

use super::indexes::Indexes;
use crate::check::{Checker, Omitted, must};
use crate::core::pod_spec::{check_template, default_template, fill, warn_of_pod};
use crate::rules::conditions::CONDITION_STATUSES;
use crate::rules::names::{domain_prefixed_path, qualified_name};
use crate::rules::numbers::{between, non_negative};

/// A status lists indexes as text. These bounds keep it from outgrowing an object.
const MANY_INDEXES: i32 = 100_000;
const FEW_INDEXES: i32 = 10_000;
const MAX_RULES: usize = 20;

pub(super) fn is_indexed(spec: &JobSpec) -> bool {
    spec.completion_mode.as_deref() == Some("Indexed")
}

/// The defaults that apply in a CronJob as well.
pub(in crate::batch) fn default_nested(spec: &mut JobSpec) {
    let rules = spec.pod_failure_policy.iter_mut().flat_map(|policy| &mut policy.rules);
    rules.flat_map(|rule| &mut rule.on_pod_conditions).for_each(|pattern| fill(&mut pattern.status, "True"));
    default_template(&mut spec.template);
}

pub(in crate::batch) fn check(spec: &JobSpec, at: &Checker) {
    at.field("parallelism").check(spec.parallelism, non_negative);
    at.field("completions").check(spec.completions, non_negative);
    at.field("activeDeadlineSeconds").check(spec.active_deadline_seconds, non_negative);
    at.field("backoffLimit").check(spec.backoff_limit, non_negative);
    at.field("ttlSecondsAfterFinished").check(spec.ttl_seconds_after_finished, non_negative);
    if let Some(controller) = &spec.managed_by {
        at.field("managedBy").required(controller, domain_prefixed_path);
        at.field("managedBy").max_bytes(controller.len(), 63);
    }
    check_indexing(spec, at);
    at.field("successPolicy").nested(&spec.success_policy, |policy, at| {
        if !is_indexed(spec) {
            return at.invalid(Omitted, "requires indexed completion mode");
        }
        let at = at.field("rules");
        at.present(&policy.rules);
        at.max_items(policy.rules.len(), MAX_RULES);
        at.each(&policy.rules, |rule, at| check_success_rule(rule, spec.completions.unwrap_or(i32::MAX), at));
    });
    at.field("podFailurePolicy").nested(&spec.pod_failure_policy, |policy, at| {
        let pod = &spec.template.spec;
        let containers = pod.containers.iter().chain(&pod.init_containers).map(|it| it.name.as_str()).collect();
        at.field("rules").max_items(policy.rules.len(), MAX_RULES);
        at.field("rules").each(&policy.rules, |rule, at| check_failure_rule(rule, spec, &containers, at));
    });
    check_template(&spec.template, &at.field("template"));
    check_restarts(spec, at);
}

fn check_indexing(spec: &JobSpec, at: &Checker) {
    let (per_index, max_failed) = (at.field("backoffLimitPerIndex"), at.field("maxFailedIndexes"));
    per_index.check(spec.backoff_limit_per_index, non_negative);
    max_failed.check(spec.max_failed_indexes, non_negative);
    if spec.max_failed_indexes.is_some() && spec.backoff_limit_per_index.is_none() {
        per_index.missing("when maxFailedIndexes is specified");
    }
    if !at.field("completionMode").one_of(&spec.completion_mode, &["NonIndexed", "Indexed"]) {
        return;
    }
    if !is_indexed(spec) {
        per_index.check(spec.backoff_limit_per_index, |_| must(false, "requires indexed completion mode"));
        max_failed.check(spec.max_failed_indexes, |_| must(false, "requires indexed completion mode"));
        return;
    }
    if spec.completions.is_none() {
        at.field("completions").missing("when completion mode is Indexed");
    }
    let is_huge = spec.completions > Some(MANY_INDEXES) && spec.backoff_limit_per_index.is_some();
    let most = if is_huge { FEW_INDEXES } else { MANY_INDEXES };
    at.field("parallelism").check(spec.parallelism, between(0, most.into()));
    max_failed.check(spec.max_failed_indexes, between(0, spec.completions.unwrap_or(most).min(most).into()));
    if is_huge && spec.max_failed_indexes.is_none() {
        max_failed.missing(format_args!("when completions is above {MANY_INDEXES}"));
    }
}

fn check_restarts(spec: &JobSpec, at: &Checker) {
    let judges_failures = spec.pod_failure_policy.is_some();
    let replacements: &[&str] = if judges_failures { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
    at.field("podReplacementPolicy").one_of(&spec.pod_replacement_policy, replacements);
    let at = at.field("template.spec.restartPolicy");
    match spec.template.spec.restart_policy.as_str() {
        // This is the default, so it was most likely left out.
        "Always" => at.missing(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if judges_failures => at.invalid("OnFailure", "must be Never when there is a podFailurePolicy"),
        policy => _ = at.one_of(policy, &["OnFailure", "Never"]),
    }
}

fn check_success_rule(rule: &SuccessPolicyRule, completions: i32, at: &Checker) {
    if rule.succeeded_count.is_none() && rule.succeeded_indexes.is_none() {
        at.missing("must have succeededCount or succeededIndexes");
    }
    let mut candidates = i64::from(completions);
    if let Some(text) = &rule.succeeded_indexes {
        let indexes = Indexes::parse(text, completions);
        candidates = indexes.as_ref().map_or(0, Indexes::count);
        at.field("succeededIndexes").max_bytes(text.len(), 64 * 1024);
        at.field("succeededIndexes").check(text, |_| indexes.map(drop));
    }
    at.field("succeededCount").check(rule.succeeded_count, between(0, candidates));
}

fn check_failure_rule(rule: &PodFailurePolicyRule, spec: &JobSpec, containers: &BTreeSet<&str>, at: &Checker) {
    at.field("action").required_one_of(&rule.action, &["Count", "FailIndex", "FailJob", "Ignore"]);
    if rule.action == "FailIndex" && spec.backoff_limit_per_index.is_none() {
        at.field("action").invalid(&rule.action, "requires backoffLimitPerIndex");
    }
    if rule.on_exit_codes.is_some() != rule.on_pod_conditions.is_empty() {
        at.invalid(Omitted, "must have exactly one of onExitCodes and onPodConditions");
    }
    at.field("onExitCodes").nested(&rule.on_exit_codes, |codes, at| check_exit_codes(codes, containers, at));
    at.field("onPodConditions").max_items(rule.on_pod_conditions.len(), MAX_RULES);
    at.field("onPodConditions").each(&rule.on_pod_conditions, |pattern, at| {
        at.field("type").check(&pattern.r#type, qualified_name);
        at.field("status").one_of(&pattern.status, CONDITION_STATUSES);
    });
}

fn check_exit_codes(codes: &PodFailurePolicyOnExitCodesRequirement, containers: &BTreeSet<&str>, at: &Checker) {
    at.field("operator").required_one_of(&codes.operator, &["In", "NotIn"]);
    at.field("containerName")
        .check(&codes.container_name, |name| must(containers.contains(name), "is not in the template"));
    let at = at.field("values");
    if codes.values.is_empty() || !codes.values.is_sorted() {
        at.invalid(&codes.values, "must have at least one value, and be in order");
    }
    at.max_items(codes.values.len(), 255);
    let mut seen = BTreeSet::new();
    at.each(&codes.values, |code, at| {
        at.check(*code, |code| must(code != 0 || codes.operator != "In", "must not be 0 for the In operator"));
        at.unique(&mut seen, *code);
    });
}

pub(in crate::batch) fn warn(spec: &JobSpec, at: &Checker) {
    if is_indexed(spec) && spec.completions > Some(MANY_INDEXES) && spec.parallelism > Some(FEW_INDEXES) {
        at.warn("with so many completions in parallel, completedIndexes may outgrow the status if many indexes fail");
    }
    warn_of_pod(&spec.template.metadata, &spec.template.spec, &at.field("template"));
}
