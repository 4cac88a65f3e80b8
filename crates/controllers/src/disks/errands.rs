//! The nodes that keep disks, and the orders that they have.

use std::collections::BTreeMap;

use coracle_api::Kind;
use coracle_api::core::Node;
use coracle_api::request::Target;
use coracle_client::{Cache, Index, Informers, Key, Selection};
use coracle_rules::storage::disks::{Errand, NODE_LABEL, Order, Reply, errand_keys, errands};
use serde_json::json;

use crate::plan::{Action, Operation};

type Errands = BTreeMap<String, Errand>;

#[derive(Clone)]
pub struct Keepers {
    pub nodes: Cache<Errands>,
    by_disk: Index<Errands, String>,
}

impl Keepers {
    pub fn new(informers: &Informers) -> Self {
        let nodes = informers.cache(Selection::all(), |Node { metadata, .. }: &Node| {
            metadata.labels.contains_key(NODE_LABEL).then(|| errands(&metadata.annotations))
        });
        Self { by_disk: nodes.index(|node| Vec::from_iter(node.summary.keys().cloned())), nodes }
    }

    /// There is none if the node does not exist or keeps no disks.
    pub fn desk(&self, node: &str, disk: &str) -> Option<Desk> {
        let errand = self.nodes.get(&Key::new("", node))?.summary.get(disk).cloned();
        Some(Desk { node: node.into(), disk: disk.into(), errand })
    }

    /// Those of all nodes that say something about the disk.
    pub fn desks(&self, disk: &str) -> Vec<Desk> {
        self.by_disk.get(&disk.into()).iter().filter_map(|node| self.desk(node.key.name(), disk)).collect()
    }

    /// Calls `wake` with each disk whose errand changes, and with none when a node comes or goes.
    pub fn on_change(&self, wake: impl Fn(Option<&str>) + Send + 'static) {
        self.nodes.on_change(move |old, new| {
            let [before, after] = [old, new].map(|node| node.map(|node| &node.summary));
            for disk in before.into_iter().chain(after).flat_map(BTreeMap::keys) {
                if before.and_then(|it| it.get(disk)) != after.and_then(|it| it.get(disk)) {
                    wake(Some(disk));
                }
            }
            if before.is_some() != after.is_some() {
                wake(None);
            }
        });
    }
}

/// Where one node takes orders about one disk.
#[derive(Clone, Debug)]
pub struct Desk {
    pub node: String,
    pub disk: String,
    pub errand: Option<Errand>,
}

impl Desk {
    pub fn order(&self) -> Option<&Order> {
        self.errand.as_ref()?.order.as_ref()
    }

    pub fn reply_to(&self, order: &Order) -> Option<&Reply> {
        self.errand.as_ref().filter(|it| it.order.as_ref() == Some(order))?.reply.as_ref()
    }

    pub fn ask(&self, order: &Order) -> Option<Action> {
        (self.order() != Some(order)).then(|| self.write(Some(order.to_string())))
    }

    pub fn clear(&self) -> Option<Action> {
        self.errand.is_some().then(|| self.write(None))
    }

    /// For a disk that nothing refers to. It is deleted only if it was made on this errand.
    pub fn discard(&self) -> Option<Action> {
        match self.order() {
            Some(Order::Create { .. }) => self.ask(&Order::Delete),
            Some(Order::Delete) if !matches!(self.reply_to(&Order::Delete), Some(Reply::Done(_))) => None,
            _ => self.clear(),
        }
    }

    fn write(&self, order: Option<String>) -> Action {
        let [order_key, reply_key] = errand_keys(&self.disk);
        let patch = json!({"metadata": {"annotations": {order_key: order, reply_key: null}}});
        Action::new(Target::new(Node::RESOURCE, "", &self.node), Operation::Merge(patch))
    }
}
