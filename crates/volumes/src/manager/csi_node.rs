//! Tells the API which CSI drivers the node has: in its CSINode, and in the labels and an annotation of its Node.

use std::collections::BTreeMap;

use coracle_api::ApiError;
use coracle_api::core::Node;
use coracle_api::meta::OwnerReference;
use coracle_api::storage::{CSINode, CSINodeDriver, VolumeNodeResources};

use super::Manager;
use super::drivers::Registered;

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
                set_node_id(node, name, Some(&info.node_id));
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

    /// The labels stay, since volumes may be bound to them.
    pub(super) async fn withdraw(&self, driver: &str) -> Result<(), ApiError> {
        self.change_csi_node(|all| all.retain(|it| it.name != driver)).await?;
        self.client.api::<Node>("").modify(&self.node_name, |node| set_node_id(node, driver, None)).await.map(drop)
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

fn set_node_id(node: &mut Node, driver: &str, id: Option<&str>) {
    let annotations = &mut node.metadata.annotations;
    let mut ids: BTreeMap<String, String> =
        annotations.remove(NODE_IDS).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    ids.remove(driver);
    ids.extend(id.map(|id| (driver.into(), id.into())));
    if !ids.is_empty() {
        annotations.insert(NODE_IDS.into(), serde_json::json!(ids).to_string());
    }
}
