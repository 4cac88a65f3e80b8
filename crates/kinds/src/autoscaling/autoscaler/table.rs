//! An autoscaler's row, which shows each metric's current value against its target.

use coracle_api::autoscaling::{HorizontalPodAutoscaler, MetricSpec, MetricStatus, MetricTarget, MetricValueStatus};
use coracle_api::{Quantity, Time};

use crate::table::{AGE, Column, NAME, Row, age, or_none, row};

const METRICS_SHOWN: usize = 2;

pub const COLUMNS: &[Column] = &[
    NAME,
    Column::text("Reference"),
    Column::text("Targets"),
    Column::text("MinPods"),
    Column::text("MaxPods"),
    Column::text("Replicas"),
    AGE,
];

pub fn autoscaler_row(HorizontalPodAutoscaler { metadata, spec, status }: &HorizontalPodAutoscaler, now: Time) -> Row {
    let unknown = MetricStatus::default();
    let statuses = status.current_metrics.iter().chain(std::iter::repeat(&unknown));
    let cells: Vec<_> = spec.metrics.iter().zip(statuses).take(METRICS_SHOWN).map(metric_cell).collect();
    let mut targets = cells.join(", ");
    if spec.metrics.len() > METRICS_SHOWN {
        targets += &format!(" + {} more...", spec.metrics.len() - METRICS_SHOWN);
    }
    row![
        metadata.name,
        format!("{}/{}", spec.scale_target_ref.kind, spec.scale_target_ref.name),
        or_none(&targets),
        spec.min_replicas.unwrap_or(1).to_string(),
        spec.max_replicas,
        status.current_replicas,
        age(metadata, now),
    ]
}

fn metric_cell((metric, status): (&MetricSpec, &MetricStatus)) -> String {
    match metric {
        MetricSpec { object: Some(source), .. } => whole(status.object.as_ref().map(|it| &it.current), &source.target),
        MetricSpec { external: Some(source), .. } => {
            whole(status.external.as_ref().map(|it| &it.current), &source.target)
        }
        MetricSpec { pods: Some(source), .. } => average(status.pods.as_ref().map(|it| &it.current), &source.target),
        MetricSpec { resource: Some(source), .. } => {
            resource(&source.name, status.resource.as_ref().map(|it| &it.current), &source.target)
        }
        MetricSpec { container_resource: Some(source), .. } => {
            resource(&source.name, status.container_resource.as_ref().map(|it| &it.current), &source.target)
        }
        _ => "<unknown type>".into(),
    }
}

/// A metric that does not come from the pods, which may yet be divided among them.
fn whole(current: Option<&MetricValueStatus>, target: &MetricTarget) -> String {
    if target.average_value.is_some() {
        return format!("{} (avg)", average(current, target));
    }
    amounts(current.and_then(|current| current.value), target.value)
}

fn resource(name: &str, current: Option<&MetricValueStatus>, target: &MetricTarget) -> String {
    let Some(wanted) = target.average_utilization else { return format!("{name}: {}", average(current, target)) };
    let percent = current.and_then(|current| current.average_utilization).map(|percent| format!("{percent}%"));
    format!("{name}: {}/{wanted}%", or_unknown(percent))
}

fn average(current: Option<&MetricValueStatus>, target: &MetricTarget) -> String {
    amounts(current.and_then(|current| current.average_value), target.average_value)
}

fn amounts(current: Option<Quantity>, target: Option<Quantity>) -> String {
    format!("{}/{}", or_unknown(current), or_unknown(target))
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "<unknown>".into(), |value| value.to_string())
}
