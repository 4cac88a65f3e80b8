//! Why a pod is not ready.

use coracle_api::core::{Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use coracle_rules::is_sidecar;

use super::{Evidence, Finding, placement, storage};

fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.conditions.iter().find(|condition| condition.r#type == name)
}

fn holds(pod: &Pod, name: &str) -> bool {
    condition(pod, name).is_some_and(|condition| condition.status == "True")
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    pod.spec.node_name.is_empty() && condition(pod, "PodScheduled").is_some()
}

pub fn examine(pod: &Pod, evidence: &Evidence) -> Finding {
    let (status, node) = (&pod.status, &pod.spec.node_name);
    let may_await_claims = status.phase != "Running" && pod.spec.scheduling_gates.is_empty();
    let awaited = if may_await_claims { storage::awaited_by(pod, evidence) } else { Vec::new() };
    match status.phase.as_str() {
        "Succeeded" => Finding::fine("has completed."),
        "Failed" if !status.reason.is_empty() => {
            Finding::trouble(format!("has failed: {}.", status.reason)).detail(&status.message)
        }
        "Failed" => Finding::trouble("has failed.").because_of(containers(pod, evidence)),
        _ if !awaited.is_empty() => Finding::trouble("waits for its volumes.").because_of(awaited),
        _ if node.is_empty() => unbound(pod, evidence),
        _ if evidence.is_down(node) => Finding::trouble(format!("is on the node {node}, which is not ready."))
            .fix("Bring the node back. Otherwise the pod is evicted when its toleration runs out."),
        _ if holds(pod, "Ready") => Finding::fine("is running and ready."),
        _ => {
            let causes: Vec<_> = containers(pod, evidence).chain(closed_gates(pod)).collect();
            let warnings = if causes.is_empty() { evidence.latest_warnings(&pod.metadata.uid) } else { Vec::new() };
            let is_quiet = causes.is_empty() && warnings.is_empty();
            let statement =
                if is_quiet { "is starting, and its node has reported no trouble." } else { "is not ready." };
            Finding::trouble(statement).details(warnings).because_of(causes.into_iter().chain(unmounted(pod, evidence)))
        }
    }
}

fn unbound(pod: &Pod, evidence: &Evidence) -> Finding {
    let (spec, nominated) = (&pod.spec, &pod.status.nominated_node_name);
    let gates: Vec<_> = spec.scheduling_gates.iter().map(|gate| &*gate.name).collect();
    match condition(pod, "PodScheduled") {
        _ if !gates.is_empty() => Finding::trouble(format!("is held by the scheduling gates {}.", gates.join(", ")))
            .fix("Whoever added them must remove them from spec.schedulingGates."),
        None => Finding::trouble(format!("has not been looked at by its scheduler, {}.", spec.scheduler_name))
            .fix("Start that scheduler, or create the pod with another schedulerName."),
        Some(_) if !nominated.is_empty() => {
            Finding::trouble(format!("waits for pods of a lower priority to leave the node {nominated}."))
        }
        Some(refusal) => placement::examine(pod, &refusal.message, evidence),
    }
}

fn closed_gates(pod: &Pod) -> impl Iterator<Item = Finding> {
    let closed = pod.spec.readiness_gates.iter().map(|gate| &gate.condition_type).filter(|gate| !holds(pod, gate));
    closed.map(|gate| {
        Finding::trouble(format!("Its readiness gate {gate} is not true.")).fix("See to the controller that sets it.")
    })
}

fn unmounted(pod: &Pod, evidence: &Evidence) -> Option<Finding> {
    let mut statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    let has_begun = statuses.any(|status| !status.container_id.is_empty());
    let is_about_volume = |reason: &str| !has_begun && matches!(reason, "FailedMount" | "FailedAttachVolume");
    let events = Vec::from_iter(evidence.warnings(&pod.metadata.uid).filter(|event| is_about_volume(&event.reason)));
    if let Some(event) = events.iter().find(|event| event.reason == "FailedAttachVolume") {
        let fix = match event.message.starts_with("Multi-Attach") {
            true => "Stop the pod that uses it there. If that node is off, taint it node.kubernetes.io/out-of-service.",
            false => "See that the driver's attacher runs, and read its log.",
        };
        return Some(Finding::trouble("A volume cannot be attached to its node.").fix(fix));
    }
    events.first()?;
    Some(Finding::trouble("A volume cannot be set up.").fix("Create what the volume refers to, or correct its name."))
}

fn containers<'a>(pod: &'a Pod, evidence: &'a Evidence) -> impl Iterator<Item = Finding> + 'a {
    let statuses = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    statuses.filter_map(move |status| {
        let spec = pod.spec.init_containers.iter().chain(&pod.spec.containers).find(|it| it.name == status.name)?;
        container(pod, spec, status, evidence)
    })
}

fn container(pod: &Pod, spec: &Container, status: &ContainerStatus, evidence: &Evidence) -> Option<Finding> {
    let (name, path) = (&spec.name, format!("{{{}}}", spec.name));
    let warning = |phrase: &str| {
        let mut own = evidence.warnings(&pod.metadata.uid).filter(|it| it.involved_object.field_path.ends_with(&path));
        own.find(|event| event.message.contains(phrase)).map(|event| event.message.as_str())
    };
    let failing = |probes: &[&str]| {
        let (probe, message) = probes.iter().find_map(|probe| Some((probe, warning(&format!("{probe} probe"))?)))?;
        let finding = Finding::trouble(format!("The container {name} fails its {} probe.", probe.to_lowercase()));
        Some(
            finding
                .detail(message)
                .fix("Make the program pass it, or correct the probe's command, port, path or timing."),
        )
    };
    let waiting = status.state.waiting.as_ref();
    let ended =
        status.state.terminated.as_ref().filter(|end| end.exit_code != 0 || pod.spec.restart_policy == "Always");
    match waiting.map(|it| (it.reason.as_str(), it.message.as_str())) {
        Some(("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName", message)) => Some(
            Finding::trouble(format!("The image {} of the container {name} cannot be pulled.", spec.image))
                .detail(warning("Failed to pull").unwrap_or(message))
                .fix("Correct the name or the tag, give the pod an imagePullSecret, or import the image on the node."),
        ),
        Some(("ContainerCreating" | "PodInitializing", _)) => None,
        Some(("CrashLoopBackOff", _)) => {
            failing(&["Liveness", "Startup"]).or_else(|| Some(exit(spec, status.last_state.terminated.as_ref()?)))
        }
        Some((_, message)) => Some(
            Finding::trouble(format!("The container {name} cannot be created."))
                .detail(message)
                .fix("Create the ConfigMap, Secret or key that is named, or correct the container's settings."),
        ),
        None if status.state.terminated.is_some() => {
            ended.map(|end| failing(&["Liveness", "Startup"]).unwrap_or_else(|| exit(spec, end)))
        }
        None if status.ready => None,
        None if !is_sidecar(spec) && pod.spec.init_containers.iter().any(|it| it.name == *name) => Some(
            Finding::trouble(format!("The init container {name} has not finished."))
                .fix("Its log may say what it waits for."),
        ),
        None if status.started == Some(false) => failing(&["Startup"]),
        None => failing(&["Readiness", "Liveness"]),
    }
}

fn exit(spec: &Container, end: &ContainerStateTerminated) -> Finding {
    let limit =
        spec.resources.limits.get("memory").map_or("its node's memory".into(), |it| format!("its limit of {it}"));
    let (what, fix) = match (end.reason.as_str(), end.exit_code) {
        ("OOMKilled", _) => {
            (format!("was killed for needing more than {limit}"), "Give it more memory, or make it use less.")
        }
        ("StartError", _) => ("could not be started".into(), "Correct its command, or the image."),
        (_, 0) => ("ends by itself and is restarted".into(), "Run a program that stays, or use a Job."),
        (_, code) => {
            (format!("exited with code {code}"), "Its log says why: kubectl logs, with --previous after a restart.")
        }
    };
    Finding::trouble(format!("The container {} {what}.", spec.name)).detail(&end.message).fix(fix)
}
