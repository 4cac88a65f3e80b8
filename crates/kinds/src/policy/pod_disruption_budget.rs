//! PodDisruptionBudget.

use coracle_api::policy::PodDisruptionBudget;
use coracle_api::{IntOrString, Time};

use crate::check::{Checker, Omitted};
use crate::rules::conditions::check_conditions;
use crate::rules::labels::check_selector;
use crate::rules::metadata::NameRule;
use crate::rules::numbers::{count_or_share, non_negative};
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

/// The key with which this version shows a selector that was empty in `v1beta1`, where that matched no pod.
const MATCH_NONE_KEY: &str = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";

impl Strategy for PodDisruptionBudget {
    const PROFILE: Profile = Profile {
        names: NameRule::PathSegment,
        prefixed_finalizers: false,
        counts_generations: true,
        unconditional_update: false,
        columns: &[
            NAME,
            Column::text("Min Available"),
            Column::text("Max Unavailable"),
            Column::integer("Allowed Disruptions"),
            AGE,
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    /// The mark of an empty selector goes once the selector says anything else.
    fn set_defaults(&mut self) {
        let Some(selector) = &mut self.spec.selector else { return };
        let is_only_mark = selector.match_labels.is_empty()
            && matches!(&selector.match_expressions[..], [only] if only.operator == "Exists" && only.values.is_empty());
        selector.match_expressions.retain(|requirement| is_only_mark || requirement.key != MATCH_NONE_KEY);
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        if spec.min_available.is_some() && spec.max_unavailable.is_some() {
            at.invalid(Omitted, "minAvailable and maxUnavailable cannot be both set");
        }
        at.field("minAvailable").check(&spec.min_available, count_or_share);
        at.field("maxUnavailable").check(&spec.max_unavailable, count_or_share);
        at.field("selector").nested(&spec.selector, check_selector);
        at.field("unhealthyPodEvictionPolicy")
            .one_of(&spec.unhealthy_pod_eviction_policy, &["AlwaysAllow", "IfHealthyBudget"]);
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        let (status, at) = (&self.status, at.field("status"));
        check_conditions(&status.conditions, &at.field("conditions"));
        at.field("disruptionsAllowed").check(status.disruptions_allowed, non_negative);
        at.field("currentHealthy").check(status.current_healthy, non_negative);
        at.field("desiredHealthy").check(status.desired_healthy, non_negative);
        at.field("expectedPods").check(status.expected_pods, non_negative);
    }

    fn row(&self, now: Time) -> Row {
        let cell = |bound: &Option<IntOrString>| bound.as_ref().map_or_else(|| "N/A".into(), IntOrString::to_string);
        let Self { metadata, spec, status } = self;
        let (least, most) = (cell(&spec.min_available), cell(&spec.max_unavailable));
        row![metadata.name, least, most, status.disruptions_allowed, age(metadata, now)]
    }
}
