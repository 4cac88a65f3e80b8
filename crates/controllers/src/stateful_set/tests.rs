use coracle_api::apps::ControllerRevision;
use coracle_api::core::Pod;
use serde_json::{Value, json};

use super::*;
use crate::testing::{NOW, World, ago, merged};

struct Scenario(World);

fn next(world: &World) -> Plan {
    let selector = || "app=db".parse().unwrap();
    let observed = Observed {
        set: world.get("db"),
        pods: world.claims("db", selector(), PodState::of),
        revisions: world.claims("db", selector(), |_: &ControllerRevision| ()),
        has_revision: &|name| world.find::<ControllerRevision>(name).is_some(),
        claim: &|name| world.find::<PersistentVolumeClaim>(name),
    };
    plan::plan(observed, *NOW).unwrap()
}

fn image(name: &str) -> Value {
    json!({"template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"image": name}]}}})
}

fn with_claims(when_scaled: &str, when_deleted: &str) -> Value {
    let policy = json!({"whenScaled": when_scaled, "whenDeleted": when_deleted});
    json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}], "persistentVolumeClaimRetentionPolicy": policy})
}

impl Scenario {
    fn new(spec: Value) -> Self {
        let usual = json!({"replicas": 3, "serviceName": "all", "updateStrategy": {"rollingUpdate": {"partition": 0}}});
        let mut world = World::default();
        world.add::<StatefulSet>(json!({"metadata": {"name": "db"}, "spec": merged(merged(image("a"), usual), spec)}));
        Self(world)
    }

    fn running(spec: Value) -> Self {
        let mut scenario = Self::new(spec);
        scenario.run();
        scenario
    }

    fn edit(&mut self, spec: Value) -> &mut Self {
        self.0.patch::<StatefulSet>("db", json!({"spec": spec}));
        self
    }

    /// What is done to pods until the set waits for one of them, as in `-2 +2`.
    fn step(&mut self) -> String {
        let outlines = self.0.settle(next).join("; ").replace("create pods/db-", "+").replace("delete pods/db-", "-");
        Vec::from_iter(outlines.split([',', ';', ' ']).filter(|word| word.starts_with(['+', '-']))).join(" ")
    }

    fn report(&mut self, pod: &str, ready: &str) -> &mut Self {
        let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": ago(3)}]);
        self.0.patch::<Pod>(pod, json!({"status": {"conditions": conditions}}));
        self
    }

    /// The steps, between which all pods become ready.
    fn run(&mut self) -> Vec<String> {
        let step = || {
            let step = self.step();
            self.0.all::<Pod>().iter().for_each(|pod| _ = self.report(&pod.metadata.name, "True"));
            Some(step).filter(|step| !step.is_empty())
        };
        std::iter::from_fn(step).collect()
    }

    fn images(&self) -> String {
        (0..3).map(|ordinal| self.0.get::<Pod>(&format!("db-{ordinal}")).spec.containers[0].image.clone()).collect()
    }

    fn revisions(&self) -> Vec<i64> {
        self.0.all::<ControllerRevision>().iter().map(|it| it.revision).collect()
    }

    fn claim_owners(&self) -> Vec<String> {
        let claims = self.0.all::<PersistentVolumeClaim>().into_iter();
        claims.map(|claim| claim.metadata.owner_references.into_iter().map(|it| it.name).collect()).collect()
    }
}

#[test]
fn pods_come_in_order_and_go_in_reverse_unless_they_are_parallel() {
    let mut ordered = Scenario::new(json!({}));
    assert_eq!(ordered.run(), ["+0", "+1", "+2"]);
    assert_eq!(ordered.edit(json!({"replicas": 1})).run(), ["-2 -1"]);
    assert_eq!(Scenario::new(json!({"podManagementPolicy": "Parallel"})).run(), ["+0 +1 +2"]);
    assert_eq!(ordered.edit(json!({"replicas": 2, "ordinals": {"start": 5}})).run(), ["+5", "+6", "-0"]);
}

#[test]
fn an_ordered_set_does_not_shrink_past_a_pod_that_is_down_or_terminating() {
    let mut set = Scenario::running(json!({"template": {"metadata": {"finalizers": ["example.com/hold"]}}}));
    assert_eq!(set.report("db-0", "False").edit(json!({"replicas": 1})).step(), "");
    assert_eq!(set.report("db-0", "True").step(), "-2");
}

#[test]
fn a_huge_set_is_planned_a_burst_at_a_time() {
    let mut set = Scenario::new(json!({"replicas": i32::MAX, "podManagementPolicy": "Parallel"}));
    (0..2).for_each(|_| set.0.carry_out(next(&set.0)));
    assert_eq!(set.0.all::<Pod>().len(), 500);
}

#[test]
fn a_pod_has_its_identity_and_is_replaced_when_it_has_ended() {
    let mut set = Scenario::running(with_claims("Retain", "Retain"));
    set.0.patch::<Pod>("db-0", json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}}));
    set.0.patch::<Pod>("db-1", json!({"status": {"phase": "Failed"}}));
    assert_eq!(set.run(), ["-1 +1"]);
    let Pod { metadata, spec, .. } = set.0.get("db-0");
    assert_eq!(
        [&metadata.labels["statefulset.kubernetes.io/pod-name"], &spec.hostname, &spec.subdomain],
        ["db-0", "db-0", "all"]
    );
    assert_eq!(spec.volumes[0].volume_source.persistent_volume_claim.as_ref().unwrap().claim_name, "data-db-0");
}

#[test]
fn the_next_pod_waits_until_the_last_has_been_ready_for_long_enough() {
    let mut set = Scenario::new(json!({"minReadySeconds": 10}));
    assert_eq!(set.run(), ["+0"]);
    assert_eq!(next(&set.0).wake_at, Some(NOW.plus_seconds(7)));
}

#[test]
fn an_update_rolls_from_the_top_down_to_the_partition() {
    let mut set = Scenario::running(json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}));
    assert_eq!(set.edit(image("b")).run(), ["-2 +2", "-1 +1"]);
    set.0.remove::<Pod>("db-0");
    assert_eq!((set.run(), set.images()), (vec!["+0".to_owned()], "abb".into()));
    let status = set.0.get::<StatefulSet>("db").status;
    assert_eq!((status.current_replicas, status.updated_replicas), (1, 2));
    assert_eq!(set.edit(json!({"updateStrategy": {"rollingUpdate": null}})).run(), ["-0 +0"]);
    let status = set.0.get::<StatefulSet>("db").status;
    assert_eq!(
        (status.current_revision, status.current_replicas, set.images()),
        (status.update_revision, 3, "bbb".into())
    );
}

#[test]
fn a_parallel_set_is_updated_one_pod_at_a_time_and_on_delete_not_at_all() {
    let mut set = Scenario::running(json!({"podManagementPolicy": "Parallel"}));
    assert_eq!(set.edit(image("b")).run(), ["-2 +2", "-1 +1", "-0 +0"]);
    set.edit(json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}))
        .edit(image("c"))
        .0
        .remove::<Pod>("db-1");
    assert_eq!((set.run(), set.images()), (vec!["+1".to_owned()], "bcb".into()));
}

#[test]
fn an_earlier_template_revives_its_revision_and_unused_ones_are_pruned() {
    let mut set = Scenario::running(json!({"revisionHistoryLimit": 1}));
    for (name, expected) in [("b", [1, 2]), ("a", [3, 2]), ("c", [3, 4])] {
        set.edit(image(name)).run();
        assert_eq!(set.revisions(), expected);
    }
}

#[test]
fn a_revision_whose_name_is_taken_gets_another() {
    let mut set = Scenario::running(json!({"replicas": 0}));
    let name = set.0.all::<ControllerRevision>().remove(0).metadata.name;
    set.0.patch::<ControllerRevision>(
        &name,
        json!({"metadata": {"ownerReferences": [{"uid": "other", "controller": true}]}}),
    );
    set.run();
    assert_eq!((set.revisions().len(), set.0.get::<StatefulSet>("db").status.collision_count), (2, Some(1)));
}

#[test]
fn claims_are_owned_by_what_they_should_go_with() {
    let cases = [
        ("Retain", "Retain", ["", "", ""]),
        ("Retain", "Delete", ["db", "db", "db"]),
        ("Delete", "Retain", ["", "", "db-2"]),
        ("Delete", "Delete", ["db", "db", "db-2"]),
    ];
    for (when_scaled, when_deleted, expected) in cases {
        let mut set = Scenario::running(with_claims("Retain", "Delete"));
        assert_eq!(set.edit(with_claims(when_scaled, when_deleted)).edit(json!({"replicas": 2})).run(), ["-2"]);
        assert_eq!(set.claim_owners(), expected);
    }
}

#[test]
fn a_pod_is_not_made_while_its_claim_awaits_collection() {
    let mut set = Scenario::running(with_claims("Delete", "Retain"));
    set.edit(json!({"replicas": 2})).run();
    assert_eq!(set.edit(json!({"replicas": 3})).step(), "");
    set.0.remove::<PersistentVolumeClaim>("data-db-2");
    assert_eq!((set.step().as_str(), set.claim_owners().len()), ("+2", 3));
}

#[test]
fn only_orphans_with_a_name_of_the_set_are_adopted() {
    let mut set = Scenario::new(json!({"replicas": 1, "updateStrategy": {"type": "OnDelete"}}));
    for name in ["db-0", "db-01", "other-0"] {
        set.0.add::<Pod>(json!({"metadata": {"name": name, "labels": {"app": "db"}}}));
    }
    assert_eq!(set.step(), "");
    assert_eq!(Vec::from_iter(set.0.all::<Pod>().iter().map(|pod| pod.metadata.owner_references.len())), [1, 0, 0]);
}
