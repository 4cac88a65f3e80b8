//! Why something that has been deleted is still there.

use coracle_api::core::{Namespace, Pod};

use super::{Evidence, Finding, Item, storage};

pub fn examine(item: &Item, evidence: &Evidence) -> Finding {
    let finding = Finding::trouble("is being deleted.").because_of(item.object.meta().finalizers().map(finalizer));
    match item.as_pod() {
        Some(pod) => finding.because_of(stopping(&pod, evidence)),
        None if item.group.is_empty() && item.kind == "Namespace" => {
            let conditions = item.object.decode::<Namespace>().unwrap_or_default().status.conditions;
            finding.details(conditions.into_iter().filter(|it| it.status == "True").map(|it| it.message))
        }
        None => finding.details(item.as_claim().and_then(|claim| storage::holders(&claim, evidence))),
    }
}

fn finalizer(name: &str) -> Finding {
    let (until, fix) = match name {
        "foregroundDeletion" => ("what it owns is gone", "Clear whatever holds those objects."),
        "orphan" => ("what it owns has been released", "See that the controllers run."),
        "kubernetes.io/pvc-protection" => ("no pod uses it", "Delete the pods that mount it."),
        "kubernetes.io/pv-protection" => ("no claim is bound to it", "Delete its claim."),
        "disk.coracle.dev/data" => {
            ("its node has deleted its data", "Delete its claim, and see that the node is ready.")
        }
        "snapshot.storage.kubernetes.io/pvc-as-source-protection" => {
            ("its snapshots have been taken", "Wait for them, or delete those that fail.")
        }
        "resource.kubernetes.io/delete-protection" => {
            ("no pod uses its devices", "Delete the pods in its status.reservedFor.")
        }
        "batch.kubernetes.io/job-tracking" => {
            ("its Job has counted it", "See that it has ended and that the controllers run.")
        }
        _ => (
            "the controller that added it takes it off",
            "Start or repair that controller. If it is gone for good, remove the entry from metadata.finalizers, which skips its clean-up.",
        ),
    };
    Finding::trouble(format!("The finalizer {name} holds it until {until}.")).fix(fix)
}

fn stopping(pod: &Pod, evidence: &Evidence) -> Option<Finding> {
    let (node, grace) = (&pod.spec.node_name, pod.metadata.deletion_grace_period_seconds.filter(|grace| *grace > 0)?);
    Some(if evidence.is_down(node) {
        Finding::trouble(format!("Its node {node} is not ready, and so cannot confirm that it has stopped."))
            .fix("Bring the node back. If it is gone for good, delete the Node.")
    } else {
        Finding::trouble(format!("Its containers have {grace} s to stop before they are killed."))
            .fix("Wait. A program that ends on SIGTERM goes sooner.")
    })
}
