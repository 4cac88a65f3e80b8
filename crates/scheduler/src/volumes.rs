//! What is known of claims and volumes, and which of them each pod uses.

mod needs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::selector::Selector;
use coracle_api::storage::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use coracle_api::{Kind, Object, Quantity};
use coracle_client::Key;
use coracle_rules::storage::{
    claim_name, class_of_claim, inline_to_csi, migrated_driver, split_unique_name, to_csi, unique_name, unique_name_of,
};

pub use self::needs::Needs;
use crate::cluster::Change;

/// One of a pod's volumes that bears on where it or other pods go.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeUse {
    Claim {
        key: Key,
        is_ephemeral: bool,
    },
    /// A disk that the pod names itself, by its name in the status of nodes.
    Disk {
        name: Arc<str>,
        sharing: Sharing,
    },
}

/// Which pods on one node may name the same disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    None,
    Readers,
    All,
}

impl VolumeUse {
    pub fn of(pod: &Pod) -> Vec<Self> {
        let namespace = &pod.metadata.namespace;
        let uses = pod.spec.volumes.iter().filter_map(|volume| {
            let source = &volume.volume_source;
            if let Some(name) = claim_name(pod, volume) {
                return Some(Self::Claim { key: Key::new(namespace, &name), is_ephemeral: source.ephemeral.is_some() });
            }
            let sharing = match &source.gce_persistent_disk {
                Some(disk) if disk.read_only => Sharing::Readers,
                None if source.aws_elastic_block_store.is_none() => Sharing::All,
                _ => Sharing::None,
            };
            Some(Self::Disk { name: unique_name_of(&inline_to_csi(volume, namespace).ok()??)?.into(), sharing })
        });
        uses.collect()
    }

    pub fn claim(&self) -> Option<&Key> {
        if let Self::Claim { key, .. } = self { Some(key) } else { None }
    }
}

/// A write that hands a claim to the volume controller or to a provisioner.
#[derive(Clone, Debug, PartialEq)]
pub enum Provision {
    /// With its `claimRef`.
    Volume(Box<PersistentVolume>),
    /// With its selected node.
    Claim(Box<PersistentVolumeClaim>),
}

/// An object as the server has it, and as it counts: with what has been promised, and translated to CSI.
struct Held<K> {
    object: Object,
    value: K,
}

struct Capacity {
    class: String,
    nodes: Selector,
    largest: Quantity,
}

#[derive(Default)]
pub struct Volumes {
    claims: HashMap<Key, Held<PersistentVolumeClaim>>,
    volumes: BTreeMap<String, Held<PersistentVolume>>,
    classes: HashMap<String, StorageClass>,
    /// The drivers that publish their capacity.
    measured: HashSet<String>,
    capacities: HashMap<Key, Capacity>,
    /// How many volumes each node takes of each driver that sets a limit.
    limits: HashMap<String, Vec<(String, usize)>>,
    /// By node, and then the name of the volume by that of its attachment.
    attached: HashMap<String, HashMap<String, String>>,
    /// The node of each attachment.
    attachments: HashMap<String, String>,
}

fn decoded<K: Kind>(object: Option<&Object>) -> Option<K> {
    let mut value: K = object?.decode().ok()?;
    value.metadata_mut().managed_fields = Vec::new();
    Some(value)
}

fn translated(volume: PersistentVolume) -> PersistentVolume {
    to_csi(volume.clone()).unwrap_or(volume)
}

impl Volumes {
    pub fn set_claim(&mut self, key: &Key, object: Option<&Object>) -> Change {
        match object.cloned().zip(decoded(object)) {
            Some((object, value)) => self.claims.insert(key.clone(), Held { object, value }),
            None => self.claims.remove(key),
        };
        Change::Claim(key.clone())
    }

    pub fn set_volume(&mut self, key: &Key, object: Option<&Object>) -> Change {
        let Some((object, value)) = object.cloned().zip(decoded(object).map(translated)) else {
            self.volumes.remove(key.name());
            return Change::Volumes;
        };
        let claim = value.spec.claim_ref.as_ref().map(|claim| Key::new(&claim.namespace, &claim.name));
        self.volumes.insert(key.name().into(), Held { object, value });
        claim.map_or(Change::Volumes, Change::Claim)
    }

    pub fn set_class(&mut self, key: &Key, object: Option<&Object>) -> Change {
        self.classes.remove(key.name());
        self.classes.extend(decoded(object).map(|class| (key.name().into(), class)));
        Change::Volumes
    }

    pub fn set_driver(&mut self, key: &Key, object: Option<&Object>) -> Change {
        self.measured.remove(key.name());
        let measured = decoded::<CSIDriver>(object).filter(|driver| driver.spec.storage_capacity == Some(true));
        self.measured.extend(measured.map(|driver| driver.metadata.name));
        Change::Volumes
    }

    pub fn set_capacity(&mut self, key: &Key, object: Option<&Object>) -> Change {
        let capacity = decoded(object).and_then(|it: CSIStorageCapacity| {
            let nodes = Selector::try_from(it.node_topology.as_deref()?).ok()?;
            Some(Capacity { nodes, largest: it.maximum_volume_size.or(it.capacity)?, class: it.storage_class_name })
        });
        self.capacities.remove(key);
        self.capacities.extend(capacity.map(|capacity| (key.clone(), capacity)));
        Change::Volumes
    }

    pub fn set_limits(&mut self, key: &Key, object: Option<&Object>) -> Change {
        let drivers = decoded::<CSINode>(object).into_iter().flat_map(|node| node.spec.drivers);
        let limits = Vec::from_iter(drivers.filter_map(|it| Some((it.name, it.allocatable?.count?.try_into().ok()?))));
        self.limits.remove(key.name());
        self.limits.extend((!limits.is_empty()).then(|| (key.name().into(), limits)));
        Change::Attachments
    }

    pub fn set_attachment(&mut self, key: &Key, object: Option<&Object>) -> Change {
        let name = key.name();
        if let Some(node) = self.attachments.remove(name)
            && let Some(there) = self.attached.get_mut(&node)
            && there.remove(name).is_some()
            && there.is_empty()
        {
            self.attached.remove(&node);
        }
        if let Some(VolumeAttachment { spec, .. }) = decoded(object)
            && let Some(volume) = spec.source.persistent_volume_name
        {
            self.attachments.insert(name.into(), spec.node_name.clone());
            self.attached.entry(spec.node_name).or_default().insert(name.into(), volume);
        }
        Change::Attachments
    }

    /// Counts the writes as made, until the objects are next observed.
    pub fn promise(&mut self, writes: &[Provision]) {
        for write in writes {
            match write {
                Provision::Volume(volume) => {
                    let held = self.volumes.get_mut(&volume.metadata.name);
                    held.into_iter().for_each(|held| held.value = translated((**volume).clone()));
                }
                Provision::Claim(claim) => {
                    let held = self.claims.get_mut(&Key::new(&claim.metadata.namespace, &claim.metadata.name));
                    held.into_iter().for_each(|held| held.value = (**claim).clone());
                }
            }
        }
    }

    /// Goes back to what the server was last seen to have.
    pub fn retract(&mut self, writes: &[Provision]) -> Change {
        for write in writes {
            match write {
                Provision::Volume(volume) => {
                    let object = self.volumes.get(&volume.metadata.name).map(|held| held.object.clone());
                    self.set_volume(&Key::new("", &volume.metadata.name), object.as_ref());
                }
                Provision::Claim(claim) => {
                    let key = Key::new(&claim.metadata.namespace, &claim.metadata.name);
                    let object = self.claims.get(&key).map(|held| held.object.clone());
                    self.set_claim(&key, object.as_ref());
                }
            }
        }
        Change::Volumes
    }

    pub fn is_for_one_pod(&self, claim: &Key) -> bool {
        self.claims
            .get(claim)
            .is_some_and(|it| it.value.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"))
    }

    pub fn volume_of(&self, claim: &Key) -> Option<&PersistentVolume> {
        Some(&self.volumes.get(&self.claims.get(claim)?.value.spec.volume_name)?.value)
    }

    /// The name in the status of nodes, or one that stands in for it until the claim has a volume.
    pub fn disk_name(&self, used: &VolumeUse) -> Option<String> {
        let key = match used {
            VolumeUse::Disk { name, .. } => return Some(name.to_string()),
            VolumeUse::Claim { key, .. } => key,
        };
        if let Some(volume) = self.volume_of(key) {
            return unique_name_of(volume);
        }
        let provisioner = &self.classes.get(class_of_claim(&self.claims.get(key)?.value))?.provisioner;
        Some(unique_name(migrated_driver(provisioner).unwrap_or(provisioner), &key.to_string()))
    }

    /// Whether the node would have more volumes of some driver than that allows. Those that it has already cost nothing.
    pub fn exceeds_limit(&self, node: &str, present: &[VolumeUse], wanted: &[String]) -> bool {
        let Some(limits) = self.limits.get(node) else { return false };
        let attached = self.attached.get(node).into_iter().flat_map(HashMap::values);
        let attached = attached.filter_map(|volume| unique_name_of(&self.volumes.get(volume)?.value));
        let present: HashSet<_> = present.iter().filter_map(|used| self.disk_name(used)).chain(attached).collect();
        let new: HashSet<_> = wanted.iter().filter(|name| !present.contains(*name)).collect();
        limits.iter().any(|(driver, limit)| {
            let is_its = |name: &&String| split_unique_name(name).is_some_and(|(of, _)| of == driver);
            let added = new.iter().copied().filter(is_its).count();
            added > 0 && added + present.iter().filter(is_its).count() > *limit
        })
    }
}
