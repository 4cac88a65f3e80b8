use super::*;

#[test]
fn a_waiting_pod_is_tried_again_only_for_what_could_help() {
    let waiting = || {
        let mut world = World::new();
        world.node("n", 3, json!({}));
        world.pod("large", 2, json!({"nodeName": "n"}));
        world.pod("idle", 0, json!({"nodeName": "n"}));
        world.pod("p", 2, json!({}));
        assert_eq!(world.plan(), [no_cpu("p")]);
        world
    };
    let helpful: [fn(&mut World); 6] = [
        |world| world.delete("large"),
        |world| world.edit("large", |pod| pod.status.phase = "Succeeded".into()),
        |world| world.pod("large", 1, json!({"nodeName": "n"})),
        |world| world.pod("p", 1, json!({})),
        |world| world.node("n", 4, json!({})),
        |world| world.node("new", 2, json!({})),
    ];
    for (case, change) in helpful.iter().enumerate() {
        let mut world = waiting();
        change(&mut world);
        assert!(world.plan().concat().starts_with("p -> n"), "case {case}");
    }
    let useless: [fn(&mut World); 5] = [
        |world| world.delete("idle"),
        |world| world.edit("large", |pod| pod.status.phase = "Running".into()),
        |world| world.edit("p", |pod| pod.status.message = "changed".into()),
        |world| world.pod("another", 1, json!({"nodeName": "n"})),
        |world| world.node("n", 3, taint("PreferNoSchedule")),
    ];
    for (case, change) in useless.iter().enumerate() {
        let mut world = waiting();
        change(&mut world);
        assert!(world.is_idle(), "case {case}");
    }
}

#[test]
fn a_message_follows_its_cause_after_a_delay() {
    let mut world = World::new();
    world.node("n", 1, taint("NoSchedule"));
    world.pod("p", 2, json!({}));
    assert!(world.plan().concat().contains("taint"));
    world.pod("p", 3, json!({}));
    assert_eq!(world.plan(), NOTHING);
    world.node("n", 1, json!({}));
    assert_eq!(world.plan(), NOTHING);
    assert_eq!(world.plan_later(), [no_cpu("p")]);
    assert!(world.is_idle());
}

#[test]
fn a_failed_binding_holds_its_room_only_while_it_may_have_happened() {
    for (failure, at_once, later) in
        [(Failure::Refused, &["b -> n"][..], &*no_cpu("a")), (Failure::Unknown, &[], "a -> n")]
    {
        let mut world = World::new();
        world.node("n", 1, json!({}));
        world.pod("a", 1, json!({}));
        world.pod("b", 1, json!({}));
        let binding = world.next().unwrap();
        assert_eq!(world.plan(), [no_cpu("b")]);
        world.planner.observe_outcome(&binding, Err(failure), world.now);
        assert_eq!(world.plan(), at_once);
        assert_eq!(world.plan_later(), [later]);
    }
}

#[test]
fn a_failed_report_is_made_again() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("p", 2, json!({}));
    let report = world.next().unwrap();
    world.planner.observe_outcome(&report, Err(Failure::Unknown), world.now);
    assert_eq!(world.plan_later(), [no_cpu("p")]);
}

#[test]
fn a_failure_does_not_touch_a_later_pod_of_the_same_name() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("p", 1, json!({}));
    let (binding, mut successor) = (world.next().unwrap(), world.pods["p"].clone());
    successor.metadata.uid = "second".into();
    world.delete("p");
    world.put(successor);
    assert_eq!(world.plan(), ["p -> n"]);
    world.planner.observe_outcome(&binding, Err(Failure::Refused), world.now);
    assert_eq!(world.plan_later(), NOTHING);
}

#[test]
fn thousands_of_unschedulable_pods_do_not_starve_a_new_one() {
    let mut world = World::new();
    world.node("n", 4, json!({}));
    world.pod("tenant", 1, json!({"nodeName": "n", "priority": 9}));
    (0..3000).for_each(|n| world.pod(&format!("huge-{n}"), 5, json!({"priority": 9})));
    assert_eq!(world.plan().len(), 3000);
    world.pod("new", 1, json!({}));
    assert_eq!(world.planner.step(world.now).as_ref().map(describe).unwrap(), "new -> n");

    // However often room is freed, each is searched for once and then rests.
    for _ in 0..3 {
        world.delete("tenant");
        world.pod("tenant", 1, json!({"nodeName": "n", "priority": 9}));
        assert_eq!(world.plan(), NOTHING);
    }
    assert!(world.planner.unbound.values().all(|pod| pod.setbacks <= 2));
    world.pod("newer", 1, json!({}));
    assert_eq!(world.planner.step(world.now).as_ref().map(describe).unwrap(), "newer -> n");
}

#[test]
fn freed_room_goes_at_once_to_the_pod_that_has_waited_longest() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    let names = ["z", "y", "x", "w"];
    names.iter().for_each(|name| world.pod(name, 1, json!({})));
    world.plan();
    for pair in names.windows(2) {
        world.delete(pair[0]);
        assert_eq!(world.plan(), [format!("{} -> n", pair[1])]);
    }
}

#[test]
fn a_pod_gets_no_second_decision_while_one_is_under_way() {
    let mut world = World::new();
    world.pod("p", 1, json!({}));
    let report = world.next().unwrap();
    world.node("n", 1, json!({}));
    assert_eq!(world.plan(), NOTHING);
    world.planner.observe_outcome(&report, Ok(()), world.now);
    assert_eq!(world.plan(), ["p -> n"]);
}
