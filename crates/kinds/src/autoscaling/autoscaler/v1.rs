//! Version 1, which has fields only for CPU. Every rule is applied to the stored form, whose fields the causes name.

use std::mem;

use coracle_api::autoscaling::{self as v2, MetricSpec, MetricStatus, MetricValueStatus, ResourceMetricStatus};
use coracle_api::autoscaling_v1::{
    CrossVersionObjectReference, HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec, HorizontalPodAutoscalerStatus,
};
use coracle_api::{Object, Time};

use super::annotations;
use super::metrics::{CPU, RESOURCE, cpu_metric, default_metrics};
use crate::check::Checker;
use crate::strategy::{Profile, Strategy, View};
use crate::table::Row;

type Stored = v2::HorizontalPodAutoscaler;

fn stored(view: &HorizontalPodAutoscaler) -> Stored {
    view.clone().into_stored()
}

fn change_stored(view: &mut HorizontalPodAutoscaler, change: impl FnOnce(&mut Stored)) {
    let mut stored = mem::take(view).into_stored();
    change(&mut stored);
    *view = HorizontalPodAutoscaler::from_stored(stored);
}

impl Strategy for HorizontalPodAutoscaler {
    const PROFILE: Profile = Stored::PROFILE;

    /// A behavior gets its defaults only once it has been found valid without them.
    fn set_defaults(&mut self) {
        change_stored(self, |stored| stored.spec.min_replicas = stored.spec.min_replicas.or(Some(1)));
    }

    fn reset_status(&mut self, old: Option<&Self>) {
        change_stored(self, |new| new.reset_status(old.map(stored).as_ref()));
    }

    fn reset_spec(&mut self, old: &Self) {
        change_stored(self, |new| new.reset_spec(&stored(old)));
    }

    fn drop_disabled(&mut self) {
        change_stored(self, Stored::drop_disabled);
    }

    fn validate(&self, at: &Checker) {
        stored(self).validate(at);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        stored(self).validate_status(&stored(old), at);
    }

    fn canonicalize(&mut self) {
        change_stored(self, Stored::set_defaults);
    }

    fn row(&self, now: Time) -> Row {
        stored(self).row(now)
    }
}

impl View for HorizontalPodAutoscaler {
    type Stored = Stored;

    fn from_stored(mut stored: Stored) -> Self {
        let target_cpu_utilization_percentage = stored.spec.metrics.iter().find_map(cpu_target);
        stored.spec.metrics.retain(|metric| cpu_target(metric).is_none());
        annotations::write(&mut stored);
        let Stored { metadata, spec, status } = stored;
        let v2::CrossVersionObjectReference { kind, name, api_version } = spec.scale_target_ref;
        Self {
            metadata,
            spec: HorizontalPodAutoscalerSpec {
                scale_target_ref: CrossVersionObjectReference { kind, name, api_version },
                min_replicas: spec.min_replicas,
                max_replicas: spec.max_replicas,
                target_cpu_utilization_percentage,
            },
            status: HorizontalPodAutoscalerStatus {
                observed_generation: status.observed_generation,
                last_scale_time: status.last_scale_time,
                current_replicas: status.current_replicas,
                desired_replicas: status.desired_replicas,
                current_cpu_utilization_percentage: status.current_metrics.iter().rev().find_map(cpu_use),
            },
        }
    }

    fn into_stored(self) -> Stored {
        let Self { metadata, spec, status } = self;
        let CrossVersionObjectReference { kind, name, api_version } = spec.scale_target_ref;
        let mut stored = Stored {
            metadata,
            spec: v2::HorizontalPodAutoscalerSpec {
                scale_target_ref: v2::CrossVersionObjectReference { kind, name, api_version },
                min_replicas: spec.min_replicas,
                max_replicas: spec.max_replicas,
                ..Default::default()
            },
            status: v2::HorizontalPodAutoscalerStatus {
                observed_generation: status.observed_generation,
                last_scale_time: status.last_scale_time,
                current_replicas: status.current_replicas,
                desired_replicas: status.desired_replicas,
                current_metrics: status.current_cpu_utilization_percentage.map(cpu_status).into_iter().collect(),
                conditions: Vec::new(),
            },
        };
        annotations::read(&mut stored);
        stored.spec.metrics.extend(spec.target_cpu_utilization_percentage.map(cpu_metric));
        default_metrics(&mut stored.spec.metrics);
        stored
    }

    /// The annotations lose the place of the CPU metric, and some values that their source seldom has.
    fn restore(stored: &mut Stored, previous: &Object) {
        let Ok(previous) = previous.decode::<Stored>() else { return };
        let shown = Self::from_stored(previous.clone()).into_stored();
        if stored.spec == shown.spec {
            stored.spec = previous.spec;
        }
        if stored.status == shown.status {
            stored.status = previous.status;
        }
    }
}

fn cpu_target(metric: &MetricSpec) -> Option<i32> {
    metric.resource.as_ref().filter(|it| metric.r#type == RESOURCE && it.name == CPU)?.target.average_utilization
}

fn cpu_use(metric: &MetricStatus) -> Option<i32> {
    metric.resource.as_ref().filter(|it| metric.r#type == RESOURCE && it.name == CPU)?.current.average_utilization
}

fn cpu_status(percent: i32) -> MetricStatus {
    let current = MetricValueStatus { average_utilization: Some(percent), ..MetricValueStatus::default() };
    let resource = Some(Box::new(ResourceMetricStatus { name: CPU.into(), current }));
    MetricStatus { r#type: RESOURCE.into(), resource, ..MetricStatus::default() }
}
