//! The parts put together.

use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use coracle_api::{core, discovery};
use coracle_client::{Cache, Client, Informers, Selection};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, Service, Slice};
use crate::error::{Result, failed_to};
use crate::netlink::route::Routing;
use crate::pods::PodNetwork;
use crate::proxy::Proxy;
use crate::table::{self, Table};
use crate::{Config, blocking, dns, forwarding, links};

/// A node's network. Dropping it changes nothing in the kernel, so pods and Services go on working.
#[derive(Clone)]
pub struct Network {
    config: Config,
    pods: Arc<PodNetwork>,
    table: Arc<Mutex<Table>>,
}

impl Network {
    /// Prepares the host for pods, and adopts those that an earlier run attached.
    pub fn start(config: Config) -> Result<Self> {
        config.validate()?;
        let table = Table::open(&config).map_err(failed_to("set up the nftables table"))?;
        let pods = PodNetwork::open(&config).map_err(failed_to("set up the pod network"))?;
        Ok(Self { config, pods: Arc::new(pods), table: Arc::new(Mutex::new(table)) })
    }

    /// Gives a pod's network namespace `lo`, and `eth0` with an address and a default route.
    ///
    /// A pod that is attached already keeps its address and gets a new link.
    pub async fn attach(&self, pod: &str, namespace: OwnedFd) -> Result<Ipv4Addr> {
        let (pods, pod) = (self.pods.clone(), pod.to_owned());
        blocking(move || pods.attach(&pod, namespace.as_fd())).await
    }

    /// Removes a pod's link and frees its address, if it has them.
    pub async fn detach(&self, pod: &str) -> Result<()> {
        let (pods, pod) = (self.pods.clone(), pod.to_owned());
        blocking(move || pods.detach(&pod)).await
    }

    /// The pods that hold an address.
    pub fn attached(&self) -> Vec<(String, Ipv4Addr)> {
        self.pods.attached()
    }

    /// Serves Services and DNS until `shutdown`.
    pub async fn serve(&self, client: Client, informers: &Informers, shutdown: CancellationToken) -> Result<()> {
        shutdown.run_until_cancelled(self.serve_for_ever(client, informers)).await.unwrap_or(Ok(()))
    }

    async fn serve_for_ever(&self, client: Client, informers: &Informers) -> Result<()> {
        let node = self.config.node_name.clone();
        let services = informers.cache(Selection::all(), |it: &core::Service| Some(Arc::new(Service::of(it))));
        let slices =
            informers.cache(Selection::all(), move |it: &discovery::EndpointSlice| Slice::of(it, &node).map(Arc::new));
        let (catalog, changed) = (Arc::default(), Arc::default());
        feed(&services, &catalog, &changed, Catalog::replace_service);
        feed(&slices, &catalog, &changed, Catalog::replace_slice);
        tokio::join!(services.synced(), slices.synced());

        let resolver = dns::Resolver::new(&self.config, catalog.clone())?;
        let server = dns::Server::bind(&self.config, resolver).await.map_err(failed_to("listen for DNS queries"))?;
        let proxy = Proxy::new(&self.config, self.table.clone(), catalog, server.address());
        tokio::select! {
            Err(error) = proxy.run(&changed) => Err(failed_to("follow the kernel's network settings")(error)),
            never = server.run() => match never {},
            never = dns::keep_service(&client, &services, self.config.dns_address) => match never {},
        }
    }
}

type Replace<S> = fn(&mut Catalog, Option<&S>, Option<&S>);

fn feed<S>(cache: &Cache<S>, catalog: &Arc<Mutex<Catalog>>, changed: &Arc<Notify>, replace: Replace<S>)
where
    S: Send + Sync + 'static,
{
    let (catalog, changed) = (catalog.clone(), changed.clone());
    cache.on_change(move |old, new| {
        replace(&mut catalog.lock(), old.map(|entry| &entry.summary), new.map(|entry| &entry.summary));
        changed.notify_one();
    });
}

/// Removes Coracle's links and table, and turns off the forwarding that it turned on. It can be repeated.
pub fn tear_down() -> Result<()> {
    Routing::open().and_then(|host| links::delete_all(&host)).map_err(failed_to("remove the cluster's links"))?;
    // Before the table goes, or the host would be a router in between.
    forwarding::restore().map_err(failed_to("turn forwarding off"))?;
    table::delete().map_err(failed_to("remove the nftables table"))
}
