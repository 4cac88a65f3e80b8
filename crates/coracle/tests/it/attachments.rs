//! The storage controllers against the real server, with the test in the place of nodes and a driver's sidecars.

use coracle_api::core::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::storage::{StorageClass, VolumeAttachment};
use coracle_api::{Kind, json};
use coracle_client::{Client, Patch, Selection};
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually, unprivileged};
use crate::node::Bench;

const DISK: &str = "kubernetes.io/csi/disks.example.test^one";

async fn create<K: Kind>(client: &Client, fields: Value) {
    client.api::<K>("").create(&json::from_value(&fields).expect("an object")).await.expect("a valid object");
}

async fn attach(client: &Client, node: &str) {
    let (attachments, all) = (client.api::<VolumeAttachment>(""), Selection::all());
    let only = async || attachments.list(&all).await.ok().filter(|it| it.len() == 1 && it[0].spec.node_name == node);
    let name = eventually("the one attachment is to this node", only).await.remove(0).metadata.name;
    attachments.patch_status(&name, Patch::Merge(json!({"status": {"attached": true}}))).await.expect("a status");
    until_listed(client, node, &[DISK]).await;
    set_in_use(client, node, &[DISK]).await;
}

async fn until_listed(client: &Client, node: &str, expected: &[&str]) {
    eventually("the node's attached volumes", async || {
        let listed = client.api::<Node>("").get(node).await.ok()?.status.volumes_attached;
        listed.iter().map(|it| &it.name).eq(expected).then_some(())
    })
    .await;
}

async fn set_in_use(client: &Client, node: &str, volumes: &[&str]) {
    let patch = Patch::Merge(json!({"status": {"volumesInUse": volumes}}));
    client.api::<Node>("").patch_status(node, patch).await.expect("a status");
}

#[test]
fn a_drivers_volume_is_provisioned_for_a_pod_and_follows_its_users_from_node_to_node() {
    unprivileged(async {
        let bench = Bench::on(Cluster::start(&["--without", "node"]));
        let (client, annotations) =
            (bench.cluster.client(), json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"}));
        for name in ["a", "b"] {
            let status = json!({"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]});
            let metadata = json!({"name": name, "labels": {"name": name}, "annotations": annotations});
            create::<Node>(&client, json!({"metadata": metadata, "status": status})).await;
        }
        let class = json!({"metadata": {"name": "k"}, "provisioner": "disks.example.test", "volumeBindingMode": "WaitForFirstConsumer"});
        create::<StorageClass>(&client, class).await;
        let spec = "{storageClassName: k, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        bench.create::<PersistentVolumeClaim>(&format!("metadata: {{name: data}}, spec: {spec}")).await;
        let on = |node| {
            format!(
                "nodeSelector: {{name: {node}}}, volumes: [{{name: v, persistentVolumeClaim: {{claimName: data}}}}]"
            )
        };
        bench.run("first", "", "", &on("a")).await;

        let is_due = |it: &PersistentVolumeClaim| {
            it.metadata.annotations.contains_key("volume.kubernetes.io/storage-provisioner")
        };
        let claim =
            eventually("the hand-over", async || bench.api().get("data").await.ok().filter(is_due)).await.metadata;
        assert_eq!(claim.annotations["volume.kubernetes.io/selected-node"], "a");
        assert_eq!(bench.api::<Pod>().get("first").await.unwrap().spec.node_name, "");
        let volume = json!({
            "storageClassName": "k",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": "default", "name": "data", "uid": claim.uid},
            "csi": {"driver": "disks.example.test", "volumeHandle": "one"},
        });
        create::<PersistentVolume>(&client, json!({"metadata": {"name": "one"}, "spec": volume})).await;
        attach(&client, "a").await;

        bench.delete("first", Some(0)).await;
        bench.run("second", "", "", &on("b")).await;
        assert!(bench.event("second", "FailedAttachVolume").await.starts_with("Multi-Attach error"));
        until_listed(&client, "a", &[DISK]).await;
        set_in_use(&client, "a", &[]).await;
        attach(&client, "b").await;
        until_listed(&client, "a", &[]).await;

        bench.delete("second", Some(0)).await;
        client.api::<Node>("").delete("b", Default::default()).await.unwrap();
        let attachments = client.api::<VolumeAttachment>("");
        eventually("the detach", async || attachments.list(&Selection::all()).await.ok().filter(Vec::is_empty)).await;

        let ephemeral = format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{spec: {spec}}}}}}}]");
        bench.run("brief", "", "", &ephemeral).await;
        eventually("its claim", async || bench.api().get("brief-v").await.ok().filter(is_due)).await;
        bench.delete("brief", Some(0)).await;
        let claims = bench.api::<PersistentVolumeClaim>();
        eventually("its claim has gone", async || claims.get_opt("brief-v").await.ok().filter(Option::is_none)).await;
    });
}
