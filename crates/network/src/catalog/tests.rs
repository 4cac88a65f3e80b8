use super::*;
use crate::family::{Family, low_bits};
use crate::frontend::{Clients, Denial, Host, Protocol};
use crate::tests;

const WEB: &str = "clusterIP: 10.96.1.1, ports: [{name: http, protocol: TCP, port: 80, nodePort: 30080}]";
const NODE_PORT: Frontend =
    Frontend { host: Host::Node(Family::V4), protocol: Protocol::Tcp, port: 30080, clients: Clients::Anyone };
const CLUSTER_IP: Frontend =
    Frontend { host: Host::Address(tests::ipv4(10, 96, 1, 1)), port: 80, clients: Clients::Cluster, ..NODE_PORT };

fn service(name: &str, spec: &str) -> Arc<Service> {
    Arc::new(Service::of(&tests::service(name, spec)))
}

/// Its endpoints are 10.0.0.1, 10.0.0.2 and so on, each with the given further fields.
fn slice(name: &str, endpoints: &[&str]) -> Arc<Slice> {
    let endpoints = endpoints.iter().zip(1..).map(|(fields, last)| format!("{{addresses: [10.0.0.{last}], {fields}}}"));
    let ports = "{name: other, port: 1}, {name: http, protocol: UDP, port: 2}, {name: http, port: 8080}";
    let content = format!("ports: [{ports}], endpoints: [{}]", Vec::from_iter(endpoints).join(", "));
    Arc::new(Slice::of(&tests::slice(name, &content), "here").unwrap())
}

/// The last byte of each endpoint's address.
fn chosen(catalog: &Catalog, frontend: Frontend) -> Vec<u8> {
    let endpoints = catalog.backends(frontend).unwrap().endpoints;
    assert!(endpoints.iter().all(|endpoint| endpoint.port() == 8080));
    endpoints.iter().map(|endpoint| low_bits(endpoint.ip()) as u8).collect()
}

#[test]
fn endpoints_are_chosen_by_readiness_and_traffic_policy() {
    let unready = "conditions: {ready: false}";
    let draining = "conditions: {ready: false, serving: true, terminating: true}";
    let stopped = "conditions: {ready: false, serving: false, terminating: true}";
    let draining_here = &*format!("nodeName: here, {draining}");
    /// A policy, the endpoints, and those chosen for the cluster IP and for the node port.
    type Case<'a> = (&'a str, &'a [&'a str], [&'a [u8]; 2]);
    let cases: [Case; 6] = [
        ("", &["", unready, draining, "conditions: {ready: true}"], [&[1, 4], &[1, 4]]),
        ("", &[unready, draining, stopped], [&[2], &[2]]),
        ("", &[unready, stopped], [&[], &[]]),
        ("internalTrafficPolicy: Local", &["nodeName: there", "nodeName: here"], [&[2], &[1, 2]]),
        ("externalTrafficPolicy: Local", &["nodeName: there"], [&[1], &[]]),
        ("externalTrafficPolicy: Local", &["nodeName: there", draining_here], [&[1], &[2]]),
    ];
    for (policy, endpoints, expected) in cases {
        let mut catalog = Catalog::default();
        // The same endpoints twice, as while they move between slices.
        catalog.replace_slice(None, Some(&slice("web-1", endpoints)));
        catalog.replace_service(None, Some(&service("web", &format!("{WEB}, {policy}"))));
        catalog.replace_slice(None, Some(&slice("web-2", endpoints)));
        assert_eq!([CLUSTER_IP, NODE_PORT].map(|it| chosen(&catalog, it)), expected, "{policy} {endpoints:?}");
    }
}

fn catalog_of(spec: &str, endpoints: &[&str]) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.replace_service(None, Some(&service("web", &format!("{WEB}, {spec}"))));
    catalog.replace_slice(None, Some(&slice("web-1", endpoints)));
    catalog
}

#[test]
fn hints_are_followed_only_if_all_ready_endpoints_have_them_and_some_match() {
    let (east, west) = ("hints: {forZones: [{name: east}]}", "hints: {forZones: [{name: west}]}");
    let on = |node| format!("hints: {{forNodes: [{{name: {node}}}], forZones: [{{name: east}}]}}");
    let (here, there) = (&*on("here"), &*on("there"));
    let cases: [(&[&str], &[u8]); 7] = [
        (&[east, west, east], &[1, 3]),
        (&[west, west], &[1, 2]),
        (&[east, west, ""], &[1, 2, 3]),
        (&[east, west, "conditions: {ready: false, terminating: true}"], &[1]),
        (&[there, here], &[2]),
        (&[there, there], &[1, 2]),
        (&[there, here, west], &[1, 2]),
    ];
    for (endpoints, expected) in cases {
        let mut catalog = catalog_of("", endpoints);
        catalog.take_touched();
        catalog.replace_zone(None, Some(&"east".into()));
        assert!(catalog.take_touched().contains(&CLUSTER_IP));
        assert_eq!(chosen(&catalog, CLUSTER_IP), expected, "{endpoints:?}");
    }
}

#[test]
fn the_policy_local_drops_outside_traffic_that_other_nodes_would_serve_and_spares_the_clusters_own() {
    let denial = |endpoints| catalog_of("externalTrafficPolicy: Local", endpoints).backends(NODE_PORT).unwrap().denial;
    assert_eq!([denial(&[]), denial(&["nodeName: there"])], [Some(Denial::Refuse), Some(Denial::Drop)]);
    let catalog = catalog_of("externalTrafficPolicy: Local", &["nodeName: there", "nodeName: here"]);
    assert_eq!(chosen(&catalog, Frontend { clients: Clients::Cluster, ..NODE_PORT }), [1, 2]);
    assert!(!catalog.backends(NODE_PORT).unwrap().leads_elsewhere);
}

#[test]
fn only_a_change_that_matters_touches_frontends() {
    let (mut catalog, first) = (Catalog::default(), slice("web-1", &[""]));
    catalog.replace_service(None, Some(&service("web", WEB)));
    catalog.replace_slice(None, Some(&first));
    assert_eq!(catalog.take_touched(), [CLUSTER_IP, NODE_PORT].into());
    catalog.replace_slice(Some(&first), Some(&slice("web-1", &["zone: north"])));
    catalog.replace_slice(None, Some(&slice("other-1", &[""])));
    assert_eq!(catalog.take_touched(), [].into());
    catalog.replace_slice(Some(&first), None);
    assert_eq!(catalog.take_touched(), [CLUSTER_IP, NODE_PORT].into());
}

#[test]
fn an_address_passes_to_a_new_service_even_if_the_old_one_is_seen_to_go_later() {
    let (mut catalog, old) = (Catalog::default(), service("old", WEB));
    catalog.replace_service(None, Some(&old));
    catalog.replace_service(None, Some(&service("web", WEB)));
    catalog.replace_slice(None, Some(&slice("web-1", &[""])));
    catalog.replace_service(Some(&old), None);
    assert_eq!(chosen(&catalog, CLUSTER_IP), [1]);
}

#[test]
fn a_service_of_another_proxy_has_a_name_but_no_frontends() {
    let mut foreign = tests::service("web", WEB);
    foreign.metadata.labels.insert("service.kubernetes.io/service-proxy-name".into(), "other".into());
    let mut catalog = Catalog::default();
    catalog.replace_service(None, Some(&Arc::new(Service::of(&foreign))));
    assert!(catalog.service(&Key::new("shop", "web")).is_some());
    assert_eq!(catalog.frontends().count(), 0);
}
