//! How many replicas one metric calls for.

use std::collections::BTreeMap;

use coracle_api::autoscaling::{
    ContainerResourceMetricStatus, ExternalMetricStatus, MetricSpec, MetricStatus, MetricTarget, MetricValueStatus,
    ObjectMetricStatus, PodsMetricStatus, ResourceMetricStatus,
};
use coracle_api::core::Pod;
use coracle_api::{Quantity, Time};

use super::sources::{PodValue, Reading};
use crate::pods::{PodState, sidecars};

/// A metric this near to its target changes nothing.
const TOLERANCE: f64 = 0.1;
/// For this long after its start, what a pod spends on getting ready is not taken for load.
const WARM_UP_SECONDS: i64 = 300;
/// A pod whose readiness last changed this soon after its start has never been ready.
const FIRST_REPORT_SECONDS: i64 = 30;

pub struct Proposal {
    pub replicas: i32,
    /// What the metric is called in conditions and events.
    pub name: String,
    pub status: MetricStatus,
}

/// The target as it is.
pub struct Fleet<'a> {
    pub wanted: i32,
    pub existing: i32,
    pub pods: &'a [Pod],
    pub now: Time,
}

/// What values of pods are compared with.
#[derive(Clone, Copy)]
struct Subject<'a> {
    /// Empty for a custom metric.
    resource: &'a str,
    container: Option<&'a str>,
}

enum Standing {
    Measured(i64),
    Unmeasured,
    Starting,
}

impl Fleet<'_> {
    pub fn propose(&self, metric: &MetricSpec, reading: &Reading) -> Result<Proposal, String> {
        let mut status = MetricStatus { r#type: metric.r#type.clone(), ..MetricStatus::default() };
        let judge = |target, resource, container| match reading {
            Reading::OfPods(values) => self.of_pods(target, Subject { resource, container }, values),
            Reading::Total(millis) => self.of_total(target, *millis),
        };
        let of_request = |target: &MetricTarget| match target.average_value {
            Some(_) => "",
            None => " utilization (percentage of request)",
        };
        let (replicas, name) = if let Some(source) = &metric.resource {
            let (replicas, current) = judge(&source.target, &source.name, None)?;
            status.resource = Some(ResourceMetricStatus { name: source.name.clone(), current }.into());
            (replicas, format!("{} resource{}", source.name, of_request(&source.target)))
        } else if let Some(source) = &metric.container_resource {
            let (replicas, current) = judge(&source.target, &source.name, Some(&source.container))?;
            let (name, container) = (source.name.clone(), source.container.clone());
            status.container_resource = Some(ContainerResourceMetricStatus { name, current, container }.into());
            (replicas, format!("{} container resource{}", source.name, of_request(&source.target)))
        } else if let Some(source) = &metric.pods {
            let (replicas, current) = judge(&source.target, "", None)?;
            status.pods = Some(PodsMetricStatus { metric: source.metric.clone(), current }.into());
            (replicas, format!("pods metric {}", source.metric.name))
        } else if let Some(source) = &metric.object {
            let (replicas, current) = judge(&source.target, "", None)?;
            let (metric, described_object) = (source.metric.clone(), source.described_object.clone());
            status.object = Some(ObjectMetricStatus { metric, current, described_object }.into());
            (replicas, format!("{} metric {}", source.described_object.kind, source.metric.name))
        } else {
            let source = metric.external.as_ref().ok_or("the metric has no source")?;
            let (replicas, current) = judge(&source.target, "", None)?;
            status.external = Some(ExternalMetricStatus { metric: source.metric.clone(), current }.into());
            (replicas, format!("external metric {}", source.metric.name))
        };
        Ok(Proposal { replicas, name, status })
    }

    fn of_total(&self, target: &MetricTarget, millis: i64) -> Result<(i32, MetricValueStatus), String> {
        let mut current = MetricValueStatus::default();
        let (goal, count) = match (target.r#type.as_str(), target.value, target.average_value) {
            ("Value", Some(goal), _) | (_, Some(goal), None) => {
                current.value = Some(Quantity::from_millis(millis));
                let is_ready = |pod: &&Pod| pod.status.phase == "Running" && PodState::of(pod).ready;
                (goal.milli_value() as f64, self.with_pods()?.iter().filter(is_ready).count())
            }
            (_, _, Some(each)) => {
                let count = self.existing.max(1);
                current.average_value = Some(Quantity::from_millis((millis as f64 / f64::from(count)).ceil() as i64));
                (each.milli_value() as f64 * f64::from(count), count.unsigned_abs() as usize)
            }
            _ => return Err("the metric's target has neither a value nor an average value".into()),
        };
        let ratio = millis as f64 / goal;
        Ok((if is_tolerated(ratio) { self.wanted } else { scaled(ratio, count) }, current))
    }

    /// Pods without a value are assumed to be such as to hold a change back, and a change that they could undo is not
    /// made.
    fn of_pods(
        &self,
        target: &MetricTarget,
        subject: Subject,
        values: &BTreeMap<String, PodValue>,
    ) -> Result<(i32, MetricValueStatus), String> {
        let (average, percent) =
            (target.average_value, target.average_utilization.filter(|_| target.average_value.is_none()));
        let mut pods = Vec::new();
        for pod in self.with_pods()?.iter().filter(|pod| !PodState::of(pod).terminating && pod.status.phase != "Failed")
        {
            // What the pod's value is a share of.
            let whole = match (average, percent) {
                (Some(average), _) => average.milli_value(),
                (_, Some(_)) => request(pod, subject)?,
                _ => return Err("the metric's target has neither an average value nor a utilization".into()),
            };
            pods.push((self.standing(pod, subject, values.get(&pod.metadata.name)), whole as f64));
        }
        // The sum of the values, their share of the wholes, its ratio to the target, and how many pods have counted.
        let tally = |unmeasured: Option<f64>, starting: Option<f64>| {
            let counted = pods.iter().filter_map(|(standing, whole)| match standing {
                Standing::Measured(millis) => Some((*millis as f64, whole)),
                Standing::Unmeasured => unmeasured.map(|share| (share * whole, whole)),
                Standing::Starting => starting.map(|share| (share * whole, whole)),
            });
            let (sum, wholes, count) =
                counted.fold((0.0, 0.0, 0), |all, (value, whole)| (all.0 + value, all.1 + whole, all.2 + 1));
            let utilization = (sum * 100.0 / wholes).floor();
            (sum, utilization, percent.map_or(sum / wholes, |percent| utilization / f64::from(percent)), count)
        };
        let (sum, utilization, ratio, count) = tally(None, None);
        if count == 0 {
            return Err("did not receive metrics for targeted pods (pods might be unready)".into());
        }
        if !ratio.is_finite() {
            return Err(format!("the pods request no {}, so there is no utilization", subject.resource));
        }
        let current = MetricValueStatus {
            value: None,
            average_value: Some(amount((sum / count as f64) as i64, subject.resource)),
            average_utilization: percent.map(|_| utilization as i32),
        };
        let full = percent.map_or(1.0, |percent| f64::from(percent.max(100)) / 100.0);
        let (_, _, cautious, counted) = if ratio > 1.0 { tally(Some(0.0), Some(0.0)) } else { tally(Some(full), None) };
        let replicas = scaled(cautious, counted);
        let is_doubtful =
            counted > count && ((ratio > 1.0) != (cautious > 1.0) || (ratio > 1.0) != (replicas > self.wanted));
        Ok((if is_tolerated(cautious) || is_doubtful { self.wanted } else { replicas }, current))
    }

    fn with_pods(&self) -> Result<&[Pod], String> {
        let none = || "no pods returned by selector while calculating replica count".into();
        Some(self.pods).filter(|pods| !pods.is_empty()).ok_or_else(none)
    }

    fn standing(&self, pod: &Pod, subject: Subject, value: Option<&PodValue>) -> Standing {
        match value {
            _ if pod.status.phase == "Pending" => Standing::Starting,
            None => Standing::Unmeasured,
            Some(value) if subject.resource == "cpu" && self.is_warming_up(pod, value) => Standing::Starting,
            Some(value) => Standing::Measured(value.millis),
        }
    }

    fn is_warming_up(&self, pod: &Pod, value: &PodValue) -> bool {
        let readiness = pod.status.conditions.iter().find(|it| it.r#type == "Ready");
        let Some((readiness, started)) = readiness.zip(pod.status.start_time) else { return true };
        let (is_unready, changed) = (readiness.status == "False", readiness.last_transition_time.unwrap_or(started));
        if self.now < started.plus_seconds(WARM_UP_SECONDS) {
            is_unready || value.since < changed
        } else {
            is_unready && changed < started.plus_seconds(FIRST_REPORT_SECONDS)
        }
    }
}

fn request(pod: &Pod, Subject { resource, container }: Subject) -> Result<i64, String> {
    let of_pod = pod.spec.resources.as_ref().and_then(|own| own.requests.get(resource)).filter(|_| container.is_none());
    if let Some(request) = of_pod {
        return Ok(request.milli_value());
    }
    let counted =
        pod.spec.containers.iter().chain(sidecars(pod)).filter(|it| container.is_none_or(|name| it.name == name));
    counted.into_iter().try_fold(0_i64, |sum, it| match it.resources.requests.get(resource) {
        Some(request) => Ok(sum.saturating_add(request.milli_value())),
        None => Err(format!("missing request for {resource} in container {} of Pod {}", it.name, pod.metadata.name)),
    })
}

/// Bytes are shown whole, since thousandths of them only puzzle people.
fn amount(millis: i64, resource: &str) -> Quantity {
    match resource {
        "memory" => Quantity::from_units(millis / 1000),
        _ => Quantity::from_millis(millis),
    }
}

fn is_tolerated(ratio: f64) -> bool {
    (1.0 - TOLERANCE..=1.0 + TOLERANCE).contains(&ratio)
}

/// An error of rounding must not cost a replica.
fn scaled(ratio: f64, count: usize) -> i32 {
    (ratio * count as f64 - 1e-9).ceil().max(0.0) as i32
}
