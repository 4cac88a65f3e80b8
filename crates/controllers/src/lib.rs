//! The controllers.
//!
//! Each has three parts. Change handlers on caches put keys on a queue. A `Controller` gathers what there is to see
//! about one key. A planner, a plain function of that and the time, returns a `Plan`, which is empty once there is
//! nothing to do. One executor carries out the plans of all, and waits for the caches to show its writes before it
//! lets the key be planned again.

mod catalog;
mod deployment;
mod endpoint_slice;
mod executor;
mod furnishings;
mod garbage;
mod labels;
mod namespace;
mod node_taints;
mod ownership;
mod plan;
mod pods;
mod protection;
mod replica_set;
mod service_cidr;
#[cfg(test)]
mod testing;

use coracle_api::apps::ReplicaSet;
use coracle_client::{Cache, Client, Entry, Informers, Key, Selection, WorkQueue};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::catalog::Catalog;
use self::executor::Executor;
use self::furnishings::{DefaultAccount, RootCa};
use self::ownership::Members;
use self::pods::PodState;

/// Runs all controllers until `shutdown` is cancelled.
///
/// `client_for` is given the name of each controller's service account in `kube-system`, which is the one that it has
/// upstream. `root_ca` is the PEM that pods verify the API server with.
pub async fn run(
    client_for: &(dyn Fn(&str) -> Client + Sync),
    informers: &Informers,
    root_ca: String,
    shutdown: CancellationToken,
) {
    let executor = |name| Executor::new(name, client_for(name), informers.clone());
    let mut tasks = JoinSet::new();
    tasks.spawn(furnishings::run(executor("service-account-controller"), DefaultAccount));
    tasks.spawn(furnishings::run(executor("root-ca-cert-publisher"), RootCa(root_ca)));
    tasks.spawn(node_taints::run(executor("node-controller")));

    let pods = Members::new(informers.cache(Selection::all(), |pod| Some(PodState::of(pod))));
    let selector = |set: &ReplicaSet| ownership::selector(set.spec.selector.as_deref());
    let sets = Members::new(informers.cache(Selection::all(), selector));
    tasks.spawn(replica_set::run(executor("replicaset-controller"), sets.clone(), pods.clone()));
    tasks.spawn(deployment::run(executor("deployment-controller"), sets, pods));
    tasks.spawn(endpoint_slice::run(executor("endpointslice-controller")));
    tasks.spawn(service_cidr::run(executor("service-cidrs-controller")));

    tasks.spawn(protection::run_for_claims(executor("pvc-protection-controller")));
    tasks.spawn(protection::run_for_volumes(executor("pv-protection-controller")));
    tasks.spawn(protection::run_for_attribute_classes(executor("volumeattributesclass-protection-controller")));

    let (suspects, terminating) = (garbage::Suspects::default(), namespace::Terminating::new(informers));
    let catalog = Catalog::new(vec![Box::new(suspects.clone()), Box::new(terminating.clone())]);
    let collector = executor("generic-garbage-collector");
    tasks.spawn(catalog.clone().follow(collector.client.clone(), informers.clone()));
    tasks.spawn(garbage::run(collector, catalog.clone(), suspects));
    tasks.spawn(namespace::run(executor("namespace-controller"), catalog, terminating));

    shutdown.cancelled().await;
    tasks.shutdown().await;
}

/// A queue that gets the key of each entry that changes.
fn queue_of<S: Send + Sync + 'static>(cache: &Cache<S>) -> WorkQueue<Key> {
    let queue = WorkQueue::default();
    wake(&queue, cache, |entry| [entry.key.clone()]);
    queue
}

/// Queues the keys that an entry concerns, before and after each change.
fn wake<S, I>(queue: &WorkQueue<Key>, cache: &Cache<S>, concerned: fn(&Entry<S>) -> I)
where
    S: Send + Sync + 'static,
    I: IntoIterator<Item = Key> + 'static,
{
    let queue = queue.clone();
    cache.on_change(move |old, new| {
        old.into_iter().chain(new).flat_map(|it| concerned(it)).for_each(|key| queue.add(key))
    });
}
