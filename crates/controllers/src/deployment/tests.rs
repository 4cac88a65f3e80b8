use serde_json::{Value, json};

use super::history::REVISION;
use super::sizes::{Bounds, size};
use super::*;
use crate::plan::Note;
use crate::testing::{NOW, World};

/// One Deployment, with the ReplicaSet controller and the pods played by the test.
struct Scenario {
    world: World,
    now: Time,
    has_terminating_pods: bool,
}

struct View<'a>(&'a World, bool);

impl Surroundings for View<'_> {
    fn has_set(&self, key: &Key) -> bool {
        self.0.all::<ReplicaSet>().iter().any(|set| set.metadata.name == key.name())
    }

    fn has_unfinished_pods(&self, _: &ReplicaSet) -> bool {
        self.1
    }
}

fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}})
}

fn next(world: &World, has_terminating_pods: bool, now: Time) -> Plan {
    let sets = world.claims("web", "app=web".parse().unwrap(), |_: &ReplicaSet| Selector::default());
    plan::plan(&Observed { deployment: world.get("web"), sets }, &View(world, has_terminating_pods), now).unwrap()
}

impl Scenario {
    fn unplanned(replicas: i32, strategy: Value) -> Self {
        let labels = json!({"app": "web"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"image": "v1"}]}});
        let spec = json!({
            "replicas": replicas, "strategy": strategy, "progressDeadlineSeconds": 600,
            "selector": {"matchLabels": labels}, "template": template,
        });
        let mut world = World::default();
        world.add::<Deployment>(json!({"metadata": {"name": "web"}, "spec": spec}));
        Self { world, now: *NOW, has_terminating_pods: false }
    }

    fn running(replicas: i32, strategy: Value) -> Self {
        let mut scenario = Self::unplanned(replicas, strategy);
        scenario.run();
        scenario
    }

    fn edit(&mut self, change: impl FnOnce(&mut Deployment)) -> &mut Self {
        self.world.edit("web", change);
        self
    }

    fn set_image(&mut self, image: &str) -> &mut Self {
        self.edit(|deployment| deployment.spec.template.spec.containers[0].image = image.into())
    }

    fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        self.edit(|deployment| drop(deployment.metadata.annotations.insert(key.into(), value.into())))
    }

    /// The sizes of the sets, oldest first, each time that the controller waits for pods. Those of a `broken` image
    /// never become available.
    fn run(&mut self) -> Vec<Vec<i64>> {
        let mut history = Vec::new();
        while !self.world.settle(|world| next(world, self.has_terminating_pods, self.now)).is_empty() {
            history.push(self.sets().iter().map(size).collect());
            for set in self.sets() {
                self.world.edit(&set.metadata.name, |set: &mut ReplicaSet| {
                    let works = set.spec.template.spec.containers.iter().all(|it| it.image != "broken");
                    set.status.replicas = set.spec.replicas.unwrap();
                    set.status.available_replicas = if works { set.status.replicas } else { 0 };
                });
            }
        }
        history.dedup();
        history
    }

    fn sets(&self) -> Vec<ReplicaSet> {
        self.world.all()
    }

    fn annotations(&self, key: &str) -> Vec<String> {
        self.sets().iter().map(|set| set.metadata.annotations.get(key).cloned().unwrap_or_default()).collect()
    }

    fn deployment(&self) -> Deployment {
        self.world.get("web")
    }

    fn reasons(&self) -> Vec<String> {
        let mut conditions = self.deployment().status.conditions;
        conditions.sort_by(|a, b| a.r#type.cmp(&b.r#type));
        conditions.into_iter().map(|condition| condition.reason).collect()
    }
}

#[test]
fn surge_rounds_up_unavailability_down_and_both_are_never_zero() {
    let cases = [
        (10, rolling("25%", "25%"), (8, 13)),
        (1, rolling("25%", "25%"), (1, 2)),
        (3, rolling(0, "10%"), (2, 3)),
        (2, rolling(1, 5), (0, 3)),
        (i32::MAX, rolling("100%", 0), (i32::MAX.into(), 2 * i64::from(i32::MAX))),
        (4, json!({"type": "Recreate"}), (4, 4)),
    ];
    for (replicas, strategy, expected) in cases {
        let bounds = Bounds::of(&Scenario::unplanned(replicas, strategy).deployment());
        assert_eq!((bounds.floor, bounds.ceiling), expected);
    }
}

#[test]
fn a_new_deployment_gets_one_set_and_becomes_complete() {
    let scenario = Scenario::running(3, rolling("25%", "25%"));
    let (deployment, [set]) = (scenario.deployment(), &scenario.sets()[..]) else { panic!("not one set") };
    let hash = &set.spec.selector.as_ref().unwrap().match_labels["pod-template-hash"];
    assert_eq!(set.metadata.name, format!("web-{hash}"));
    assert_eq!(&set.spec.template.metadata.labels["pod-template-hash"], hash);
    assert_eq!(scenario.world.events, [format!("Scaled up replica set web-{hash} from 0 to 3")]);
    assert_eq!((&*deployment.metadata.annotations[REVISION], deployment.status.updated_replicas), ("1", 3));
    assert_eq!(scenario.reasons(), ["MinimumReplicasAvailable", "NewReplicaSetAvailable"]);
    assert_eq!(next(&scenario.world, false, *NOW).wake_at, None);
}

#[test]
fn a_rolling_update_moves_in_the_largest_steps_that_its_bounds_allow() {
    assert_eq!(Scenario::running(10, rolling(3, 2)).set_image("v2").run(), [[8, 5], [3, 10], [0, 10]]);
    assert_eq!(Scenario::running(2, rolling(1, 0)).set_image("v2").run(), [[2, 1], [1, 2], [0, 2]]);
    assert_eq!(Scenario::running(2, rolling(0, 1)).set_image("v2").run(), [[1, 1], [0, 2]]);
}

#[test]
fn every_rolling_update_stays_within_its_bounds_and_ends() {
    for (replicas, surge, unavailable) in (0..80).map(|case| (case / 16 * 2, case / 4 % 4, case % 4)) {
        let mut scenario = Scenario::running(replicas, rolling(surge, unavailable));
        let (bounds, mut available_new) = (Bounds::of(&scenario.deployment()), 0);
        let history = scenario.set_image("v2").run();
        for sizes in &history {
            assert!(sizes[0] + sizes[1] <= bounds.ceiling && sizes[0] + available_new >= bounds.floor, "{history:?}");
            available_new = sizes[1];
        }
        assert_eq!(history.last().unwrap(), &[0, bounds.desired]);
    }
}

#[test]
fn a_broken_revision_stalls_times_out_and_is_the_first_to_be_replaced() {
    let mut scenario = Scenario::running(10, rolling(3, 2));
    assert_eq!(scenario.set_image("broken").run(), [[8, 5]]);
    assert_eq!(next(&scenario.world, false, *NOW).wake_at, Some(NOW.plus_seconds(601)));
    scenario.now = NOW.plus_seconds(601);
    scenario.run();
    assert_eq!(scenario.reasons(), ["MinimumReplicasAvailable", "ProgressDeadlineExceeded"]);
    assert_eq!(scenario.set_image("v3").run(), [[8, 0, 5], [3, 0, 10], [0, 0, 10]]);
    assert_eq!(scenario.reasons()[1], "NewReplicaSetAvailable");
}

#[test]
fn scaling_during_a_rollout_is_shared_in_proportion() {
    for (replicas, expected) in [(15, [11, 7]), (30, [20, 13]), (4, [2, 4]), (0, [0, 0])] {
        let mut scenario = Scenario::running(10, rolling(3, 2));
        scenario.set_image("broken").run();
        scenario.edit(|deployment| deployment.spec.replicas = Some(replicas));
        scenario.edit(|deployment| deployment.spec.paused = replicas > 10);
        assert_eq!(scenario.run().last().unwrap(), &expected, "{replicas}");
    }
}

#[test]
fn recreate_waits_until_the_last_old_pod_has_stopped() {
    let mut scenario = Scenario::running(3, json!({"type": "Recreate"}));
    scenario.has_terminating_pods = true;
    assert_eq!(scenario.set_image("v2").run(), [[0]]);
    scenario.has_terminating_pods = false;
    assert_eq!(scenario.run(), [[0, 3]]);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll_and_its_deadline_rests() {
    let mut scenario = Scenario::running(2, rolling(1, 0));
    scenario.edit(|deployment| (deployment.spec.paused, deployment.spec.replicas) = (true, Some(3)));
    assert_eq!(scenario.set_image("broken").run(), [[3]]);
    assert_eq!(scenario.reasons()[1], "DeploymentPaused");
    scenario.now = NOW.plus_seconds(1000);
    assert_eq!(scenario.edit(|deployment| deployment.spec.paused = false).run(), [[3, 1]]);
    assert_eq!(scenario.reasons()[1], "ReplicaSetUpdated");
}

#[test]
fn an_earlier_template_reuses_its_set_under_a_new_revision() {
    let mut scenario = Scenario::running(1, rolling(1, 0));
    scenario.annotate("kubectl.kubernetes.io/last-applied-configuration", "{}");
    for image in ["v2", "v1", "v2", "v1"] {
        scenario.annotate("kubernetes.io/change-cause", image).set_image(image).run();
    }
    assert_eq!(scenario.annotations(REVISION), ["5", "4"]);
    assert_eq!(scenario.annotations("deployment.kubernetes.io/revision-history"), ["1,3", "2"]);
    assert_eq!(scenario.annotations("kubernetes.io/change-cause"), ["v1", "v2"]);
    assert_eq!(scenario.annotations("kubectl.kubernetes.io/last-applied-configuration"), ["", ""]);
}

#[test]
fn the_rollback_annotation_is_acted_on_and_removed() {
    for (wanted, image) in [("0", "v2"), ("1", "v1"), ("3", "v3"), ("9", "v3")] {
        let mut scenario = Scenario::running(1, rolling(1, 0));
        scenario.set_image("v2").run();
        scenario.set_image("v3").run();
        scenario.annotate("deprecated.deployment.rollback.to", wanted).run();
        let deployment = scenario.deployment();
        assert_eq!(deployment.spec.template.spec.containers[0].image, image);
        assert_eq!((deployment.metadata.annotations.len(), scenario.sets().len()), (1, 3));
    }
}

#[test]
fn revisions_beyond_the_limit_are_deleted_once_a_rollout_is_complete() {
    let mut scenario = Scenario::running(1, rolling(1, 0));
    scenario.edit(|deployment| deployment.spec.revision_history_limit = Some(1));
    for image in ["v2", "v3", "broken"] {
        scenario.set_image(image).run();
    }
    assert_eq!(scenario.annotations(REVISION), ["2", "3", "4"]);
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    let mut scenario = Scenario::unplanned(1, rolling(1, 0));
    let name = history::new_set(&scenario.deployment()).metadata.name;
    scenario.world.add::<ReplicaSet>(json!({"metadata": {"name": name}, "spec": {"replicas": 7}}));
    assert_eq!(scenario.run(), [[7, 1]]);
    assert_eq!(scenario.deployment().status.collision_count, Some(1));
}

#[test]
fn the_longest_name_leaves_room_for_the_hash() {
    let mut deployment = Scenario::unplanned(1, rolling(1, 0)).deployment();
    for name in ["a.".repeat(126) + "a", "a".to_owned() + &"a.".repeat(125) + "aa"] {
        deployment.metadata.name = name;
        assert!(coracle_api::names::is_dns_subdomain(&history::new_set(&deployment).metadata.name));
    }
}

#[test]
fn failures_of_the_deployment_and_of_its_sets_show_in_its_conditions() {
    let mut scenario = Scenario::running(1, rolling(1, 0));
    scenario.world.edit(&scenario.sets()[0].metadata.name, |set: &mut ReplicaSet| {
        let condition = set.status.conditions.push_mut(Default::default());
        (condition.r#type, condition.reason) = ("ReplicaFailure".into(), "FailedCreate".into());
    });
    scenario.run();
    let failure = Failure { note: Some(Note::new("ReplicaSetCreateError", "")), error: "refused".into() };
    scenario.world.settle(|world| plan::report(world.get("web"), &failure, *NOW));
    assert_eq!(scenario.reasons()[1..], ["ReplicaSetCreateError", "FailedCreate"]);
}
