//! Tells the planner what the informers see.

use std::pin::Pin;
use std::sync::Arc;

use coracle_api::apps::{ReplicaSet, StatefulSet};
use coracle_api::core::{Namespace, PersistentVolume, PersistentVolumeClaim, Pod, ReplicationController, Service};
use coracle_api::resource::ResourceClaim;
use coracle_api::selector::Selector;
use coracle_api::storage::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use coracle_api::{Kind, Object};
use coracle_client::{Cache, Informers, Key, Selection};

use crate::cluster::{Change, Offer};
use crate::devices::{Class, Slice};
use crate::kin::{self, Kindred};
use crate::planner::Planner;
use crate::pod::PodSummary;
use crate::preemption::Budget;
use crate::volumes::Volumes;
use crate::{Config, Shared};

type Synced = Box<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// The watches last as long as this does.
pub struct Observers {
    informers: Informers,
    shared: Arc<Shared>,
    /// Each holds a cache, and waits for its first list.
    caches: Vec<Synced>,
    pub claims: Cache<()>,
}

impl Observers {
    pub fn start(informers: &Informers, config: &Arc<Config>, shared: &Arc<Shared>) -> Self {
        let claims = informers.cache_objects(ResourceClaim::RESOURCE, Selection::all(), |_| Some(()));
        let mut all = Self { informers: informers.clone(), shared: shared.clone(), caches: Vec::new(), claims };
        let (config, kindred) = (config.clone(), Kindred::default());
        all.watch(move |pod: &Pod| PodSummary::of(pod, &config, &kindred), Planner::observe_pod);
        all.watch(
            |node| Some(Offer::of(node)),
            |planner, key, node| planner.observe(|known| known.cluster.set_node(key.name(), summary(node))),
        );
        all.watch(
            |namespace: &Namespace| Some(namespace.metadata.labels.clone()),
            |planner, key, labels| planner.observe(|known| known.cluster.set_namespace(key.name(), summary(labels))),
        );
        all.watch(Budget::of, |planner, key, budget| planner.observe(|known| known.budgets.set(key, summary(budget))));
        all.watch_selectors(|service: &Service| Some(Selector::from_labels(&service.spec.selector)));
        all.watch_selectors(|set: &ReplicationController| Some(Selector::from_labels(&set.spec.selector)));
        all.watch_selectors(|set: &ReplicaSet| kin::selector(&set.spec.selector));
        all.watch_selectors(|set: &StatefulSet| kin::selector(&set.spec.selector));
        all.watch_devices();
        all.watch_storage::<PersistentVolumeClaim>(Volumes::set_claim);
        all.watch_storage::<PersistentVolume>(Volumes::set_volume);
        all.watch_storage::<StorageClass>(Volumes::set_class);
        all.watch_storage::<CSIDriver>(Volumes::set_driver);
        all.watch_storage::<CSIStorageCapacity>(Volumes::set_capacity);
        all.watch_storage::<CSINode>(Volumes::set_limits);
        all.watch_storage::<VolumeAttachment>(Volumes::set_attachment);
        all
    }

    /// A pod that was placed before everything is known could overcommit its node or take a device twice.
    pub async fn synced(&self) {
        for synced in &self.caches {
            synced().await;
        }
    }

    fn watch_devices(&mut self) {
        self.follow(self.claims.clone(), |planner, key, claim| {
            planner.observe_devices(|devices| devices.set_claim(key, claim.map(|(object, ())| object)));
        });
        self.watch(
            |class| Some(Class::of(class)),
            |planner, key, class| planner.observe_devices(|devices| devices.set_class(key.name(), summary(class))),
        );
        self.watch(
            |slice| Some(Slice::of(slice)),
            |planner, key, slice| planner.observe_devices(|devices| devices.set_slice(key.name(), summary(slice))),
        );
    }

    fn watch_storage<K: Kind>(&mut self, set: SetStorage) {
        let cache = self.informers.cache_objects(K::RESOURCE, Selection::all(), |_| Some(()));
        self.follow(cache, move |planner, key, entry| {
            planner.observe_volumes(|volumes| set(volumes, key, entry.map(|(object, ())| object)));
        });
    }

    fn watch_selectors<K: Kind>(&mut self, selector: fn(&K) -> Option<Selector>) {
        self.watch(selector, |planner, key, selector| {
            planner.observe(|known| known.selectors.set(K::RESOURCE.kind, key, summary(selector)));
        });
    }

    fn watch<K: Kind, S: Send + Sync + 'static>(
        &mut self,
        summarize: impl Fn(&K) -> Option<S> + Send + Sync + 'static,
        tell: Tell<S>,
    ) {
        self.follow(self.informers.cache(Selection::all(), summarize), tell);
    }

    fn follow<S: Send + Sync + 'static>(
        &mut self,
        cache: Cache<S>,
        tell: impl Fn(&mut Planner, &Key, Option<(&Object, &S)>) + Send + 'static,
    ) {
        let shared = self.shared.clone();
        cache.on_change(move |old, new| {
            let Some(entry) = new.or(old) else { return };
            shared.tell(|planner| tell(planner, &entry.key, new.map(|new| (&new.object, &new.summary))));
        });
        self.caches.push(Box::new(move || {
            let cache = cache.clone();
            Box::pin(async move { cache.synced().await })
        }));
    }
}

type SetStorage = fn(&mut Volumes, &Key, Option<&Object>) -> Change;
type Tell<S> = fn(&mut Planner, &Key, Option<(&Object, &S)>);

fn summary<'a, S>(entry: Option<(&Object, &'a S)>) -> Option<&'a S> {
    entry.map(|(_, summary)| summary)
}
