use super::*;

fn configured(profiles: &str) -> World {
    let file =
        format!("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: {profiles}");
    World::configured(Config::parse(file.as_bytes()).unwrap())
}

#[test]
fn each_profile_places_its_own_pods_in_its_own_way() {
    let packing =
        "{name: NodeResourcesFit, args: {kind: NodeResourcesFitArgs, scoringStrategy: {type: MostAllocated}}}";
    let heavy = "{score: {enabled: [{name: NodeResourcesFit, weight: 5}]}}";
    let profiles =
        format!("[{{schedulerName: even}}, {{schedulerName: tight, plugins: {heavy}, pluginConfig: [{packing}]}}]");
    for (scheduler, expected) in [("even", &[2, 2][..]), ("tight", &[4]), ("default-scheduler", &[])] {
        let mut world = configured(&profiles);
        world.nodes(&["a", "b"]);
        (0..4).for_each(|n| world.pod(&format!("p-{n}"), 1, json!({"schedulerName": scheduler})));
        assert_eq!(world.place().into_values().collect::<Vec<_>>(), expected, "{scheduler}");
    }
}

#[test]
fn weights_and_switches_change_the_winner() {
    for (plugins, effect, expected) in [
        ("{}", "PreferNoSchedule", "p -> small"),
        ("{score: {enabled: [{name: NodeResourcesFit, weight: 50}]}}", "PreferNoSchedule", "p -> large"),
        ("{score: {disabled: [{name: TaintToleration}]}}", "PreferNoSchedule", "p -> large"),
        ("{score: {disabled: [{name: TaintToleration}]}}", "NoSchedule", "p -> small"),
        ("{multiPoint: {disabled: [{name: TaintToleration}]}}", "NoSchedule", "p -> large"),
    ] {
        let mut world = configured(&format!("[{{plugins: {plugins}}}]"));
        world.node("small", 1, json!({}));
        world.node("large", 10, taint(effect));
        world.pod("p", 1, json!({}));
        assert_eq!(world.plan(), [expected], "{plugins}");
    }
}

#[test]
fn preemption_can_be_switched_off() {
    let mut world = configured("[{plugins: {postFilter: {disabled: [{name: '*'}]}}}]");
    world.node("n", 1, json!({}));
    world.pod("low", 1, json!({"nodeName": "n"}));
    world.pod("high", 1, json!({"priority": 1}));
    assert_eq!(world.plan(), [no_cpu("high")]);
}
