//! One round of an autoscaler: the new scale, and the status that explains it. Tools match on the reasons.

use coracle_api::Time;
use coracle_api::autoscaling::{
    HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerStatus, MetricSpec, MetricStatus,
};
use coracle_api::autoscaling_v1::Scale;
use coracle_api::core::Pod;
use coracle_api::request::{ResourceName, Target};
use coracle_client::reference_to;

use super::behavior::{History, Limit};
use super::proposal::{Fleet, Proposal};
use super::sources::Reading;
use crate::plan::{Action, Event, Note, Operation, Plan};

/// Metrics cannot be watched.
const PERIOD_SECONDS: i64 = 15;
const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";

pub struct Observed {
    pub autoscaler: HorizontalPodAutoscaler,
    pub scale: Result<(ResourceName, Scale), String>,
    pub evidence: Result<Evidence, Setback>,
}

pub struct Evidence {
    pub pods: Vec<Pod>,
    /// One for each metric of the spec.
    pub readings: Vec<Result<Reading, String>>,
}

/// Why the metrics cannot be gone by.
pub type Setback = Note;

struct Round<'a> {
    autoscaler: &'a HorizontalPodAutoscaler,
    status: HorizontalPodAutoscalerStatus,
    warnings: Vec<Note>,
    now: Time,
}

pub fn plan(Observed { autoscaler, scale, evidence }: &Observed, history: &mut History, now: Time) -> Plan {
    let mut round = Round { autoscaler, status: autoscaler.status.clone(), warnings: Vec::new(), now };
    let rescale = match scale {
        Ok((resource, scale)) => round.decide(scale, evidence, history).map(|(replicas, why)| {
            history.note_change(&autoscaler.spec, scale.spec.replicas, replicas, now);
            round.rescale(resource, scale, replicas, &why)
        }),
        Err(cause) => {
            round.set(ABLE, false, "FailedGetScale", format!("the target's current scale cannot be read: {cause}"));
            round.warnings.push(Note::new("FailedGetScale", cause));
            None
        }
    };
    round.finish(rescale).wake_at(Some(now.plus_seconds(PERIOD_SECONDS)))
}

pub fn report_failed_rescale(autoscaler: HorizontalPodAutoscaler, cause: &str, now: Time) -> Plan {
    let mut round = Round { autoscaler: &autoscaler, status: autoscaler.status.clone(), warnings: Vec::new(), now };
    round.set(ABLE, false, "FailedUpdateScale", format!("the target's scale cannot be changed: {cause}"));
    round.finish(None)
}

impl Round<'_> {
    /// The new number of replicas and the reason for it, if it is to change.
    fn decide(
        &mut self,
        scale: &Scale,
        evidence: &Result<Evidence, Setback>,
        history: &mut History,
    ) -> Option<(i32, String)> {
        let (spec, current) = (&self.autoscaler.spec, scale.spec.replicas);
        history.observe(current, self.now);
        self.set(ABLE, true, "SucceededGetScale", "the target's current scale has been read");
        (self.status.current_replicas, self.status.current_metrics) = (current, Vec::new());
        let (desired, why) = match spec.min_replicas.unwrap_or(1) {
            _ if current == 0 => {
                self.set(ACTIVE, false, "ScalingDisabled", "scaling is disabled while the target has no replicas");
                (0, String::new())
            }
            _ if current > spec.max_replicas => {
                (spec.max_replicas, "Current number of replicas above Spec.MaxReplicas".into())
            }
            fewest if current < fewest => (fewest, "Current number of replicas below Spec.MinReplicas".into()),
            _ => {
                let Proposal { replicas, name, .. } =
                    match evidence.as_ref().map_err(Note::clone).and_then(|it| self.weigh(scale, it)) {
                        Ok(proposal) => proposal,
                        Err(setback) => {
                            self.set(ACTIVE, false, setback.reason, &setback.message);
                            if self.warnings.is_empty() {
                                self.warnings.push(setback);
                            }
                            return None;
                        }
                    };
                self.set(ACTIVE, true, "ValidMetricFound", format!("the replica count follows from {name}"));
                let desired = self.temper(current, replicas, history);
                (
                    desired,
                    if desired > current { format!("{name} above target") } else { "All metrics below target".into() },
                )
            }
        };
        self.status.desired_replicas = desired;
        (desired != current).then_some((desired, why))
    }

    /// The largest proposal. While a metric is unknown there is no scaling down, since that one might be high.
    fn weigh(&mut self, scale: &Scale, evidence: &Evidence) -> Result<Proposal, Setback> {
        let fleet =
            Fleet { wanted: scale.spec.replicas, existing: scale.status.replicas, pods: &evidence.pods, now: self.now };
        let mut largest: Option<Proposal> = None;
        for (metric, reading) in self.autoscaler.spec.metrics.iter().zip(&evidence.readings) {
            match reading.as_ref().map_err(String::clone).and_then(|reading| fleet.propose(metric, reading)) {
                Ok(proposal) => {
                    self.status.current_metrics.push(proposal.status.clone());
                    largest = largest.filter(|largest| largest.replicas >= proposal.replicas).or(Some(proposal));
                }
                Err(cause) => {
                    // Tables pair each status with the metric in the same place.
                    self.status.current_metrics.push(MetricStatus::default());
                    self.warnings.push(failure_of(metric, &cause));
                }
            }
        }
        match (largest, self.warnings.first()) {
            (Some(largest), failure) if failure.is_none() || largest.replicas >= fleet.wanted => Ok(largest),
            (_, Some(failure)) => Err(failure.clone()),
            (_, None) => Err(Note::new("InvalidMetricSourceType", "the autoscaler has no metric")),
        }
    }

    fn temper(&mut self, current: i32, proposed: i32, history: &mut History) -> i32 {
        let spec = &self.autoscaler.spec;
        let stable = history.stabilize(spec, current, proposed, self.now);
        let (reason, message) = match stable.cmp(&proposed) {
            std::cmp::Ordering::Greater => ("ScaleDownStabilized", "more replicas were called for a short while ago"),
            std::cmp::Ordering::Less => ("ScaleUpStabilized", "fewer replicas were called for a short while ago"),
            std::cmp::Ordering::Equal => ("ReadyForNewScale", "no earlier recommendation holds a change back"),
        };
        self.set(ABLE, true, reason, message);
        let (desired, limit) = history.limit(spec, current, stable, self.now);
        let (reason, message) = match limit {
            None => ("DesiredWithinRange", "the desired count is within the acceptable range"),
            Some(Limit::Most) => ("TooManyReplicas", "more replicas are called for than maxReplicas allows"),
            Some(Limit::Fewest) => ("TooFewReplicas", "fewer replicas are called for than minReplicas allows"),
            Some(Limit::PaceUp) => ("ScaleUpLimit", "replicas are called for faster than they may be added"),
            Some(Limit::PaceDown) => ("ScaleDownLimit", "replicas fall idle faster than they may be removed"),
        };
        self.set(LIMITED, limit.is_some(), reason, message);
        desired
    }

    fn rescale(&mut self, resource: &ResourceName, scale: &Scale, replicas: i32, why: &str) -> Action {
        self.set(ABLE, true, "SucceededRescale", format!("the target has been scaled to {replicas}"));
        self.status.last_scale_time = Some(self.now);
        let (mut scale, own) = (scale.clone(), self.autoscaler);
        scale.spec.replicas = replicas;
        let target = Target::new(resource.clone(), &own.metadata.namespace, &own.spec.scale_target_ref.name);
        let message = format!("New size: {replicas}; reason: {why}");
        Action::new(target.subresource("scale"), Operation::Update(Box::new(scale)))
            .on_failure("FailedRescale", format!("{message}; error: "))
            .on_success("SuccessfulRescale", message)
    }

    fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: impl Into<String>) {
        let status = if holds { "True" } else { "False" };
        let before = self.autoscaler.status.conditions.iter().find(|it| it.r#type == r#type && it.status == status);
        let condition = HorizontalPodAutoscalerCondition {
            r#type: r#type.into(),
            status: status.into(),
            last_transition_time: before.and_then(|it| it.last_transition_time).or(Some(self.now)),
            reason: reason.into(),
            message: message.into(),
        };
        match self.status.conditions.iter_mut().find(|it| it.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.status.conditions.push(condition),
        }
    }

    /// The first warning is repeated in each round, and any others when the status changes.
    fn finish(self, rescale: Option<Action>) -> Plan {
        let mut warnings = self.warnings.into_iter();
        let plan = Plan { warning: warnings.next(), ..Plan::about(reference_to(self.autoscaler)) };
        let update = (self.status != self.autoscaler.status).then(|| {
            let changed = HorizontalPodAutoscaler { status: self.status, ..self.autoscaler.clone() };
            Action::update_status(changed).announce(warnings.map(|it| Event::warning(it.reason, it.message)))
        });
        plan.then(rescale).then(update)
    }
}

fn failure_of(metric: &MetricSpec, cause: &str) -> Note {
    let (reason, name) = match metric {
        MetricSpec { resource: Some(source), .. } => ("FailedGetResourceMetric", &*source.name),
        MetricSpec { container_resource: Some(source), .. } => ("FailedGetContainerResourceMetric", &*source.name),
        MetricSpec { pods: Some(source), .. } => ("FailedGetPodsMetric", &*source.metric.name),
        MetricSpec { object: Some(source), .. } => ("FailedGetObjectMetric", &*source.metric.name),
        MetricSpec { external: Some(source), .. } => ("FailedGetExternalMetric", &*source.metric.name),
        _ => ("InvalidMetricSourceType", ""),
    };
    Note::new(reason, format!("failed to get the metric {name}: {cause}"))
}
