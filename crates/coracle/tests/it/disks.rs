//! The built-in storage class, from a claim to the pod's data and back.

use std::fs;

use coracle_api::apps::StatefulSet;
use coracle_api::core::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::rbac::{ClusterRole, ClusterRoleBinding};
use coracle_api::storage::StorageClass;
use coracle_client::{Patch, Selection};
use coracle_testkit::{Machine, RootFs, started_processes};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually, privileged, unprivileged};
use crate::command_line::assert_says;
use crate::node::{Bench, IDLE, IMAGE};

type Claim = PersistentVolumeClaim;

const MOUNT: &str = "volumeMounts: [{name: data, mountPath: /data}]";
const SMALL: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}";

async fn run_with(bench: &Bench, name: &str, script: &str) {
    let volume = format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}]");
    bench.run(name, &format!("{script}; {IDLE}"), MOUNT, &volume).await;
}

async fn until_claim(bench: &Bench, name: &str, what: &str, holds: impl Fn(&Claim) -> bool) -> Claim {
    eventually(what, async || bench.api().get(name).await.ok().filter(&holds)).await
}

async fn snapshots(cluster: &Cluster) -> kube::Api<DynamicObject> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("snapshot.storage.k8s.io", "v1", "VolumeSnapshot"));
    kube::Api::default_namespaced_with(cluster.kube().await, &kind)
}

async fn take_snapshot(snapshots: &kube::Api<DynamicObject>, name: &str) {
    let spec = json!({"source": {"persistentVolumeClaimName": "data"}});
    let new = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": name}, "spec": spec});
    let new = serde_json::from_value(new).expect("an object");
    eventually("the snapshot is accepted", async || snapshots.create(&Default::default(), &new).await.ok()).await;
}

async fn until_ready(snapshots: &kube::Api<DynamicObject>, name: &str) -> Value {
    let status = async || Some(snapshots.get(name).await.ok()?.data["status"].clone());
    eventually("the snapshot is ready", async || status().await.filter(|it| it["readyToUse"] == true)).await
}

#[test]
fn a_volume_is_snapshotted_restored_cloned_expanded_and_deleted_without_a_trace() {
    privileged(async {
        let bench = Bench::start();
        bench.create::<Claim>(&format!("metadata: {{name: data}}, spec: {{{SMALL}}}")).await;
        run_with(&bench, "data", "echo line >>/data/file; echo written").await;
        bench.until_logged("data", "written").await;
        let snapshots = snapshots(&bench.cluster).await;
        take_snapshot(&snapshots, "early").await;
        assert_eq!(until_ready(&snapshots, "early").await["restoreSize"], "16Mi");
        let other = kube::api::Patch::Merge(json!({"spec": {"source": {"persistentVolumeClaimName": "other"}}}));
        let refusal = snapshots.patch("early", &Default::default(), &other).await.unwrap_err();
        assert!(refusal.to_string().contains("the source is immutable"), "{refusal}");

        let ask = async |size| {
            let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": size}}}}));
            bench.api::<Claim>().patch("data", patch).await.unwrap();
        };
        ask("1Ei").await;
        let is_refused =
            |it: &Claim| it.status.allocated_resource_statuses.values().any(|it| it.ends_with("Infeasible"));
        until_claim(&bench, "data", "the refusal", is_refused).await;
        assert_says(bench.cluster.command(&["why", "pvc/data"]), true, "Ask for less");
        ask("32Mi").await;
        until_claim(&bench, "data", "the recovery", |it| {
            !is_refused(it) && it.status.conditions.iter().all(|it| it.r#type != "Resizing")
        })
        .await;
        bench.delete("data", None).await;
        run_with(&bench, "data", "echo line >>/data/file; stat -f -c %b /data").await;
        assert!(bench.until_logged("data", "\n").await.trim().parse::<u64>().unwrap() * 4096 > 24 << 20);
        until_claim(&bench, "data", "the new size", |it| it.status.capacity["storage"].value() == 32 << 20).await;

        for (name, source, expected) in [
            ("restored", "apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: early", "line\nend\n"),
            ("clone", "kind: PersistentVolumeClaim, name: data", "line\nline\nend\n"),
        ] {
            let spec = format!("{}, dataSource: {{{source}}}", SMALL.replace("16", "32"));
            bench.create::<Claim>(&format!("metadata: {{name: {name}}}, spec: {{{spec}}}")).await;
            run_with(&bench, name, "cat /data/file; echo end").await;
            assert_eq!(bench.until_logged(name, "end").await, expected);
        }

        snapshots.delete("early", &Default::default()).await.unwrap();
        for name in ["data", "restored", "clone"] {
            bench.api::<Claim>().delete(name, Default::default()).await.unwrap();
            bench.delete(name, None).await;
        }
        let client = bench.cluster.client();
        eventually("nothing is left", async || {
            let annotations = client.api::<Node>("").get(Machine::HOST_NAME).await.ok()?.metadata.annotations;
            let is_clear = client.api::<PersistentVolume>("").list(&Selection::all()).await.ok()?.is_empty()
                && snapshots.get_opt("early").await.ok()?.is_none()
                && annotations.keys().all(|key| !key.contains("disk.coracle.dev"));
            is_clear.then_some(())
        })
        .await;
        assert_eq!(fs::read_dir(bench.cluster.data_dir().join("disks")).unwrap().count(), 0);
    });
}

#[test]
fn a_stateful_sets_synced_data_is_whole_after_every_process_is_killed() {
    privileged(async {
        let mut bench = Bench::start();
        let (archive, image) = (bench.cluster.data_dir().with_file_name("syncer.tar"), "example.test/syncer:1");
        RootFs::with_programs(&["sh", "sleep", "cat", "sync"]).write_archive(&archive, image, &["sh"]);
        assert_says(bench.cluster.command(&["image", "import", &archive.to_string_lossy()]), true, image);
        let write = "i=0; while i=$((i+1)); do echo $i >>/data/log; sync /data/log /data; echo synced $i; done";
        let script = format!("if [ -e /data/log ]; then cat /data/log; echo end; {IDLE}; else {write}; fi");
        let container = format!("{{name: main, image: {image}, command: [sh, -c, {script:?}], {MOUNT}}}");
        let template = format!("{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{container}]}}}}");
        let claims = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{SMALL}}}}}]");
        let spec = format!("selector: {{matchLabels: {{a: b}}}}, template: {template}, {claims}");
        bench.create::<StatefulSet>(&format!("metadata: {{name: db}}, spec: {{{spec}}}")).await;
        let acknowledged = bench.until_logged("db-0", "synced 20\n").await.lines().count();

        bench.cluster.stop(Signal::KILL);
        assert!(started_processes().len() >= 2, "the supervisor and the container outlive Coracle");
        eventually("every process has ended", async || {
            let running = started_processes();
            running.iter().for_each(|pid| _ = kill_process(*pid, Signal::KILL));
            running.is_empty().then_some(())
        })
        .await;

        bench.restart(&[]);
        let found = bench.until_logged("db-0", "end").await;
        let numbers = Vec::from_iter(found.lines().map_while(|line| line.parse::<usize>().ok()));
        assert!(numbers.len() >= acknowledged, "{} of {acknowledged}", numbers.len());
        assert_eq!(numbers, Vec::from_iter(1..found.lines().count()));

        assert_says(bench.cluster.command(&["down"]), true, "stopped");
        assert!(!fs::read_to_string("/proc/mounts").unwrap().contains("/dev/loop"));
    });
}

#[test]
fn the_built_in_class_and_snapshot_controller_give_way_to_others() {
    unprivileged(async {
        let bench = Bench::on(Cluster::start(&["--without", "node", "--simulate", "3"]));
        let (client, mark) = (bench.cluster.client(), "storageclass.kubernetes.io/is-default-class");
        let classes = client.api::<StorageClass>("");
        let until_marked = async |value| {
            let marked = async || classes.get("coracle").await.ok().filter(|it| it.metadata.annotations[mark] == value);
            eventually("the mark of the default", marked).await
        };
        let mut other = until_marked("true").await;
        other.metadata = coracle_api::meta::ObjectMeta {
            name: "other".into(),
            annotations: other.metadata.annotations,
            ..Default::default()
        };
        classes.create(&other).await.unwrap();
        until_marked("false").await;
        classes.delete("other", Default::default()).await.unwrap();
        until_marked("true").await;

        bench.create::<Claim>(&format!("metadata: {{name: data}}, spec: {{{SMALL}}}")).await;
        run_with(&bench, "data", "true").await;
        let node = bench.until_phase("data", "Running").await.spec.node_name;
        let volume = client.api::<PersistentVolume>("").list(&Selection::all()).await.unwrap().remove(0);
        assert!(volume.spec.persistent_volume_source.csi.unwrap().volume_handle.starts_with(&format!("{node}/")));

        let image = IMAGE.replace("shell", "snapshot-controller");
        bench
            .create::<Pod>(&format!("metadata: {{name: rival}}, spec: {{containers: [{{name: c, image: {image}}}]}}"))
            .await;
        bench.until_phase("rival", "Running").await;
        let snapshots = snapshots(&bench.cluster).await;
        take_snapshot(&snapshots, "despite-a-pod-without-rights").await;
        until_ready(&snapshots, "despite-a-pod-without-rights").await;

        let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "default"}]);
        let binding = json!({"metadata": {"name": "rival"}, "subjects": subjects, "roleRef": {"kind": "ClusterRole", "name": "view"}});
        client.api::<ClusterRoleBinding>("").create(&coracle_api::json::from_value(&binding).unwrap()).await.unwrap();
        bench.delete("data", Some(0)).await;
        take_snapshot(&snapshots, "left").await;
        run_with(&bench, "data", "true").await;
        assert_eq!(bench.until_phase("data", "Running").await.spec.node_name, node);
        assert_eq!(snapshots.get("left").await.unwrap().metadata.finalizers, None);
        bench.delete("rival", Some(0)).await;
        until_ready(&snapshots, "left").await;
    });
}

#[test]
fn the_right_to_annotate_a_node_gives_none_over_its_disks() {
    unprivileged(async {
        let bench = Bench::on(Cluster::start(&["--without", "node,controllers"]));
        let (order, reply) = ("order.disk.coracle.dev/a", "reply.disk.coracle.dev/a");
        bench.create::<Node>(&format!("metadata: {{name: n1, annotations: {{{order}: grow 1 block}}}}")).await;
        let rule = "{apiGroups: [''], resources: [nodes, nodes/status], verbs: [patch]}";
        bench.create::<ClusterRole>(&format!("metadata: {{name: tagger}}, rules: [{rule}]")).await;
        let binding = "roleRef: {kind: ClusterRole, name: tagger}, subjects: [{kind: User, name: tagger}]";
        bench.create::<ClusterRoleBinding>(&format!("metadata: {{name: tagger}}, {binding}")).await;
        let kube = bench.cluster.kube().await;
        let annotate = async |user: &str, path: &str, annotations: Value| {
            let request = http::Request::patch(format!("/api/v1/nodes/n1{path}"))
                .header("Content-Type", "application/merge-patch+json")
                .header("Impersonate-User", user)
                .header("Impersonate-Group", if user == "tagger" { "staff" } else { "system:nodes" });
            let body = json!({"metadata": {"annotations": annotations}}).to_string().into_bytes();
            crate::cluster::send(&kube, request.body(body).unwrap()).await.code
        };
        let tag = async || (annotate("tagger", "", json!({"team": "a"})).await == 200).then_some(());
        eventually("other annotations are accepted", tag).await;
        for (user, path, annotations, code) in [
            ("tagger", "", json!({order: "delete"}), 403),
            ("tagger", "/status", json!({order: "delete"}), 403),
            ("tagger", "", json!({reply: "grow 1 block: done 1"}), 403),
            ("system:node:n1", "", json!({order: "delete"}), 403),
            ("system:node:n1", "", json!({reply: "grow 1 block: done 1"}), 200),
            ("tagger", "", json!({order: null, reply: null}), 200),
        ] {
            assert_eq!(annotate(user, path, annotations.clone()).await, code, "{user} {path} {annotations}");
        }
    });
}
