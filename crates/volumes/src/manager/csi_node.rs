//! Tells the API which CSI drivers the node has: in its CSINode, and in the labels and an annotation of its Node.

use std::collections::BTreeMap;

use coracle_api::ApiError;
use coracle_api::core::Node;
use coracle_api::meta::OwnerReference;
use coracle_api::storage::{CSINode, CSINodeDriver, VolumeNodeResources};

use super::drivers::{REGISTRATION_WAIT, Registered};
use super::{Manager, RETRY};

const NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";
/// Upstream's controllers and scheduler read from it which in-tree types the node leaves to CSI.
const MIGRATED: &str = "storage.alpha.kubernetes.io/migrated-plugins";
const MIGRATED_TYPES: [&str; 7] =
    ["aws-ebs", "azure-disk", "azure-file", "cinder", "gce-pd", "portworx-volume", "vsphere-volume"];

impl Manager {
    pub(super) async fn advertise(&self, Registered { plugin, info, .. }: &Registered) -> Result<(), String> {
        let (name, topology) = (&plugin.name, info.topology.clone().unwrap_or_default().segments);
        if info.node_id.is_empty() {
            return Err(format!("{name} gave no ID for this node"));
        }
        self.node_exists().await;
        let mut clash = None;
        let nodes = self.client.api::<Node>("");
        let label = |node: &mut Node| {
            clash = topology.iter().find_map(|(key, told)| {
                let present = node.metadata.labels.get(key).filter(|present| *present != told)?;
                Some(format!("{name} says that {key} is {told:?}, but the node's label says {present:?}"))
            });
            if clash.is_none() {
                node.metadata.labels.extend(topology.clone());
                change_node_ids(node, |ids| _ = ids.insert(name.clone(), info.node_id.clone()));
            }
        };
        nodes.modify(&self.node_name, label).await.map_err(|error| format!("cannot label the node: {error}"))?;
        clash.map_or(Ok(()), Err)?;
        let count = (info.max_volumes > 0).then(|| i32::try_from(info.max_volumes).unwrap_or(i32::MAX));
        let entry = CSINodeDriver {
            name: name.clone(),
            node_id: info.node_id.clone(),
            topology_keys: topology.into_keys().collect(),
            allocatable: count.map(|count| Box::new(VolumeNodeResources { count: Some(count) })),
        };
        // An entry cannot be changed, only removed and added.
        let listed = async {
            self.change_csi_node(|all| all.retain(|it| it.name != *name || *it == entry)).await?;
            self.change_csi_node(|all| all.extend((!all.contains(&entry)).then(|| entry.clone()))).await
        };
        listed.await.map_err(|error| format!("cannot update the CSINode: {error}"))
    }

    /// Withdraws the drivers that have gone, also those that went while the node was down. Never returns.
    pub(super) async fn withdraw_departed(&self) {
        tokio::time::sleep(REGISTRATION_WAIT).await;
        loop {
            let mut failures = 0;
            while let Err(error) = self.withdraw_absent().await {
                tracing::warn!(%error, "cannot withdraw CSI drivers");
                tokio::time::sleep(RETRY.delay(failures)).await;
                failures += 1;
            }
            self.departure.notified().await;
        }
    }

    /// The labels stay, since volumes may be bound to them.
    async fn withdraw_absent(&self) -> Result<(), ApiError> {
        let _alone = self.advertising.lock().await;
        let is_here = |driver: &str| self.driver_now(driver).is_some();
        self.change_csi_node(|all| all.retain(|it| is_here(&it.name))).await?;
        let forget = |node: &mut Node| change_node_ids(node, |ids| ids.retain(|driver, _| is_here(driver)));
        self.client.api::<Node>("").modify(&self.node_name, forget).await.map(drop)
    }

    /// For a Node that is new, or new to this run.
    pub(super) async fn advertise_all(&self) -> Result<(), String> {
        let _alone = self.advertising.lock().await;
        self.change_csi_node(|_| ()).await.map_err(|error| error.to_string())?;
        let all = self.csi.borrow().clone();
        for registered in &all {
            self.advertise(registered).await?;
        }
        Ok(())
    }

    async fn change_csi_node(&self, change: impl Fn(&mut Vec<CSINodeDriver>) + Sync) -> Result<(), ApiError> {
        let (api, name, uid) = (self.client.api::<CSINode>(""), &self.node_name, self.node_exists().await);
        let owner = OwnerReference {
            api_version: "v1".into(),
            kind: "Node".into(),
            name: name.clone(),
            uid,
            ..Default::default()
        };
        let complete = |object: &mut CSINode| {
            object.metadata.name.clone_from(name);
            object.metadata.owner_references = vec![owner.clone()];
            let migrated = MIGRATED_TYPES.map(|kind| format!("kubernetes.io/{kind}")).join(",");
            object.metadata.annotations.insert(MIGRATED.into(), migrated);
            change(&mut object.spec.drivers);
        };
        match api.modify(name, complete).await {
            Err(error) if error.is_not_found() => {
                let mut new = CSINode::default();
                complete(&mut new);
                api.create(&new).await.map(drop)
            }
            written => written.map(drop),
        }
    }
}

fn change_node_ids(node: &mut Node, change: impl FnOnce(&mut BTreeMap<String, String>)) {
    let annotations = &mut node.metadata.annotations;
    let mut ids: BTreeMap<String, String> =
        annotations.remove(NODE_IDS).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    change(&mut ids);
    if !ids.is_empty() {
        annotations.insert(NODE_IDS.into(), serde_json::json!(ids).to_string());
    }
}
