//! Writes allocations and reservations to ResourceClaims.

use std::time::Duration;

use coracle_api::resource::{ResourceClaim, ResourceClaimConsumerReference, ResourceClaimStatus};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client};

use crate::devices::Reservation;

/// Keeps an allocated claim until the claim controller has given its devices back.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// A watch that is this far behind is broken, and lists again when it recovers.
const LONGEST_LAG: Duration = Duration::from_secs(60);

pub struct Claims {
    client: Client,
    cache: Cache<()>,
}

impl Claims {
    pub fn new(client: Client, cache: Cache<()>) -> Self {
        Self { client, cache }
    }

    /// Returns once the planner has seen whatever was written, since it then stops keeping the devices itself.
    pub async fn reserve(&self, reservation: &Reservation, pod: &Object) -> Result<(), ApiError> {
        let (claim, outcome) = (&reservation.claim, self.write(reservation, pod).await);
        let latest = match &outcome {
            Ok(written) => Ok(written.clone()),
            Err(_) => self.client.collection(ResourceClaim::RESOURCE, claim.namespace()).get(claim.name()).await,
        };
        if let Ok(latest) = latest {
            _ = tokio::time::timeout(LONGEST_LAG, self.cache.caught_up(latest.revision())).await;
        }
        outcome.map(drop)
    }

    async fn write(&self, Reservation { claim, allocation }: &Reservation, pod: &Object) -> Result<Object, ApiError> {
        let (claims, seen) = (self.client.api::<ResourceClaim>(claim.namespace()), claim.decode::<ResourceClaim>()?);
        let is_as_seen = |it: &ResourceClaim| {
            it.metadata.uid == seen.metadata.uid
                && it.metadata.deletion_timestamp.is_none()
                && it.status.allocation == seen.status.allocation
        };
        let protect = |current: &mut ResourceClaim| {
            if is_as_seen(current) && !current.metadata.finalizers.iter().any(|it| it == FINALIZER) {
                current.metadata.finalizers.push(FINALIZER.into());
            }
        };
        if allocation.is_some() {
            claims.modify(claim.name(), protect).await?;
        }
        let (name, uid) = (pod.name().into(), pod.meta().uid().into());
        let user = ResourceClaimConsumerReference { api_group: String::new(), resource: "pods".into(), name, uid };
        let mut is_reserved = false;
        let reserve = |current: &mut ResourceClaim| {
            is_reserved = is_as_seen(current);
            if is_reserved {
                let status = &mut current.status;
                status.allocation = allocation.clone().map(Box::new).or(status.allocation.take());
                if !status.reserved_for.contains(&user) {
                    status.reserved_for.push(user.clone());
                }
            }
        };
        let written = claims.modify_status(claim.name(), reserve).await?;
        let changed =
            || ApiError::conflict(ResourceClaim::RESOURCE, claim.name(), "it has changed since it was judged");
        if is_reserved { Ok(written) } else { Err(changed()) }
    }

    /// Fails if the claim has changed in any way, since it may have got another user.
    pub async fn deallocate(&self, claim: &Object) -> Result<(), ApiError> {
        let freed = ResourceClaim { status: ResourceClaimStatus::default(), ..claim.decode()? };
        self.client.api(claim.namespace()).update_status(&freed).await.map(drop)
    }
}
