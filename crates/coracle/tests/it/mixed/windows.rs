//! A Node as a Windows kubelet would register it. No such machine is behind it.

use std::{fs, net::IpAddr};

use coracle_api::{
    core::{Node, PersistentVolumeClaim, Pod, Service},
    networking::Ingress,
};
use coracle_testkit::Machine;

use crate::{
    cluster::{eventually, privileged},
    node::{Bench, IDLE},
};

const ON_WINDOWS: &str = "os: {name: windows}, nodeSelector: {kubernetes.io/os: windows}";

async fn beside_a_windows_node() -> Bench {
    let bench = Bench::start();
    let status = format!(
        "{{addresses: [{{type: InternalIP, address: {}}}], conditions: [{{type: Ready, status: 'True'}}], \
         capacity: {{cpu: '4', memory: 8Gi, pods: '110'}}, nodeInfo: {{operatingSystem: windows}}}}",
        Machine::NEIGHBOUR_ADDRESS
    );
    let labels = "{kubernetes.io/os: windows, kubernetes.io/hostname: win}";
    bench.create::<Node>(&format!("metadata: {{name: win, labels: {labels}}}, status: {status}")).await;
    for name in ["win", Machine::HOST_NAME] {
        let is_usable = |node: &Node| node.spec.taints.is_empty() && !node.spec.pod_cidr.is_empty();
        eventually("the node is usable", async || bench.api().get(name).await.ok().filter(is_usable)).await;
    }
    bench
}

#[test]
fn a_pod_runs_only_on_its_own_system() {
    privileged(async {
        let bench = beside_a_windows_node().await;
        bench.run("windows", IDLE, "", ON_WINDOWS).await;
        bench.until("windows", "it is placed", |pod| pod.spec.node_name == "win").await;
        bench.run("linux", IDLE, "", "os: {name: linux}, nodeSelector: {kubernetes.io/os: linux}").await;
        bench.until_phase("linux", "Running").await;

        bench.run("astray", IDLE, "", &format!("os: {{name: windows}}, nodeName: {}", Machine::HOST_NAME)).await;
        let Pod { status, .. } = bench.until_phase("astray", "Failed").await;
        assert_eq!(status.reason, "PodOSNotSupported");
        assert!(status.message.contains("nodeSelector kubernetes.io/os: windows"), "{}", status.message);
    });
}

#[test]
fn the_built_in_parts_leave_a_foreign_node_out() {
    privileged(async {
        let bench = beside_a_windows_node().await;
        let own = [IpAddr::from(Machine::ADDRESS).to_string()];

        bench.create::<Service>("metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 8080}]}").await;
        let balanced = async || {
            let shown = bench.api::<Service>().get("web").await.ok()?.status.load_balancer.ingress;
            (!shown.is_empty()).then(|| Vec::from_iter(shown.into_iter().map(|it| it.ip)))
        };
        assert_eq!(eventually("the Service has addresses", balanced).await, own);

        let spec = "{defaultBackend: {service: {name: web, port: {number: 8080}}}}";
        bench.create::<Ingress>(&format!("metadata: {{name: web}}, spec: {spec}")).await;
        let served = async || {
            let shown = bench.api::<Ingress>().get("web").await.ok()?.status.load_balancer.ingress;
            (!shown.is_empty()).then(|| Vec::from_iter(shown.into_iter().map(|it| it.ip)))
        };
        assert_eq!(eventually("the Ingress has addresses", served).await, own);

        let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}";
        bench.create::<PersistentVolumeClaim>(&format!("metadata: {{name: data}}, spec: {spec}")).await;
        let volumes = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
        bench.run("stateful", IDLE, "", &format!("{ON_WINDOWS}, {volumes}")).await;
        let lacks_volume =
            |pod: &Pod| pod.status.conditions.iter().any(|it| it.message.contains("persistent volumes to bind"));
        assert_eq!(bench.until("stateful", "no node has a volume for it", lacks_volume).await.spec.node_name, "");

        assert!(!fs::read_to_string("/proc/net/dev").unwrap().contains("coracle-vxlan"));
    });
}
