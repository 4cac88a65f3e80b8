//! The Lease by which the control plane knows that the node is alive.

use std::time::Duration;

use coracle_api::coordination::Lease;
use coracle_api::meta::OwnerReference;
use coracle_api::{ApiError, MicroTime, Object};

use super::{OwnNode, RETRY};
use crate::context::Context;

const DURATION_SECONDS: i32 = 40;
const RENEWAL: Duration = Duration::from_secs(10);
/// Up to this share is added to each wait, so that nodes that started together do not keep renewing together.
const JITTER: f64 = 0.04;

/// Never returns.
pub async fn keep(node: &Context, own: &OwnNode) {
    let mut changes = own.changes();
    let mut last = None;
    let mut failures = 0;
    loop {
        changes.mark_unchanged();
        let Some(owner) = own.get() else {
            let _ = changes.changed().await;
            continue;
        };
        let wait = match renew(node, &owner, last.take()).await {
            Ok(written) => {
                (last, failures) = (Some(written), 0);
                RENEWAL.mul_f64(1.0 + rand::random_range(0.0..JITTER))
            }
            Err(error) => {
                failures += 1;
                if failures > 5 {
                    tracing::warn!(%error, "cannot renew the node's lease");
                }
                RETRY.delay(failures)
            }
        };
        tokio::time::sleep(wait).await;
    }
}

/// With the result of the `last` renewal, this takes one request.
async fn renew(node: &Context, owner: &Object, last: Option<Object>) -> Result<Object, ApiError> {
    let (leases, name) = (node.client.api::<Lease>("kube-node-lease"), &node.config.name);
    let existing = match last {
        Some(last) => Some(last.decode()?),
        None => leases.get_opt(name).await?,
    };
    let exists = existing.is_some();
    let mut lease = existing.unwrap_or_default();
    lease.metadata.name.clone_from(name);
    lease.metadata.owner_references = vec![OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: name.clone(),
        uid: owner.meta().uid().into(),
        ..Default::default()
    }];
    lease.spec.holder_identity = Some(name.clone());
    lease.spec.lease_duration_seconds = Some(DURATION_SECONDS);
    lease.spec.renew_time = Some(MicroTime::now());
    if exists { leases.update(&lease).await } else { leases.create(&lease).await }
}
