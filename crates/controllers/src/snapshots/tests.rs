use coracle_api::core::PersistentVolume;
use coracle_api::meta::PartialObjectMetadata;
use coracle_api::{Custom, Described, json};
use serde_json::{Value, json};

use super::*;
use crate::plan::Operation;
use crate::testing::{NOW, merged, object, outline};

fn record(mut fields: Value) -> Record {
    let mut custom = Custom::blank(PartialObjectMetadata::TYPE);
    custom.metadata = json::from_value(&fields["metadata"].take()).unwrap();
    custom.content = fields.as_object().unwrap().clone();
    Record::of(&Object::new(&custom))
}

fn snapshot(patch: Value) -> Record {
    let metadata = json!({"namespace": "ns", "name": "s", "uid": "u", "finalizers": plan::FINALIZERS});
    record(merged(json!({"metadata": metadata, "spec": {"source": {"persistentVolumeClaimName": "c"}}}), patch))
}

fn content(patch: Value) -> Record {
    let spec = json!({"deletionPolicy": "Delete", "volumeSnapshotRef": {"namespace": "ns", "name": "s", "uid": "u"}});
    record(merged(json!({"metadata": {"name": "x"}, "spec": spec}), patch))
}

fn planned(snapshot: &Record, around: &Surroundings) -> Plan {
    plan::for_snapshot(snapshot, around, NOW.timestamp())
}

/// What the last action sends.
fn sent(mut plan: Plan) -> Value {
    match plan.stages.pop().unwrap().remove(0).operation {
        Operation::Merge(body) | Operation::CreateJson(body) => body,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_snapshot_of_any_drivers_volume_gets_a_content_once_its_claim_is_protected() {
    let spec = json!({"claimRef": {"uid": "c"}, "csi": {"driver": "d", "volumeHandle": "h"}});
    let mut around = Surroundings {
        claim: Some(object::<PersistentVolumeClaim>(json!({"metadata": {"name": "c"}}))),
        volume: object::<PersistentVolume>(json!({"spec": spec})).decode().ok(),
        ..Default::default()
    };
    let error = sent(planned(&snapshot(json!({})), &around))["status"]["error"].take();
    assert_eq!(error["message"], "There is no default VolumeSnapshotClass for the driver d");
    assert_eq!(outline(&planned(&snapshot(json!({"status": {"readyToUse": false, "error": error}})), &around)), "");

    let parameters = json!({"csi.storage.k8s.io/snapshotter-secret-namespace": "${volumesnapshot.namespace}"});
    let metadata = json!({"name": "k", "annotations": {DEFAULT_CLASS: "true"}});
    around.classes = vec![record(
        json!({"metadata": metadata, "driver": "d", "deletionPolicy": "Retain", "parameters": parameters}),
    )];
    let classed = sent(planned(&snapshot(json!({})), &around));
    let plan = planned(&snapshot(classed), &around);
    let protect = format!("finalizers persistentvolumeclaims/c [{CLAIM_FINALIZER}]");
    assert_eq!(outline(&plan), format!("{protect}; create volumesnapshotcontents/snapcontent-u"));
    let Value::Object(new) = sent(plan) else { panic!() };
    assert_eq!([&new["spec"]["source"]["volumeHandle"], &new["spec"]["deletionPolicy"]], ["h", "Retain"]);
    assert_eq!(new["metadata"]["annotations"]["snapshot.storage.kubernetes.io/deletion-secret-namespace"], "ns");
}

#[test]
fn a_content_is_had_only_by_the_snapshot_that_it_names() {
    let asking = snapshot(json!({"spec": {"source": {"volumeSnapshotContentName": "x"}}}));
    for (reference, pointer, expected) in [
        (json!({"uid": null}), "/spec/volumeSnapshotRef/uid", "u"),
        (json!({"uid": null, "namespace": "other"}), "/status/error/message", "The content x is for another snapshot"),
        (json!({"uid": "earlier"}), "/status/error/message", "The content x is for another snapshot"),
        (json!({}), "/status/restoreSize", "1Ki"),
    ] {
        let patch = json!({"spec": {"volumeSnapshotRef": reference}, "status": {"restoreSize": 1024}});
        let around = Surroundings { content: Some(content(patch)), ..Default::default() };
        assert_eq!(sent(planned(&asking, &around)).pointer(pointer).unwrap(), expected);
    }
}

#[test]
fn a_deleted_snapshot_takes_along_only_its_own_content_and_only_when_nothing_is_restored_from_it() {
    let deleted = snapshot(json!({"metadata": {"deletionTimestamp": NOW.to_string()}, "status": {"readyToUse": true}}));
    let released = |spec| json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}, "spec": spec});
    for (patch, is_being_restored, expected) in [
        (json!({}), true, ""),
        (json!({}), false, "merge volumesnapshotcontents/x"),
        (released(json!({})), false, "delete volumesnapshotcontents/x"),
        (released(json!({"deletionPolicy": "Retain"})), false, "finalizers volumesnapshots/s []"),
        (released(json!({"volumeSnapshotRef": {"uid": "other"}})), false, "finalizers volumesnapshots/s []"),
    ] {
        let around = Surroundings { content: Some(content(patch)), is_being_restored, ..Default::default() };
        assert_eq!(outline(&planned(&deleted, &around)), expected);
    }
}
