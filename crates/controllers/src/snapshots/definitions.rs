//! The definitions of `snapshot.storage.k8s.io/v1`. Those of the external project may be applied over them.

use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_api::{DecodeError, json};
use coracle_client::{Cache, Key};
use coracle_rules::storage::disks::SNAPSHOT_GROUP;
use serde_json::{Map, Value, json};

use super::{CLASSES, CONTENTS, SNAPSHOTS};

/// A definition in a group of the Kubernetes project must link to the review of its API.
const APPROVAL: &str = "https://github.com/kubernetes-csi/external-snapshotter/pull/814";

fn key(plural: &str) -> Key {
    Key::new("", &format!("{plural}.{SNAPSHOT_GROUP}"))
}

/// `known` says of each definition whether it is in force.
pub fn is_served(known: &Cache<bool>) -> bool {
    [SNAPSHOTS, CONTENTS, CLASSES].iter().all(|it| known.get(&key(&it.plural)).is_some_and(|it| it.summary))
}

pub fn missing_definitions(known: &Cache<bool>) -> Result<Vec<CustomResourceDefinition>, DecodeError> {
    let all: [(_, fn() -> Value); 3] = [(SNAPSHOTS, snapshots), (CONTENTS, contents), (CLASSES, classes)];
    let missing = all.into_iter().filter(|(resource, _)| known.get(&key(&resource.plural)).is_none());
    missing.map(|(_, define)| json::from_value(&define())).collect()
}

fn snapshots() -> Value {
    let source = either(["persistentVolumeClaimName", "volumeSnapshotContentName"]);
    let spec = object(&["volumeSnapshotClassName"], json!({"source": source}), &["source"]);
    let status = json!({
        "creationTime": {"type": "string", "format": "date-time"},
        "restoreSize": {"x-kubernetes-int-or-string": true},
    });
    let status = outcome(&["boundVolumeSnapshotContentName", "volumeGroupSnapshotName"], status);
    let columns = [
        ["ReadyToUse", "boolean", ".status.readyToUse"],
        ["SourcePVC", "string", ".spec.source.persistentVolumeClaimName"],
        ["SourceSnapshotContent", "string", ".spec.source.volumeSnapshotContentName"],
        ["RestoreSize", "string", ".status.restoreSize"],
        ["SnapshotClass", "string", ".spec.volumeSnapshotClassName"],
        ["SnapshotContent", "string", ".status.boundVolumeSnapshotContentName"],
        ["CreationTime", "date", ".status.creationTime"],
    ];
    let schema = object(&[], json!({"spec": spec, "status": status}), &["spec"]);
    define(["VolumeSnapshot", &SNAPSHOTS.plural, "Namespaced"], &["vs"], schema, &columns)
}

fn contents() -> Value {
    let reference = ["apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid"];
    let mut reference = object(&reference, json!({}), &["name", "namespace"]);
    reference["x-kubernetes-map-type"] = "atomic".into();
    let source = either(["snapshotHandle", "volumeHandle"]);
    let spec = json!({"deletionPolicy": policy(), "source": source, "volumeSnapshotRef": reference});
    let required = ["deletionPolicy", "driver", "source", "volumeSnapshotRef"];
    let spec = object(&["driver", "sourceVolumeMode", "volumeSnapshotClassName"], spec, &required);
    let number = json!({"type": "integer", "format": "int64"});
    let status = json!({"creationTime": number, "restoreSize": number});
    let status = outcome(&["snapshotHandle", "volumeGroupSnapshotHandle"], status);
    let columns = [
        ["ReadyToUse", "boolean", ".status.readyToUse"],
        ["RestoreSize", "integer", ".status.restoreSize"],
        ["DeletionPolicy", "string", ".spec.deletionPolicy"],
        ["Driver", "string", ".spec.driver"],
        ["VolumeSnapshotClass", "string", ".spec.volumeSnapshotClassName"],
        ["VolumeSnapshot", "string", ".spec.volumeSnapshotRef.name"],
        ["VolumeSnapshotNamespace", "string", ".spec.volumeSnapshotRef.namespace"],
    ];
    let schema = object(&[], json!({"spec": spec, "status": status}), &["spec"]);
    define(["VolumeSnapshotContent", &CONTENTS.plural, "Cluster"], &["vsc", "vscs"], schema, &columns)
}

fn classes() -> Value {
    let parameters = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let fields = json!({"deletionPolicy": policy(), "parameters": parameters});
    let columns = [["Driver", "string", ".driver"], ["DeletionPolicy", "string", ".deletionPolicy"]];
    let schema = object(&["driver"], fields, &["deletionPolicy", "driver"]);
    define(["VolumeSnapshotClass", &CLASSES.plural, "Cluster"], &["vsclass", "vsclasses"], schema, &columns)
}

fn define([kind, plural, scope]: [&str; 3], short_names: &[&str], schema: Value, columns: &[[&str; 3]]) -> Value {
    let columns = columns.iter().chain([&["Age", "date", ".metadata.creationTimestamp"]]);
    let columns =
        Vec::from_iter(columns.map(|[name, r#type, path]| json!({"name": name, "type": r#type, "jsonPath": path})));
    let subresources = Map::from_iter(schema["properties"].get("status").map(|_| ("status".into(), json!({}))));
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": schema},
        "subresources": subresources,
        "additionalPrinterColumns": columns,
    });
    let names = json!({"kind": kind, "plural": plural, "shortNames": short_names});
    json!({
        "metadata": {"name": key(plural).name(), "annotations": {"api-approved.kubernetes.io": APPROVAL}},
        "spec": {"group": SNAPSHOT_GROUP, "scope": scope, "names": names, "versions": [version]},
    })
}

fn object(texts: &[&str], mut properties: Value, required: &[&str]) -> Value {
    texts.iter().for_each(|name| properties[name] = json!({"type": "string"}));
    json!({"type": "object", "properties": properties, "required": required})
}

/// The source of a snapshot or a content.
fn either(names: [&str; 2]) -> Value {
    let mut schema = object(&names, json!({}), &[]);
    schema["oneOf"] = names.iter().map(|name| json!({"required": [name]})).collect();
    // Another source would leave the data that was taken without an owner.
    schema["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf", "message": "the source is immutable"}]);
    schema
}

fn outcome(texts: &[&str], mut properties: Value) -> Value {
    properties["readyToUse"] = json!({"type": "boolean"});
    properties["error"] = object(&["message"], json!({"time": {"type": "string", "format": "date-time"}}), &[]);
    object(texts, properties, &[])
}

fn policy() -> Value {
    json!({"type": "string", "enum": ["Delete", "Retain"]})
}
