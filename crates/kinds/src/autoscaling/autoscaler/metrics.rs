//! What an autoscaler measures, and the targets that it aims for.

use coracle_api::autoscaling::{
    ContainerResourceMetricSource, ExternalMetricSource, MetricIdentifier, MetricSpec, MetricTarget,
    ObjectMetricSource, PodsMetricSource, ResourceMetricSource,
};

use super::check_reference;
use crate::check::{Checker, must};
use crate::rules::names::{dns_label, path_segment};
use crate::rules::numbers::positive;
use crate::rules::resources::{container_resource_name, positive_amount};

pub const CPU: &str = "cpu";
pub const RESOURCE: &str = "Resource";
pub const UTILIZATION: &str = "Utilization";
pub const VALUE: &str = "Value";
pub const AVERAGE_VALUE: &str = "AverageValue";

pub fn cpu_metric(percent: i32) -> MetricSpec {
    let target =
        MetricTarget { r#type: UTILIZATION.into(), average_utilization: Some(percent), ..MetricTarget::default() };
    let resource = Some(Box::new(ResourceMetricSource { name: CPU.into(), target }));
    MetricSpec { r#type: RESOURCE.into(), resource, ..MetricSpec::default() }
}

pub fn default_metrics(metrics: &mut Vec<MetricSpec>) {
    if metrics.is_empty() {
        metrics.push(cpu_metric(80));
    }
}

/// The metric has the source that its type names, and no other.
pub fn check_metric(metric: &MetricSpec, at: &Checker) {
    let sources = [
        ("Object", "object", metric.object.is_some()),
        ("External", "external", metric.external.is_some()),
        ("Pods", "pods", metric.pods.is_some()),
        (RESOURCE, "resource", metric.resource.is_some()),
        ("ContainerResource", "containerResource", metric.container_resource.is_some()),
    ];
    at.field("type").present(&metric.r#type);
    at.field("type").one_of(&metric.r#type, &sources.map(|(r#type, ..)| r#type));
    let has_several = sources.iter().filter(|(.., is_set)| *is_set).count() > 1;
    for (r#type, field, is_set) in sources {
        if r#type == metric.r#type {
            at.field(field).present(is_set);
        } else {
            at.field(field).forbid_if(is_set && has_several, "is not the source that the type names");
        }
    }
    match metric {
        MetricSpec { object: Some(source), .. } => check_object(source, &at.field("object")),
        MetricSpec { external: Some(source), .. } => check_external(source, &at.field("external")),
        MetricSpec { pods: Some(source), .. } => check_pods(source, &at.field("pods")),
        MetricSpec { resource: Some(source), .. } => check_resource(source, &at.field("resource")),
        _ => at.field("containerResource").nested(&metric.container_resource, check_container),
    }
}

fn check_object(source: &ObjectMetricSource, at: &Checker) {
    check_reference(&source.described_object, &at.field("describedObject"));
    check_named(&source.metric, &source.target, at);
    check_has_value(&source.target, &at.field("target"));
}

fn check_external(ExternalMetricSource { metric, target }: &ExternalMetricSource, at: &Checker) {
    check_named(metric, target, at);
    check_has_value(target, &at.field("target"));
    at.field("target.value").absent(target.value.and(target.average_value), "may not be set beside averageValue");
}

fn check_pods(PodsMetricSource { metric, target }: &PodsMetricSource, at: &Checker) {
    check_named(metric, target, at);
    at.field("target.averageValue").present(target.average_value);
}

fn check_resource(source: &ResourceMetricSource, at: &Checker) {
    at.field("name").present(&source.name);
    check_resource_target(&source.target, &at.field("target"));
}

fn check_container(source: &ContainerResourceMetricSource, at: &Checker) {
    at.field("name").required(&source.name, container_resource_name);
    at.field("container").required(&source.container, dns_label);
    check_resource_target(&source.target, &at.field("target"));
}

fn check_named(metric: &MetricIdentifier, target: &MetricTarget, at: &Checker) {
    at.field("metric.name").required(&metric.name, path_segment);
    check_target(target, &at.field("target"));
}

fn check_has_value(target: &MetricTarget, at: &Checker) {
    if target.value.or(target.average_value).is_none() {
        at.field("averageValue").missing("the target needs a value or an averageValue");
    }
}

fn check_resource_target(target: &MetricTarget, at: &Checker) {
    check_target(target, at);
    match (target.average_utilization, target.average_value) {
        (None, None) => at.field("averageUtilization").missing("the target needs this or an averageValue"),
        (Some(_), Some(_)) => at.field("averageValue").forbidden("may not be set beside averageUtilization"),
        _ => {}
    }
}

fn check_target(target: &MetricTarget, at: &Checker) {
    at.field("type").present(&target.r#type);
    at.field("type").check(&target.r#type, |r#type| {
        must([UTILIZATION, VALUE, AVERAGE_VALUE].contains(&r#type), "must be Utilization, Value or AverageValue")
    });
    at.field("value").check(&target.value, positive_amount);
    at.field("averageValue").check(&target.average_value, positive_amount);
    at.field("averageUtilization").check(target.average_utilization, positive);
}
