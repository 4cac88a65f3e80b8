//! HorizontalPodAutoscaler. Version 2 is stored, and version 1 is a view of it.

mod annotations;
mod behavior;
mod metrics;
mod table;
mod v1;

use coracle_api::Time;
use coracle_api::autoscaling::{CrossVersionObjectReference, HorizontalPodAutoscaler};

use self::behavior::{check_behavior, default_behavior, drop_tolerances};
use self::metrics::{check_metric, default_metrics};
use crate::check::{Checker, must};
use crate::rules::api_version::group_and_version;
use crate::rules::names::path_segment;
use crate::rules::numbers::{non_negative, positive};
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::Row;

impl Strategy for HorizontalPodAutoscaler {
    const PROFILE: Profile = Profile {
        never_empty: &["spec.behavior.scaleUp.policies", "spec.behavior.scaleDown.policies"],
        columns: table::COLUMNS,
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        annotations::remove(&mut self.metadata.annotations);
        self.spec.min_replicas.get_or_insert(1);
        default_metrics(&mut self.spec.metrics);
        self.spec.behavior.as_deref_mut().into_iter().for_each(default_behavior);
    }

    fn drop_disabled(&mut self) {
        self.spec.behavior.as_deref_mut().into_iter().for_each(drop_tolerances);
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("minReplicas").check(spec.min_replicas, positive);
        at.field("maxReplicas").check(spec.max_replicas, |most| {
            positive(most)?;
            must(Some(spec.max_replicas) >= spec.min_replicas, "must be greater than or equal to minReplicas")
        });
        check_scale_target(&spec.scale_target_ref, &at.field("scaleTargetRef"));
        at.field("metrics").each(&spec.metrics, check_metric);
        let needs_pods = !spec.metrics.iter().any(|metric| matches!(&*metric.r#type, "Object" | "External"));
        at.field("metrics").forbid_if(
            spec.min_replicas == Some(0) && needs_pods,
            "scaling to zero needs an Object or External metric",
        );
        at.field("behavior").nested(&spec.behavior, check_behavior);
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        at.field("status.currentReplicas").check(self.status.current_replicas, non_negative);
        at.field("status.desiredReplicas").check(self.status.desired_replicas, non_negative);
    }

    fn row(&self, now: Time) -> Row {
        table::autoscaler_row(self, now)
    }
}

fn check_scale_target(target: &CrossVersionObjectReference, at: &Checker) {
    check_reference(target, at);
    // No other kind of the core group can be scaled.
    if target.kind != "ReplicationController" && matches!(group_and_version(&target.api_version), Ok(("", _))) {
        at.field("apiVersion").invalid(&target.api_version, "apiVersion must specify API group");
    }
}

fn check_reference(reference: &CrossVersionObjectReference, at: &Checker) {
    at.field("kind").required(&reference.kind, path_segment);
    at.field("name").required(&reference.name, path_segment);
    at.field("apiVersion").check(&reference.api_version, |text| Ok(group_and_version(text).map(drop)?));
}
