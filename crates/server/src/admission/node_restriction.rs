//! A node changes only itself and its own pods, and cannot draw other pods or their secrets to itself.

use std::collections::BTreeMap;

use coracle_api::{
    AnyKind, ApiError, Kind, Object,
    authentication::TokenRequest,
    certificates::CertificateSigningRequest,
    coordination::Lease,
    core::{Node, PersistentVolumeClaim, Pod},
    policy::Eviction,
    resource::ResourceSlice,
    storage::CSINode,
};
use coracle_pki::SigningRequest;
use coracle_rules::membership::{NODE_CLIENT_SIGNER, NODE_SERVER_SIGNER};

use super::{Change, Plugin};
use crate::{
    access::{
        node::{LEASE_NAMESPACE, NODE_OF_POD, node_of, references},
        require,
    },
    pipeline::Call,
};

/// Of the labels under `kubernetes.io` and `k8s.io`, a node may set these, and those under the two domains.
const OWN_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const OWN_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const NODE_SIGNERS: [&str; 2] = [NODE_SERVER_SIGNER, NODE_CLIENT_SIGNER];

pub struct NodeRestriction;

impl Plugin for NodeRestriction {
    /// It changes nothing, but must see what the node sent and not what later plugins make of that.
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        restrict(call, change, object)
    }

    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        if matches!(change, Change::Delete(_)) { restrict(call, change, object) } else { Ok(()) }
    }
}

fn restrict(call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
    let Some(node) = node_of(&call.caller.user) else { return Ok(()) };
    let Err(cause) = (Write { node, call, change }).check(object) else { return Ok(()) };
    Err(call.forbid_unless_stale(change, object, cause))
}

struct Write<'a> {
    node: &'a str,
    call: &'a Call<'a>,
    change: Change<'a>,
}

impl Write<'_> {
    fn check(&self, object: &dyn AnyKind) -> Result<(), String> {
        let (node, resource, name) = (self.node, self.call.resource(), &object.metadata().name);
        if node.is_empty() {
            Err(format!("could not determine node from user {:?}", self.call.caller.user.username))
        } else if resource == Pod::RESOURCE {
            self.check_pod(object)
        } else if let Some(new) = object.downcast_ref() {
            self.check_node(new)
        } else if let Some(claim) = object.downcast_ref() {
            self.check_claim(claim)
        } else if let Some(request) = object.downcast_ref() {
            self.check_token(request)
        } else if let Some(request) = object.downcast_ref().filter(|_| self.change.is_create()) {
            self.check_signing_request(request)
        } else if let Some(slice) = object.downcast_ref::<ResourceSlice>() {
            require(slice.spec.node_name.as_deref() == Some(node), "can only write a ResourceSlice of its own")
        } else if resource == Lease::RESOURCE && self.call.namespace != LEASE_NAMESPACE {
            Err(format!("can only access leases in the {LEASE_NAMESPACE:?} system namespace"))
        } else if resource == Lease::RESOURCE || resource == CSINode::RESOURCE {
            require(
                name == node,
                &format!("can only access the {} with the name of the requesting node", resource.kind),
            )
        } else {
            Ok(())
        }
    }

    fn only_if(&self, holds: bool, refusal: &str) -> Result<(), String> {
        if holds { Ok(()) } else { Err(format!("node {:?} {refusal}", self.node)) }
    }

    fn check_placed(&self, node_of_pod: &str, verb: &str) -> Result<(), String> {
        self.only_if(node_of_pod == self.node, &format!("can only {verb} pods with spec.nodeName set to itself"))
    }

    fn stored_pod(&self, name: &str) -> Result<Object, String> {
        let found = self.call.pipeline.catalog.stored::<Pod>(self.call.namespace, name);
        found.ok_or_else(|| format!("pod {name:?} not found"))
    }

    fn check_pod(&self, object: &dyn AnyKind) -> Result<(), String> {
        match (self.call.endpoint.subresource_name(), object.downcast_ref::<Pod>(), self.change.old::<Pod>()) {
            ("", Some(pod), None) if self.change.is_create() => self.check_mirror(pod),
            ("", Some(pod), None) => self.check_placed(&pod.spec.node_name, "delete"),
            ("status", Some(new), Some(old)) => {
                self.check_placed(&old.spec.node_name, "update the status of")?;
                self.only_if(new.metadata.labels == old.metadata.labels, "cannot update labels through pod status")?;
                let (new, old) = (&new.status, &old.status);
                let keeps_claims = new.resource_claim_statuses == old.resource_claim_statuses
                    && new.extended_resource_claim_status == old.extended_resource_claim_status;
                self.only_if(keeps_claims, "cannot update resource claim statuses")
            }
            _ if object.downcast_ref::<Eviction>().is_some() => {
                self.check_placed(&NODE_OF_POD.read(&self.stored_pod(self.call.name)?), "evict")
            }
            _ => self.only_if(false, "can only create mirror pods, and delete, evict or report on its own pods"),
        }
    }

    fn check_mirror(&self, pod: &Pod) -> Result<(), String> {
        self.only_if(pod.metadata.annotations.contains_key(references::MIRROR), "can only create mirror pods")?;
        self.check_placed(&pod.spec.node_name, "create")?;
        let itself = self.call.pipeline.catalog.stored::<Node>("", self.node);
        let is_owned = matches!((&pod.metadata.owner_references[..], itself), ([owner], Some(itself))
            if (&*owner.api_version, &*owner.kind, &*owner.name) == ("v1", "Node", self.node)
                && owner.uid == itself.meta().uid()
                && owner.controller == Some(true)
                && owner.block_owner_deletion != Some(true));
        self.only_if(is_owned, "can only create pods whose one owner is itself, as a controller that blocks nothing")?;
        self.only_if(!refers_to_objects(pod), "can not create pods that reference other API objects")
    }

    fn check_node(&self, new: &Node) -> Result<(), String> {
        let name = &new.metadata.name;
        self.only_if(name == self.node, &format!("is not allowed to modify node {name:?}"))?;
        if matches!(self.change, Change::Delete(_)) {
            return Ok(());
        }
        let (old, none) = (self.change.old::<Node>(), BTreeMap::new());
        let source = &new.spec.config_source;
        let keeps_source = source.is_none() || old.is_some_and(|old| old.spec.config_source == *source);
        self.only_if(keeps_source, "is not allowed to set a configSource")?;
        self.only_if(old.is_none_or(|old| old.spec.taints == new.spec.taints), "is not allowed to modify taints")?;
        let keeps_owners = old.is_none_or(|old| old.metadata.owner_references == new.metadata.owner_references);
        self.only_if(keeps_owners, "is not allowed to modify ownerReferences")?;

        let (before, after) = (old.map_or(&none, |old| &old.metadata.labels), &new.metadata.labels);
        let keys = after.keys().chain(before.keys().filter(|key| !after.contains_key(*key)));
        let refused = keys.filter(|key| before.get(*key) != after.get(*key) && is_reserved(key));
        let refused = Vec::from_iter(refused.map(String::as_str)).join(", ");
        self.only_if(refused.is_empty(), &format!("is not allowed to modify labels: {refused}"))
    }

    /// A node reports how far a volume has grown.
    fn check_claim(&self, new: &PersistentVolumeClaim) -> Result<(), String> {
        let rest = |claim: &PersistentVolumeClaim| {
            let mut rest = claim.clone();
            (rest.metadata.resource_version, rest.metadata.managed_fields) = Default::default();
            (rest.status.capacity, rest.status.conditions) = Default::default();
            (rest.status.allocated_resources, rest.status.allocated_resource_statuses) = Default::default();
            rest
        };
        let old = self.change.old().filter(|_| self.call.endpoint.subresource_name() == "status");
        self.only_if(old.map(rest) == Some(rest(new)), "may only update a claim's sizes and conditions, by its status")
    }

    /// The audiences take a question to the authorizers, and are checked where the token is made.
    fn check_token(&self, request: &TokenRequest) -> Result<(), String> {
        let bound = request.spec.bound_object_ref.as_ref();
        let bound = bound.filter(|it| (&*it.api_version, &*it.kind) == ("v1", "Pod") && !it.uid.is_empty());
        let bound = bound.ok_or("node requested token not bound to a pod")?;
        let pod = self.stored_pod(&bound.name)?;
        self.only_if(pod.meta().uid() == bound.uid, "requested a token bound to a pod that has been replaced")?;
        self.check_placed(&NODE_OF_POD.read(&pod), "request tokens for")
    }

    fn check_signing_request(&self, request: &CertificateSigningRequest) -> Result<(), String> {
        let own = &self.call.caller.user.username;
        let is_own = || SigningRequest::parse(&request.spec.request).is_ok_and(|it| it.common_name == *own);
        let is_allowed = !NODE_SIGNERS.contains(&&*request.spec.signer_name) || is_own();
        require(is_allowed, &format!("can only create a node CSR with CN={own}"))
    }
}

fn refers_to_objects(pod: &Pod) -> bool {
    let kinds = [references::secrets, references::config_maps, references::volume_claims, references::service_account];
    let mut volumes = pod.spec.volumes.iter().map(|volume| &volume.volume_source);
    kinds.iter().any(|named| !named(pod).is_empty())
        || !pod.spec.resource_claims.is_empty()
        || volumes.any(|volume| {
            let mut projected = volume.projected.iter().flat_map(|projected| &projected.sources);
            volume.csi.is_some() || volume.glusterfs.is_some() || projected.any(|it| it.downward_api.is_none())
        })
}

fn is_reserved(label: &str) -> bool {
    let Some((domain, _)) = label.split_once('/') else { return false };
    let is_under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    (is_under("kubernetes.io") || is_under("k8s.io"))
        && !OWN_LABELS.contains(&label)
        && !OWN_DOMAINS.into_iter().any(is_under)
}
