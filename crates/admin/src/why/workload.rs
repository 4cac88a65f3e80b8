//! The state of anything but a pod. Workloads name the same things alike, so they are read as trees.

use coracle_api::json;
use coracle_api::table::RESOURCES;
use serde_json::Value;

use super::{Evidence, Finding, Item};

pub fn examine(item: &Item, evidence: &Evidence) -> Finding {
    let resource = RESOURCES.iter().find(|resource| resource.group == item.group && resource.kind == item.kind);
    let tree =
        resource.and_then(|it| json::to_value(&*item.object.decode_as(it.message).ok()?).ok()).unwrap_or_default();
    let (spec, status, uid) = (&tree["spec"], &tree["status"], item.object.meta().uid());
    let refusal = || refused_pods(status, uid, evidence);
    match if resource.is_some() { item.kind.as_str() } else { "" } {
        "Deployment" => replicas(&spec["replicas"], &status["readyReplicas"], Some(&status["updatedReplicas"]), || {
            let paused = (spec["paused"] == true)
                .then(|| Finding::trouble("Its rollout is paused.").fix("Set spec.paused to false."));
            let is_late = condition(status, "Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded");
            paused.or(is_late.then(|| Finding::trouble("Its rollout has made no progress within its deadline.")))
        }),
        "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            replicas(&spec["replicas"], &status["readyReplicas"], None, refusal)
        }
        "DaemonSet" if number(&status["desiredNumberScheduled"]) == 0 => Finding::trouble("has no node to run on.")
            .fix("Give it a node selector that some node matches, and tolerations for that node's taints."),
        "DaemonSet" => replicas(&status["desiredNumberScheduled"], &status["numberReady"], None, refusal),
        "Job" if holds(status, "Complete") => Finding::fine("has completed."),
        "Job" | "CronJob" if spec["suspend"] == true => {
            Finding::trouble("is suspended.").fix("Set spec.suspend to false.")
        }
        "Job" => job(status).because_of(refusal().filter(|_| number(&status["active"]) == 0)),
        "CronJob" => {
            Finding::fine(format!("runs on the schedule {}.", spec["schedule"])).details(evidence.latest_warnings(uid))
        }
        "Service" if spec["selector"].is_object() => service(item, evidence),
        "Node" => node(spec, status),
        _ => match evidence.latest_warnings(uid) {
            warnings if warnings.is_empty() => Finding::fine("exists, and has no warnings."),
            warnings => Finding::trouble("has warnings.").details(warnings),
        },
    }
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
}

fn holds(status: &Value, name: &str) -> bool {
    condition(status, name).is_some_and(|condition| condition["status"] == "True")
}

fn replicas(wanted: &Value, ready: &Value, updated: Option<&Value>, cause: impl Fn() -> Option<Finding>) -> Finding {
    let (wanted, ready) = (number(wanted), number(ready));
    let behind = updated.map(number).filter(|updated| *updated < wanted);
    let rollout = behind.map(|updated| format!(", and {updated} up to date")).unwrap_or_default();
    let statement = format!("has {ready} of {wanted} pods ready{rollout}.");
    if ready >= wanted && behind.is_none() {
        Finding::fine(statement)
    } else {
        Finding::trouble(statement).because_of(cause())
    }
}

/// A ReplicaSet has a condition for it. The others have only events.
fn refused_pods(status: &Value, uid: &str, evidence: &Evidence) -> Option<Finding> {
    let recorded = || evidence.warnings(uid).find(|event| event.reason == "FailedCreate").map(|event| &*event.message);
    let message = match condition(status, "ReplicaFailure") {
        Some(failure) => text(&failure["message"]),
        None if status["fullyLabeledReplicas"].is_number() => return None,
        None => recorded()?,
    };
    let (statement, fix) = [
        ("exceeded quota", "A quota is exhausted.", "Raise that ResourceQuota, free some of it, or ask for less."),
        ("failed quota", "A quota demands requests or limits.", "Give every container those that are named."),
        (
            "violates PodSecurity",
            "Pod Security refuses its pods.",
            "Change the pod as it says, or the namespace's enforce label.",
        ),
        ("serviceaccount", "Its service account is missing.", "Create it, or change serviceAccountName."),
    ]
    .into_iter()
    .find(|(phrase, ..)| message.contains(phrase))
    .map_or(("The server refuses its pods.", "Change the pod template as that says."), |(_, says, fix)| (says, fix));
    Some(Finding::trouble(statement).detail(message).fix(fix))
}

fn job(status: &Value) -> Finding {
    let [active, succeeded, failed] = ["active", "succeeded", "failed"].map(|count| number(&status[count]));
    match condition(status, "Failed").filter(|failure| failure["status"] == "True") {
        Some(failure) => Finding::trouble(format!("has failed: {}.", text(&failure["reason"])))
            .detail(text(&failure["message"]))
            .fix("Remove the cause and create the Job anew. One that has failed is never retried."),
        None => Finding::fine(format!(
            "has not finished: of its pods {active} are active, {succeeded} succeeded, {failed} failed."
        )),
    }
}

fn service(item: &Item, evidence: &Evidence) -> Finding {
    match evidence.dependents(item).count() {
        0 => {
            Finding::trouble("selects no pod.").fix("Make spec.selector match the labels of the pods, or create them.")
        }
        pods => Finding::fine(format!("selects {pods} pod(s), and sends traffic to those that are ready.")),
    }
}

fn node(spec: &Value, status: &Value) -> Finding {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let bad = conditions.filter(|it| (it["type"] == "Ready") != (it["status"] == "True"));
    let bad = bad.map(|it| format!("{} is {}: {}", text(&it["type"]), text(&it["status"]), text(&it["message"])));
    let finding = match holds(status, "Ready") {
        false => {
            Finding::trouble("is not ready.").fix("See that its machine and its node agent run and reach the server.")
        }
        true if spec["unschedulable"] == true => Finding::trouble("is cordoned.").fix("Uncordon it."),
        true => Finding::fine("is ready."),
    };
    finding.details(bad)
}
