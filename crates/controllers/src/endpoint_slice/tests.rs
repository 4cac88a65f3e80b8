use coracle_api::core::{Endpoints, Pod, Service};
use coracle_api::discovery::Endpoint;
use serde_json::json;

use super::endpoints::{Backend, Group};
use super::*;
use crate::testing::{NOW, World, entry};

fn world(pods: usize) -> World {
    let mut world = World::default();
    let spec = json!({"ipFamilies": ["IPv4"], "ports": [{"name": "http", "protocol": "TCP", "targetPort": "web"}]});
    world.add::<Service>(json!({"metadata": {"name": "web", "labels": {"team": "a"}}, "spec": spec}));
    (0..pods).for_each(|number| add_pod(&mut world, number));
    world
}

fn add_pod(world: &mut World, number: usize) {
    let ports = json!([{"name": "web", "protocol": "TCP", "containerPort": 8080}]);
    let addresses = json!([{"ip": format!("10.0.0.{number}")}, {"ip": format!("fd00::{number}")}]);
    world.add::<Pod>(json!({
        "metadata": {"name": format!("p{number}")},
        "spec": {"nodeName": "node", "containers": [{"ports": ports}]},
        "status": {"podIPs": addresses, "conditions": [{"type": "Ready", "status": "True"}]},
    }));
}

fn groups(world: &World) -> Vec<Group> {
    let pods = Vec::from_iter(world.all().iter().filter_map(|pod| Some(entry(&Object::new(pod), Backend::of(pod)?))));
    endpoints::groups(&world.get("web"), &pods, &|node| (node.name() == "node").then(|| Some("east".into())))
}

fn next(world: &World) -> Plan {
    plan::plan(&world.get("web"), groups(world), world.all())
}

fn next_legacy(world: &World) -> Plan {
    legacy::plan(&world.get("web"), groups(world), world.all().pop())
}

fn sizes(world: &World) -> Vec<usize> {
    world.all::<EndpointSlice>().iter().map(|slice| slice.endpoints.len()).collect()
}

fn only_endpoint(service: fn(&mut Service), pod: fn(&mut Pod)) -> Option<Endpoint> {
    let mut world = world(1);
    world.edit("web", service);
    world.edit("p0", pod);
    world.settle(next);
    world.get::<EndpointSlice>("web-1").endpoints.pop()
}

#[test]
fn a_service_without_pods_has_one_empty_slice_which_is_then_reused() {
    let mut world = world(0);
    assert_eq!(world.settle(next), ["create endpointslices"]);
    add_pod(&mut world, 1);
    assert_eq!(world.settle(next), ["update endpointslices/web-1"]);
    assert_eq!(world.get::<EndpointSlice>("web-1").ports[0].port, Some(8080));
    world.edit("p1", |pod: &mut Pod| pod.status.phase = "Succeeded".into());
    assert_eq!(world.settle(next), ["update endpointslices/web-1"]);
    assert_eq!(sizes(&world), [0]);
}

#[test]
fn slices_hold_a_hundred_and_one_change_writes_one_slice() {
    let mut world = world(201);
    world.settle(next);
    assert_eq!(sizes(&world), [100, 100, 1]);
    world.edit("p0", |pod: &mut Pod| pod.status.pod_ips.clear());
    add_pod(&mut world, 250);
    assert_eq!(world.settle(next), ["update endpointslices/web-1"]);
    world.edit("p99", |pod: &mut Pod| pod.status.pod_ips.clear());
    assert_eq!(world.settle(next), ["delete endpointslices/web-3"]);
}

#[test]
fn each_address_family_and_each_meaning_of_a_named_port_has_its_own_slice() {
    let mut world = world(3);
    world.edit("web", |service: &mut Service| service.spec.ip_families.push("IPv6".into()));
    world.edit("p1", |pod: &mut Pod| pod.spec.containers[0].ports[0].container_port = 9090);
    world.edit("p2", |pod: &mut Pod| pod.spec.containers[0].ports[0].protocol = "UDP".into());
    world.settle(next);
    let show =
        |it: EndpointSlice| format!("{} {:?}", it.endpoints[0].addresses[0], it.ports.first().and_then(|it| it.port));
    let v4 = ["10.0.0.2 None", "10.0.0.0 Some(8080)", "10.0.0.1 Some(9090)"];
    let v6 = ["fd00::2 None", "fd00:: Some(8080)", "fd00::1 Some(9090)"];
    assert_eq!(world.all().into_iter().map(show).collect::<Vec<_>>(), [v4, v6].concat());
}

#[test]
fn conditions_follow_the_pod_unless_all_addresses_are_published() {
    type Case = (fn(&mut Service), fn(&mut Pod), Option<[bool; 3]>);
    let publish = |service: &mut Service| service.spec.publish_not_ready_addresses = true;
    let cases: [Case; 6] = [
        (|_| (), |_| (), Some([true, true, false])),
        (|_| (), |pod| pod.status.conditions.clear(), Some([false, false, false])),
        (|_| (), |pod| pod.metadata.deletion_timestamp = Some(*NOW), Some([false, true, true])),
        (|_| (), |pod| pod.spec.node_name = "gone".into(), None),
        (publish, |pod| pod.status.conditions.clear(), Some([true, false, false])),
        (publish, |pod| pod.spec.node_name = "gone".into(), Some([true, true, false])),
    ];
    for (service, pod, expected) in cases {
        let conditions = only_endpoint(service, pod).map(|endpoint| endpoint.conditions);
        assert_eq!(conditions.map(|it| [it.ready, it.serving, it.terminating].map(Option::unwrap)), expected);
    }
}

#[test]
fn a_hostname_is_published_only_under_the_service_of_its_subdomain() {
    let hostname = |pod| only_endpoint(|_| (), pod).unwrap().hostname;
    assert_eq!(hostname(|pod| (pod.spec.hostname, pod.spec.subdomain) = ("a".into(), "web".into())), Some("a".into()));
    assert_eq!(hostname(|pod| (pod.spec.hostname, pod.spec.subdomain) = ("a".into(), "db".into())), None);
}

#[test]
fn hints_follow_the_traffic_distribution() {
    let hints =
        |service| only_endpoint(service, |_| ()).unwrap().hints.map(|it| (it.for_zones.len(), it.for_nodes.len()));
    assert_eq!(hints(|_| ()), None);
    assert_eq!(hints(|service| service.spec.traffic_distribution = Some("PreferClose".into())), Some((1, 0)));
    assert_eq!(hints(|service| service.spec.traffic_distribution = Some("PreferSameNode".into())), Some((1, 1)));
}

#[test]
fn slices_carry_the_labels_of_the_service_and_are_not_inherited_by_its_successor() {
    let mut world = world(1);
    world.settle(next);
    world.edit("web", |it: &mut Service| (it.metadata.uid, it.spec.cluster_ip) = ("second".into(), "None".into()));
    assert_eq!(world.settle(next), ["create endpointslices; delete endpointslices/web-1"]);
    let labels = world.get::<EndpointSlice>("web-2").metadata.labels;
    assert_eq!(
        Vec::from_iter(labels.keys()),
        [MANAGED_BY, SERVICE_NAME_LABEL, "service.kubernetes.io/headless", "team"]
    );
}

#[test]
fn endpoints_part_ready_from_unready_pods_and_leave_out_terminating_ones() {
    let mut world = world(3);
    world.edit("p1", |pod: &mut Pod| pod.status.conditions.clear());
    world.edit("p2", |pod: &mut Pod| pod.metadata.deletion_timestamp = Some(*NOW));
    let listed = |world: &mut World| {
        world.settle(next_legacy);
        let subset = world.get::<Endpoints>("web").subsets.remove(0);
        assert_eq!(subset.ports[0].port, 8080);
        [subset.addresses, subset.not_ready_addresses]
            .map(|all| Vec::from_iter(all.into_iter().map(|it| it.ip)).join(" "))
    };
    assert_eq!(listed(&mut world), ["10.0.0.0", "10.0.0.1"]);
    world.edit("web", |service: &mut Service| service.spec.publish_not_ready_addresses = true);
    assert_eq!(listed(&mut world), ["10.0.0.0 10.0.0.1 10.0.0.2", ""]);
    world.edit("web", |endpoints: &mut Endpoints| endpoints.subsets[0].addresses.reverse());
    assert_eq!(world.settle(next_legacy), [""; 0]);
}

#[test]
fn endpoints_are_cut_at_a_thousand_and_say_so() {
    let mut world = world(1001);
    world.edit("web", |service: &mut Service| service.spec.ip_families = vec!["IPv6".into()]);
    world.edit("p0", |pod: &mut Pod| pod.status.conditions.clear());
    world.settle(next_legacy);
    let Endpoints { metadata, subsets } = world.get("web");
    assert_eq!((subsets[0].addresses.len(), subsets[0].not_ready_addresses.len()), (1000, 0));
    assert_eq!(metadata.annotations["endpoints.kubernetes.io/over-capacity"], "truncated");
}

#[test]
fn hand_written_endpoints_are_mirrored_by_family_and_ports() {
    let mut world = World::default();
    let subset = |port: i32, ready: &str, unready: &str| json!({"ports": [{"port": port}], "addresses": [{"ip": ready}], "notReadyAddresses": [{"ip": unready}]});
    let subsets =
        [subset(80, "10.0.0.1", "fd00::1"), subset(80, "10.0.0.2", "10.0.0.1"), subset(81, "10.0.0.1", "bad")];
    world.add::<Endpoints>(json!({"metadata": {"name": "web", "annotations": {"a": "b"}}, "subsets": subsets}));
    let next = |world: &World| mirror::plan(world.all().first(), world.all());
    world.settle(next);
    assert_eq!((sizes(&world), &*world.get::<EndpointSlice>("web-1").metadata.annotations["a"]), (vec![2, 1, 1], "b"));
    world.patch::<Endpoints>("web", json!({"subsets": subsets[..2]}));
    assert_eq!(world.settle(next), ["delete endpointslices/web-3"]);
    world.remove::<Endpoints>("web");
    world.settle(next);
    assert_eq!(sizes(&world), [0; 0]);
}
