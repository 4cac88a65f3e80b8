//! Carries out the planner's decisions through the API.

use coracle_api::core::{Binding, ObjectReference, Pod, PodCondition};
use coracle_api::meta::ObjectMeta;
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Client, Key, Recorder, reference};

use crate::planner::{Decision, Failure, Verdict};
use crate::pod::SCHEDULER_NAME;

const POD_SCHEDULED: &str = "PodScheduled";

#[derive(Clone)]
pub struct Executor {
    client: Client,
    recorder: Recorder,
}

impl Executor {
    pub fn new(client: Client) -> Self {
        Self { recorder: Recorder::new(client.clone(), SCHEDULER_NAME, ""), client }
    }

    pub async fn execute(&self, Decision { pod, verdict }: &Decision) -> Result<(), Failure> {
        let outcome = match verdict {
            Verdict::Bind { node } => self.bind(pod, node).await,
            Verdict::Unschedulable { message } => self.report(pod, "Unschedulable", message).await,
        };
        let Err(error) = outcome else { return Ok(()) };
        // A pod that is gone, or that someone else has bound, is no fault.
        if !error.is_not_found() && !error.is_conflict() {
            tracing::warn!(pod = %Key::of(pod), %error, "cannot schedule a pod");
            if matches!(verdict, Verdict::Bind { .. }) {
                // The pod is tried again whether or not this gets through.
                drop(self.report(pod, "SchedulerError", &format!("Binding rejected: {error}")).await);
            }
        }
        Err(if (400..500).contains(&error.code()) { Failure::Refused } else { Failure::Unknown })
    }

    async fn bind(&self, pod: &Object, node: &str) -> Result<(), ApiError> {
        let (namespace, name) = (pod.namespace(), pod.name());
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
        self.recorder.normal(reference(Pod::RESOURCE, pod), "Scheduled", message);
        Ok(())
    }

    async fn report(&self, pod: &Object, reason: &str, message: &str) -> Result<(), ApiError> {
        self.recorder.warning(reference(Pod::RESOURCE, pod), "FailedScheduling", message);
        let mark = |current: &mut Pod| mark_unscheduled(current, pod.meta().uid(), reason, message, Time::now());
        self.client.api::<Pod>(pod.namespace()).modify_status(pod.name(), mark).await.map(drop)
    }
}

/// Leaves alone a pod that has been bound or replaced since the decision.
fn mark_unscheduled(pod: &mut Pod, uid: &str, reason: &str, message: &str, now: Time) {
    if pod.metadata.uid != uid || !pod.spec.node_name.is_empty() {
        return;
    }
    let mut condition = PodCondition {
        r#type: POD_SCHEDULED.into(),
        observed_generation: pod.metadata.generation,
        status: "False".into(),
        last_probe_time: None,
        last_transition_time: Some(now),
        reason: reason.into(),
        message: message.into(),
    };
    match pod.status.conditions.iter_mut().find(|earlier| earlier.r#type == POD_SCHEDULED) {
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

    #[test]
    fn a_new_message_keeps_the_time_of_the_transition() {
        let mut pod = Pod::default();
        mark_unscheduled(&mut pod, "", "Unschedulable", "first", Time::from_seconds(1));
        mark_unscheduled(&mut pod, "", "Unschedulable", "second", Time::from_seconds(2));
        let [condition] = &pod.status.conditions[..] else { panic!("{:?}", pod.status) };
        assert_eq!((&*condition.message, condition.last_transition_time), ("second", Some(Time::from_seconds(1))));
    }

    #[test]
    fn a_late_report_leaves_a_bound_or_replaced_pod_alone() {
        for (uid, node) in [("another", ""), ("", "node")] {
            let mut pod = Pod::default();
            pod.spec.node_name = node.into();
            mark_unscheduled(&mut pod, uid, "Unschedulable", "late", Time::now());
            assert_eq!(pod.status.conditions, []);
        }
    }
}
