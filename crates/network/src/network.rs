//! The parts put together.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use coracle_api::networking::ServiceCIDR;
use coracle_api::{Kind, Object, core, discovery};
use coracle_client::{Cache, Client, Informers, Recorder, Selection, restarting};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::balancer::Balancer;
use crate::catalog::{Catalog, HostPorts, Service, Slice};
use crate::cni::Plugins;
use crate::config::Part;
use crate::error::{Result, failed_to};
use crate::family::Family;
use crate::health::HealthChecks;
use crate::netlink::Socket;
use crate::netlink::route::Routing;
use crate::pods::PodNetwork;
use crate::policy::{self, Enforcer};
use crate::proxy::{Feed, Proxy};
use crate::table::{self, Tables};
use crate::{Config, blocking, dns, firewall, links, overlay};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PodName {
    pub uid: String,
    pub namespace: String,
    pub name: String,
}

/// A node's network. Dropping it changes nothing in the kernel, so pods and Services go on working.
#[derive(Clone)]
pub struct Network {
    config: Config,
    pods: Connector,
    tables: Arc<Mutex<Tables>>,
    feed: Feed,
    policies: Arc<Enforcer>,
}

#[derive(Clone)]
enum Connector {
    Own(Arc<PodNetwork>),
    Cni(Arc<Plugins>),
    /// The addresses that the runtime has reported for each pod.
    Runtime(Arc<Mutex<BTreeMap<String, Vec<IpAddr>>>>),
}

impl Network {
    /// Prepares the host for pods, and adopts those that an earlier run attached.
    pub fn start(config: Config) -> Result<Self> {
        config.validate()?;
        let tables = Tables::open(&config).map_err(failed_to("set up the nftables table"))?;
        let pods = Connector::open(&config).map_err(failed_to("set up the pod network"))?;
        if !config.runs(Part::NetworkPolicy) {
            policy::remove_tables().map_err(failed_to("remove the rules of network policies"))?;
        }
        Ok(Self { config, pods, feed: Feed::default(), policies: Arc::default(), tables: Arc::new(Mutex::new(tables)) })
    }

    /// Gives a pod's network namespace `lo`, and `eth0` with an address and a default route of each family.
    ///
    /// A pod that is attached already gets a new link. Unless plugins choose them, it keeps its addresses.
    pub async fn attach(&self, pod: &PodName, namespace: OwnedFd) -> Result<Vec<IpAddr>> {
        let addresses = match (self.pods.clone(), pod.uid.clone()) {
            (Connector::Own(pods), uid) => blocking(move || pods.attach(&uid, namespace.as_fd())).await,
            (Connector::Cni(plugins), _) => plugins.attach(pod, namespace).await,
            (Connector::Runtime(_), _) => {
                Err(failed_to("connect the pod")(std::io::Error::other("that is left to the container runtime")))
            }
        }?;
        self.policies.expect(&pod.uid, &addresses);
        Ok(addresses)
    }

    /// Notes the addresses of a pod that the container runtime has connected.
    pub fn adopt(&self, uid: &str, addresses: &[IpAddr]) {
        if let Connector::Runtime(pods) = &self.pods {
            pods.lock().insert(uid.into(), addresses.into());
        }
    }

    /// Returns once network policy holds for an attached pod, which must not run anything before. It needs `serve`.
    pub async fn fence(&self, pod: &core::Pod) -> Result<()> {
        if !self.config.runs(Part::NetworkPolicy) {
            return Ok(());
        }
        self.policies.fence(pod).await.map_err(failed_to("put the network policies in force"))
    }

    /// Returns once this node sends new connections past a pod, which can then stop listening without losing any.
    pub async fn drain(&self, uid: &str) {
        self.feed.divert_from(&self.addresses_of(uid)).await;
    }

    fn addresses_of(&self, uid: &str) -> Vec<IpAddr> {
        self.attached().into_iter().find(|(pod, _)| pod == uid).unwrap_or_default().1
    }

    /// Removes a pod's link and frees its addresses, if it has them.
    pub async fn detach(&self, uid: &str) -> Result<()> {
        let addresses = self.addresses_of(uid);
        self.feed.change(|catalog| addresses.into_iter().for_each(|address| catalog.set_leaving(address, false)));
        match (self.pods.clone(), uid.to_owned()) {
            (Connector::Own(pods), uid) => blocking(move || pods.detach(&uid)).await,
            (Connector::Cni(plugins), _) => plugins.detach(uid).await,
            (Connector::Runtime(pods), uid) => {
                pods.lock().remove(&uid);
                Ok(())
            }
        }?;
        self.policies.forget(uid);
        Ok(())
    }

    /// The uid and the addresses of each pod that holds some.
    pub fn attached(&self) -> Vec<(String, Vec<IpAddr>)> {
        match &self.pods {
            Connector::Own(pods) => pods.attached(),
            Connector::Cni(plugins) => plugins.attached(),
            Connector::Runtime(pods) => pods.lock().clone().into_iter().collect(),
        }
    }

    /// Serves Services, host ports and DNS until `shutdown`. `of_node` are the informers that the node has of its own
    /// Node and pods, whose watches are shared.
    pub async fn serve(
        &self,
        client: Client,
        informers: &Informers,
        of_node: &Informers,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let served = shutdown.run_until_cancelled(self.serve_for_ever(client, informers, of_node)).await;
        served.transpose().map(drop)
    }

    async fn serve_for_ever(&self, client: Client, informers: &Informers, of_node: &Informers) -> Result<Infallible> {
        let config = &self.config;
        let sources = Sources::follow(&self.feed, &config.node_name, informers, of_node).await;
        let (catalog, Sources { services, slices, .. }) = (&self.feed.catalog, &sources);
        let recorder = Recorder::new(client.clone(), "coracle-network", &config.node_name);

        let mut dns_server = None;
        if config.runs(Part::Dns) {
            let bound = dns::Server::bind(config, dns::Resolver::new(config, catalog.clone())?).await;
            dns_server = Some(bound.map_err(failed_to("listen for DNS queries"))?);
        }
        let serve_dns = async {
            let Some(server) = &dns_server else { return pending().await };
            let keep_service = || dns::keep_service(&client, services, config.dns_address);
            tokio::join!(server.run(), restarting("the keeper of the DNS Service", keep_service)).0
        };
        let proxy = Proxy {
            config: config.clone(),
            tables: self.tables.clone(),
            feed: self.feed.clone(),
            pods: if let Connector::Own(pods) = &self.pods { Some(pods.clone()) } else { None },
            service_cidrs: sources.service_cidrs.clone(),
            dns_server: dns_server.as_ref().map(dns::Server::address),
        };
        let health_checks = HealthChecks {
            families: config.families().collect(),
            catalog: catalog.clone(),
            services: services.clone(),
            recorder: recorder.clone(),
        };
        let balance =
            || Balancer { config, client: &client, informers, recorder: &recorder, catalog, services, slices }.run();
        let enforce = self.policies.run(config, &client, informers, || self.attached(), proxy.dns_server);
        tokio::select! {
            ended = proxy.run() => ended.map_err(failed_to("follow the kernel's network settings")),
            ended = firewall::warn_of_obstacles(config), if config.connects_pods() => {
                ended.map_err(failed_to("follow the host's firewall"))
            }
            ended = enforce, if config.runs(Part::NetworkPolicy) => ended.map_err(failed_to("enforce network policies")),
            ended = overlay::keep(config, informers), if config.connects_pods() => {
                ended.map_err(failed_to("follow the overlay"))
            }
            never = serve_dns => Ok(never),
            never = health_checks.run(), if config.runs(Part::ServiceProxy) => Ok(never),
            never = restarting("the load balancer", balance) => Ok(never),
        }
    }
}

impl Connector {
    fn open(config: &Config) -> std::io::Result<Self> {
        links::set_up_anchor(&Routing::open()?, config, &links::anchored_ranges(config))?;
        Ok(match &config.options.cni {
            _ if !config.runs(Part::PodNetwork) => Self::Runtime(Arc::default()),
            Some(cni) => Self::Cni(Plugins::open(cni, &config.stacks)?.into()),
            None => Self::Own(PodNetwork::open(config)?.into()),
        })
    }
}

/// The caches that feed the catalog.
struct Sources {
    services: Cache<Arc<Service>>,
    slices: Cache<Arc<Slice>>,
    host_ports: Cache<Arc<HostPorts>>,
    zone: Cache<String>,
    service_cidrs: Cache<Vec<ipnet::IpNet>>,
}

impl Sources {
    /// Returns once the catalog is complete.
    async fn follow(feed: &Feed, node: &str, informers: &Informers, of_node: &Informers) -> Self {
        let (name, own_pods) = (node.to_owned(), Selection::all().field("spec.nodeName", node));
        let zone_of = |node: &Object| node.meta().label(ZONE_LABEL).map(String::from);
        let ranges_of = |it: &ServiceCIDR| Some(it.spec.cidrs.iter().filter_map(|range| range.parse().ok()).collect());
        let this = Self {
            services: informers.cache(Selection::all(), |it: &core::Service| Some(Arc::new(Service::of(it)))),
            slices: informers
                .cache(Selection::all(), move |it: &discovery::EndpointSlice| Slice::of(it, &name).map(Arc::new)),
            host_ports: of_node.cache(own_pods, |it: &core::Pod| HostPorts::of(it).map(Arc::new)),
            zone: of_node.cache_objects(core::Node::RESOURCE, Selection::named(node), zone_of),
            service_cidrs: informers.cache(Selection::all(), ranges_of),
        };
        connect(feed, &this.services, Catalog::replace_service);
        connect(feed, &this.slices, Catalog::replace_slice);
        connect(feed, &this.host_ports, Catalog::replace_host_ports);
        connect(feed, &this.zone, Catalog::replace_zone);
        tokio::join!(this.services.synced(), this.slices.synced(), this.host_ports.synced(), this.zone.synced());
        this.service_cidrs.synced().await;
        this
    }
}

fn connect<S: Send + Sync + 'static>(feed: &Feed, cache: &Cache<S>, replace: fn(&mut Catalog, Option<&S>, Option<&S>)) {
    let feed = feed.clone();
    cache.on_change(move |old, new| {
        feed.change(|catalog| replace(catalog, old.map(|entry| &entry.summary), new.map(|entry| &entry.summary)));
    });
}

/// Removes Coracle's links and tables, and turns off the forwarding that it turned on. It can be repeated.
pub fn tear_down() -> Result<()> {
    Routing::open().and_then(|host| links::delete_all(&host)).map_err(failed_to("remove the cluster's links"))?;
    policy::remove_tables().map_err(failed_to("remove the rules of network policies"))?;
    Socket::netfilter().and_then(|it| overlay::remove_tables(&it)).map_err(failed_to("remove the overlay"))?;
    let remove_all = |socket| Family::ALL.into_iter().try_for_each(|family| table::remove(&socket, family));
    Socket::netfilter().and_then(remove_all).map_err(failed_to("remove the nftables tables"))
}
