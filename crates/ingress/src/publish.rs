//! What the controller writes: its class, and the addresses at which its Ingresses answer.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::ApiError;
use coracle_api::core::Node;
use coracle_api::meta::DeleteOptions;
use coracle_api::networking::{Ingress, IngressClass, IngressLoadBalancerIngress};
use coracle_client::{Backoff, Cache, Client, Informers, Key, Selection};
use coracle_rules::is_node_ready;
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::ingresses::Ingresses;
use crate::{class, notify_of};

/// A node of Coracle's says in this label whether it serves Ingresses. Upstream's nodes never do.
pub const NODE_LABEL: &str = "coracle.dev/ingress";
const SERVING_NODES: &str =
    "coracle.dev/ingress=true,!coracle.dev/simulated,!node.kubernetes.io/exclude-from-external-load-balancers";
const RETRY: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(60) };
const WRITES_AT_ONCE: usize = 16;

type Addresses = Vec<IngressLoadBalancerIngress>;

/// Keeps the built-in IngressClass, and the status of the Ingresses that it serves.
pub async fn publish(client: Client) -> Infallible {
    let (informers, changed) = (Informers::new(client.clone()), Arc::default());
    let ingresses = Ingresses::follow(&informers, &changed).await;
    let mut publisher = Publisher { client, informers, changed, ingresses, nodes: None, published: HashMap::new() };
    let mut failures = 0;
    loop {
        match publisher.write_class().await.and(publisher.write_statuses().await) {
            Ok(()) => {
                failures = 0;
                publisher.changed.notified().await;
            }
            Err(error) => {
                if !(error.is_conflict() || error.is_already_exists() || error.is_not_found()) {
                    tracing::warn!("cannot write the IngressClass or an Ingress's status: {error}");
                }
                _ = timeout(RETRY.delay(failures), publisher.changed.notified()).await;
                failures += 1;
            }
        }
    }
}

/// Removes the class that an earlier run made, or new Ingresses would default to a controller that is not there.
pub async fn withdraw(client: Client) -> Result<(), ApiError> {
    let classes = client.api::<IngressClass>("");
    if classes.get_opt(class::NAME).await?.as_ref().is_some_and(class::is_ours) {
        classes.delete(class::NAME, DeleteOptions::default()).await?;
    }
    Ok(())
}

struct Publisher {
    client: Client,
    informers: Informers,
    changed: Arc<Notify>,
    ingresses: Ingresses,
    /// Followed only while an Ingress is served.
    nodes: Option<Cache<Vec<IpAddr>>>,
    /// An Ingress that moves to another class loses these addresses, but not what its new controller has written.
    published: HashMap<Key, Addresses>,
}

impl Publisher {
    async fn write_class(&self) -> Result<(), ApiError> {
        let Some(wanted) = class::plan(&self.ingresses.classes()) else { return Ok(()) };
        let (api, is_new) = (self.client.api(""), wanted.metadata.uid.is_empty());
        let written = if is_new { api.create(&wanted).await } else { api.update(&wanted).await }?;
        self.ingresses.classes.caught_up(written.revision()).await;
        Ok(())
    }

    async fn write_statuses(&mut self) -> Result<(), ApiError> {
        let served = self.ingresses.served();
        let addresses = self.addresses(!served.is_empty()).await;
        let published: HashMap<_, _> = served.iter().map(|entry| (entry.key.clone(), addresses.clone())).collect();
        let mut writes = Vec::new();
        for entry in self.ingresses.all.list() {
            let shown = &entry.summary.status.load_balancer.ingress;
            let left = self.published.get(&entry.key).is_some_and(|ours| ours == shown).then(Vec::new);
            if let Some(wanted) = published.get(&entry.key).cloned().or(left).filter(|wanted| wanted != shown) {
                let mut ingress: Ingress = entry.object.decode()?;
                ingress.status.load_balancer.ingress = wanted;
                writes.push(self.write_status(ingress));
            }
        }
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let outcome: Result<(), _> = outcomes.into_iter().collect();
        if outcome.is_ok() {
            self.published.clear();
        }
        self.published.extend(published);
        outcome
    }

    async fn write_status(&self, ingress: Ingress) -> Result<(), ApiError> {
        let written = self.client.api("").update_status(&ingress).await?;
        self.ingresses.all.caught_up(written.revision()).await;
        Ok(())
    }

    async fn addresses(&mut self, needed: bool) -> Addresses {
        if !needed {
            self.nodes = None;
            return Vec::new();
        }
        let nodes = self.nodes.get_or_insert_with(|| {
            let nodes = self.informers.cache(Selection::all().labels(SERVING_NODES), addresses_of);
            notify_of(&nodes, &self.changed);
            nodes
        });
        nodes.synced().await;
        let addresses: BTreeSet<_> = nodes.list().iter().flat_map(|node| node.summary.clone()).collect();
        addresses.iter().map(|it| IngressLoadBalancerIngress { ip: it.to_string(), ..Default::default() }).collect()
    }
}

/// A ready node's external addresses, or else its internal ones.
fn addresses_of(node: &Node) -> Option<Vec<IpAddr>> {
    if !is_node_ready(node) {
        return None;
    }
    let of_type = |wanted: &str| -> Vec<_> {
        node.status.addresses.iter().filter(|it| it.r#type == wanted).filter_map(|it| it.address.parse().ok()).collect()
    };
    ["ExternalIP", "InternalIP"].into_iter().map(of_type).find(|addresses| !addresses.is_empty())
}
