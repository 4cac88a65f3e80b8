//! Every node can act as the network's user, so that user writes no more than DNS and the load balancer need.
//!
//! Its role alone would let a node draw any address's traffic to itself with a Service's external IPs, and have any
//! Service collected by giving it an absent owner through its status.

use coracle_api::{AnyKind, ApiError, core::Service, meta::ObjectMeta};

use super::{Change, Plugin};
use crate::{
    access::{is_network, require},
    pipeline::Call,
};

const DNS_SERVICE: &str = "kube-dns";

pub struct NetworkRestriction;

impl Plugin for NetworkRestriction {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let Some(Service { metadata, spec, .. }) = object.downcast_ref().filter(|_| is_network(&call.caller.user))
        else {
            return Ok(());
        };
        let checked = match change.old::<Service>() {
            Some(old) => require(keeps(&old.metadata, metadata), "a node's network cannot change a Service's metadata"),
            None if change.is_create() => {
                let is_plain = spec.r#type == "ClusterIP" && spec.selector.is_empty() && spec.external_ips.is_empty();
                let is_free = metadata.owner_references.is_empty() && metadata.finalizers.is_empty();
                require(
                    metadata.name == DNS_SERVICE && is_plain && is_free,
                    "a node's network makes only DNS's Service",
                )
            }
            None => Ok(()),
        };
        checked.map_err(|cause| call.forbid(object, cause))
    }
}

fn keeps(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    (&old.labels, &old.annotations, &old.owner_references, &old.finalizers)
        == (&new.labels, &new.annotations, &new.owner_references, &new.finalizers)
}
