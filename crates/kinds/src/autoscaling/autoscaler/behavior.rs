//! How fast an autoscaler may scale up and down.

use coracle_api::autoscaling::{HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerBehavior as Behavior};

use crate::check::Checker;
use crate::rules::numbers::{between, positive};

/// The window for scaling down has no default here, since it is a setting of the controller.
pub fn default_behavior(behavior: &mut Behavior) {
    let up = behavior.scale_up.get_or_insert_default();
    up.stabilization_window_seconds.get_or_insert(0);
    default_rules(up, &[("Pods", 4), ("Percent", 100)]);
    default_rules(behavior.scale_down.get_or_insert_default(), &[("Percent", 100)]);
}

fn default_rules(rules: &mut HPAScalingRules, policies: &[(&str, i32)]) {
    rules.select_policy.get_or_insert_with(|| "Max".into());
    if rules.policies.is_empty() {
        let policy = |&(unit, value): &(&str, i32)| HPAScalingPolicy { r#type: unit.into(), value, period_seconds: 15 };
        rules.policies = policies.iter().map(policy).collect();
    }
}

pub fn drop_tolerances(behavior: &mut Behavior) {
    for rules in [&mut behavior.scale_up, &mut behavior.scale_down].into_iter().flatten() {
        rules.tolerance = None;
    }
}

pub fn check_behavior(behavior: &Behavior, at: &Checker) {
    at.field("scaleUp").nested(&behavior.scale_up, check_rules);
    at.field("scaleDown").nested(&behavior.scale_down, check_rules);
}

fn check_rules(rules: &HPAScalingRules, at: &Checker) {
    at.field("stabilizationWindowSeconds").check(rules.stabilization_window_seconds, between(0, 3600));
    at.field("selectPolicy").one_of(&rules.select_policy, &["Disabled", "Max", "Min"]);
    at.field("policies").present(&rules.policies);
    at.field("policies").each(&rules.policies, |policy, at| {
        at.field("type").one_of(&policy.r#type, &["Percent", "Pods"]);
        at.field("value").check(policy.value, positive);
        at.field("periodSeconds").check(policy.period_seconds, between(1, 1800));
    });
}
