//! Pods on other machines, as an administrator deals with them.

use coracle_api::{
    apps::Deployment,
    core::{Node, Pod},
    policy::Eviction,
};
use coracle_client::Selection;
use tokio::io::AsyncReadExt;

use super::site::{Site, in_suite, is_ready, plug_in};
use crate::{
    cluster::{eventually, ip},
    node::{IDLE, IMAGE},
};

async fn running_on(site: &Site, node: &str) -> Option<Pod> {
    let selection =
        Selection::all().labels("app=roaming").field("spec.nodeName", node).field("status.phase", "Running");
    site.bench.api().list(&selection).await.ok()?.pop()
}

async fn cordon(site: &Site, name: &str, is_closed: bool) {
    site.bench.api::<Node>().modify(name, |node| node.spec.unschedulable = is_closed).await.expect("the node exists");
}

#[test]
fn logs_exec_and_drain_work_and_the_pods_of_a_machine_that_is_cut_off_are_replaced() {
    in_suite(async {
        let site = Site::start(&[]);
        let (invitation, [second, third]) = (site.invitation(), [2, 3].map(plug_in));
        let _nodes = (site.join(&second, &invitation).await, site.join(&third, &invitation).await);
        site.pod("far", "node-2").await;
        site.bench.until_logged("far", "on node-2").await;
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(site.bench.cluster.kube().await);
        let mut session = pods.exec("far", ["sh", "-c", "echo $HOSTNAME"], &Default::default()).await.unwrap();
        let mut said = String::new();
        session.stdout().unwrap().read_to_string(&mut said).await.unwrap();
        assert_eq!(said, "far\n");

        cordon(&site, "node-1", true).await;
        cordon(&site, "node-3", true).await;
        let spec = format!(
            "containers: [{{name: main, image: {IMAGE}, command: [sh, -c, {IDLE:?}]}}], \
             tolerations: [{{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}}]"
        );
        let template = format!("{{metadata: {{labels: {{app: roaming}}}}, spec: {{{spec}}}}}");
        let spec = format!("{{selector: {{matchLabels: {{app: roaming}}}}, template: {template}}}");
        site.bench.create::<Deployment>(&format!("metadata: {{name: roaming}}, spec: {spec}")).await;
        let name = eventually("it runs", async || running_on(&site, "node-2").await).await.metadata.name;

        cordon(&site, "node-2", true).await;
        cordon(&site, "node-3", false).await;
        let mut eviction = Eviction::default();
        eviction.metadata.name.clone_from(&name);
        site.bench.api::<Pod>().create_subresource(&name, "eviction", &eviction).await.unwrap();
        eventually("it has moved", async || running_on(&site, "node-3").await).await;
        eventually("it has left", async || site.bench.api::<Pod>().get(&name).await.err()).await;

        cordon(&site, "node-2", false).await;
        ip("link set port3 nomaster");
        // The controller waits for 50 seconds, which is most of what `eventually` does.
        tokio::time::sleep(std::time::Duration::from_secs(30)).await;
        site.node("node-3", "it is missed", |node| !is_ready(node)).await;
        eventually("it is replaced", async || running_on(&site, "node-2").await).await;

        ip("link set port3 master switch");
        site.node("node-3", "it is back", is_ready).await;
        eventually("the old pod ends", async || running_on(&site, "node-3").await.is_none().then_some(())).await;
    });
}
