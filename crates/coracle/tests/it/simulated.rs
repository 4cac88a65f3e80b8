//! `up --simulate`, and `why` about the pods of such a cluster.

use std::fs;

use coracle_api::batch::Job;
use coracle_api::coordination::Lease;
use coracle_api::core::{Node, Pod, ServiceAccount};
use coracle_api::{Kind, json, yaml};
use coracle_client::{Client, Selection};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::cluster::{Cluster, eventually, unprivileged};

async fn create<K: Kind>(client: &Client, fields: &str) {
    eventually("the default account", async || client.api::<ServiceAccount>("default").get("default").await.ok()).await;
    let object = json::from_value::<K>(&yaml::parse(format!("{{{fields}}}").as_bytes()).expect("YAML").0);
    client.api("default").create(&object.expect("it fits the kind")).await.expect("the server accepts it");
}

async fn until<K: Kind>(client: &Client, namespace: &str, what: &str, holds: impl Fn(&[K]) -> bool) -> Vec<K> {
    eventually(what, async || client.api(namespace).list(&Selection::all()).await.ok().filter(|all| holds(all))).await
}

fn is_ready(pod: &Pod) -> bool {
    pod.status.conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
}

#[test]
fn simulated_nodes_take_their_shape_from_the_file_and_see_pods_through_their_lives() {
    unprivileged(async {
        let folder = TempDir::new().unwrap();
        let (config, profiles) = (folder.path().join("coracle.yaml"), folder.path().join("scheduler.yaml"));
        let header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
        fs::write(
            &profiles,
            format!("{header}\nprofiles: [{{schedulerName: default-scheduler}}, {{schedulerName: second}}]"),
        )
        .unwrap();
        let big = "{count: 1, name: big, labels: {size: big}, capacity: {cpu: 64, example.com/seat: 1}}";
        fs::write(&config, format!("without: node\nscheduler-config: {profiles:?}\nsimulate: [2, {big}]")).unwrap();
        let cluster = Cluster::start(&["--config", config.to_str().unwrap()]);
        let client = &cluster.client();
        until(client, "kube-node-lease", "three leases", |leases: &[Lease]| leases.len() == 3).await;
        let big = client.api::<Node>("").get("big-1").await.unwrap();
        assert_eq!((big.status.allocatable["cpu"].value(), &*big.metadata.labels["size"]), (64, "big"));

        let main = "{name: main, image: app, readinessProbe: {httpGet: {port: 80}}, resources: {limits: {example.com/seat: 1}}}";
        let spec =
            format!("schedulerName: second, initContainers: [{{name: first, image: app}}], containers: [{main}]");
        create::<Pod>(client, &format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        let pods = until(client, "default", "the pod is ready", |pods: &[Pod]| pods.iter().all(is_ready)).await;
        assert_eq!((&*pods[0].spec.node_name, &*pods[0].status.pod_ip), ("big-1", "240.0.2.1"));
        client.api::<Pod>("default").delete("web", Default::default()).await.unwrap();
        until(client, "default", "the pod is gone", <[Pod]>::is_empty).await;

        let template = "{spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}";
        create::<Job>(
            client,
            &format!("metadata: {{name: work}}, spec: {{completions: 4, parallelism: 2, template: {template}}}"),
        )
        .await;
        until(client, "default", "the job completes", |jobs: &[Job]| jobs[0].status.succeeded == 4).await;
    });
}

#[test]
fn simulated_containers_outlive_a_restart_and_still_end_when_they_should() {
    unprivileged(async {
        let mut cluster = Cluster::start(&["--without", "node", "--simulate", "1"]);
        let client = &cluster.client();
        let main = "{name: main, image: app, readinessProbe: {httpGet: {port: 80}}, resources: {limits: {cpu: 1}}}";
        let spec = format!("initContainers: [{{name: first, image: app}}], containers: [{main}]");
        create::<Pod>(client, &format!("metadata: {{name: lasting}}, spec: {{{spec}}}")).await;
        let env = "[{name: CORACLE_SIMULATE_SECONDS, value: '3'}, {name: CORACLE_SIMULATE_EXIT_CODE, value: '7'}]";
        let spec = format!("restartPolicy: Never, containers: [{{name: main, image: app, env: {env}}}]");
        create::<Pod>(client, &format!("metadata: {{name: mortal}}, spec: {{{spec}}}")).await;
        let have_begun = |pods: &[Pod]| is_ready(&pods[0]) && pods[1].status.phase != "Pending";
        let before = until(client, "default", "both have begun", have_begun).await;

        cluster.stop(Signal::KILL);
        cluster.restart();
        let client = &cluster.client();
        create::<Pod>(client, "metadata: {name: new}, spec: {containers: [{name: main, image: app}]}").await;
        let have_settled = |pods: &[Pod]| pods[1].status.phase == "Failed" && is_ready(&pods[2]);
        let after = until(client, "default", "one has ended and one begun", have_settled).await;
        assert_eq!(after[0], before[0]);
        assert_eq!(after[1].status.container_statuses[0].state.terminated.as_ref().unwrap().exit_code, 7);
        assert_ne!(after[2].status.pod_ip, after[0].status.pod_ip);

        let client = client.api::<Pod>("default");
        client.modify("lasting", |pod| pod.spec.containers[0].image = "newer".into()).await.unwrap();
        let restarts = async || client.get("lasting").await.unwrap().status.container_statuses[0].restart_count;
        eventually("the new image runs", async || (restarts().await == 1).then_some(())).await;
    });
}

#[test]
fn why_names_the_cause_and_the_fix() {
    unprivileged(async {
        let cluster = Cluster::start(&["--without", "node", "--simulate", "2"]);
        let (client, kubeconfig) = (&cluster.client(), cluster.data_dir().join("kubeconfig"));
        let cases = [
            ("fine", "image: app", "pod/fine is running and ready."),
            ("huge", "image: app, resources: {requests: {cpu: 20}}", "16 of 16, which is 4 short"),
            ("unpulled", "image: registry.invalid/app", "the registry registry.invalid does not exist"),
            (
                "unready",
                "image: app, readinessProbe: {periodSeconds: 1, exec: {command: ['false']}}",
                "fails its readiness probe",
            ),
            ("crashing", "image: app, env: [{name: CORACLE_SIMULATE_EXIT_CODE, value: '3'}]", "exited with code 3"),
            ("unset", "image: app, envFrom: [{configMapRef: {name: absent}}]", "absent"),
        ];
        for (name, container, _) in cases {
            create::<Pod>(
                client,
                &format!("metadata: {{name: {name}}}, spec: {{containers: [{{name: c, {container}}}]}}"),
            )
            .await;
        }
        for (name, _, expected) in cases {
            let ask = || cluster.command(&["why", &format!("po/{name}"), "--kubeconfig", kubeconfig.to_str().unwrap()]);
            eventually(expected, async || String::from_utf8_lossy(&ask().stdout).contains(expected).then_some(()))
                .await;
        }
        for (object, expected) in [("web", "KIND/NAME"), ("odd/web", "no kind \"odd\""), ("deploy/web", "not found")] {
            let output = cluster.command(&["why", object]);
            assert!(
                !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(expected),
                "{output:?}"
            );
        }
    });
}
