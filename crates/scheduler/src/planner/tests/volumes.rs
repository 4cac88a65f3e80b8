use coracle_api::Kind;
use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};

use super::*;
use crate::volumes::{Provision, Volumes};

type Claim = PersistentVolumeClaim;

impl World {
    fn store<K: Kind>(&mut self, set: fn(&mut Volumes, &Key, Option<&Object>) -> Change, name: &str, fields: Value) {
        let mut object: K = parse(&fields);
        (object.metadata_mut().name, object.metadata_mut().uid) = (name.into(), name.into());
        self.planner.observe_volumes(|volumes| set(volumes, &Key::new("", name), Some(&Object::new(&object))));
    }

    /// Nodes `a-1` and `b-1`, and the class `late`, whose claims wait for their first consumer.
    fn with_class(fields: Value) -> Self {
        let mut world = Self::new();
        world.nodes(&["a-1", "b-1"]);
        world.store::<StorageClass>(
            Volumes::set_class,
            "late",
            with(json!({"volumeBindingMode": "WaitForFirstConsumer"}), &fields),
        );
        world
    }

    fn volume_claim(&mut self, name: &str, spec: Value) {
        let phase = if spec.get("volumeName").is_some() { "Bound" } else { "Pending" };
        let spec = with(json!({"storageClassName": "late", "resources": {"requests": {"storage": "5"}}}), &spec);
        self.store::<Claim>(Volumes::set_claim, name, json!({"spec": spec, "status": {"phase": phase}}));
    }

    fn volume(&mut self, name: &str, zones: &[&str]) {
        let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": zones}]});
        let spec = json!({
            "storageClassName": "late",
            "capacity": {"storage": "5"},
            "csi": {"driver": "d", "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        self.store::<PersistentVolume>(
            Volumes::set_volume,
            name,
            json!({"spec": spec, "status": {"phase": "Available"}}),
        );
    }

    fn user(&mut self, name: &str, claim: &str, spec: Value) {
        self.pod(name, 6, with(json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}), &spec));
    }

    fn refusal(&mut self) -> String {
        self.plan_later().concat().split_once("available: ").map(|(_, why)| why.into()).unwrap_or_default()
    }
}

pub fn describe(write: &Provision) -> &str {
    match write {
        Provision::Volume(volume) => &volume.metadata.name,
        Provision::Claim(claim) => &claim.metadata.name,
    }
}

#[test]
fn a_pod_waits_for_its_claim_and_follows_its_volume_at_once() {
    let mut world = World::with_class(json!({"volumeBindingMode": "Immediate"}));
    world.user("p", "c", json!({}));
    assert_eq!(world.refusal(), "persistentvolumeclaim \"c\" not found.");
    world.volume_claim("c", json!({}));
    assert_eq!(world.refusal(), "pod has unbound immediate PersistentVolumeClaims.");
    world.volume("v", &["b"]);
    world.volume_claim("c", json!({"volumeName": "v"}));
    assert_eq!(world.plan(), ["p -> b-1"]);
    world.user("q", "c", json!({}));
    assert_eq!(world.refusal(), "1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity.");
}

#[test]
fn a_free_volume_is_promised_to_one_claim_and_again_if_the_write_fails() {
    let mut world = World::with_class(json!({"provisioner": "kubernetes.io/no-provisioner"}));
    world.volume("v", &["a", "b"]);
    for name in ["p", "q"] {
        world.volume_claim(name, json!({}));
        world.user(name, name, json!({}));
    }
    let first = world.next().unwrap();
    assert!(super::describe(&first).ends_with("writing v"));
    assert!(world.plan().concat().contains("didn't find available persistent volumes"));
    world.delete("p");
    world.planner.observe_outcome(&first, Err(Failure::Refused), world.now);
    assert!(world.plan_later().concat().ends_with("writing v"));
}

#[test]
fn a_pod_keeps_its_room_while_a_volume_is_provisioned_and_moves_on_if_that_fails() {
    let topologies = json!([{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]);
    let mut world = World::with_class(json!({"provisioner": "d", "allowedTopologies": topologies}));
    world.volume_claim("c", json!({}));
    world.user("p", "c", json!({}));
    assert_eq!(world.plan(), ["p on b-1 writing c"]);
    world.pod("rival", 6, json!({"nodeSelector": {"zone": "b"}}));
    assert!(world.refusal().contains("Insufficient cpu"));
    world.delete("rival");

    // The provisioner takes the selected node off the claim.
    world.volume_claim("c", json!({}));
    assert_eq!(world.plan(), ["p on b-1 writing c"]);
    world.volume_claim("c", json!({}));
    assert_eq!(world.plan(), NOTHING, "it does not spin");
    assert_eq!(world.plan_later(), ["p on b-1 writing c"]);
    world.volume("v", &["b"]);
    world.volume_claim("c", json!({"volumeName": "v"}));
    assert_eq!(world.plan(), ["p -> b-1"]);
}

#[test]
fn a_driver_that_publishes_its_capacity_is_asked_only_where_there_is_enough() {
    let mut world = World::with_class(json!({"provisioner": "d"}));
    world.store::<CSIDriver>(Volumes::set_driver, "d", json!({"spec": {"storageCapacity": true}}));
    let room = |zone, size| json!({"storageClassName": "late", "nodeTopology": {"matchLabels": {"zone": zone}}, "capacity": size});
    world.store::<CSIStorageCapacity>(Volumes::set_capacity, "a", room("a", "4"));
    world.volume_claim("c", json!({}));
    world.user("p", "c", json!({}));
    assert_eq!(world.refusal(), "2 node(s) did not have enough free storage.");
    world.store::<CSIStorageCapacity>(Volumes::set_capacity, "b", room("b", "5"));
    assert_eq!(world.plan_later(), ["p on b-1 writing c"]);
}

#[test]
fn a_claim_for_one_pod_is_had_only_by_waiting_or_by_preempting() {
    let mut world = World::with_class(json!({}));
    world.volume("v", &["a", "b"]);
    world.volume_claim("c", json!({"volumeName": "v", "accessModes": ["ReadWriteOncePod"]}));
    world.user("holder", "c", json!({"nodeName": "a-1"}));
    world.user("urgent", "c", json!({"priority": 9}));
    assert_eq!(world.plan(), ["urgent ~> a-1 without [holder]"]);
    world.delete("urgent");
    world.user("p", "c", json!({}));
    assert!(world.refusal().contains("ReadWriteOncePod"));
    world.delete("holder");
    assert!(world.plan_later().concat().starts_with("p -> "));
}

#[test]
fn a_volume_counts_once_against_the_attach_limit_and_until_it_is_detached() {
    let mut world = World::with_class(json!({}));
    world.store::<CSINode>(
        Volumes::set_limits,
        "a-1",
        json!({"spec": {"drivers": [{"name": "d", "allocatable": {"count": 1}}]}}),
    );
    for name in ["v", "w"] {
        world.volume(name, &["a"]);
        world.volume_claim(name, json!({"volumeName": name}));
    }
    let spec = json!({"nodeName": "a-1", "source": {"persistentVolumeName": "v"}});
    world.store::<VolumeAttachment>(Volumes::set_attachment, "x", json!({"spec": spec}));
    world.user("same", "v", json!({}));
    assert_eq!(world.plan(), ["same -> a-1"]);
    world.delete("same");
    world.user("other", "w", json!({}));
    assert!(world.refusal().contains("1 node(s) exceed max volume count"));
    world.planner.observe_volumes(|volumes| volumes.set_attachment(&Key::new("", "x"), None));
    assert_eq!(world.plan_later(), ["other -> a-1"]);
}

#[test]
fn zone_labels_and_disks_that_pods_name_themselves_are_respected() {
    let mut world = World::with_class(json!({}));
    let zone = "topology.kubernetes.io/zone";
    ["a-1", "b-1"]
        .into_iter()
        .for_each(|name| world.edit_node(name, |it| drop(it.metadata.labels.insert(zone.into(), name.into()))));
    world.store::<PersistentVolume>(Volumes::set_volume, "v", json!({"metadata": {"labels": {zone: "x__y"}}}));
    world.volume_claim("c", json!({"volumeName": "v"}));
    world.user("p", "c", json!({}));
    assert_eq!(world.refusal(), "2 node(s) had no available volume zone.");
    for name in ["q", "r", "s"] {
        world.pod(name, 1, json!({"volumes": [{"awsElasticBlockStore": {"volumeID": "vol-1"}}]}));
    }
    assert_eq!(world.refusal(), "2 node(s) had no available disk.");
}
