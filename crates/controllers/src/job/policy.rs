//! A Job's own rules for what a failed pod means and for when it has succeeded.

use coracle_api::Object;
use coracle_api::batch::{JobSpec, PodFailurePolicyRule, SuccessPolicyRule};
use coracle_api::core::Pod;
use coracle_kinds::batch::Indexes;

#[derive(Debug, PartialEq, Eq)]
pub enum Consequence {
    Count,
    Ignore,
    FailIndex,
    /// With the message that says why.
    FailJob(String),
}

/// What the first rule that matches a failed pod asks for.
pub fn consequence(spec: &JobSpec, pod: &Object) -> Consequence {
    let first_match = || {
        let (rules, pod) = (&spec.pod_failure_policy.as_ref()?.rules, pod.decode().ok()?);
        let (at, cause) = rules.iter().enumerate().find_map(|(at, rule)| Some((at, cause(rule, &pod)?)))?;
        Some(match rules[at].action.as_str() {
            "Ignore" => Consequence::Ignore,
            "FailIndex" => Consequence::FailIndex,
            "FailJob" => Consequence::FailJob(format!("{cause} matching FailJob rule at index {at}")),
            _ => Consequence::Count,
        })
    };
    first_match().unwrap_or(Consequence::Count)
}

/// What about the pod matches the rule.
fn cause(rule: &PodFailurePolicyRule, Pod { metadata, status, .. }: &Pod) -> Option<String> {
    let pod = format!("{}/{}", metadata.namespace, metadata.name);
    let Some(codes) = &rule.on_exit_codes else {
        let holds = |r#type, value| status.conditions.iter().any(|it| it.r#type == r#type && it.status == value);
        let pattern = rule.on_pod_conditions.iter().find(|it| holds(it.r#type.as_str(), it.status.as_str()))?;
        return Some(format!("Pod {pod} has condition {}", pattern.r#type));
    };
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
    let (container, code) = containers
        .filter(|it| codes.container_name.as_ref().is_none_or(|name| *name == it.name))
        .filter_map(|it| Some((&it.name, it.state.terminated.as_ref()?.exit_code)))
        .find(|(_, code)| *code != 0 && codes.values.contains(code) == (codes.operator == "In"))?;
    Some(format!("Container {container} for pod {pod} failed with exit code {code}"))
}

/// The position of the first success rule that these indexes satisfy.
pub fn satisfied_rule(spec: &JobSpec, succeeded: &Indexes) -> Option<usize> {
    let is_satisfied = |rule: &SuccessPolicyRule| {
        let enough = rule.succeeded_count.map(i64::from);
        let Some(listed) = &rule.succeeded_indexes else { return enough.is_some_and(|it| succeeded.count() >= it) };
        let listed = Indexes::below(listed, spec.completions.unwrap_or(0));
        listed.count() > 0 && listed.shared_with(succeeded) >= enough.unwrap_or(i64::MAX).min(listed.count())
    };
    spec.success_policy.as_ref().filter(|_| succeeded.count() > 0)?.rules.iter().position(is_satisfied)
}
