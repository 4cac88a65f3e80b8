//! Keeps the limits and the usage in each ResourceQuota's status true.
//!
//! The server enforces the limits that the status shows. It updates the usage there when it admits something, and
//! leaves all other changes to this controller.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{ResourceQuota, ResourceQuotaStatus};
use coracle_api::request::ResourceName;
use coracle_api::{ApiError, Object, Time};
use coracle_client::{Cache, Informers, Key, Selection, WorkQueue};
use coracle_rules::quota::{Amounts, Counted, Meter, Tally};
use parking_lot::Mutex;

use crate::catalog::{Catalog, Observer};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

/// How long changes of usage are gathered. It also lets the caches of a quota and of what it counts draw level.
const GATHERING: Duration = Duration::from_millis(50);

/// The quotas, each with the limits of its spec, and those to count again.
#[derive(Clone)]
pub struct Quotas {
    cache: Cache<Amounts>,
    queue: WorkQueue<Key>,
}

impl Quotas {
    pub fn new(informers: &Informers) -> Self {
        let cache = informers.cache(Selection::all(), |quota: &ResourceQuota| Some(quota.spec.hard.clone()));
        let queue = WorkQueue::default();
        let woken = queue.clone();
        cache.on_change(move |old, new| {
            let has_same_limits = old.zip(new).is_some_and(|(old, new)| old.summary == new.summary);
            if let Some(quota) = new.or(old) {
                woken.add_after(quota.key.clone(), if has_same_limits { GATHERING } else { Duration::ZERO });
            }
        });
        Self { cache, queue }
    }
}

impl Observer for Quotas {
    fn changed(&self, _: &Catalog, resource: &ResourceName, old: Option<&Object>, new: Option<&Object>) {
        let Some(object) = new.or(old) else { return };
        for quota in self.cache.in_namespace(object.namespace()) {
            let counted = Counted::of(resource).filter(|counted| counted.varies() || old.is_none() || new.is_none());
            if counted.is_some_and(|counted| quota.summary.keys().any(|name| counted.counts_against(name))) {
                self.queue.add_after(quota.key.clone(), GATHERING);
            }
        }
    }

    fn resources_changed(&self, _: &Catalog) {
        self.cache.list().iter().for_each(|quota| self.queue.add(quota.key.clone()));
    }
}

pub async fn run(executor: Executor, catalog: Arc<Catalog>, Quotas { cache, queue }: Quotas) {
    catalog.synced().await;
    executor.run(Accountant { quotas: cache, catalog, tallies: Mutex::default() }, queue).await;
}

struct Accountant {
    quotas: Cache<Amounts>,
    catalog: Arc<Catalog>,
    tallies: Mutex<HashMap<Key, HashMap<ResourceName, Tally>>>,
}

impl Controller for Accountant {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let mut earlier = self.tallies.lock().remove(key).unwrap_or_default();
        let Some(entry) = self.quotas.get(key) else { return Ok(Plan::default()) };
        let (quota, now): (ResourceQuota, _) = (entry.object.decode()?, Time::now());
        let (mut used, mut tallies) = (Amounts::new(), HashMap::new());
        for watched in self.catalog.watched().iter().filter(|it| it.served.namespaced && it.objects.is_synced()) {
            let resource = &watched.served.name;
            let Some(meter) = Meter::new(resource, &quota.spec.hard, &quota.spec) else { continue };
            let mut tally = earlier.remove(resource).unwrap_or_default();
            let entries = watched.objects.in_namespace(key.namespace());
            used.extend(tally.count(&meter, entries.iter().map(|entry| &entry.object), now)?);
            tallies.insert(resource.clone(), tally);
        }
        let expiry = tallies.values().filter_map(Tally::expires).min();
        self.tallies.lock().insert(key.clone(), tallies);
        Ok(plan(quota, used).wake_at(expiry))
    }
}

/// A limit that could not be `counted`, as on a resource that is not served, keeps the usage that it had, if any.
fn plan(quota: ResourceQuota, counted: Amounts) -> Plan {
    let mut used = quota.status.used.clone();
    used.extend(counted);
    used.retain(|name, _| quota.spec.hard.contains_key(name));
    let status = ResourceQuotaStatus { hard: quota.spec.hard.clone(), used };
    Plan::default().then((status != quota.status).then(|| Action::update_status(ResourceQuota { status, ..quota })))
}

#[cfg(test)]
mod tests {
    use coracle_api::{Quantity, json};
    use serde_json::json;

    use super::*;
    use crate::testing::World;

    #[test]
    fn the_status_gets_the_limits_of_the_spec_and_the_usage_under_them() {
        let (mut world, hard) = (World::default(), json!({"pods": "5", "count/a.b": "1", "count/c.d": "1"}));
        let status = json!({"hard": {"cpu": "1"}, "used": {"cpu": "1", "pods": "4", "count/a.b": "1"}});
        world.add::<ResourceQuota>(json!({"metadata": {"name": "q"}, "spec": {"hard": hard}, "status": status}));
        let steps = world.settle(|world| plan(world.get("q"), [("pods".into(), Quantity::from_units(2))].into()));
        assert_eq!(steps, ["update resourcequotas/q/status"]);
        let status = json::to_value(&world.get::<ResourceQuota>("q").status).unwrap();
        assert_eq!(status, json!({"hard": hard, "used": {"pods": "2", "count/a.b": "1"}}));
    }
}
