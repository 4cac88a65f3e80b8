//! Stops a container: its `preStop` hook, then its signal, then the kill.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::core::Pod;
use coracle_client::Backoff;
use coracle_runtime::ContainerId;
use tokio::time::Instant;

use super::PodContext;
use crate::lifecycle::{LEAST_GRACE, ProbeFailure, Stop, StopCause, container_spec};
use crate::probes::Target;
use crate::time::between;

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

/// Takes what it needs from `pod` at once, so that the decoded pod is not kept for the whole grace period.
pub fn run(context: Arc<PodContext>, pod: &Pod, stop: Stop) -> impl Future<Output = ()> + use<> {
    let events = context.container_events(pod, &stop.name);
    let hook = container_spec(pod, &stop.name).and_then(|spec| {
        let hook = spec.lifecycle.as_ref()?.pre_stop.clone()?;
        Some((Target::new(context.clone(), pod, &spec, stop.id.clone()), hook))
    });
    async move {
        // From here on, setting the clock changes nothing.
        let kill_at = Instant::now() + between(SystemTime::now(), stop.kill_at);
        let time_left = || kill_at - Instant::now();
        if stop.repeated {
            tokio::time::sleep(time_left().saturating_sub(LEAST_GRACE)).await;
        } else {
            events.normal("Killing", explain(&stop));
            if matches!(stop.cause, StopCause::PodEnds { .. }) {
                context.node.network.drain(context.uid()).await;
            }
            if let Some((target, hook)) = hook
                && let Ok(Err(cause)) = tokio::time::timeout(time_left(), target.run_hook(&hook)).await
            {
                events.warning("FailedPreStopHook", format!("PreStopHook failed: {cause}"));
            }
        }
        signal(&context, &stop.id, time_left().max(LEAST_GRACE)).await;
    }
}

fn explain(Stop { name, cause, .. }: &Stop) -> String {
    let restart = |why| format!("Container {name} {why}, will be restarted");
    match cause {
        StopCause::PodEnds { .. } => format!("Stopping container {name}"),
        StopCause::Probe(ProbeFailure::Startup) => restart("failed startup probe"),
        StopCause::Probe(ProbeFailure::Liveness) => restart("failed liveness probe"),
        StopCause::ImageChanged => restart("definition changed"),
        StopCause::Resized => restart("resize requires restart"),
    }
}

/// Returns once the container has ended.
pub async fn signal(context: &PodContext, id: &ContainerId, grace: Duration) {
    let mut failures = 0;
    while let Err(error) = context.node.runtime.stop_container(id, grace).await {
        context.events().warning("FailedKillPod", format!("cannot stop a container: {error}"));
        tokio::time::sleep(RETRY.delay(failures)).await;
        failures += 1;
    }
}
