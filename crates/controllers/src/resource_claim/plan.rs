//! What a pod's claims lack, and what a claim can let go of.

use std::collections::BTreeMap;

use coracle_api::Kind;
use coracle_api::core::{Pod, PodResourceClaim, PodResourceClaimStatus};
use coracle_api::meta::OwnerReference;
use coracle_api::resource::{ResourceClaim, ResourceClaimConsumerReference, ResourceClaimTemplate};
use coracle_client::reference_to;
use coracle_rules::has_ended;

use crate::plan::{Action, Note, Plan};
use crate::templates::{metadata_from, suffixed};

/// On a generated claim: the entry of the pod's `resourceClaims` that it was made for.
const MADE_FOR: &str = "resource.kubernetes.io/pod-claim-name";
/// The scheduler sets this on the claims that it allocates.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// With a hyphen, this is the longest name that may be the prefix of a generated one.
const LONGEST_STEM: usize = 252;
const FAILED_CREATION: &str = "FailedResourceClaimCreation";

/// The claims and templates that concern a pod.
pub struct Stock {
    pub claims: Vec<ResourceClaim>,
    pub templates: Vec<ResourceClaimTemplate>,
}

fn owning_pod(claim: &ResourceClaim) -> Option<&OwnerReference> {
    claim.metadata.owner_references.iter().find(|it| it.controller == Some(true) && it.kind == Pod::RESOURCE.kind)
}

fn is_pod(consumer: &ResourceClaimConsumerReference) -> bool {
    consumer.api_group.is_empty() && consumer.resource == Pod::RESOURCE.name
}

/// The names and uids of the pods that own or have reserved a claim.
pub fn pods_of(claim: &ResourceClaim) -> impl Iterator<Item = (&str, &str)> {
    let consumers = claim.status.reserved_for.iter().filter(|it| is_pod(it)).map(|it| (&*it.name, &*it.uid));
    consumers.chain(owning_pod(claim).map(|it| (&*it.name, &*it.uid)))
}

/// Whether the pod will never use a device again.
fn is_done(pod: &Pod) -> bool {
    has_ended(pod) || (pod.metadata.deletion_timestamp.is_some() && pod.spec.node_name.is_empty())
}

pub fn for_pod(pod: &Pod, stock: &Stock) -> Plan {
    if has_ended(pod) || pod.metadata.deletion_timestamp.is_some() {
        return Plan::default();
    }
    let (mut plan, mut next, mut actions) = (Plan::about(reference_to(pod)), pod.clone(), Vec::new());
    for wish in &pod.spec.resource_claims {
        let recorded = pod.status.resource_claim_statuses.iter().find(|it| it.name == wish.name);
        match (find_claim(pod, wish, stock), &wish.resource_claim_template_name) {
            // A status without a name says that no claim is needed.
            (_, Some(_)) if recorded.is_some_and(|it| it.resource_claim_name.is_none()) => {}
            (Some(claim), template) => {
                let status = PodResourceClaimStatus {
                    name: wish.name.clone(),
                    resource_claim_name: Some(claim.metadata.name.clone()),
                };
                if template.is_some() && recorded != Some(&status) {
                    next.status.resource_claim_statuses.retain(|it| it.name != wish.name);
                    next.status.resource_claim_statuses.push(status);
                }
                actions.extend(reserve(claim, pod));
            }
            (None, Some(name)) => match stock.templates.iter().find(|it| it.metadata.name == *name) {
                Some(template) => actions.push(create(pod, wish, template)),
                None => {
                    let message = format!("PodResourceClaim {}: resource claim template {name:?} not found", wish.name);
                    plan.warning = Some(Note::new(FAILED_CREATION, message));
                }
            },
            (None, None) => {}
        }
    }
    plan.then(actions).then((next != *pod).then(|| Action::update_status(next)))
}

/// A generated claim is found by its owner, so that one which the pod's status does not name yet is not made twice.
fn find_claim<'a>(pod: &Pod, wish: &PodResourceClaim, stock: &'a Stock) -> Option<&'a ResourceClaim> {
    if let Some(name) = &wish.resource_claim_name {
        return stock.claims.iter().find(|claim| claim.metadata.name == *name);
    }
    let recorded = pod.status.resource_claim_statuses.iter().find(|it| it.name == wish.name);
    let mut own = stock.claims.iter().filter(|claim| owning_pod(claim).is_some_and(|it| it.uid == pod.metadata.uid));
    let named = own
        .clone()
        .find(|claim| recorded.is_some_and(|it| it.resource_claim_name.as_ref() == Some(&claim.metadata.name)));
    named.or_else(|| own.find(|claim| claim.metadata.annotations.get(MADE_FOR) == Some(&wish.name)))
}

fn create(pod: &Pod, wish: &PodResourceClaim, template: &ResourceClaimTemplate) -> Action {
    let mut metadata = metadata_from(&template.spec.metadata, pod);
    metadata.generate_name = format!("{}-", suffixed(&pod.metadata.name, &wish.name, LONGEST_STEM));
    metadata.annotations.insert(MADE_FOR.into(), wish.name.clone());
    Action::create(ResourceClaim { metadata, spec: template.spec.spec.clone(), ..Default::default() })
        .on_failure(FAILED_CREATION, format!("PodResourceClaim {}: ", wish.name))
}

/// A pod that came to its node without the scheduler still needs a reservation to start.
fn reserve(claim: &ResourceClaim, Pod { metadata, spec, .. }: &Pod) -> Option<Action> {
    let is_reserved = claim.status.reserved_for.iter().any(|it| it.uid == metadata.uid);
    if is_reserved || spec.node_name.is_empty() || claim.status.allocation.is_none() {
        return None;
    }
    let (mut claim, name, uid) = (claim.clone(), metadata.name.clone(), metadata.uid.clone());
    let consumer =
        ResourceClaimConsumerReference { api_group: String::new(), resource: Pod::RESOURCE.name.into(), name, uid };
    claim.status.reserved_for.push(consumer);
    Some(Action::update_status(claim))
}

/// `pods` are those of [`pods_of`] that exist, by uid.
pub fn for_claim(claim: &ResourceClaim, pods: &BTreeMap<String, Pod>) -> Plan {
    let mut next = claim.clone();
    next.status.reserved_for.retain(|it| !is_pod(it) || pods.get(&it.uid).is_some_and(|pod| !is_done(pod)));
    let (is_unused, is_deleted) = (next.status.reserved_for.is_empty(), claim.metadata.deletion_timestamp.is_some());
    let is_protected = claim.metadata.finalizers.iter().any(|it| it == FINALIZER);
    if is_unused && is_protected && (is_deleted || !claim.status.reserved_for.is_empty()) {
        (next.status.allocation, next.status.devices) = (None, Vec::new());
    }
    let owner_is_done = owning_pod(claim).and_then(|owner| pods.get(&owner.uid)).is_some_and(is_done);
    Plan::default().then(if next != *claim {
        Some(Action::update_status(next))
    } else if is_unused && is_deleted && is_protected {
        next.metadata.finalizers.retain(|it| it != FINALIZER);
        Some(Action::update(next))
    } else {
        (is_unused && !is_deleted && owner_is_done).then(|| Action::delete(claim))
    })
}
