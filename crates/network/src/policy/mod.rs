//! NetworkPolicy.
//!
//! `summary` reads the objects, `members` says which pod is behind each address, `plan` turns both into chains and
//! sets, and `table` writes the difference. Each node judges what its own pods send and receive. While the cluster has
//! no policy, this is one watch and nothing in the kernel.

mod members;
mod plan;
mod summary;
mod table;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::networking::NetworkPolicy;
use coracle_api::{Kind, Object, core};
use coracle_client::{Backoff, Cache, Client, Informers, Selection};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::members::Evidence;
use self::plan::{BuiltInDns, World};
use self::summary::{Labels, Pod, Policy};
use self::table::Table;
use crate::family::Family;
use crate::netlink::{Socket, conntrack};
use crate::nftables::Guard;
use crate::{Config, attempt, blocking, overlay};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
/// How long a container's start waits for the server to confirm that no policy is still on its way.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
const FENCE_TIMEOUT: Duration = Duration::from_secs(30);

type Attached = Vec<(String, Vec<IpAddr>)>;

#[derive(Default)]
pub struct Enforcer {
    described: Mutex<HashMap<String, Arc<Pod>>>,
    /// The addresses of attached pods that have run nothing yet, by uid.
    unused: Mutex<HashMap<String, Vec<IpAddr>>>,
    /// Set once the policies are listed.
    source: watch::Sender<Option<(Client, Cache<Arc<Policy>>)>>,
    /// Counts the changes to anything that a plan depends on.
    changes: watch::Sender<u64>,
    /// How many of those the kernel has been told of.
    in_force: watch::Sender<u64>,
}

impl Enforcer {
    /// For a pod that has been attached.
    pub fn expect(&self, uid: &str, addresses: &[IpAddr]) {
        self.unused.lock().insert(uid.into(), addresses.into());
    }

    /// Returns once the kernel holds an attached pod to every policy that existed at the time of the call.
    pub async fn fence(&self, pod: &core::Pod) -> io::Result<()> {
        let Some(summary) = Pod::of(pod) else { return Ok(()) };
        let metadata = &pod.metadata;
        self.described.lock().insert(metadata.uid.clone(), Arc::new(summary));
        let any_policy = timeout(FENCE_TIMEOUT, self.catch_up(&metadata.namespace)).await.ok().flatten();
        let any_policy =
            any_policy.ok_or_else(|| io::Error::other("they could not be read or written; see the log"))?;
        // The connections of an address's previous owner were allowed, and would go on being so.
        let inherited = self.unused.lock().get(&metadata.uid).filter(|_| any_policy).cloned();
        if let Some(addresses) = inherited {
            blocking(move || {
                let socket = Socket::netfilter()?;
                addresses.into_iter().try_for_each(|address| conntrack::delete_flows_of(&socket, address))
            })
            .await?;
        }
        self.unused.lock().remove(&metadata.uid);
        Ok(())
    }

    /// Returns whether the cluster has any policy.
    async fn catch_up(&self, namespace: &str) -> Option<bool> {
        let (client, policies) = self.source.subscribe().wait_for(Option::is_some).await.ok()?.clone()?;
        // A policy that was made just before the pod comes by another watch, which may be the slower.
        let confirmation = async {
            let (listed, _) =
                client.collection(NetworkPolicy::RESOURCE, namespace).list(&Selection::all()).await.ok()?;
            policies.caught_up(listed.iter().map(Object::revision).max()?).await;
            Some(())
        };
        // While the server is away, containers restart under the policies that are known.
        _ = timeout(CONFIRMATION_TIMEOUT, confirmation).await;
        if policies.list().is_empty() {
            return Some(false);
        }
        let wanted = count(&self.changes);
        self.in_force.subscribe().wait_for(|&reached| reached >= wanted).await.ok().map(|_| true)
    }

    /// For a pod that has been detached.
    pub fn forget(&self, uid: &str) {
        self.described.lock().remove(uid);
        self.unused.lock().remove(uid);
        count(&self.changes);
    }

    /// Keeps the kernel in step. Until the API has been read, the tables of an earlier run stay in force.
    pub async fn run(
        &self,
        config: &Config,
        client: &Client,
        informers: &Informers,
        attached: impl Fn() -> Attached,
        dns_server: Option<SocketAddr>,
    ) -> io::Result<Infallible> {
        let policies = self.follow(informers, |policy| Some(Policy::of(policy)));
        policies.synced().await;
        self.source.send_replace(Some((client.clone(), policies.clone())));
        let dns = dns_server.map(|server| BuiltInDns { service: config.dns_address, server });
        let kernel = Arc::new(Mutex::new(Kernel::open(config.families())?));
        loop {
            if policies.list().is_empty() {
                let kernel = kernel.clone();
                blocking(move || kernel.lock().remove()).await?;
                self.until_any(&policies).await;
            }
            let pods = self.follow(informers, Pod::of);
            let namespaces = self.follow(informers, |it: &core::Namespace| Some(it.metadata.labels.clone()));
            let peers = self.counted(overlay::peers(config, informers));
            tokio::join!(pods.synced(), namespaces.synced(), peers.synced());
            let observe = || {
                let policies = Some(summaries(&policies)).filter(|all| !all.is_empty())?;
                let (this_node, described) = (&*config.node_name, self.described.lock().clone());
                let members =
                    Evidence { this_node, attached: attached(), listed: summaries(&pods), described }.members();
                let ranges = peers.list().into_iter().flat_map(|peer| peer.summary.ranges.clone());
                let ingresses = ranges.map(overlay::ingress_source).collect();
                Some(World { policies, namespaces: labels_by_name(&namespaces), members, dns, ingresses })
            };
            self.enforce(&kernel, observe).await?;
        }
    }

    async fn until_any(&self, policies: &Cache<Arc<Policy>>) {
        let mut changes = self.changes.subscribe();
        loop {
            let reached = *changes.borrow_and_update();
            if !policies.list().is_empty() {
                return;
            }
            self.in_force.send_replace(reached);
            _ = changes.changed().await;
        }
    }

    /// Returns when there is nothing left to enforce.
    async fn enforce(&self, kernel: &Arc<Mutex<Kernel>>, observe: impl Fn() -> Option<World>) -> io::Result<()> {
        let (mut changes, mut failures) = (self.changes.subscribe(), 0);
        let guard = kernel.lock().guard()?;
        // No guard has watched until now.
        kernel.lock().distrust();
        loop {
            let reached = *changes.borrow_and_update();
            let (Some(world), writer) = (observe(), kernel.clone()) else { return Ok(()) };
            if let Err(error) = attempt(move || writer.lock().write(&world)).await {
                kernel.lock().distrust();
                tracing::warn!("cannot put the network policies in force, and will try again: {error}");
                sleep(RETRY.delay(failures)).await;
                failures += 1;
                continue;
            }
            failures = 0;
            self.in_force.send_replace(reached);
            tokio::select! {
                biased;
                tampered = guard.tampered() => tampered.map(|()| kernel.lock().distrust())?,
                _ = changes.changed() => {}
            }
        }
    }

    fn follow<K: Kind, S>(&self, informers: &Informers, summarize: fn(&K) -> Option<S>) -> Cache<Arc<S>>
    where
        S: PartialEq + Send + Sync + 'static,
    {
        self.counted(informers.cache(Selection::all(), move |object| summarize(object).map(Arc::new)))
    }

    fn counted<S: PartialEq + Send + Sync + 'static>(&self, cache: Cache<S>) -> Cache<S> {
        let changes = self.changes.clone();
        cache.on_change(move |old, new| {
            if old.map(|entry| &entry.summary) != new.map(|entry| &entry.summary) {
                count(&changes);
            }
        });
        cache
    }
}

/// Removes the tables of an earlier run, which nothing would keep up to date.
pub fn remove_tables() -> io::Result<()> {
    Kernel::open(Family::ALL)?.remove()
}

/// Notes one more change, and returns its number.
fn count(changes: &watch::Sender<u64>) -> u64 {
    changes.send_modify(|count| *count += 1);
    *changes.borrow()
}

fn summaries<S: Send + Sync + 'static>(cache: &Cache<Arc<S>>) -> Vec<Arc<S>> {
    cache.list().iter().map(|entry| entry.summary.clone()).collect()
}

fn labels_by_name(namespaces: &Cache<Arc<Labels>>) -> HashMap<String, Arc<Labels>> {
    namespaces.list().iter().map(|entry| (entry.key.name().into(), entry.summary.clone())).collect()
}

struct Kernel {
    socket: Socket,
    tables: Vec<Table>,
}

impl Kernel {
    fn open(families: impl IntoIterator<Item = Family>) -> io::Result<Self> {
        Ok(Self { socket: Socket::netfilter()?, tables: families.into_iter().map(Table::new).collect() })
    }

    fn guard(&self) -> io::Result<Guard> {
        Guard::new(&self.socket, self.tables.iter().map(|table| table.id))
    }

    fn write(&mut self, world: &World) -> io::Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.write(&self.socket, plan::plan(world, table.id.family)))
    }

    fn distrust(&mut self) {
        self.tables.iter_mut().for_each(Table::distrust);
    }

    fn remove(&mut self) -> io::Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.remove(&self.socket))
    }
}
