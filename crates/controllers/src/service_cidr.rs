//! Marks each ServiceCIDR as ready, and holds its deletion while addresses depend on it.

use std::net::IpAddr;

use coracle_api::meta::Condition;
use coracle_api::networking::{IPAddress, ServiceCIDR};
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Key, Selection, WorkQueue};
use ipnet::IpNet;

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
const ALLOCATED: &str = "ipaddress.kubernetes.io/managed-by=ipallocator.k8s.io";
const READY: &str = "Ready";
/// Time for the addresses that servers were giving out at the moment of the deletion to show.
const GRACE_SECONDS: i64 = 10;

pub async fn run(executor: Executor) {
    let cidrs = executor.informers.cache(Selection::all(), |cidr| Some(Ranges::of(cidr)));
    let allocated = Selection::all().labels(ALLOCATED);
    let addresses = executor.informers.cache_objects(IPAddress::RESOURCE, allocated, |it| it.name().parse().ok());
    let queue: WorkQueue<Key> = crate::queue_of(&cidrs);
    // A deletion may be waiting for an address to go, or for another range to take it over.
    let ending = cidrs.index(|entry| entry.object.meta().deletion_timestamp().map(drop));
    let wake_ending = {
        let queue = queue.clone();
        move || ending.get(&()).iter().for_each(|entry| queue.add(entry.key.clone()))
    };
    let on_address = wake_ending.clone();
    addresses.on_change(move |_, _| on_address());
    cidrs.on_change(move |_, _| wake_ending());
    tokio::join!(cidrs.synced(), addresses.synced());
    executor.run(ServiceRanges { cidrs, addresses }, queue).await;
}

struct Ranges(Vec<IpNet>);

impl Ranges {
    fn of(cidr: &ServiceCIDR) -> Self {
        Self(cidr.spec.cidrs.iter().filter_map(|range| range.parse().ok()).collect())
    }

    fn contain(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }
}

struct ServiceRanges {
    cidrs: Cache<Ranges>,
    addresses: Cache<IpAddr>,
}

impl Controller for ServiceRanges {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(own) = self.cidrs.get(key) else { return Ok(Plan::default()) };
        let mut others = self.cidrs.list();
        others.retain(|other| other.key != *key && other.object.meta().deletion_timestamp().is_none());
        let needs_it = |address| own.summary.contain(address) && !others.iter().any(|it| it.summary.contain(address));
        plan(&own.object, self.addresses.list().iter().any(|address| needs_it(address.summary)), Time::now())
    }
}

fn plan(object: &Object, is_needed: bool, now: Time) -> Result<Plan, ApiError> {
    let is_protected = object.meta().finalizers().any(|it| it == FINALIZER);
    let action = match object.meta().deletion_timestamp().map(|deleted| deleted.plus_seconds(GRACE_SECONDS)) {
        None if !is_protected => Some(Action::add_finalizer(ServiceCIDR::RESOURCE, object, FINALIZER)),
        None => set_ready(object.decode()?, ("True", "", "Kubernetes Service CIDR is ready"), now),
        Some(_) if is_needed => {
            let message = "Services still have addresses of this range; delete them, or add a range that covers them";
            set_ready(object.decode()?, ("False", "Terminating", message), now)
        }
        Some(due) if due > now => return Ok(Plan::default().wake_at(Some(due))),
        Some(_) => is_protected.then(|| Action::remove_finalizer(ServiceCIDR::RESOURCE, object, FINALIZER)),
    };
    Ok(Plan::default().then(action))
}

fn set_ready(mut cidr: ServiceCIDR, (status, reason, message): (&str, &str, &str), now: Time) -> Option<Action> {
    let conditions = &mut cidr.status.conditions;
    if conditions.iter().any(|it| it.r#type == READY && it.status == status) {
        return None;
    }
    conditions.retain(|it| it.r#type != READY);
    conditions.push(Condition {
        r#type: READY.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: Some(now),
        observed_generation: 0,
    });
    Some(Action::update_status(cidr))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, ago, object, outline};

    #[test]
    fn a_range_is_protected_then_ready_and_goes_once_nothing_needs_it() {
        let cases = [
            (false, "", None, false, "finalizers", None),
            (true, "", None, false, "status", None),
            (true, "True", None, true, "", None),
            (true, "True", Some(60), true, "status", None),
            (true, "False", Some(60), true, "", None),
            (true, "False", Some(4), false, "", Some(6)),
            (true, "False", Some(10), false, "finalizers", None),
            (false, "False", Some(10), false, "", None),
        ];
        for (is_protected, ready, deleted, is_needed, expected, wait) in cases {
            let finalizers = Vec::from_iter(is_protected.then_some(FINALIZER));
            let metadata = json!({"name": "a", "finalizers": finalizers, "deletionTimestamp": deleted.map(ago)});
            let cidr = json!({"metadata": metadata, "status": {"conditions": [{"type": READY, "status": ready}]}});
            let plan = plan(&object::<ServiceCIDR>(cidr.clone()), is_needed, *NOW).unwrap();
            let outline = outline(&plan);
            assert!(outline.contains(expected) && outline.is_empty() == expected.is_empty(), "{cidr}: {outline}");
            assert_eq!(plan.wake_at, wait.map(|seconds| NOW.plus_seconds(seconds)), "{cidr}");
        }
    }
}
