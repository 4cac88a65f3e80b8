//! Persistent volumes on a node. These tests play a CSI driver and its sidecars.

mod driver;
mod own_types;

use std::{fs, path::Path};

use coracle_api::{
    admissionregistration::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    core::{Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret},
    storage::{CSIDriver, CSINode, StorageClass, VolumeAttachment},
};
use coracle_client::{Patch, Selection};
use coracle_grpc::Code;
use coracle_testkit::Machine;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::driver::{Driver, Fault, NAME, REGISTRAR};
use crate::{
    cluster::{eventually, privileged, send},
    command_line::assert_says,
    node::{Bench, IDLE, until_no_trace_is_left},
};

const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";
const IN_USE: &str = "kubernetes.io/csi/csi.example.test^disk";

fn claiming(name: &str) -> String {
    format!("volumes: [{{name: v, persistentVolumeClaim: {{claimName: {name}}}}}]")
}

impl Bench {
    /// A persistent volume and its claim, both called `name`.
    async fn bind(&self, name: &str, source: &str, mode: &str) {
        let both = format!("storageClassName: test, accessModes: [ReadWriteOnce], volumeMode: {mode}");
        let volume = format!("metadata: {{name: {name}}}, spec: {{{both}, capacity: {{storage: 1Gi}}, {source}}}");
        self.create::<PersistentVolume>(&volume).await;
        let claim = format!("{both}, volumeName: {name}, resources: {{requests: {{storage: 1Gi}}}}");
        self.create::<PersistentVolumeClaim>(&format!("metadata: {{name: {name}}}, spec: {{{claim}}}")).await;
        self.until_claim(name, "it is bound", |claim| claim.status.phase == "Bound").await;
    }

    async fn with_driver(policy: &str, source: &str) -> (Self, Driver) {
        let (bench, driver) = (Self::start(), Driver::default());
        bench.create::<CSIDriver>(&format!("metadata: {{name: {NAME}}}, spec: {{{policy}}}")).await;
        let class = format!("metadata: {{name: test}}, provisioner: {NAME}, allowVolumeExpansion: true");
        bench.create::<StorageClass>(&class).await;
        let source = format!("mountOptions: [noatime], csi: {{driver: {NAME}, volumeHandle: disk, {source}}}");
        bench.bind("data", &source, "Filesystem").await;
        (bench, driver)
    }

    async fn until_claim(&self, name: &str, what: &str, holds: impl Fn(&PersistentVolumeClaim) -> bool) {
        eventually(what, async || self.api().get(name).await.ok().filter(&holds)).await;
    }

    async fn own_node(&self) -> Node {
        eventually("the node", async || self.api().get(Machine::HOST_NAME).await.ok()).await
    }

    async fn until_in_use(&self, expected: &[&str]) {
        let is_right = async || (self.own_node().await.status.volumes_in_use == expected).then_some(());
        eventually("volumesInUse is right", is_right).await;
    }

    /// What the external attacher does.
    async fn attach(&self) {
        let api = self.api::<VolumeAttachment>();
        let wanted = eventually("an attachment", async || api.list(&Selection::all()).await.ok()?.pop()).await;
        let status = json!({"status": {"attached": true, "attachmentMetadata": {"lun": "3"}}});
        api.patch_status(&wanted.metadata.name, Patch::Merge(status)).await.expect("a valid status");
    }

    /// What a user and the external resizer do.
    async fn hand_over_growth(&self, size: &str) {
        let (claims, size) = (self.api::<PersistentVolumeClaim>(), json!({"storage": size}));
        let request = json!({"spec": {"resources": {"requests": size}}});
        claims.patch("data", Patch::Merge(request)).await.expect("a valid request");
        let capacity = Patch::Merge(json!({"spec": {"capacity": size}}));
        self.api::<PersistentVolume>().patch("data", capacity).await.expect("a valid capacity");
        let status = json!({"allocatedResources": size, "allocatedResourceStatuses": {"storage": "NodeResizePending"}});
        claims.patch_status("data", Patch::Merge(json!({"status": status}))).await.expect("a valid status");
    }

    async fn until_grown(&self, size: &str) {
        self.until_claim("data", "it has grown", |claim| claim.status.capacity["storage"].to_string() == size).await;
        let status = self.api::<PersistentVolumeClaim>().get("data").await.expect("the claim").status;
        assert!(status.conditions.is_empty() && status.allocated_resource_statuses.is_empty(), "{status:?}");
    }

    async fn kill_during(&mut self, driver: &Driver, call: &str) {
        eventually(call, async || (!driver.state().faults.contains_key(call)).then_some(())).await;
        assert_eq!(self.own_node().await.status.volumes_in_use, [IN_USE], "during {call}");
        self.cluster.stop(Signal::KILL);
        self.restart(&[]);
    }

    async fn until_all_is_undone(&self, driver: &Driver) {
        let is_undone = |state: &driver::State| state.staged.is_empty() && state.published.is_empty();
        eventually("all is undone", async || is_undone(&driver.state()).then_some(())).await;
        self.until_in_use(&[]).await;
        until_no_trace_is_left().await;
        let records = self.cluster.data_dir().join("mounts");
        eventually("no record is left", async || (fs::read_dir(&records).ok()?.count() == 0).then_some(())).await;
        assert_eq!(driver.state().complaints, [""; 0]);
    }
}

#[test]
fn a_volume_serves_its_pod_though_every_call_fails_once() {
    privileged(async {
        let secret = "{namespace: default, name: key}";
        let source = format!("fsType: ext4, volumeAttributes: {{pool: a}}, nodeStageSecretRef: {secret}");
        let (bench, driver) = Bench::with_driver("podInfoOnMount: true", &source).await;
        let refused = ["NodeGetInfo", "Probe", "NodeGetCapabilities", "NodeStageVolume", "NodePublishVolume"];
        let later = ["NodeExpandVolume", "NodeGetVolumeStats", "NodeUnpublishVolume", "NodeUnstageVolume"];
        driver
            .state()
            .faults
            .extend(refused.into_iter().chain(later).map(|call| (call, Fault::Refuse(Code::Internal))));
        driver.register();
        bench.create::<Secret>("metadata: {name: key}, stringData: {password: hunter2}").await;
        let spec = format!("securityContext: {{runAsUser: 1000, fsGroup: 2000}}, {}", claiming("data"));
        bench.run("db", &format!("echo kept >/v/file && stat -c 'group %g' /v/file; {IDLE}"), MOUNT, &spec).await;
        bench.attach().await;
        bench.until_logged("db", "group 2000").await;
        assert!(bench.event("db", "FailedMount").await.contains("code = Internal desc = injected"));

        let stage = driver.state().stages[0].clone();
        let publish = driver.state().publishes[0].clone();
        assert_eq!([&stage.secrets["password"], &stage.publish_context["lun"]], ["hunter2", "3"]);
        assert_eq!(stage.capability.unwrap().mount.unwrap().flags, ["noatime"]);
        assert_eq!(
            [&publish.volume_context["pool"], &publish.volume_context["csi.storage.k8s.io/pod.name"]],
            ["a", "db"]
        );
        assert!(publish.secrets.is_empty() && Path::new(&publish.target_path).with_file_name("vol_data.json").exists());

        let (kube, summary) = (bench.cluster.kube().await, "/api/v1/nodes/node-1/proxy/stats/summary");
        let measured = async || send(&kube, http::Request::get(summary).body(vec![]).unwrap()).await.body.to_string();
        eventually("its size", async || measured().await.contains(r#""capacityBytes":4242"#).then_some(())).await;
        bench.hand_over_growth("2Gi").await;
        bench.until_grown("2Gi").await;
        assert_eq!(driver.state().bytes, 2 << 30);

        bench.delete("db", None).await;
        bench.until_all_is_undone(&driver).await;
        assert!(driver.state().faults.is_empty());
        assert_eq!(fs::read_to_string(driver::volume("disk").join("file")).unwrap(), "kept\n");
    });
}

#[test]
fn the_node_finishes_whatever_call_it_was_killed_in() {
    privileged(async {
        let (mut bench, driver) = Bench::with_driver("", "").await;
        let hang = |call| driver.state().faults.insert(call, Fault::Hang);
        driver.register();
        hang("NodeStageVolume");
        hang("NodePublishVolume");
        bench.run("db", &format!("echo kept >/v/file; echo wrote; {IDLE}"), MOUNT, &claiming("data")).await;
        bench.attach().await;
        bench.kill_during(&driver, "NodeStageVolume").await;
        bench.kill_during(&driver, "NodePublishVolume").await;
        bench.until_logged("db", "wrote").await;

        hang("NodeExpandVolume");
        bench.hand_over_growth("2Gi").await;
        bench.kill_during(&driver, "NodeExpandVolume").await;
        bench.until_grown("2Gi").await;

        hang("NodeUnpublishVolume");
        hang("NodeUnstageVolume");
        bench.delete("db", Some(0)).await;
        bench.kill_during(&driver, "NodeUnpublishVolume").await;
        bench.kill_during(&driver, "NodeUnstageVolume").await;
        bench.until_all_is_undone(&driver).await;
        assert_eq!(driver.state().calls.iter().filter(|call| **call == "NodeUnstageVolume").count(), 2);
        assert_eq!(fs::read_to_string(driver::volume("disk").join("file")).unwrap(), "kept\n");
    });
}

#[test]
fn a_volume_is_staged_only_once_its_use_is_reported_and_until_its_last_pod_is_gone() {
    privileged(async {
        let (bench, driver) = Bench::with_driver("", "").await;
        driver.register();
        let rules =
            "resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}]";
        let spec =
            format!("matchConstraints: {{{rules}}}, validations: [{{expression: '!has(object.status.volumesInUse)'}}]");
        bench.create::<ValidatingAdmissionPolicy>(&format!("metadata: {{name: veto}}, spec: {{{spec}}}")).await;
        let binding = "metadata: {name: veto}, spec: {policyName: veto, validationActions: [Deny]}";
        bench.create::<ValidatingAdmissionPolicyBinding>(binding).await;
        for name in ["first", "second"] {
            bench.run(name, IDLE, MOUNT, &claiming("data")).await;
        }
        bench.attach().await;
        eventually("it is attached", async || bench.own_node().await.status.volumes_attached.pop()).await;
        bench.until("second", "it waits", |pod| !pod.status.container_statuses.is_empty()).await;
        assert!(driver.state().stages.is_empty());
        bench.api::<ValidatingAdmissionPolicyBinding>().delete("veto", Default::default()).await.unwrap();
        for name in ["first", "second"] {
            bench.until_phase(name, "Running").await;
        }

        let emptied = Patch::Merge(json!({"status": {"volumesInUse": null}}));
        bench.api::<Node>().patch_status(Machine::HOST_NAME, emptied).await.unwrap();
        bench.until_in_use(&[IN_USE]).await;
        bench.delete("first", None).await;
        assert_eq!(bench.own_node().await.status.volumes_in_use, [IN_USE]);
        assert_eq!(driver.state().stages.len(), 1);
        bench.delete("second", None).await;
        bench.until_all_is_undone(&driver).await;
    });
}

#[test]
fn a_failed_expansion_is_shown_in_the_claim_and_a_smaller_one_succeeds_across_down_and_up() {
    privileged(async {
        let (mut bench, driver) = Bench::with_driver("attachRequired: false", "").await;
        bench.run("db", &format!("echo kept >>/v/file; echo wrote; {IDLE}"), MOUNT, &claiming("data")).await;
        driver.register();
        bench.until_logged("db", "wrote").await;
        driver.state().faults.insert("NodeExpandVolume", Fault::Refuse(Code::OutOfRange));
        bench.hand_over_growth("9Gi").await;
        let is_infeasible = |claim: &PersistentVolumeClaim| {
            claim.status.allocated_resource_statuses["storage"] == "NodeResizeInfeasible"
                && claim.status.conditions.iter().any(|it| it.r#type == "NodeResizeError")
        };
        bench.until_claim("data", "it is infeasible", is_infeasible).await;

        assert_says(bench.cluster.command(&["down"]), true, "stopped");
        assert!(!fs::read_to_string("/proc/mounts").unwrap().contains("kubelet"));
        bench.restart(&[]);
        bench.hand_over_growth("2Gi").await;
        bench.until_grown("2Gi").await;
        let file = driver::volume("disk").join("file");
        eventually("a second run", async || (fs::read_to_string(&file).ok()? == "kept\nkept\n").then_some(())).await;
        assert!(driver.state().calls.contains(&"NodeUnpublishVolume"));
    });
}

#[test]
fn a_driver_is_advertised_and_its_inline_volumes_get_tokens_again_and_again() {
    privileged(async {
        let tokens = "tokenRequests: [{audience: vault}], requiresRepublish: true";
        let (bench, driver) = Bench::with_driver(&format!("volumeLifecycleModes: [Ephemeral], {tokens}"), "").await;
        driver.register();
        let listed = async || Some(bench.api::<CSINode>().get(Machine::HOST_NAME).await.ok()?.spec.drivers);
        let entry = eventually("the driver is listed", async || listed().await?.pop()).await;
        assert_eq!((&*entry.node_id, entry.allocatable.unwrap().count), ("host-1", Some(5)));
        assert_eq!(bench.own_node().await.metadata.labels[&entry.topology_keys[0]], "7");

        bench.run("claiming", IDLE, MOUNT, &claiming("data")).await;
        assert!(bench.event("claiming", "FailedMount").await.contains(r#"volume mode "Persistent" not supported"#));
        bench.delete("claiming", None).await;

        let inline = format!("volumes: [{{name: v, csi: {{driver: {NAME}, readOnly: true}}}}]");
        driver.state().faults.insert("NodePublishVolume", Fault::TimeOut);
        bench.run("app", &format!("echo >/v/file || echo read-only; {IDLE}"), MOUNT, &inline).await;
        bench.until_logged("app", "read-only").await;
        let before = driver.state().publishes.len();
        let annotated = Patch::Merge(json!({"metadata": {"annotations": {"touched": "yes"}}}));
        bench.api::<Pod>().patch("app", annotated).await.unwrap();
        let again = eventually("it is republished", async || driver.state().publishes.get(before).cloned()).await;
        let tokens: Value = again.volume_context["csi.storage.k8s.io/serviceAccount.tokens"].parse().unwrap();
        assert!(tokens["vault"]["token"].is_string() && tokens["vault"]["expirationTimestamp"].is_string(), "{tokens}");
        bench.delete("app", None).await;
        bench.until_all_is_undone(&driver).await;

        fs::remove_file(REGISTRAR).unwrap();
        eventually("the driver is withdrawn", async || listed().await?.is_empty().then_some(())).await;
    });
}

#[test]
fn a_driver_that_went_while_the_node_was_down_is_withdrawn() {
    privileged(async {
        let mut bench = Bench::on(crate::cluster::Cluster::start(&[]));
        let until_listed = async |bench: &Bench, count| {
            let listed = async || Some(bench.api::<CSINode>().get(Machine::HOST_NAME).await.ok()?.spec.drivers.len());
            eventually("the CSINode is right", async || listed().await.filter(|it| *it == count)).await;
        };
        let driver = Driver::default();
        driver.register();
        until_listed(&bench, 1).await;
        bench.cluster.stop(Signal::KILL);
        fs::remove_file(REGISTRAR).unwrap();
        bench.restart(&[]);
        until_listed(&bench, 0).await;
        let has_id = async || bench.own_node().await.metadata.annotations.values().any(|it| it.contains(NAME));
        eventually("its ID is gone", async || (!has_id().await).then_some(())).await;
    });
}
