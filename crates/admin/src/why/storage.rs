//! Why a claim has no volume or not its size, and which claims a pod is waiting for.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::StorageClass;
use coracle_rules::has_ended;
use coracle_rules::storage::{
    DISK_DRIVER, STORAGE, annotation, claim_name, class_of_claim, class_of_volume, disks, has_class, mismatch, request,
    waits_for_consumer,
};

use super::finding::some_of;
use super::{Evidence, Finding, Item};

type Claim = PersistentVolumeClaim;

/// What could not be listed is `None`.
#[derive(Default)]
pub struct Storage {
    pub claims: Option<Vec<Item>>,
    pub volumes: Option<Vec<PersistentVolume>>,
    pub classes: Option<Vec<StorageClass>>,
}

pub fn claims_of(pod: &Pod) -> impl Iterator<Item = String> {
    pod.spec.volumes.iter().filter_map(|volume| claim_name(pod, volume))
}

/// The claims that keep a pod from being placed. One that only waits for that is not among them.
pub fn awaited_by(pod: &Pod, evidence: &Evidence) -> Vec<Finding> {
    let Some(claims) = &evidence.storage.claims else { return Vec::new() };
    let trouble = |name: String| {
        let Some(item) = claims.iter().find(|item| item.object.name() == name) else {
            return Some(
                Finding::trouble(format!("The claim {name} does not exist.")).fix("Create it, or correct the name."),
            );
        };
        let claim = item.as_claim()?;
        let finding = if claim.metadata.deletion_timestamp.is_some() {
            Finding::trouble("is being deleted.").fix("Create it again when it is gone.")
        } else if claim.status.phase == "Bound" && !disks::is_growing(&claim) {
            return None;
        } else if awaits_node(&claim, evidence) && pod.spec.node_name.is_empty() {
            return refusal(&claim, evidence).map(|finding| finding.about(item));
        } else if awaits_node(&claim, evidence) {
            Finding::trouble("waits for the scheduler to choose a node, and the pod's nodeName bypasses that.")
                .fix("Give the pod a nodeSelector for kubernetes.io/hostname instead.")
        } else {
            examine(&claim, evidence)
        };
        Some(finding.about(item))
    };
    claims_of(pod).filter_map(trouble).collect()
}

pub fn examine(claim: &Claim, evidence: &Evidence) -> Finding {
    let volume = &claim.spec.volume_name;
    let warnings = evidence.latest_warnings(&claim.metadata.uid);
    match claim.status.phase.as_str() {
        "Bound" => {
            expansion(claim, evidence).unwrap_or_else(|| Finding::fine(format!("is bound to the volume {volume}.")))
        }
        "Lost" => Finding::trouble(format!("has lost its volume {volume}."))
            .details(warnings)
            .fix("Create that volume again if its data still exists. Otherwise delete the claim."),
        _ if !volume.is_empty() => Finding::trouble(format!("asks for the volume {volume}, and cannot have it."))
            .details(warnings)
            .fix("Create that volume, or make it free and fit for the claim."),
        _ => unbound(claim, evidence),
    }
}

fn class_of<'a>(claim: &Claim, evidence: &'a Evidence) -> Option<&'a StorageClass> {
    evidence.storage.classes.iter().flatten().find(|class| class.metadata.name == class_of_claim(claim))
}

fn awaits_node(claim: &Claim, evidence: &Evidence) -> bool {
    let waits = |class: &StorageClass| {
        waits_for_consumer(class) && !(class.provisioner == DISK_DRIVER && disks::is_copy(claim))
    };
    claim.spec.volume_name.is_empty()
        && !claim.metadata.annotations.contains_key(annotation::SELECTED_NODE)
        && class_of(claim, evidence).is_some_and(waits)
}

fn refusal(claim: &Claim, evidence: &Evidence) -> Option<Finding> {
    let event = evidence.warnings(&claim.metadata.uid).find(|event| event.reason == "ProvisioningFailed")?;
    let finding = Finding::trouble("cannot be provisioned.").detail(&event.message);
    Some(finding.fix("Put that right, and it is tried again. To change the claim, delete it and create it anew."))
}

fn unbound(claim: &Claim, evidence: &Evidence) -> Finding {
    let (name, class) = (class_of_claim(claim), class_of(claim, evidence));
    if class.is_none() && evidence.storage.classes.is_some() && !name.is_empty() {
        return Finding::trouble(format!("asks for the class {name}, which does not exist."))
            .details(unfit_volumes(claim, evidence))
            .fix("Create that class or a volume of it, or create the claim anew without a storageClassName.");
    }
    if let Some(refusal) = refusal(claim, evidence) {
        return refusal;
    }
    match class {
        Some(_) if awaits_node(claim, evidence) => match users(claim, evidence).as_str() {
            "" => Finding::fine("gets its volume when a pod first uses it, and none does yet."),
            pods => Finding::trouble(format!("gets its volume when a node is chosen for {pods}."))
                .details(unfit_volumes(claim, evidence))
                .fix("Ask why of that pod."),
        },
        Some(class) if class.provisioner == DISK_DRIVER => {
            Finding::trouble("is being provisioned.").fix("Wait. If it takes long, see that its node is ready.")
        }
        Some(class) => Finding::trouble(format!("waits for the provisioner {}.", class.provisioner))
            .details(unfit_volumes(claim, evidence))
            .fix("See that it is installed and running, and read its log."),
        None if has_class(claim) => Finding::trouble("fits no free volume.")
            .details(unfit_volumes(claim, evidence))
            .fix("Create a volume for it, or create it anew with a class that provisions one."),
        None => Finding::trouble("names no class, and none is the default.")
            .details(unfit_volumes(claim, evidence))
            .fix(format!("Annotate a StorageClass with {}=true.", annotation::DEFAULT_CLASS)),
    }
}

/// The first few of the claim's class.
fn unfit_volumes(claim: &Claim, evidence: &Evidence) -> Vec<String> {
    let volumes = evidence.storage.volumes.iter().flatten().filter(|it| class_of_volume(it) == class_of_claim(claim));
    let lines = volumes.filter_map(|volume| {
        let why = match volume.status.phase.as_str() {
            "Bound" => return None,
            "Released" | "Failed" => "it still names its last claim in claimRef",
            _ => mismatch(volume, claim)?,
        };
        Some(format!("Not the volume {}: {why}.", volume.metadata.name))
    });
    lines.take(5).collect()
}

fn expansion(claim: &Claim, evidence: &Evidence) -> Option<Finding> {
    let size = claim.status.capacity.get(STORAGE).filter(|size| **size < request(claim))?;
    let stage = claim.status.allocated_resource_statuses.get(STORAGE).map_or("", String::as_str);
    let fix = match stage {
        "NodeResizePending" | "NodeResizeInProgress" => match users(claim, evidence).as_str() {
            "" => "Start a pod that mounts it.".into(),
            pods => format!("Restart {pods}, so that it is mounted again."),
        },
        _ if stage.ends_with("Infeasible") => format!("Ask for less, but for more than {size}."),
        _ => "See that its node is ready, and that its driver's resizer runs.".into(),
    };
    let messages = claim.status.conditions.iter().map(|condition| condition.message.clone());
    Some(Finding::trouble(format!("has {size} of the {} that it asks for.", request(claim))).details(messages).fix(fix))
}

fn users(claim: &Claim, evidence: &Evidence) -> String {
    let pods = evidence.items.iter().filter_map(Item::as_pod).filter(|pod| !has_ended(pod));
    let pods = pods.filter(|pod| claims_of(pod).any(|name| name == claim.metadata.name));
    let names = Vec::from_iter(pods.map(|pod| format!("pod/{}", pod.metadata.name)));
    some_of(&Vec::from_iter(names.iter().map(String::as_str)))
}

/// Who keeps a claim that is being deleted.
pub fn holders(claim: &Claim, evidence: &Evidence) -> Option<String> {
    Some(users(claim, evidence)).filter(|pods| !pods.is_empty()).map(|pods| format!("It is used by {pods}."))
}
