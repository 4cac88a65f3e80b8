//! The contract with a cloud's controller manager, whose part the test plays.

use std::net::{TcpListener, TcpStream};

use coracle_api::{
    core::{LoadBalancerIngress, Node, NodeAddress, Pod, Service},
    json,
};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::site::{Site, address, in_suite, plug_in};
use crate::{cluster::eventually, node::IDLE};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

fn awaits_cloud(node: &Node) -> bool {
    node.spec.taints.iter().any(|taint| taint.key == UNINITIALIZED)
}

#[test]
fn a_cloud_initializes_a_node_late_and_serves_its_load_balancers() {
    in_suite(async {
        let (site, machine) = (Site::start(&["--cloud-provider=external"]), plug_in(2));
        let (bench, nodes) = (&site.bench, site.bench.api::<Node>());
        let mut program = site.join(&machine, &site.invitation()).await;
        let first = site.node("node-1", "it awaits its cloud", awaits_cloud).await;
        assert_eq!(first.metadata.annotations["alpha.kubernetes.io/provided-node-ip"], address(1).to_string());
        assert_eq!(site.node("node-2", "it awaits its cloud", awaits_cloud).await.spec.pod_cidrs, ["10.244.1.0/24"]);
        let spec = "{type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}";
        bench.create::<Service>(&format!("metadata: {{name: web}}, spec: {spec}")).await;
        bench.run("waiting", &format!("echo started; {IDLE}"), "", "").await;
        assert!(bench.event("waiting", "FailedScheduling").await.contains("untolerated taint"));

        // The first attempt gets no further than the zone, and the node restarts before the second.
        let zone = ("topology.kubernetes.io/zone", "west");
        nodes.modify("node-2", |node| _ = node.metadata.labels.insert(zone.0.into(), zone.1.into())).await.unwrap();
        program.restart();
        let addresses = json!([["InternalIP", address(2)], ["ExternalIP", "192.0.2.2"], ["Hostname", "vm.internal"]]);
        let entry = |pair: &serde_json::Value| json::from_value(&json!({"type": pair[0], "address": pair[1]})).unwrap();
        let addresses: Vec<NodeAddress> = addresses.as_array().unwrap().iter().map(entry).collect();
        let forget_version = |node: &mut Node| {
            node.status.addresses.clone_from(&addresses);
            node.status.node_info.kubelet_version.clear();
        };
        nodes.modify_status("node-2", forget_version).await.unwrap();
        let initialize = |node: &mut Node| {
            node.spec.provider_id = "test:///vm".into();
            node.spec.taints.retain(|taint| taint.key != UNINITIALIZED);
        };
        nodes.modify("node-2", initialize).await.unwrap();
        bench.until_logged("waiting", "started").await;
        assert_eq!(bench.api::<Pod>().get("waiting").await.unwrap().spec.node_name, "node-2");
        let node =
            site.node("node-2", "it has reported", |node| !node.status.node_info.kubelet_version.is_empty()).await;
        assert_eq!((&*node.spec.provider_id, &*node.metadata.labels[zone.0]), ("test:///vm", zone.1));
        assert_eq!((awaits_cloud(&node), node.status.addresses), (false, addresses));

        let ingress = [LoadBalancerIngress { hostname: "web.cloud.test".into(), ..Default::default() }];
        assert_eq!(bench.api::<Service>().get("web").await.unwrap().status.load_balancer.ingress, []);
        let services = kube::Api::<k8s_openapi::api::core::v1::Service>::default_namespaced(bench.cluster.kube().await);
        let status = json!({"status": {"loadBalancer": {"ingress": [{"hostname": ingress[0].hostname}]}}});
        services.patch_status("web", &PatchParams::apply("cloud"), &Patch::Merge(status)).await.unwrap();
        let (_, pod) = site.pod("web", "node-2").await;
        let _server = pod.enter(|| TcpListener::bind("0.0.0.0:80")).unwrap();
        let service = bench.api::<Service>().get("web").await.unwrap();
        let (balancer, port) = (plug_in(3), service.spec.ports[0].node_port as u16);
        let connect = async || balancer.network.enter(|| TcpStream::connect((address(1), port))).ok();
        eventually("the balancer gets through", connect).await;
        assert_eq!(bench.api::<Service>().get("web").await.unwrap().status.load_balancer.ingress, ingress);
    });
}
