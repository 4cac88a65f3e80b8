use super::*;

#[test]
fn each_node_is_blamed_for_the_first_rule_that_it_fails() {
    let mut world = World::new();
    let port = json!([{"ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "2", "memory": "5Gi"}}}]);
    let elsewhere = json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["shunned"]}]});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}});
    world.pod("p", 0, json!({"containers": port, "affinity": {"nodeAffinity": affinity}}));
    assert_eq!(world.plan(), ["p: no nodes available to schedule pods"]);

    world.pod("server", 0, json!({"containers": port, "nodeName": "serving"}));
    (0..10).for_each(|n| world.pod(&format!("filler-{n}"), 0, json!({"nodeName": "full"})));
    world.node("cordoned", 1, json!({"unschedulable": true}));
    world.node("tainted", 1, taint("NoSchedule"));
    world.node("evicting", 1, taint("NoExecute"));
    ["shunned", "serving", "full"].iter().for_each(|name| world.node(name, 1, json!({})));
    let message = "p: 0/6 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods, \
        1 node(s) didn't have free ports for the requested pod ports, \
        1 node(s) didn't match Pod's node affinity/selector, 1 node(s) were unschedulable, \
        2 node(s) had untolerated taint(s).";
    assert_eq!(world.plan_later(), [message]);
}

#[test]
fn identical_pods_spread_evenly_whatever_they_request() {
    for (cpu, spec) in [(1, json!({})), (0, json!({})), (0, json!({"containers": [{}]}))] {
        let mut world = World::new();
        ["a", "b", "c"].iter().for_each(|name| world.node(name, 1000, json!({})));
        (0..9).for_each(|n| world.pod(&n.to_string(), cpu, spec.clone()));
        assert_eq!(world.place().into_values().collect::<Vec<_>>(), [3, 3, 3], "{cpu} {spec}");
    }
}

#[test]
fn preferences_outweigh_free_room() {
    let prefer = |name: &str| {
        let preference = json!({"matchExpressions": [{"key": "name", "operator": "In", "values": [name]}]});
        let preferred = json!([{"weight": 1, "preference": preference}]);
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}})
    };
    for (spec, expected) in [
        (json!({}), "p -> large"),
        (prefer("small"), "p -> small"),
        (prefer("reluctant"), "p -> large"),
        (json!({"tolerations": [{"operator": "Exists"}]}), "p -> reluctant"),
        (json!({"nodeSelector": {"name": "reluctant"}}), "p -> reluctant"),
    ] {
        let mut world = World::new();
        world.node("small", 2, json!({}));
        world.node("large", 4, json!({}));
        world.node("reluctant", 8, taint("PreferNoSchedule"));
        world.pod("p", 1, spec);
        assert_eq!(world.plan(), [expected]);
    }
}

#[test]
fn higher_priority_goes_first_and_equals_in_order_of_arrival() {
    let mut world = World::new();
    world.node("n", 2, json!({}));
    for (name, priority) in [("z", 0), ("a", 0), ("urgent", 5)] {
        world.pod(name, 1, json!({"priority": priority}));
    }
    assert_eq!(world.plan(), ["urgent -> n", "z -> n", &no_cpu("a")]);
}

#[test]
fn pods_that_are_gated_or_another_schedulers_are_left_alone() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("foreign", 1, json!({"schedulerName": "other"}));
    world.pod("gated", 1, json!({"schedulingGates": [{"name": "wait"}]}));
    assert_eq!(world.plan(), NOTHING);
    world.edit("foreign", |pod| pod.spec.node_name = "n".into());
    world.edit("gated", |pod| pod.spec.scheduling_gates.clear());
    assert_eq!(world.plan(), [no_cpu("gated")]);
}

#[test]
fn identical_pods_spread_evenly_over_more_nodes_than_are_scored() {
    let mut world = World::new();
    (0..370).for_each(|n| world.node(&format!("n{n}"), 10, json!({})));
    (0..740).for_each(|n| world.pod(&format!("p-{n}"), 0, json!({"containers": [{}]})));
    assert_eq!(world.place().into_values().collect::<Vec<_>>(), [2; 370]);
}

#[test]
fn init_containers_sidecars_overhead_and_extended_resources_take_room() {
    let asking = |name: &str, amount: &str| json!({"resources": {"requests": {name: amount}}});
    let sidecar = with(asking("cpu", "2"), &json!({"restartPolicy": "Always"}));
    for (spec, expected) in [
        (json!({"initContainers": [asking("cpu", "2")]}), "p -> n"),
        (json!({"initContainers": [asking("cpu", "3")]}), "Insufficient cpu."),
        (json!({"initContainers": [sidecar]}), "Insufficient cpu."),
        (json!({"overhead": {"cpu": "1001m"}}), "Insufficient cpu."),
        (json!({"containers": [asking("example.com/seat", "1")]}), "Insufficient example.com/seat."),
    ] {
        let mut world = World::new();
        world.node("n", 2, json!({}));
        world.pod("p", 1, spec.clone());
        assert!(world.plan().concat().ends_with(expected), "{spec}");
    }
}

#[test]
fn a_node_that_has_the_image_is_preferred() {
    for holder in ["a", "b"] {
        let mut world = World::new();
        world.nodes(&["a", "b"]);
        let image = json!({"names": ["localhost:5000/big:latest"], "sizeBytes": 500 << 20});
        world.edit_node(holder, |node| node.status.images.push(parse(&image)));
        world.pod("p", 0, json!({"containers": [{"image": "localhost:5000/big"}]}));
        assert_eq!(world.plan(), [format!("p -> {holder}")]);
    }
}

#[test]
fn of_equally_full_nodes_the_one_that_ends_up_balanced_wins() {
    let mut world = World::new();
    world.nodes(&["computing", "remembering"]);
    world.pod("one", 5, json!({"nodeName": "computing"}));
    let memory = json!([{"resources": {"requests": {"cpu": "0", "memory": "2100Mi"}}}]);
    world.pod("other", 0, json!({"nodeName": "remembering", "containers": memory}));
    world.pod("p", 4, json!({}));
    assert_eq!(world.plan(), ["p -> remembering"]);
}
