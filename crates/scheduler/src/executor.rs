//! Carries out the planner's decisions through the API.

mod claims;

use std::collections::HashMap;

use coracle_api::core::{Binding, ObjectReference, Pod, PodCondition};
use coracle_api::meta::{DeleteOptions, ObjectMeta, Preconditions};
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Client, Key, Recorder, reference};

use self::claims::Claims;
use crate::case::{Remedy, Verdict};
use crate::config::Config;
use crate::devices::Reservation;
use crate::planner::{Decision, Failure};
use crate::pod::PREEMPTED;
use crate::volumes::Provision;

pub struct Executor {
    client: Client,
    claims: Claims,
    /// By the name of the profile.
    recorders: HashMap<String, Recorder>,
}

/// Why a pod has no node, and which one is kept for it.
struct Report<'a> {
    reason: &'a str,
    message: &'a str,
    nominated: &'a str,
}

impl Executor {
    /// `claims` is the cache through which the planner sees ResourceClaims.
    pub fn new(client: Client, config: &Config, claims: Cache<()>) -> Self {
        let recorders = config.names().map(|name| (name.into(), Recorder::new(client.clone(), name, ""))).collect();
        Self { claims: Claims::new(client.clone(), claims), client, recorders }
    }

    pub async fn execute(&self, decision: &Decision) -> Result<(), Failure> {
        let outcome = match &decision.verdict {
            Verdict::Bind { node, claims } => self.bind(decision, node, claims).await,
            Verdict::Prepare { writes, .. } => Box::pin(self.prepare(writes)).await,
            // Boxed, so that a binding does not hold the room for it.
            Verdict::Unschedulable { message, remedy } => Box::pin(self.refuse(decision, message, remedy)).await,
        };
        let Err(error) = outcome else { return Ok(()) };
        // A pod that is gone, or that someone else has bound, is no fault.
        if !error.is_not_found() && !error.is_conflict() {
            tracing::warn!(pod = %Key::of(&decision.pod), %error, "cannot schedule a pod");
            if matches!(decision.verdict, Verdict::Bind { .. } | Verdict::Prepare { .. }) {
                let report =
                    Report { reason: "SchedulerError", message: &format!("Binding rejected: {error}"), nominated: "" };
                // The pod is tried again whether or not this gets through.
                drop(Box::pin(self.report(decision, report)).await);
            }
        }
        Err(if (400..500).contains(&error.code()) { Failure::Refused } else { Failure::Unknown })
    }

    fn recorder(&self, decision: &Decision) -> &Recorder {
        &self.recorders[&decision.profile.name]
    }

    async fn bind(&self, decision: &Decision, node: &str, claims: &[Reservation]) -> Result<(), ApiError> {
        let (pod, namespace, name) = (&decision.pod, decision.pod.namespace(), decision.pod.name());
        for reservation in claims {
            Box::pin(self.claims.reserve(reservation, pod)).await?;
        }
        if decision.leaves_nomination {
            Box::pin(self.change_status(pod, |pod| pod.status.nominated_node_name.clear())).await?;
        }
        // The uid keeps the binding from a later pod of the same name.
        let metadata = ObjectMeta {
            namespace: namespace.into(),
            name: name.into(),
            uid: pod.meta().uid().into(),
            ..Default::default()
        };
        let target = ObjectReference { kind: "Node".into(), name: node.into(), ..Default::default() };
        self.client.api::<Pod>(namespace).create_subresource(name, "binding", &Binding { metadata, target }).await?;
        let message = format!("Successfully assigned {namespace}/{name} to {node}");
        self.recorder(decision).normal(reference(Pod::RESOURCE, pod), "Scheduled", message);
        Ok(())
    }

    async fn prepare(&self, writes: &[Provision]) -> Result<(), ApiError> {
        for write in writes {
            match write {
                Provision::Volume(volume) => self.client.api("").update(&**volume).await?,
                Provision::Claim(claim) => self.client.api("").update(&**claim).await?,
            };
        }
        Ok(())
    }

    async fn refuse(&self, decision: &Decision, message: &str, remedy: &Remedy) -> Result<(), ApiError> {
        let nominated = if let Remedy::Nominate { node, .. } = remedy { node } else { "" };
        self.report(decision, Report { reason: "Unschedulable", message, nominated }).await?;
        match remedy {
            Remedy::None => {}
            Remedy::Deallocate(claim) => self.claims.deallocate(claim).await?,
            Remedy::Nominate { node, victims } => {
                for victim in victims {
                    match self.preempt(decision, victim, node).await {
                        Err(error) if error.is_not_found() => {}
                        outcome => outcome?,
                    }
                }
            }
        }
        Ok(())
    }

    async fn preempt(&self, decision: &Decision, victim: &Object, node: &str) -> Result<(), ApiError> {
        let message = format!("{}: preempting to accommodate a higher priority pod", decision.profile.name);
        let mark = |pod: &mut Pod| set_condition(pod, ["DisruptionTarget", "True", PREEMPTED, &message], Time::now());
        self.change_status(victim, mark).await?;
        let preconditions =
            Some(Box::new(Preconditions { uid: Some(victim.meta().uid().into()), ..Default::default() }));
        let options = DeleteOptions { preconditions, ..Default::default() };
        self.client.api::<Pod>(victim.namespace()).delete(victim.name(), options).await?;
        let message = format!("Preempted by pod {} on node {node}", decision.pod.meta().uid());
        self.recorder(decision).normal(reference(Pod::RESOURCE, victim), "Preempted", message);
        Ok(())
    }

    async fn report(&self, decision: &Decision, report: Report<'_>) -> Result<(), ApiError> {
        self.recorder(decision).warning(reference(Pod::RESOURCE, &decision.pod), "FailedScheduling", report.message);
        self.change_status(&decision.pod, |pod| report.mark(pod, Time::now())).await
    }

    /// A later pod of the same name is left alone, and counts as not found.
    async fn change_status(&self, pod: &Object, change: impl Fn(&mut Pod)) -> Result<(), ApiError> {
        let (uid, pods) = (pod.meta().uid(), self.client.api::<Pod>(pod.namespace()));
        let change = |current: &mut Pod| {
            if current.metadata.uid == uid {
                change(current);
            }
        };
        let current = pods.modify_status(pod.name(), change).await?;
        if current.meta().uid() == uid { Ok(()) } else { Err(ApiError::not_found(Pod::RESOURCE, pod.name())) }
    }
}

impl Report<'_> {
    /// Leaves alone a pod that has been bound since the decision.
    fn mark(&self, pod: &mut Pod, now: Time) {
        if pod.spec.node_name.is_empty() {
            set_condition(pod, ["PodScheduled", "False", self.reason, self.message], now);
            pod.status.nominated_node_name = self.nominated.into();
        }
    }
}

fn set_condition(pod: &mut Pod, parts: [&str; 4], now: Time) {
    let [r#type, status, reason, message] = parts.map(String::from);
    let (observed_generation, last_transition_time) = (pod.metadata.generation, Some(now));
    let mut condition = PodCondition {
        r#type,
        status,
        reason,
        message,
        observed_generation,
        last_transition_time,
        last_probe_time: None,
    };
    match pod.status.conditions.iter_mut().find(|earlier| earlier.r#type == condition.r#type) {
        Some(earlier) => {
            if earlier.status == condition.status {
                condition.last_transition_time = earlier.last_transition_time.or(Some(now));
            }
            *earlier = condition;
        }
        None => pod.status.conditions.push(condition),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(message: &str) -> Report<'_> {
        Report { reason: "Unschedulable", message, nominated: "" }
    }

    #[test]
    fn a_new_message_keeps_the_time_of_the_transition() {
        let mut pod = Pod::default();
        report("first").mark(&mut pod, Time::from_seconds(1));
        report("second").mark(&mut pod, Time::from_seconds(2));
        let [condition] = &pod.status.conditions[..] else { panic!("{:?}", pod.status) };
        assert_eq!((&*condition.message, condition.last_transition_time), ("second", Some(Time::from_seconds(1))));
    }

    #[test]
    fn a_late_report_leaves_a_bound_pod_alone() {
        let mut pod = Pod::default();
        pod.spec.node_name = "node".into();
        report("late").mark(&mut pod, Time::now());
        assert_eq!(pod.status.conditions, []);
    }
}
