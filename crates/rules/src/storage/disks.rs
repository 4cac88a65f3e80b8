//! The built-in class, whose volumes and snapshots are files on a node: how the controllers have a node work on them.
//!
//! An order is an annotation of the Node, and so is the node's reply. Both are removed once the result is recorded. So
//! a node needs no further watch and no further right, and learns nothing about the disks of others.

use std::collections::BTreeMap;
use std::fmt;

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};

use super::{DISK_DRIVER, STORAGE, request};

/// On a node that keeps disks, with its name as the value.
pub const NODE_LABEL: &str = "disk.coracle.dev/node";
pub const SNAPSHOT_GROUP: &str = "snapshot.storage.k8s.io";
/// The condition of a claim whose disk could not be grown.
pub const RESIZE_ERROR: &str = "ControllerResizeError";

const ORDER: &str = "order.disk.coracle.dev/";
const REPLY: &str = "reply.disk.coracle.dev/";

/// The handle of a volume or a snapshot, written `NODE/DISK`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handle {
    pub node: String,
    pub disk: String,
}

impl Handle {
    pub fn parse(text: &str) -> Option<Self> {
        let (node, disk) = text.split_once('/').filter(|(_, disk)| is_disk_name(disk))?;
        Some(Self { node: node.into(), disk: disk.into() })
    }

    /// There is none for a volume of another driver.
    pub fn of(volume: &PersistentVolume) -> Option<Self> {
        let csi = volume.spec.persistent_volume_source.csi.as_ref().filter(|csi| csi.driver == DISK_DRIVER)?;
        Self::parse(&csi.volume_handle)
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.disk)
    }
}

/// A disk's name becomes that of a file, and part of an annotation's key.
pub fn is_disk_name(name: &str) -> bool {
    (1..=63).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
}

/// What is to become of one disk. Each can be repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// An empty disk, or a copy of `source`. With no `bytes`, a copy is as large as its source.
    Create {
        bytes: u64,
        is_block: bool,
        source: Option<String>,
    },
    Grow {
        bytes: u64,
        is_block: bool,
    },
    Delete,
}

impl Order {
    fn parse(text: &str) -> Option<Self> {
        let is_block = |mode| ["filesystem", "block"].iter().position(|it| *it == mode).map(|at| at == 1);
        let create = |bytes: &str, mode, source| {
            Some(Self::Create { bytes: bytes.parse().ok()?, is_block: is_block(mode)?, source })
        };
        match Vec::from_iter(text.split(' '))[..] {
            ["create", bytes, mode] => create(bytes, mode, None),
            ["create", bytes, mode, "from", source] if is_disk_name(source) => create(bytes, mode, Some(source.into())),
            ["grow", bytes, mode] => Some(Self::Grow { bytes: bytes.parse().ok()?, is_block: is_block(mode)? }),
            ["delete"] => Some(Self::Delete),
            _ => None,
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = |is_block: &bool| if *is_block { "block" } else { "filesystem" };
        match self {
            Self::Create { bytes, is_block, source } => {
                write!(f, "create {bytes} {}", mode(is_block))?;
                source.iter().try_for_each(|source| write!(f, " from {source}"))
            }
            Self::Grow { bytes, is_block } => write!(f, "grow {bytes} {}", mode(is_block)),
            Self::Delete => f.write_str("delete"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// With the size that the disk has now.
    Done(u64),
    /// The disk has grown, and its file system will when it is next mounted.
    AtNextMount,
    /// The node goes on trying.
    Failed(String),
    /// The node has given up.
    Infeasible(String),
}

impl Reply {
    fn parse(text: &str) -> Option<Self> {
        match text.split_once(' ').unwrap_or((text, "")) {
            ("done", bytes) => bytes.parse().ok().map(Self::Done),
            ("at-next-mount", _) => Some(Self::AtNextMount),
            ("failed", why) => Some(Self::Failed(why.into())),
            ("infeasible", why) => Some(Self::Infeasible(why.into())),
            _ => None,
        }
    }

    /// The key and the value of its annotation. It quotes the order, so it is never taken for the reply to a later one.
    pub fn annotation(&self, disk: &str, order: &Order) -> (String, String) {
        let value = match self {
            Self::Done(bytes) => format!("{order}: done {bytes}"),
            Self::AtNextMount => format!("{order}: at-next-mount"),
            Self::Failed(why) => format!("{order}: failed {why}"),
            Self::Infeasible(why) => format!("{order}: infeasible {why}"),
        };
        (format!("{REPLY}{disk}"), value)
    }
}

/// What a Node says about one disk. It has no order if only a late reply is left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Errand {
    pub order: Option<Order>,
    pub reply: Option<Reply>,
}

/// By the name of the disk.
pub fn errands(annotations: &BTreeMap<String, String>) -> BTreeMap<String, Errand> {
    let disks = annotations.keys().filter_map(|key| key.strip_prefix(ORDER).or_else(|| key.strip_prefix(REPLY)));
    let errand = |disk: &str| {
        let [order, reply] = errand_keys(disk).map(|key| annotations.get(&key));
        let reply = order.zip(reply).and_then(|(order, reply)| reply.strip_prefix(order.as_str())?.strip_prefix(": "));
        Errand { order: order.and_then(|it| Order::parse(it)), reply: reply.and_then(Reply::parse) }
    };
    disks.filter(|disk| is_disk_name(disk)).map(|disk| (disk.into(), errand(disk))).collect()
}

/// The keys of the annotations with the order and the reply.
pub fn errand_keys(disk: &str) -> [String; 2] {
    [ORDER, REPLY].map(|prefix| format!("{prefix}{disk}"))
}

/// What a new claim is to be filled from, by its name in the claim's namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    Claim(&'a str),
    Snapshot(&'a str),
    /// A populator's business.
    Other,
}

pub fn source_of(claim: &PersistentVolumeClaim) -> Option<Source<'_>> {
    let newer = claim.spec.data_source_ref.as_ref().map(|it| (&it.api_group, &it.kind, &it.name));
    let (group, kind, name) =
        newer.or(claim.spec.data_source.as_ref().map(|it| (&it.api_group, &it.kind, &it.name)))?;
    Some(match (group.as_deref().unwrap_or_default(), kind.as_str()) {
        ("", "PersistentVolumeClaim") => Source::Claim(name),
        (SNAPSHOT_GROUP, "VolumeSnapshot") => Source::Snapshot(name),
        _ => Source::Other,
    })
}

/// A copy is made at once, on the node of its source, and pods follow it there.
pub fn is_copy(claim: &PersistentVolumeClaim) -> bool {
    matches!(source_of(claim), Some(Source::Claim(_) | Source::Snapshot(_)))
}

/// Whether a bound claim asks for more than its disk has, and the node has yet to answer.
pub fn is_growing(claim: &PersistentVolumeClaim) -> bool {
    let status = &claim.status;
    let is_left_to_mount = status.allocated_resource_statuses.get(STORAGE).is_some_and(|it| it.starts_with("Node"));
    let has_answer = is_left_to_mount || status.conditions.iter().any(|it| it.r#type == RESIZE_ERROR);
    let is_current = status
        .allocated_resources
        .get(STORAGE)
        .is_some_and(|size| if is_left_to_mount { *size >= request(claim) } else { *size == request(claim) });
    status.capacity.get(STORAGE).is_some_and(|size| *size < request(claim)) && !(has_answer && is_current)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_counts_only_for_the_order_that_it_quotes() {
        let copy = Order::Create { bytes: 1, is_block: false, source: Some("a".into()) };
        let orders = [copy, Order::Create { bytes: 1, is_block: false, source: None }, Order::Delete];
        let replies = [Reply::Done(7), Reply::AtNextMount, Reply::Failed("a: b".into()), Reply::Infeasible("c".into())];
        for (order, reply) in orders.iter().flat_map(|order| replies.iter().map(move |reply| (order, reply))) {
            for answered in &orders {
                let [key, _] = errand_keys("d");
                let found = errands(&[(key, order.to_string()), reply.annotation("d", answered)].into());
                let expected = Errand { order: Some(order.clone()), reply: (order == answered).then(|| reply.clone()) };
                assert_eq!(found, [("d".into(), expected)].into());
            }
        }
    }

    #[test]
    fn a_name_cannot_leave_the_folder_of_disks() {
        for name in ["", "..", "../a", "a/b", "a.partial"] {
            assert_eq!(Handle::parse(&format!("node/{name}")), None);
            assert_eq!(Order::parse(&format!("create 1 block from {name}")), None);
        }
    }
}
