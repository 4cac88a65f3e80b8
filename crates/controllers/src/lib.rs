//! The controllers.
//!
//! Each has three parts. Change handlers on caches put keys on a queue. A `Controller` gathers what there is to see
//! about one key. A planner, a plain function of that and the time, returns a `Plan`, which is empty once there is
//! nothing to do. One executor carries out the plans of all, and waits for the caches to show its writes before it
//! lets the key be planned again.
//!
//! [`run`] starts them all, and most modules are one controller each. The rest is shared:
//!
//! - `plan` and `executor` are the actions and what carries them out; [`election`] lets one server at a time do that.
//! - `ownership`, `templates`, `revisions` and `pods` serve the controllers that make pods.
//! - `labels` matches selectors, `waits` ends waits whatever the clock does, and `catalog` follows every resource for
//!   those that deal with all kinds alike.
//! - `testing` runs planners to their end. `disks` starts `snapshots`, whose kinds it defines.

mod autoscaler;
mod bootstrap_tokens;
mod catalog;
mod certificates;
mod cluster_info;
mod cron_job;
mod daemon_set;
mod deployment;
mod disks;
mod disruption;
pub mod election;
mod endpoint_slice;
mod executor;
mod furnishings;
mod garbage;
mod job;
mod labels;
mod namespace;
mod node_lifecycle;
mod node_ranges;
mod ownership;
mod plan;
mod pod_garbage;
mod pods;
mod policy_status;
mod protection;
mod quota;
mod replica_set;
mod resource_claim;
mod revisions;
mod role_aggregation;
mod service_cidr;
mod snapshots;
mod stateful_set;
mod storage;
mod templates;
#[cfg(test)]
mod testing;
mod token_secrets;
mod waits;

use std::any::Any;
use std::time::Duration;

use coracle_api::apps::ReplicaSet;
use coracle_client::{Cache, Client, Entry, Informers, Key, Selection, WorkQueue};
use coracle_pki::Keys;
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use self::catalog::Catalog;
pub use self::certificates::ServerNames;
use self::executor::Executor;
use self::furnishings::{DefaultAccount, RootCa};
use self::ownership::Members;
use self::pods::{PodState, PodsByNode};

const AFTER_PANIC: Duration = Duration::from_secs(30);

/// What the controllers need to know to let machines in.
#[derive(Clone, Default)]
pub struct Cluster {
    /// With none, nodes get their ranges from someone else.
    pub pod_ranges: Vec<ipnet::IpNet>,
    pub server_names: ServerNames,
    /// The flags that a joining machine takes over, as a `--config` file has them.
    pub shared_settings: String,
}

/// Runs all controllers until `shutdown` is cancelled. A panic in the work on an object costs one attempt. Any other is
/// passed on, since the controllers share their caches and must all be started afresh.
///
/// `client_for` is given the name of each controller's service account in `kube-system`, which is the one that it has
/// upstream. `keys` sign approved requests and the tokens in Secrets, and name the authority that pods trust.
pub async fn run(
    client_for: &(dyn Fn(&str) -> Client + Sync),
    informers: &Informers,
    keys: &Keys,
    cluster: Cluster,
    shutdown: CancellationToken,
) {
    let executor = |name| Executor::new(name, client_for(name), informers.clone());
    let (mut tasks, authority) = (JoinSet::new(), keys.authority.clone());
    let issuer = token_secrets::Issuer { key: keys.tokens.clone(), root_ca: authority.certificate_pem().into() };
    tasks.spawn(token_secrets::run(executor("token-secret-controller"), issuer));
    tasks.spawn(bootstrap_tokens::run(executor("token-cleaner")));
    tasks.spawn(role_aggregation::run(executor("clusterrole-aggregation-controller")));
    tasks.spawn(furnishings::run(executor("service-account-controller"), DefaultAccount));
    tasks.spawn(furnishings::run(executor("root-ca-cert-publisher"), RootCa(authority.certificate_pem().into())));
    let facts =
        cluster_info::Facts { authority_pem: authority.certificate_pem().into(), settings: cluster.shared_settings };
    tasks.spawn(cluster_info::run(executor("bootstrap-signer"), facts));
    tasks.spawn(certificates::run(executor("certificate-controller"), authority, cluster.server_names));
    if !cluster.pod_ranges.is_empty() {
        tasks.spawn(node_ranges::run(executor("node-controller"), cluster.pod_ranges));
    }

    let pods = Members::new(informers.cache(Selection::all(), |pod| Some(PodState::of(pod))));
    let selector = |set: &ReplicaSet| ownership::selector(set.spec.selector.as_deref());
    let sets = Members::new(informers.cache(Selection::all(), selector));
    tasks.spawn(replica_set::run::<ReplicaSet>(executor("replicaset-controller"), sets.clone(), pods.clone()));
    tasks.spawn(replica_set::run_for_replication_controllers(executor("replication-controller"), pods.clone()));
    tasks.spawn(stateful_set::run(executor("statefulset-controller"), pods.clone()));
    tasks.spawn(daemon_set::run(executor("daemon-set-controller")));
    tasks.spawn(cron_job::run(executor("cronjob-controller")));
    tasks.spawn(job::run(executor("job-controller")));
    tasks.spawn(job::strays::run(executor("job-controller")));
    tasks.spawn(job::expiry::run(executor("ttl-after-finished-controller")));
    tasks.spawn(deployment::run(executor("deployment-controller"), sets, pods.clone()));
    tasks.spawn(disruption::stale::run(executor("disruption-controller")));
    tasks.spawn(resource_claim::run(executor("resource-claim-controller")));

    let residents = PodsByNode::new(pods.cache.clone());
    tasks.spawn(node_lifecycle::heartbeat::run(executor("node-controller"), residents.clone()));
    tasks.spawn(node_lifecycle::condition_taints::run(executor("node-controller")));
    tasks.spawn(node_lifecycle::zones::run(executor("node-controller")));
    tasks.spawn(node_lifecycle::eviction::run(executor("node-controller"), residents.clone()));
    tasks.spawn(pod_garbage::run(executor("pod-garbage-collector"), residents));

    let backends = endpoint_slice::Backends::new(informers);
    tasks.spawn(endpoint_slice::run(executor("endpointslice-controller"), backends.clone()));
    tasks.spawn(endpoint_slice::legacy::run(executor("endpoint-controller"), backends));
    tasks.spawn(endpoint_slice::mirror::run(executor("endpointslicemirroring-controller")));
    tasks.spawn(policy_status::run(executor("validatingadmissionpolicy-status-controller")));
    tasks.spawn(service_cidr::run(executor("service-cidrs-controller")));

    tasks.spawn(storage::binder::run(executor("persistent-volume-binder")));
    tasks.spawn(storage::binder::recycler::run(executor("persistent-volume-binder")));
    tasks.spawn(storage::ephemeral::run(executor("ephemeral-volume-controller")));
    tasks.spawn(storage::attachments::run(executor("attachdetach-controller")));
    tasks.spawn(disks::run(executor("disk-controller")));
    tasks.spawn(protection::run_for_claims(executor("pvc-protection-controller")));
    tasks.spawn(protection::run_for_volumes(executor("pv-protection-controller")));
    tasks.spawn(protection::run_for_attribute_classes(executor("volumeattributesclass-protection-controller")));

    let (suspects, terminating) = (garbage::Suspects::default(), namespace::Terminating::new(informers));
    let quotas = quota::Quotas::new(informers);
    let catalog =
        Catalog::new(vec![Box::new(suspects.clone()), Box::new(terminating.clone()), Box::new(quotas.clone())]);
    let collector = executor("generic-garbage-collector");
    tasks.spawn(catalog.clone().follow(collector.client.clone(), informers.clone()));
    tasks.spawn(garbage::run(collector, catalog.clone(), suspects));
    tasks.spawn(quota::run(executor("resourcequota-controller"), catalog.clone(), quotas));
    tasks.spawn(autoscaler::run(executor("horizontal-pod-autoscaler"), catalog.clone(), pods.cache.clone()));
    tasks.spawn(disruption::run(executor("disruption-controller"), catalog.clone(), pods.cache.clone()));
    tasks.spawn(namespace::run(executor("namespace-controller"), catalog, terminating));

    let panic = shutdown.run_until_cancelled(outlast_panic(&mut tasks)).await;
    tasks.shutdown().await;
    if let Some(panic) = panic {
        std::panic::resume_unwind(panic);
    }
}

/// Returns some time after a controller has ended in a panic. The others go on for that long, so a fault that comes
/// back at every start takes little from them.
async fn outlast_panic(tasks: &mut JoinSet<()>) -> Box<dyn Any + Send> {
    while let Some(ended) = tasks.join_next().await {
        if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
            tokio::time::sleep(AFTER_PANIC).await;
            return panic;
        }
    }
    std::future::pending().await
}

/// Waits until the cache has an entry. A controller sets up what is costly only then.
async fn first_entry<S: Send + Sync + 'static>(cache: &Cache<S>) {
    let (sender, receiver) = oneshot::channel();
    let mut sender = Some(sender);
    cache.on_change(move |_, _| _ = sender.take().map(|sender| sender.send(())));
    _ = receiver.await;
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
