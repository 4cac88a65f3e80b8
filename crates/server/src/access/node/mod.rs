//! The Node authorizer: a node reaches its own objects and what its pods refer to, and nothing of any other node's.
//!
//! Where a write cannot be judged by its path, as with creating a pod, it is allowed here and judged by the
//! NodeRestriction admission plugin.

mod audiences;
pub mod references;

use std::sync::LazyLock;

use coracle_api::{
    Described, Kind, Object,
    authentication::UserInfo,
    core::{PersistentVolume, PersistentVolumeClaim, Pod},
    resource::ResourceSlice,
    selector::FieldReader,
    storage::VolumeAttachment,
};
use coracle_store::{IndexedField, Range};

use self::references::{MIRROR, References};
use super::{Attributes, Decision, defaults, rbac::rules, require};
use crate::catalog::Catalog;

pub const LEASE_NAMESPACE: &str = "kube-node-lease";
const NODE_NAME: &str = "spec.nodeName";

pub static NODE_OF_POD: LazyLock<FieldReader> =
    LazyLock::new(|| FieldReader::new(Pod::TYPE, NODE_NAME).expect("a Pod has this field"));
pub static ACCOUNT_OF_POD: LazyLock<FieldReader> =
    LazyLock::new(|| FieldReader::new(Pod::TYPE, "spec.serviceAccountName").expect("a Pod has this field"));

/// What makes one node's pods cheap to find, for this authorizer and for the node's own lists.
pub const PODS_BY_NODE: IndexedField = IndexedField { path: NODE_NAME, read: |pod| NODE_OF_POD.read(pod) };

/// The name of the node that this user is, which may be empty.
pub fn node_of(user: &UserInfo) -> Option<&str> {
    user.username.strip_prefix("system:node:").filter(|_| user.groups.iter().any(|group| group == "system:nodes"))
}

pub fn decide(catalog: &Catalog, user: &UserInfo, wanted: &Attributes) -> Decision {
    let judged = match node_of(user) {
        None => return Decision::default(),
        Some("") => Err(format!("unknown node for user {:?}", user.username)),
        Some(name) => Node { name, catalog }.judge(wanted),
    };
    judged.map_or_else(Decision::pass, |()| Decision::allow(""))
}

struct Node<'a> {
    name: &'a str,
    catalog: &'a Catalog,
}

impl Node<'_> {
    fn judge(&self, wanted: &Attributes) -> Result<(), String> {
        let Attributes { verb, group, resource, subresource, namespace, .. } = *wanted;
        let (node, name) = (self.name, &*wanted.name);
        let related = |is_related: &dyn Fn() -> bool| {
            require(!name.is_empty(), "No Object name found")?;
            is_related()
                .then_some(())
                .ok_or_else(|| format!("no relationship found between node '{node}' and this object"))
        };
        let used = |references| related(&|| self.uses(references, namespace, name));
        let selects_own = || wanted.required_field(NODE_NAME).as_deref() == Some(node);
        let is_own =
            || require(name == node, &format!("node '{node}' can only access its own object among {resource}"));

        match (group, resource, subresource, verb) {
            ("", "secrets", "", "get" | "list" | "watch") => {
                related(&|| self.uses(references::secrets, namespace, name) || self.mounts_with_secret(namespace, name))
            }
            ("", "configmaps", "", "get" | "list" | "watch") => used(references::config_maps),
            // Upstream's nodes may only get, and poll for expansions. A watch by name shows no more than that.
            ("", "persistentvolumeclaims", "", "get" | "list" | "watch")
            | ("", "persistentvolumeclaims", "status", "update" | "patch") => used(references::volume_claims),
            ("", "persistentvolumes", "", "get") => related(&|| self.mounts(name)),
            ("", "serviceaccounts", "", "get") | ("", "serviceaccounts", "token", "create") => {
                related(&|| self.stored_pods(Some(namespace)).any(|pod| ACCOUNT_OF_POD.read(&pod) == name))
            }
            ("resource.k8s.io", "resourceclaims", "", "get") => used(references::resource_claims),
            ("storage.k8s.io", "volumeattachments", "", "get") => {
                related(&|| self.stored::<VolumeAttachment>("", name).is_some_and(|it| it.spec.node_name == node))
            }

            ("", "pods", "", "list" | "watch") if selects_own() => Ok(()),
            ("", "pods", "", "list" | "watch") if name.is_empty() => {
                Err("can only list/watch pods with spec.nodeName field selector".into())
            }
            ("", "pods", "", "get" | "list" | "watch") => related(&|| self.own_pod(namespace, name).is_some()),
            ("", "pods", "", "create" | "delete") | ("", "pods", "eviction", "create") => Ok(()),
            ("", "pods" | "nodes", "status", "update" | "patch") => Ok(()),
            ("", "nodes", "", "create" | "update" | "patch") => Ok(()),
            ("", "nodes", "", "get" | "list" | "watch") => is_own(),

            ("coordination.k8s.io", "leases", ..) if namespace != LEASE_NAMESPACE => {
                Err(format!("can only access leases in the {LEASE_NAMESPACE:?} system namespace"))
            }
            ("coordination.k8s.io", "leases", "", _) | ("storage.k8s.io", "csinodes", "", _) => match verb {
                "create" => Ok(()),
                "get" | "update" | "patch" | "delete" => is_own(),
                _ => Err(String::new()),
            },
            ("resource.k8s.io", "resourceslices", "", _) => match verb {
                "create" => Ok(()),
                "get" | "update" | "patch" | "delete" => related(&|| {
                    self.stored::<ResourceSlice>("", name).is_some_and(|it| it.spec.node_name.as_deref() == Some(node))
                }),
                "list" | "watch" | "deletecollection" => {
                    require(selects_own(), "can only reach many resourceslices with a spec.nodeName field selector")
                }
                _ => Err(String::new()),
            },

            _ if TIED_TO_A_NODE.contains(&resource) => Err(String::new()),
            _ => require(defaults::rules_of("system:node").iter().any(|rule| rules::allows(rule, wanted)), ""),
        }
    }

    fn stored<K: Kind>(&self, namespace: &str, name: &str) -> Option<K> {
        self.catalog.stored::<K>(namespace, name)?.decode().ok()
    }

    fn own_pod(&self, namespace: &str, name: &str) -> Option<Object> {
        self.catalog.stored::<Pod>(namespace, name).filter(|pod| NODE_OF_POD.read(pod) == self.name)
    }

    /// Of one namespace, or of all. A node writes mirror pods itself, so they give it access to nothing.
    fn stored_pods(&self, only: Option<&str>) -> impl Iterator<Item = Object> {
        let collection = &self.catalog.of(Pod::RESOURCE).collection;
        let snapshot = collection.snapshot_where(|path| (path == NODE_NAME).then_some(self.name));
        let is_own = |pod: &&Object| only.is_none_or(|it| it == pod.namespace()) && NODE_OF_POD.read(pod) == self.name;
        let pods = Vec::from_iter(snapshot.iter(&Range::namespace(only.unwrap_or_default())).filter(is_own).cloned());
        pods.into_iter().filter(|pod| pod.meta().annotation(MIRROR).is_none())
    }

    fn pods(&self, only: Option<&str>) -> impl Iterator<Item = Pod> {
        self.stored_pods(only).filter_map(|pod| pod.decode().ok())
    }

    fn uses(&self, references: References, namespace: &str, name: &str) -> bool {
        self.pods(Some(namespace)).any(|pod| references(&pod).iter().any(|found| found == name))
    }

    /// The volume's word counts for whose it is. A claim can name any volume.
    fn mounts(&self, volume: &str) -> bool {
        let claim = self.stored::<PersistentVolume>("", volume).and_then(|volume| volume.spec.claim_ref);
        claim.is_some_and(|claim| self.uses(references::volume_claims, &claim.namespace, &claim.name))
    }

    fn mounts_with_secret(&self, namespace: &str, name: &str) -> bool {
        let needs_it = |home: &str, claim: &str| {
            let bound = self.stored::<PersistentVolumeClaim>(home, claim)?.spec.volume_name;
            let volume = self.stored::<PersistentVolume>("", &bound)?;
            volume.spec.claim_ref.as_ref().filter(|owner| owner.namespace == home && owner.name == claim)?;
            Some(references::volume_secrets(&volume, home).contains(&(namespace, name)))
        };
        self.pods(None).any(|pod| {
            references::volume_claims(&pod).iter().any(|claim| needs_it(&pod.metadata.namespace, claim) == Some(true))
        })
    }
}

/// The role `system:node` grants these without regard to the node, so it is not asked about them.
const TIED_TO_A_NODE: [&str; 12] = [
    "configmaps",
    "csinodes",
    "leases",
    "nodes",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "resourceclaims",
    "resourceslices",
    "secrets",
    "serviceaccounts",
    "volumeattachments",
];
