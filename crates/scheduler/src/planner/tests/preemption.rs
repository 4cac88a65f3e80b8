use coracle_api::Time;

use super::*;
use crate::preemption::Budget;

/// Full nodes of two CPUs, with tenants `(name, node, priority)` of one each.
fn full(tenants: &[(&str, &str, i32)]) -> World {
    let mut world = World::new();
    for (name, node, priority) in tenants {
        world.node(node, 2, json!({}));
        world.pod(name, 1, json!({"nodeName": node, "priority": priority}));
    }
    world
}

fn urgent() -> Value {
    json!({"priority": 100})
}

/// `high` waits on `n` for its two victims.
fn nominated() -> World {
    let mut world = full(&[("a", "n", 0), ("b", "n", 0)]);
    world.pod("high", 2, urgent());
    assert_eq!(world.plan(), ["high ~> n without [a, b]"]);
    world
}

#[test]
fn the_fewest_and_least_important_pods_are_the_victims() {
    let mut world = full(&[("a", "x", 5), ("b", "x", 3), ("c", "y", 7), ("d", "y", 1)]);
    world.pod("high", 1, urgent());
    assert_eq!(world.plan(), ["high ~> y without [d]"]);

    let mut world = full(&[("old", "n", 0), ("young", "n", 0)]);
    world.edit("old", |pod| pod.status.start_time = Some(Time::from_seconds(1)));
    world.edit("young", |pod| pod.status.start_time = Some(Time::from_seconds(2)));
    world.pod("high", 1, urgent());
    assert_eq!(world.plan(), ["high ~> n without [young]"]);
}

#[test]
fn no_pod_is_preempted_by_an_equal_or_by_one_that_may_not() {
    for (spec, expected) in [
        (json!({}), "preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod."),
        (
            json!({"priority": 1, "preemptionPolicy": "Never"}),
            "preemption: not eligible due to preemptionPolicy=Never.",
        ),
        (json!({"priority": 1, "nodeSelector": {"no": "such"}}), "1 Preemption is not helpful for scheduling."),
    ] {
        let mut world = full(&[("a", "n", 0), ("b", "n", 0)]);
        world.pod("p", 1, spec);
        let Verdict::Unschedulable { message, remedy: Remedy::None } = world.next().unwrap().verdict else { panic!() };
        assert!(message.ends_with(expected), "{message}");
    }
}

#[test]
fn a_disruption_budget_is_broken_only_if_there_is_no_other_way() {
    let tenants = [("db-1", "x", 0), ("db-2", "x", 0), ("db-3", "y", 0), ("web", "y", 50)];
    for (tenants, allowed, expected) in [
        (&tenants[..], 0, "high ~> y without [web]"),
        (&tenants[2..], 1, "high ~> y without [db-3]"),
        (&tenants[..2], 0, "high ~> x without [db-2]"),
    ] {
        let mut world = full(tenants);
        let budget =
            json!({"spec": {"selector": {"matchLabels": {"app": "db"}}}, "status": {"disruptionsAllowed": allowed}});
        world.planner.observe(|known| known.budgets.set(&Key::new("", "db"), Budget::of(&parse(&budget)).as_ref()));
        world.pod("high", 1, urgent());
        assert_eq!(world.plan(), [expected]);
    }
}

#[test]
fn a_pod_that_is_in_the_way_by_anti_affinity_is_preempted_too() {
    let mut world = full(&[("rival", "n", 0), ("harmless", "n", 0)]);
    world.pod("high", 0, with(required("podAntiAffinity", term("rival", HOST)), &urgent()));
    assert_eq!(world.plan(), ["high ~> n without [rival]"]);
}

#[test]
fn a_nominee_keeps_its_room_and_preempts_only_once() {
    let mut world = nominated();
    world.pod("low", 1, json!({}));
    world.delete("a");
    assert_eq!(world.plan_later(), [no_cpu("low")]);
    world.delete("b");
    assert_eq!(world.plan(), ["high -> n"]);
}

#[test]
fn a_nomination_that_lapses_is_cleared_and_holds_no_room() {
    let lapses: [fn(&mut World); 3] = [
        |world| world.node("n", 1, json!({})),
        |world| world.edit_node("n", |node| drop(node.metadata.labels.remove("name"))),
        |world| world.pod("highest", 1, json!({"priority": 1000, "nodeName": "n"})),
    ];
    for (case, lapse) in lapses.iter().enumerate() {
        let mut world = nominated();
        world.edit("high", |pod| drop(pod.spec.node_selector.insert("name".into(), "n".into())));
        world.pod("low", 1, json!({}));
        world.plan();
        lapse(&mut world);
        assert!(world.plan()[0].starts_with("high: 0/1"), "case {case}");
        ["a", "b"].iter().for_each(|victim| world.delete(victim));
        assert_eq!(world.plan().last().unwrap(), "low -> n", "case {case}");
    }
    let mut world = nominated();
    world.remove_node("n");
    assert_eq!(world.plan(), ["high: no nodes available to schedule pods"]);
}

#[test]
fn a_more_urgent_pod_takes_over_a_nomination() {
    let mut world = nominated();
    world.pod("highest", 2, json!({"priority": 1000}));
    assert_eq!(world.plan(), ["highest ~> n without [a, b]", &no_cpu("high")]);
}

#[test]
fn a_nominee_that_fits_elsewhere_leaves_its_nomination() {
    let mut world = nominated();
    world.node("new", 2, json!({}));
    let binding = world.next().unwrap();
    assert_eq!((&*describe(&binding), binding.leaves_nomination), ("high -> new", true));
    assert!(!world.planner.known.cluster.has_nominees());
}

#[test]
fn a_nomination_outlasts_a_restart() {
    let mut world = full(&[("a", "n", 0)]);
    world.pod("equal", 1, urgent());
    world.edit("a", |pod| {
        pod.metadata.deletion_timestamp = Some(Time::now());
        pod.status.conditions.push(parse(&json!({"status": "True", "reason": "PreemptionByScheduler"})));
    });
    let mut nominee = world.pods["equal"].clone();
    nominee.spec.containers.push(nominee.spec.containers[0].clone());
    (nominee.metadata.name, nominee.status.nominated_node_name) = ("high".into(), "n".into());
    world.put(nominee);
    assert_eq!(world.plan(), [&no_cpu("equal"), "high ~> n without []"]);
}
