use coracle_api::selector::Selector;

use super::*;

fn counts<const N: usize>(expected: [(&str, usize); N]) -> BTreeMap<String, usize> {
    expected.into_iter().map(|(node, pods)| (node.into(), pods)).collect()
}

#[test]
fn a_pod_waits_for_the_pod_that_it_requires_and_for_no_other() {
    let mut world = World::new();
    world.nodes(&["a-1", "b-1"]);
    world.pod("web", 1, required("podAffinity", term("db", "zone")));
    assert_eq!(world.plan(), ["web: 0/2 nodes are available: 2 node(s) didn't match pod affinity rules."]);
    world.pod("stranger", 1, json!({"nodeName": "a-1"}));
    assert!(world.is_idle());
    world.pod("db", 5, json!({"nodeName": "b-1"}));
    assert_eq!(world.plan(), ["web -> b-1"]);
}

#[test]
fn the_first_of_pods_that_require_one_another_goes_anywhere_and_the_rest_follow() {
    let mut world = World::new();
    world.nodes(&["a-1", "b-1", "zoneless"]);
    (0..3).for_each(|n| world.pod(&format!("web-{n}"), 1, required("podAffinity", term("web", "zone"))));
    assert_eq!(world.place().into_values().collect::<Vec<_>>(), [3]);
}

#[test]
fn anti_affinity_binds_both_sides() {
    let mut world = World::new();
    world.nodes(&["a-1", "a-2"]);
    world.pod("loner", 1, with(required("podAntiAffinity", term("web", "zone")), &json!({"nodeName": "a-1"})));
    world.pod("web", 1, json!({}));
    world.pod("shy", 1, required("podAntiAffinity", term("loner", "zone")));
    let plan = world.plan();
    assert!(plan[0].ends_with("2 node(s) didn't satisfy existing pods anti-affinity rules."), "{plan:?}");
    assert!(plan[1].ends_with("2 node(s) didn't match pod anti-affinity rules."), "{plan:?}");
    world.delete("loner");
    assert_eq!(world.place(), counts([("a-1", 1), ("a-2", 1)]));
}

#[test]
fn a_namespace_selector_follows_the_labels_of_namespaces() {
    let mut world = World::new();
    world.nodes(&["n"]);
    world.put(parse(
        &json!({"metadata": {"namespace": "data", "name": "db", "labels": {"app": "db"}}, "spec": {"nodeName": "n"}}),
    ));
    let shared = json!({"namespaceSelector": {"matchLabels": {"shared": "yes"}}});
    world.pod("web", 1, required("podAffinity", with(term("db", HOST), &shared)));
    assert_eq!(world.place(), counts([("nowhere", 1)]));
    world.planner.observe(|known| known.cluster.set_namespace("data", Some(&[("shared".into(), "yes".into())].into())));
    assert_eq!(world.plan(), ["web -> n"]);
}

#[test]
fn preferences_about_pods_draw_and_repel_from_either_side() {
    let prefer = |kind: &str, app| {
        let terms = json!([{"weight": 10, "podAffinityTerm": term(app, HOST)}]);
        json!({"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}})
    };
    for (db, web, expected) in [
        (json!({}), json!({}), "web -> free"),
        (json!({}), prefer("podAffinity", "db"), "web -> busy"),
        (prefer("podAffinity", "web"), json!({}), "web -> busy"),
        (required("podAffinity", term("web", HOST)), json!({}), "web -> busy"),
        (required("podAffinity", term("web", HOST)), prefer("podAntiAffinity", "db"), "web -> free"),
    ] {
        let mut world = World::new();
        world.nodes(&["busy", "free"]);
        world.pod("db", 5, with(db, &json!({"nodeName": "busy"})));
        world.pod("web", 1, web);
        assert_eq!(world.plan(), [expected]);
    }
}

#[test]
fn the_skew_is_taken_over_the_domains_that_the_policies_include() {
    let not_c = json!({"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["c"]}]});
    let not_c = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [not_c]}});
    let not_c = json!({"affinity": {"nodeAffinity": not_c}});
    let (even, stuck) = (counts([("a-1", 2), ("b-1", 2)]), counts([("a-1", 1), ("b-1", 1), ("nowhere", 2)]));
    for (constraint, spec, expected) in [
        (json!({}), json!({}), &stuck),
        (json!({"nodeTaintsPolicy": "Honor"}), json!({}), &even),
        (json!({}), not_c.clone(), &even),
        (json!({"nodeAffinityPolicy": "Ignore"}), not_c.clone(), &stuck),
        (json!({"minDomains": 3}), not_c, &stuck),
        (json!({"whenUnsatisfiable": "ScheduleAnyway"}), json!({}), &even),
    ] {
        let mut world = World::new();
        world.node("a-1", 100, json!({}));
        world.nodes(&["b-1", "zoneless"]);
        world.node("c-1", 10, taint("NoSchedule"));
        (0..4).for_each(|n| world.pod(&format!("web-{n}"), 1, with(spread("web", "zone", constraint.clone()), &spec)));
        assert_eq!(world.place(), *expected, "{constraint} {spec}");
    }
}

#[test]
fn match_label_keys_leave_other_revisions_out_of_the_count() {
    for (keys, expected) in [(json!([]), "web-new -> b-1"), (json!(["revision"]), "web-new -> a-1")] {
        let mut world = World::new();
        world.node("a-1", 100, json!({}));
        world.node("b-1", 2, json!({}));
        world.pod("web-old", 1, json!({"nodeName": "a-1"}));
        world.pod("web-new", 1, spread("web", "zone", json!({"matchLabelKeys": keys})));
        world.edit("web-new", |pod| drop(pod.metadata.labels.insert("revision".into(), "2".into())));
        assert_eq!(world.plan(), [expected]);
    }
}

#[test]
fn the_pods_of_a_service_are_spread_without_being_asked() {
    let mut world = World::new();
    world.node("large", 100, json!({}));
    world.node("small", 20, json!({}));
    let selector: Selector = "app=web".parse().unwrap();
    world.planner.observe(|known| known.selectors.set("Service", &Key::new("", "web"), Some(&selector)));
    (0..4).for_each(|n| world.pod(&format!("web-{n}"), 1, json!({})));
    assert_eq!(world.place(), counts([("large", 2), ("small", 2)]));
    (0..4).for_each(|n| world.pod(&format!("other-{n}"), 1, json!({})));
    assert_eq!(world.place(), counts([("large", 4)]));
}
