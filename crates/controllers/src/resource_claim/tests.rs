use serde_json::{Value, json};

use super::*;
use crate::testing::World;

fn world(wish: Value) -> World {
    let mut world = World::default();
    world.add::<Pod>(json!({"metadata": {"name": "p"}, "spec": {"resourceClaims": [wish]}}));
    world
}

fn for_pod(world: &World) -> Plan {
    plan::for_pod(&world.get("p"), &Stock { claims: world.all(), templates: world.all() })
}

fn for_claim(world: &World) -> Plan {
    let pods = world.all::<Pod>().into_iter().map(|pod| (pod.metadata.uid.clone(), pod)).collect();
    plan::for_claim(&world.all::<ResourceClaim>()[0], &pods)
}

fn allocated(consumers: &[&str]) -> Value {
    let consumers = Vec::from_iter(consumers.iter().map(|uid| json!({"resource": "pods", "name": uid, "uid": uid})));
    let metadata = json!({"finalizers": ["resource.kubernetes.io/delete-protection"]});
    json!({"metadata": metadata, "status": {"allocation": {}, "reservedFor": consumers}})
}

#[test]
fn a_claim_is_made_once_from_its_template_and_goes_when_its_pod_has_ended() {
    let mut world = world(json!({"name": "gpu", "resourceClaimTemplateName": "t"}));
    assert_eq!(for_pod(&world).warning.unwrap().reason, "FailedResourceClaimCreation");
    world
        .add::<ResourceClaimTemplate>(json!({"metadata": {"name": "t"}, "spec": {"metadata": {"labels": {"a": "b"}}}}));
    assert_eq!(world.settle(for_pod), ["create resourceclaims", "update pods/p/status"]);
    assert_eq!(world.get::<Pod>("p").status.resource_claim_statuses[0].resource_claim_name.as_deref(), Some("p-gpu-1"));
    assert_eq!(world.get::<ResourceClaim>("p-gpu-1").metadata.labels["a"], "b");

    world.patch::<ResourceClaim>("p-gpu-1", allocated(&["p"]));
    assert_eq!(world.settle(for_claim), [""; 0]);
    world.patch::<Pod>("p", json!({"status": {"phase": "Succeeded"}}));
    let steps =
        ["update resourceclaims/p-gpu-1/status", "delete resourceclaims/p-gpu-1", "update resourceclaims/p-gpu-1"];
    assert_eq!(world.settle(for_claim), steps);
    assert!(world.get::<ResourceClaim>("p-gpu-1").metadata.finalizers.is_empty() && for_pod(&world).stages.is_empty());
}

#[test]
fn a_shared_claim_keeps_its_devices_until_the_last_pod_is_gone() {
    let mut world = world(json!({"name": "gpu", "resourceClaimName": "shared"}));
    world.add::<ResourceClaim>(json!({"metadata": {"name": "shared"}}));
    world.patch::<ResourceClaim>("shared", allocated(&["gone"]));
    assert_eq!(world.settle(for_pod), [""; 0]);
    world.patch::<Pod>("p", json!({"spec": {"nodeName": "n"}}));
    world.settle(for_pod);
    let state = |world: &mut World| {
        world.settle(for_claim);
        let status = world.get::<ResourceClaim>("shared").status;
        (String::from_iter(status.reserved_for.into_iter().map(|it| it.uid)), status.allocation.is_some())
    };
    assert_eq!(state(&mut world), ("p".into(), true));
    world.remove::<Pod>("p");
    assert_eq!(state(&mut world), (String::new(), false));
}
