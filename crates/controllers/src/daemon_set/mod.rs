//! Keeps one pod of each DaemonSet on every node that suits it.

mod placement;
mod plan;
mod streaks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::apps::DaemonSet;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Key, Selection};
use parking_lot::Mutex;

use self::placement::{Daemon, Host};
use self::plan::Observed;
use self::streaks::Streaks;
use crate::executor::{Controller, Executor};
use crate::ownership::{self, Members};
use crate::plan::Plan;
use crate::revisions;

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    let sets = informers.cache(Selection::all(), |set: &DaemonSet| ownership::selector(set.spec.selector.as_deref()));
    crate::first_entry(&sets).await;
    let pods = Members::new(informers.cache(Selection::all(), Daemon::of));
    let streaks = Streaks::follow(&pods.cache);
    let queue = pods.wake_owners(DaemonSet::RESOURCE, &sets, |old, new| old != new);
    let revisions = revisions::watch::<DaemonSet>(informers, &queue, &sets);
    let nodes = informers.cache(Selection::all(), |node| Some(Host::of(node)));
    let (woken, all) = (queue.clone(), sets.clone());
    nodes.on_change(move |old, new| {
        if old.map(|node| &node.summary) != new.map(|node| &node.summary) {
            all.list().iter().for_each(|set| woken.add(set.key.clone()));
        }
    });
    tokio::join!(sets.synced(), pods.cache.synced(), revisions.cache.synced(), nodes.synced());
    executor.run(DaemonSets { sets, pods, revisions, nodes, streaks }, queue).await;
}

struct DaemonSets {
    sets: Cache<Selector>,
    pods: Arc<Members<Daemon>>,
    revisions: Arc<Members<()>>,
    nodes: Cache<Host>,
    streaks: Arc<Mutex<Streaks>>,
}

impl Controller for DaemonSets {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(set) = self.sets.get(key) else { return Ok(Plan::default()) };
        let observed = Observed {
            set: set.object.decode()?,
            pods: self.pods.of(&set),
            nodes: self.nodes.list(),
            revisions: self.revisions.of(&set),
            has_revision: &|name| self.revisions.cache.get(&Key::new(key.namespace(), name)).is_some(),
            retry_at: &|node| self.streaks.lock().retry_at(set.object.meta().uid(), node, Time::now()),
        };
        Ok(plan::plan(&observed, Time::now())?)
    }
}
