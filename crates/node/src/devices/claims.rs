//! The node's part of dynamic resource allocation, as far as it needs the API.

use std::convert::Infallible;
use std::time::Duration;

use coracle_api::Kind;
use coracle_api::core::{Container, Pod, PodResourceClaim};
use coracle_api::resource::{ResourceClaim, ResourceSlice};
use coracle_client::{Backoff, Selection};
use coracle_plugins::dra::protocol::{Claim, Device};
use coracle_plugins::dra::{ClaimPreparer, Drivers};

use crate::context::Context;

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(300) };

/// All claims of the pod, also those that no container names.
pub async fn prepare(node: &Context, preparer: &ClaimPreparer, pod: &Pod) -> Result<(), String> {
    let (namespace, uid) = (&pod.metadata.namespace, &pod.metadata.uid);
    for wish in &pod.spec.resource_claims {
        let Some(name) = claim_name(pod, wish)? else { continue };
        let claim = node.client.api::<ResourceClaim>(namespace).get(name).await.map_err(|error| error.to_string())?;
        let is_owned = claim.metadata.owner_references.iter().any(|owner| owner.uid == *uid);
        if wish.resource_claim_name.is_none() && !is_owned {
            return Err(format!("the ResourceClaim {name} was not made for this pod"));
        }
        let is_reserved = claim.status.reserved_for.iter().any(|consumer| consumer.uid == *uid);
        let allocation = claim.status.allocation.as_ref().filter(|_| is_reserved);
        let allocation = allocation.ok_or_else(|| format!("the ResourceClaim {name} is not reserved for this pod"))?;
        let drivers = allocation.devices.results.iter().map(|result| &*result.driver).collect();
        let known = Claim { namespace: namespace.clone(), uid: claim.metadata.uid.clone(), name: name.into() };
        preparer.prepare(uid, &known, drivers).await?;
    }
    Ok(())
}

/// The name of each claim that the container uses, with the devices that it gets of it and their drivers.
pub fn of_container<'a>(
    preparer: &'a ClaimPreparer,
    pod: &'a Pod,
    spec: &'a Container,
) -> impl Iterator<Item = (&'a str, Vec<(String, Device)>)> {
    spec.resources.claims.iter().filter_map(|used| {
        let wish = pod.spec.resource_claims.iter().find(|wish| wish.name == used.name)?;
        let name = claim_name(pod, wish).ok()??;
        Some((name, preparer.devices(&pod.metadata.uid, name, &used.request)))
    })
}

/// Nothing if the pod's status says that it needs no claim for this wish.
fn claim_name<'a>(pod: &'a Pod, wish: &'a PodResourceClaim) -> Result<Option<&'a str>, String> {
    if let Some(name) = &wish.resource_claim_name {
        return Ok(Some(name));
    }
    let made = pod.status.resource_claim_statuses.iter().find(|status| status.name == wish.name);
    let made = made.ok_or_else(|| format!("the ResourceClaim for {:?} has not been made yet", wish.name))?;
    Ok(made.resource_claim_name.as_deref())
}

/// Deletes this node's ResourceSlices of drivers that have left, so that no more pods are sent for their devices.
pub async fn withdraw_slices(node: &Context, drivers: &Drivers) -> Infallible {
    let slices = node.client.collection(ResourceSlice::RESOURCE, "");
    loop {
        drivers.grace_ended().await;
        for failures in 0.. {
            let own = Selection::all().field("spec.nodeName", &node.config.name);
            let orphaned =
                drivers.present().iter().fold(own, |own, driver| own.fields(format!("spec.driver!={driver}")));
            let Err(error) = slices.delete_all(&orphaned, Default::default()).await else { break };
            tracing::warn!(%error, "cannot delete the ResourceSlices of drivers that have left");
            tokio::time::sleep(RETRY.delay(failures)).await;
        }
    }
}
