use coracle_api::core::ConfigMap;
use coracle_client::Discovery;
use serde_json::json;

use super::*;
use crate::testing::{NOW, World, ago, object, outline};

const STATUS: &str = "update namespaces/ns/status";

#[derive(Clone, Copy)]
enum Holds {
    Alive,
    Held,
    Unlistable,
}

fn world(finalizers: &[&str]) -> World {
    let mut world = World::default();
    let metadata = json!({"name": "ns", "deletionTimestamp": ago(1)});
    world.add::<Namespace>(json!({"metadata": metadata, "spec": {"finalizers": finalizers}}));
    world
}

fn observe(world: &World, contents: &[(&str, Holds)]) -> Observed {
    let content = |&(plural, holds): &(&str, Holds)| {
        let kind = Discovery::built_in().resources.into_iter().find(|it| it.name.plural == plural).unwrap();
        let objects = match holds {
            Holds::Alive => Ok(json!({"name": "a"})),
            Holds::Held => Ok(json!({"name": "a", "deletionTimestamp": ago(1), "finalizers": ["example.com/hold"]})),
            Holds::Unlistable => Err("no answer".into()),
        };
        Content { kind, objects: objects.map(|metadata| vec![object::<ConfigMap>(json!({"metadata": metadata}))]) }
    };
    Observed { namespace: world.get("ns"), contents: contents.iter().map(content).collect(), undiscovered: Vec::new() }
}

fn troubles(world: &World) -> Vec<String> {
    let conditions = world.get::<Namespace>("ns").status.conditions;
    conditions.into_iter().filter(|it| it.status == "True").map(|it| it.message).collect()
}

#[test]
fn pods_go_first_then_the_rest_and_then_the_finalizer() {
    let cases: [(&[(&str, Holds)], &str); 6] = [
        (&[("secrets", Holds::Alive), ("pods", Holds::Alive)], "delete all pods"),
        (&[("secrets", Holds::Alive), ("pods", Holds::Held)], STATUS),
        (&[("secrets", Holds::Alive), ("pods", Holds::Unlistable)], STATUS),
        (
            &[("secrets", Holds::Alive), ("jobs", Holds::Held), ("roles", Holds::Alive)],
            "delete all secrets, delete all roles",
        ),
        (&[("secrets", Holds::Unlistable)], STATUS),
        (&[], "update namespaces/ns/finalize"),
    ];
    for (contents, expected) in cases {
        assert_eq!(outline(&plan::plan(&observe(&world(&["kubernetes"]), contents), *NOW)), expected);
    }
}

#[test]
fn conditions_name_what_remains_until_it_is_gone() {
    let (mut world, held) = (world(&["kubernetes", "other"]), [("jobs", Holds::Held)]);
    assert_eq!(world.settle(|world| plan::plan(&observe(world, &held), *NOW)), [STATUS]);
    let expected = [
        "Some resources are remaining: jobs.batch has 1 resource instances",
        "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances",
    ];
    assert_eq!(troubles(&world), expected);
    assert_eq!(plan::plan(&observe(&world, &held), *NOW).wake_at, None);

    world.settle(
        |it| if plan::is_waiting(&it.get("ns")) { plan::plan(&observe(it, &[]), *NOW) } else { Plan::default() },
    );
    assert_eq!(troubles(&world), [""; 0]);
    assert_eq!(world.get::<Namespace>("ns").spec.finalizers, ["other"]);
}

#[test]
fn a_namespace_stays_while_part_of_the_api_cannot_be_discovered() {
    let mut world = world(&["kubernetes"]);
    let next = |world: &World| plan::plan(&Observed { undiscovered: vec!["a/v1".into()], ..observe(world, &[]) }, *NOW);
    assert_eq!(world.settle(next), [STATUS]);
    assert_eq!(troubles(&world), ["Discovery failed for some groups: a/v1"]);
    assert!(next(&world).wake_at.is_some());
}

#[test]
fn a_refused_deletion_is_shown() {
    let (mut world, failure) = (world(&["kubernetes"]), Failure { note: None, error: "denied".into() });
    world.settle(|world| plan::report(&observe(world, &[]), &failure, *NOW));
    assert_eq!(troubles(&world), ["Failed to delete all resource types: denied"]);
}
