//! The scheduler, on nodes that are only objects.

use coracle_api::resource::{DeviceClass, ResourceClaim, ResourceSlice};
use coracle_api::scheduling::PriorityClass;

use super::*;

impl Space {
    /// A ready node of two CPUs, in the zone that its name begins with.
    async fn add_node(&self, name: &str) {
        let (size, labels) =
            (json!({"cpu": "2", "memory": "8Gi", "pods": "20"}), json!({"zone": &name[..1], "host": name}));
        let status =
            json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
        self.create::<Node>(json!({"metadata": {"name": name, "labels": labels}, "status": status})).await;
        self.until(|nodes: &[Node]| nodes.iter().all(|node| node.spec.taints.is_empty())).await;
    }

    async fn add_pod(&self, name: &str, cpu: &str, mut spec: Value) {
        spec["containers"] = json!([{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]);
        self.create::<Pod>(json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec})).await;
    }

    async fn until_pod(&self, name: &str, holds: impl Fn(&Pod) -> bool) -> Pod {
        let is_it = |pod: &Pod| pod.metadata.name == name && holds(pod);
        self.until(|pods: &[Pod]| pods.iter().any(is_it)).await.into_iter().find(is_it).expect("it was seen")
    }

    async fn until_placed(&self, name: &str) -> String {
        self.until_pod(name, |pod| !pod.spec.node_name.is_empty()).await.spec.node_name
    }

    async fn until_refused(&self, name: &str, phrase: &str) {
        self.until_pod(name, |pod| pod.status.conditions.iter().any(|it| it.message.contains(phrase))).await;
    }
}

#[test]
fn a_pod_waits_for_room_for_its_gates_and_for_its_own_scheduler() {
    with_scheduled_space(async |space| {
        space.add_node("a1").await;
        space.add_pod("foreign", "0", json!({"schedulerName": "other"})).await;
        space.add_pod("gated", "0", json!({"schedulingGates": [{"name": "example.com/wait"}]})).await;
        space.add_pod("first", "2", json!({})).await;
        space.until_placed("first").await;
        space.add_pod("second", "2", json!({})).await;
        space.until_refused("second", "0/1 nodes are available: 1 Insufficient cpu.").await;
        space.add_node("a2").await;
        assert_eq!(space.until_placed("second").await, "a2");
        space.until(|events: &[Event]| events.iter().any(|event| event.reason == "Scheduled")).await;
        assert_eq!(space.until_pod("gated", |_| true).await.spec.node_name, "");
        space.merge::<Pod>("gated", json!({"spec": {"schedulingGates": null}})).await;
        space.until_placed("gated").await;
        assert_eq!(space.until_pod("foreign", |_| true).await.status.conditions, []);
    });
}

#[test]
fn replicas_spread_over_zones_and_keep_off_one_anothers_nodes() {
    with_scheduled_space(async |space| {
        for node in ["a1", "a2", "a3", "b1"] {
            space.add_node(node).await;
        }
        let (selector, mut spec) = (json!({"matchLabels": {"app": "web"}}), pod_spec("app"));
        spec["topologySpreadConstraints"] = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
        let apart = json!([{"topologyKey": "host", "labelSelector": selector}]);
        spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
        space.create::<Deployment>(workload(4, spec)).await;
        let judged = |pod: &Pod| !pod.status.conditions.is_empty();
        let pods = space.until(|pods: &[Pod]| pods.len() == 4 && pods.iter().all(judged)).await;
        let mut zones: Vec<_> = pods.iter().filter_map(|pod| pod.spec.node_name.get(..1)).collect();
        zones.sort();
        assert_eq!(zones, ["a", "a", "b"]);
    });
}

#[test]
fn an_urgent_pod_preempts_and_loses_its_nomination_when_the_node_is_cordoned() {
    with_scheduled_space(async |space| {
        space.add_node("a1").await;
        space.create::<PriorityClass>(json!({"metadata": {"name": "urgent"}, "value": 1000})).await;
        space.add_pod("low", "2", json!({})).await;
        space.until_placed("low").await;
        space.add_pod("high", "2", json!({"priorityClassName": "urgent"})).await;
        space.until_pod("high", |pod| pod.status.nominated_node_name == "a1").await;
        let victim = space.until_pod("low", |pod| pod.metadata.deletion_timestamp.is_some()).await;
        assert!(victim.status.conditions.iter().any(|it| it.reason == "PreemptionByScheduler"));

        space.merge::<Node>("a1", json!({"spec": {"unschedulable": true}})).await;
        space.until(|nodes: &[Node]| !nodes[0].spec.taints.is_empty()).await;
        space.delete::<Pod>("low", "Background").await;
        space.until_pod("high", |pod| pod.status.nominated_node_name.is_empty()).await;
        space.merge::<Node>("a1", json!({"spec": {"unschedulable": false}})).await;
        assert_eq!(space.until_placed("high").await, "a1");
    });
}

#[test]
fn a_device_goes_to_one_claim_and_then_to_the_next() {
    with_scheduled_space(async |space| {
        space.add_node("a1").await;
        space.add_node("a2").await;
        let selectors = json!([{"cel": {"expression": "device.attributes['gpu.example.com'].fast"}}]);
        space.create::<DeviceClass>(json!({"metadata": {"name": "gpu"}, "spec": {"selectors": selectors}})).await;
        let device = |name, fast| json!({"name": name, "attributes": {"fast": {"bool": fast}}});
        let (pool, devices) =
            (json!({"name": "a2", "resourceSliceCount": 1}), [device("slow", false), device("fast", true)]);
        let spec = json!({"driver": "gpu.example.com", "nodeName": "a2", "pool": pool, "devices": devices});
        space.create::<ResourceSlice>(json!({"metadata": {"name": "a2"}, "spec": spec})).await;
        let add = async |name: &str| {
            let spec = json!({"devices": {"requests": [{"name": "one", "exactly": {"deviceClassName": "gpu"}}]}});
            space.create::<ResourceClaim>(json!({"metadata": {"name": name}, "spec": spec})).await;
            space.add_pod(name, "0", json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]})).await;
        };
        add("first").await;
        assert_eq!(space.until_placed("first").await, "a2");
        let status = space.api::<ResourceClaim>().get("first").await.expect("the claim").status;
        assert_eq!(status.allocation.expect("an allocation").devices.results[0].device, "fast");
        assert_eq!(status.reserved_for[0].name, "first");
        add("second").await;
        space.until_refused("second", "cannot allocate all claims").await;
        space.delete::<Pod>("first", "Background").await;
        assert_eq!(space.until_placed("second").await, "a2");
    });
}
