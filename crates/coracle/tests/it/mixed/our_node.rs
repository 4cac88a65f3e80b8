//! `coracle join`, with upstream's control plane.

use std::net::IpAddr;

use coracle_api::core::{ConfigMap, Pod, Service};
use coracle_membership::pin_of;
use coracle_pki::Kubeconfig;
use coracle_testkit::{Daemon, RootFs};

use super::{Kubectl, in_suite};
use crate::{
    cluster::eventually,
    command_line::assert_says,
    control_plane::UpstreamControlPlane,
    machines::{
        site::{SERVER, coracle, make_switch, network_of, plug_in, run},
        traffic::{addresses, look_up_web, reach, serve},
    },
    node::{IDLE, IMAGE},
};

#[test]
fn our_node_joins_upstreams_control_plane_and_runs_pods_that_logs_exec_and_a_service_reach() {
    in_suite(async {
        make_switch(SERVER);
        let upstream = UpstreamControlPlane::start(SERVER).await;
        let (kubectl, url) = (Kubectl(upstream.kubeconfig()), format!("https://{SERVER}:6443"));
        let kubeconfig = Kubeconfig::read(&upstream.kubeconfig()).unwrap();
        let client = coracle_client::Client::https(&kubeconfig).unwrap();
        let mut info = ConfigMap::default();
        info.metadata.name = "cluster-info".into();
        info.data.insert("kubeconfig".into(), Kubeconfig::public(&url, &kubeconfig.authority_pem));
        eventually("cluster-info is made", async || client.api("kube-public").create(&info).await.ok()).await;
        let manifests = "-f tests/it/mixed/like-kubeadm.yaml -f ../../dist/for-upstream-servers.yaml";
        assert_says(kubectl.run(&format!("create {manifests}")), true, "created");

        let machine = plug_in(2);
        let archive = machine.folder.join("image.tar");
        RootFs::with_programs(&["sh", "sleep"]).write_archive(&archive, IMAGE, &["sh"]);
        assert_says(run(&machine, &format!("image import {}", archive.display())), true, IMAGE);
        let token = format!("abcdef.0123456789abcdef:sha256:{}", pin_of(&kubeconfig.authority_pem).unwrap());
        let node =
            Daemon::start(coracle(&machine, &format!("join {url} --token {token}")), &machine.folder.join("join.log"));

        let mut pods = Vec::new();
        kubectl.until_says("get serviceaccount default", "AGE").await;
        for name in ["web", "client"] {
            let mut start = kubectl.command(&format!("run {name} --image {IMAGE} -- sh -c"));
            assert_says(start.arg(format!("echo started; {IDLE}")).output().unwrap(), true, "created");
            kubectl.until_says(&format!("get pod {name}"), "Running").await;
            pods.push((client.api::<Pod>("default").get(name).await.unwrap(), network_of(name)));
        }
        kubectl.until_says("logs web", "started").await;
        let script = "read -r own </var/run/secrets/kubernetes.io/serviceaccount/namespace; echo $HOSTNAME in $own";
        assert_says(kubectl.command("exec web -- sh -c").arg(script).output().unwrap(), true, "web in default");

        serve(&pods[0].1);
        assert_says(kubectl.run("expose pod web --port 81 --target-port 80"), true, "exposed");
        let service: IpAddr =
            client.api::<Service>("default").get("web").await.unwrap().spec.cluster_ip.parse().unwrap();
        assert_eq!(eventually("its name is known", async || look_up_web(&pods[1].1)).await, service);
        assert_eq!(reach(&pods[1].1, service, 81).await, addresses(&pods[1].0)[0]);

        assert_says(kubectl.run("delete pod web --timeout 60s"), true, "deleted");
        // Upstream's authorizer may learn of a pod a moment after its node does.
        let is_lasting = |line: &&str| line.contains("is forbidden: User") && !line.contains("no relationship found");
        assert_eq!(node.output().lines().find(is_lasting), None, "a role lacks something");
    });
}
