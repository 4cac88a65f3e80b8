//! What is to be done for a snapshot, and for a content.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::{Kind, Object, Quantity, Time};
use coracle_rules::storage::{DISK_DRIVER, to_csi};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    BEING_DELETED, BUILT_IN_CLASS, CLAIM_FINALIZER, CONTENT_FINALIZER, CONTENTS, DEFAULT_CLASS, Record, SNAPSHOTS,
    create,
};
use crate::plan::{Action, Event, Note, Operation, Plan};

const KIND: &str = "VolumeSnapshot";
pub const FINALIZERS: [&str; 2] = [
    "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection",
    "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection",
];
const BOUND_CONTENT: &str = "/status/boundVolumeSnapshotContentName";
const GIVEN_CONTENT: &str = "/spec/source/volumeSnapshotContentName";
pub const SOURCE_CLAIM: &str = "/spec/source/persistentVolumeClaimName";

/// What there is to see around a snapshot.
#[derive(Default)]
pub struct Surroundings {
    /// The one of the name that [`content_name`] gives.
    pub content: Option<Record>,
    pub claim: Option<Object>,
    pub volume: Option<PersistentVolume>,
    pub classes: Vec<Record>,
    /// Whether a claim is waiting to be filled from it.
    pub is_being_restored: bool,
}

pub fn content_name(snapshot: &Record) -> String {
    let named = snapshot.text(BOUND_CONTENT).or(snapshot.text(GIVEN_CONTENT));
    named.map_or_else(|| format!("snapcontent-{}", snapshot.object.meta().uid()), String::from)
}

/// Anyone can name any content in a snapshot, so only the content's own word counts.
pub fn is_bound_to(content: &Record, snapshot: &Record) -> bool {
    content.text("/spec/volumeSnapshotRef/uid") == Some(snapshot.object.meta().uid())
}

fn is_reserved_for(content: &Record, snapshot: &Record) -> bool {
    let part = |part| content.text(&format!("/spec/volumeSnapshotRef/{part}"));
    [part("namespace"), part("name"), part("uid")]
        == [Some(snapshot.object.namespace()), Some(snapshot.object.name()), None]
}

pub fn for_snapshot(snapshot: &Record, around: &Surroundings, now: Timestamp) -> Plan {
    let plan = Plan::about(snapshot.reference(KIND));
    let others = snapshot.object.meta().finalizers().filter(|it| !FINALIZERS.contains(it));
    let set_finalizers = |own: &[&'static str]| {
        let all = Vec::from_iter(others.chain(own.iter().map(|it| &**it)).map(String::from));
        let action = snapshot.patch(SNAPSHOTS, json!({}));
        Action { operation: Operation::SetFinalizers(snapshot.object.revision(), all), ..action }
    };
    let held = FINALIZERS.iter().filter(|it| snapshot.has_finalizer(it)).count();
    if snapshot.is_deleted() {
        return match around.content.as_ref().filter(|content| is_bound_to(content, snapshot)) {
            _ if around.is_being_restored && snapshot.is_ready() => Plan {
                warning: Some(Note::new("SnapshotDeletePending", "A claim is still being filled from it")),
                ..plan
            },
            Some(content) if content.object.meta().annotation(BEING_DELETED).is_none() => plan.then([release(content)]),
            Some(content) if content.text("/spec/deletionPolicy") == Some("Delete") => {
                plan.then((!content.is_deleted()).then(|| Action::delete_object(CONTENTS, &content.object)))
            }
            _ => plan.then((held > 0).then(|| set_finalizers(&[]))),
        };
    }
    if held < FINALIZERS.len() {
        return plan.then([set_finalizers(&FINALIZERS)]);
    }
    let fail =
        |reason, why: &str| snapshot.fail(SNAPSHOTS, why, now).map(|it| it.announce([Event::warning(reason, why)]));
    let name = content_name(snapshot);
    match &around.content {
        Some(content) if is_bound_to(content, snapshot) => plan.then(mirror(snapshot, content)),
        Some(content) if is_reserved_for(content, snapshot) => plan.then([
            content.patch(CONTENTS, json!({"spec": {"volumeSnapshotRef": {"uid": snapshot.object.meta().uid()}}}))
        ]),
        Some(_) => plan.then(fail("SnapshotContentMisbound", &format!("The content {name} is for another snapshot"))),
        None if snapshot.text(BOUND_CONTENT).or(snapshot.text(GIVEN_CONTENT)).is_some() => {
            plan.then(fail("SnapshotContentMissing", &format!("The content {name} does not exist")))
        }
        None => match begin(snapshot, around) {
            Ok([first, second]) => plan.then(first).then(second),
            Err(why) => plan.then(fail("SnapshotContentCreationFailed", &why)),
        },
    }
}

fn mirror(snapshot: &Record, content: &Record) -> Option<Action> {
    let taken = content.at("/status/creationTime").as_i64().map(|nanos| Time::from_seconds(nanos / 1_000_000_000));
    let status = json!({
        "boundVolumeSnapshotContentName": content.object.name(),
        "readyToUse": content.is_ready(),
        "creationTime": taken.map(|time| time.to_string()),
        "restoreSize": content.at("/status/restoreSize").as_i64().map(|size| Quantity::from_bytes(size).to_string()),
        "error": content.at("/status/error"),
    });
    let ready =
        (content.is_ready() && !snapshot.is_ready()).then(|| Event::normal("SnapshotReady", "It is ready to use"));
    let failed = content.text("/status/error/message").map(|why| Event::warning("SnapshotCreationFailed", why));
    Some(snapshot.set_status(SNAPSHOTS, status)?.announce(ready.into_iter().chain(failed)))
}

/// The two stages that lead to a new content.
fn begin(snapshot: &Record, around: &Surroundings) -> Result<[Option<Action>; 2], String> {
    let name = snapshot.text(SOURCE_CLAIM).unwrap_or_default();
    let claim = around.claim.as_ref().ok_or_else(|| format!("The claim {name:?} does not exist"))?;
    let is_its = |it: &&PersistentVolume| it.spec.claim_ref.as_ref().is_some_and(|it| it.uid == claim.meta().uid());
    let volume = around.volume.as_ref().filter(is_its).ok_or_else(|| format!("The claim {name:?} is not bound yet"))?;
    let volume = to_csi(volume.clone()).map_err(|why| why.to_string())?;
    let csi = volume.spec.persistent_volume_source.csi.ok_or("Only a CSI or built-in volume can have snapshots")?;
    let class = class_for(snapshot, &csi.driver, &around.classes)?;
    if snapshot.text("/spec/volumeSnapshotClassName").is_none() {
        return Ok([
            Some(snapshot.patch(SNAPSHOTS, json!({"spec": {"volumeSnapshotClassName": class.object.name()}}))),
            None,
        ]);
    }
    let is_protected = claim.meta().finalizers().any(|it| it == CLAIM_FINALIZER);
    if !is_protected && claim.meta().deletion_timestamp().is_some() {
        return Err(format!("The claim {name:?} is being deleted"));
    }
    let (meta, content) = (snapshot.object.meta(), content_name(snapshot));
    let annotations = secret_annotations(class, snapshot, &content);
    let spec = json!({
        "driver": csi.driver,
        "source": {"volumeHandle": csi.volume_handle},
        "sourceVolumeMode": volume.spec.volume_mode.as_deref().unwrap_or("Filesystem"),
        "deletionPolicy": class.at("/deletionPolicy"),
        "volumeSnapshotClassName": class.object.name(),
        "volumeSnapshotRef":
            {"apiVersion": super::API_VERSION, "kind": KIND, "namespace": meta.namespace(), "name": meta.name(), "uid": meta.uid()},
    });
    let metadata = json!({"name": content, "annotations": annotations, "finalizers": [CONTENT_FINALIZER]});
    let create = create(CONTENTS, "VolumeSnapshotContent", json!({"metadata": metadata, "spec": spec}));
    let protect =
        (!is_protected).then(|| Action::add_finalizer(PersistentVolumeClaim::RESOURCE, claim, CLAIM_FINALIZER));
    Ok([protect, Some(create.on_failure("SnapshotContentCreationFailed", ""))])
}

/// A user's default comes before the built-in one.
fn class_for<'a>(snapshot: &Record, driver: &str, classes: &'a [Record]) -> Result<&'a Record, String> {
    let mut classes = classes.iter().filter(|class| class.text("/driver") == Some(driver));
    let found = match snapshot.text("/spec/volumeSnapshotClassName") {
        Some(name) => classes.find(|class| class.object.name() == name).ok_or(format!("VolumeSnapshotClass {name:?}")),
        None => classes
            .filter(|class| class.object.meta().annotation(DEFAULT_CLASS) == Some("true"))
            .max_by_key(|class| (class.object.name() != BUILT_IN_CLASS, class.object.meta().creation_timestamp()))
            .ok_or("default VolumeSnapshotClass".into()),
    };
    let class = found.map_err(|what| format!("There is no {what} for the driver {driver}"))?;
    match class.at("/parameters").as_object().and_then(|all| all.keys().next()) {
        Some(key) if driver == DISK_DRIVER => Err(format!("{DISK_DRIVER} has no snapshot parameter {key}")),
        _ => Ok(class),
    }
}

/// A driver's sidecar finds the Secret for its calls by these, also when the class is gone.
fn secret_annotations(class: &Record, snapshot: &Record, content: &str) -> Map<String, Value> {
    let annotation = |part| {
        let template = class.at("/parameters")[format!("csi.storage.k8s.io/snapshotter-secret-{part}")].as_str()?;
        let mut value = template.replace("${volumesnapshotcontent.name}", content);
        value = value.replace("${volumesnapshot.namespace}", snapshot.object.namespace());
        // A user chooses the snapshot's name, and must not choose the namespace by it.
        if part == "name" {
            value = value.replace("${volumesnapshot.name}", snapshot.object.name());
        }
        Some((format!("snapshot.storage.kubernetes.io/deletion-secret-{part}"), value.into()))
    };
    ["name", "namespace"].into_iter().filter_map(annotation).collect()
}

/// Lets the driver's sidecar act on the deletion of a content.
fn release(content: &Record) -> Action {
    content.patch(CONTENTS, json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}}))
}

/// `is_orphan` says that the snapshot which it was bound to is gone.
pub fn for_content(content: &Record, is_orphan: bool) -> Plan {
    Plan::default().then(if !content.is_deleted() && !content.has_finalizer(CONTENT_FINALIZER) {
        Some(Action::add_finalizer(CONTENTS, &content.object, CONTENT_FINALIZER))
    } else {
        (is_orphan && content.object.meta().annotation(BEING_DELETED).is_none()).then(|| release(content))
    })
}
