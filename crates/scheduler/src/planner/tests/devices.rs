use coracle_api::resource::ResourceClaim;

use super::*;
use crate::devices::{Class, Slice};

impl World {
    /// Node `n` has the devices `a`, `b` and `c`, of which only `a` is fast, and `a` and `c` share a bus.
    fn with_devices() -> Self {
        let mut world = Self::new();
        world.nodes(&["bare", "n"]);
        let class = Class::of(&parse(&json!({"spec": {"selectors": selector("device.driver == 'gpu.test'")}})));
        world.planner.observe_devices(|devices| devices.set_class("gpu", Some(&class)));
        let device =
            |name, fast, bus| json!({"name": name, "attributes": {"fast": {"bool": fast}, "bus": {"int": bus}}});
        world.slice("s", 1, json!([device("a", true, 1), device("b", false, 2), device("c", false, 1)]));
        world
    }

    fn slice(&mut self, name: &str, generation: i64, devices: Value) {
        let pool = json!({"name": "pool", "generation": generation, "resourceSliceCount": 1});
        let spec = json!({"driver": "gpu.test", "nodeName": "n", "pool": pool, "devices": devices});
        self.planner
            .observe_devices(|devices| devices.set_slice(name, Some(&Slice::of(&parse(&json!({"spec": spec}))))));
    }

    fn put_claim(&mut self, claim: &ResourceClaim) {
        let object = Object::new(claim);
        self.planner.observe_devices(|devices| devices.set_claim(&Key::of(&object), Some(&object)));
    }

    /// A claim, and a pod of the same name that uses it.
    fn claim(&mut self, name: &str, devices: Value) {
        self.put_claim(&parse(&json!({"metadata": {"name": name}, "spec": {"devices": devices}})));
        self.pod(name, 1, using(name));
    }

    /// Carries out the next decision, and gives the devices that it allocates or else its words.
    fn allocate(&mut self) -> String {
        let decision = self.next().unwrap();
        let mut names = Vec::new();
        if let Verdict::Bind { claims, .. } = &decision.verdict {
            for (object, allocation) in claims.iter().filter_map(|it| Some((&it.claim, it.allocation.clone()?))) {
                names.extend(allocation.devices.results.iter().map(|it| format!("{}={}", it.request, it.device)));
                let mut claim: ResourceClaim = object.decode().unwrap();
                claim.status.allocation = Some(Box::new(allocation));
                self.put_claim(&claim);
            }
        }
        self.planner.observe_outcome(&decision, Ok(()), self.now);
        if names.is_empty() { describe(&decision) } else { names.join(" ") }
    }
}

fn using(claim: &str) -> Value {
    json!({"resourceClaims": [{"name": "device", "resourceClaimName": claim}]})
}

fn selector(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn request(name: &str, overrides: Value) -> Value {
    json!({"name": name, "exactly": with(json!({"deviceClassName": "gpu", "count": 1}), &overrides)})
}

fn only(overrides: Value) -> Value {
    json!({"requests": [request("r", overrides)]})
}

#[test]
fn requests_are_met_together_within_their_constraints() {
    let fast = json!({"selectors": selector("device.attributes['gpu.test'].fast")});
    let option = |name, count| json!({"name": name, "deviceClassName": "gpu", "count": count});
    for (devices, expected) in [
        (only(json!({"count": 2})), "r=a r=b"),
        (only(json!({"count": 4})), "2 cannot allocate all claims."),
        (only(json!({"allocationMode": "All"})), "r=a r=b r=c"),
        (json!({"requests": [request("any", json!({})), request("fast", fast)]}), "any=b fast=a"),
        (with(only(json!({"count": 2})), &json!({"constraints": [{"matchAttribute": "gpu.test/bus"}]})), "r=a r=c"),
        (json!({"requests": [{"name": "r", "firstAvailable": [option("many", 4), option("one", 1)]}]}), "r/one=a"),
        (only(json!({"deviceClassName": "tpu"})), "request r: device class tpu does not exist."),
        (only(json!({"selectors": selector("device.attributes['gpu.test'].odd")})), "request r: a selector failed"),
    ] {
        let mut world = World::with_devices();
        world.claim("p", devices);
        let outcome = world.allocate();
        assert!(outcome.contains(expected), "{outcome}");
    }
}

#[test]
fn a_device_is_given_to_one_claim_even_before_that_is_written() {
    let mut world = World::with_devices();
    world.claim("first", only(json!({"count": 3})));
    let under_way = world.next().unwrap();
    world.claim("second", only(json!({})));
    assert!(world.allocate().ends_with("cannot allocate all claims."));
    world.claim("admin", only(json!({"adminAccess": true})));
    assert_eq!(world.allocate(), "r=a");
    world.planner.observe_outcome(&under_way, Err(Failure::Refused), world.now);
    world.delete("first");
    world.now += Duration::from_secs(1);
    assert_eq!(world.allocate(), "r=a");
}

#[test]
fn a_pod_waits_for_its_claim_and_then_follows_the_allocation() {
    let mut world = World::with_devices();
    world.pod("sharer", 1, using("p"));
    assert_eq!(world.allocate(), "sharer: 0/2 nodes are available: resourceclaim \"p\" not found.");
    world.claim("p", only(json!({})));
    assert_eq!([world.allocate(), world.allocate()], ["r=a", "sharer -> n"]);
}

#[test]
fn only_the_newest_generation_of_a_pool_counts() {
    let mut world = World::with_devices();
    world.slice("newer", 2, json!([{"name": "z"}]));
    world.claim("p", only(json!({})));
    assert_eq!(world.allocate(), "r=z");
}

#[test]
fn an_unused_allocation_that_keeps_a_pod_from_running_is_given_up() {
    let mut world = World::with_devices();
    world.claim("p", only(json!({})));
    world.allocate();
    world.delete("p");
    world.node("n", 10, taint("NoSchedule"));
    world.pod("later", 1, using("p"));
    assert!(matches!(world.next().unwrap().verdict, Verdict::Unschedulable { remedy: Remedy::Deallocate(_), .. }));
}

#[test]
fn a_hopeless_search_ends() {
    let mut world = World::with_devices();
    world.slice("s", 1, (0..30).map(|n| json!({"name": n.to_string()})).collect());
    world.claim("p", json!({"requests": [request("x", json!({"count": 15})), request("y", json!({"count": 16}))]}));
    assert!(world.allocate().contains("timed out"));
}
