//! Keeps the nftables tables and the routes in step with the catalog and with the host.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Backoff, Cache};
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::catalog::Catalog;
use crate::config::Part;
use crate::frontend::{Backends, Frontend, Host, Protocol};
use crate::netlink::Socket;
use crate::pods::PodNetwork;
use crate::table::Tables;
use crate::{Config, attempt, dns, links, routes};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };

/// A pod is not kept running for long by a table that cannot be written.
const LONGEST_DIVERSION: Duration = Duration::from_secs(1);

/// The catalog, with the means to have the proxy act on a change of it.
#[derive(Clone, Default)]
pub struct Feed {
    pub catalog: Arc<Mutex<Catalog>>,
    changed: Arc<Notify>,
    /// How many of the catalog's takes are in force.
    in_force: watch::Sender<u64>,
}

impl Feed {
    /// Returns the number of the take that will include the change.
    pub fn change(&self, change: impl FnOnce(&mut Catalog)) -> u64 {
        let mut catalog = self.catalog.lock();
        change(&mut catalog);
        if catalog.is_touched() {
            self.changed.notify_one();
        }
        catalog.takes() + u64::from(catalog.is_touched())
    }

    /// Returns once new connections go to these addresses only where a Service has no others.
    pub async fn divert_from(&self, addresses: &[IpAddr]) {
        let take = self.change(|catalog| addresses.iter().for_each(|&address| catalog.set_leaving(address, true)));
        let mut in_force = self.in_force.subscribe();
        _ = tokio::time::timeout(LONGEST_DIVERSION, in_force.wait_for(|&reached| reached >= take)).await;
    }
}

pub struct Proxy {
    pub config: Config,
    pub tables: Arc<Mutex<Tables>>,
    pub feed: Feed,
    pub pods: Option<Arc<PodNetwork>>,
    /// The ranges of each ServiceCIDR.
    pub service_cidrs: Cache<Vec<IpNet>>,
    pub dns_server: Option<SocketAddr>,
}

#[derive(Clone, Copy)]
enum Step {
    ReplaceAll,
    FollowCatalog,
    FollowForwarding,
    FollowRanges,
}

impl Proxy {
    /// The catalog must be complete, or Services that running pods use would be taken away.
    pub async fn run(self) -> io::Result<Infallible> {
        let (this, ranges_changed) = (Arc::new(self), Arc::new([Notify::new(), Notify::new()]));
        let notify = ranges_changed.clone();
        this.service_cidrs.on_change(move |_, _| notify.iter().for_each(Notify::notify_one));
        // Apart, since changes of links wait for a lock in the kernel that the end of a pod holds for long.
        tokio::select! {
            ended = this.keep_tables(&ranges_changed[0]) => ended,
            ended = this.keep_routes(&ranges_changed[1]) => ended,
        }
    }

    async fn keep_tables(self: &Arc<Self>, ranges_changed: &Notify) -> io::Result<Infallible> {
        let guard = self.tables.lock().guard()?;
        let forwarding = Socket::route()?.monitor(&[libc::RTNLGRP_IPV4_NETCONF, libc::RTNLGRP_IPV6_NETCONF])?;
        let mut step = Step::ReplaceAll;
        loop {
            self.take_until_done(step).await;
            self.feed.in_force.send_replace(self.feed.catalog.lock().takes());
            step = tokio::select! {
                () = self.feed.changed.notified() => Step::FollowCatalog,
                () = ranges_changed.notified() => Step::FollowRanges,
                changed = forwarding.changed() => changed.map(|()| Step::FollowForwarding)?,
                tampered = guard.tampered() => tampered.map(|()| Step::ReplaceAll)?,
            };
        }
    }

    async fn keep_routes(self: &Arc<Self>, ranges_changed: &Notify) -> io::Result<Infallible> {
        let (monitor, mut failures) = (routes::monitor()?, 0);
        loop {
            let this = self.clone();
            let restore = move || routes::restore(&this.config, &this.service_ranges()?, this.pods.as_deref());
            if let Err(error) = attempt(restore).await {
                tracing::warn!("cannot restore the routes into the cluster: {error}");
                tokio::time::sleep(RETRY.delay(failures)).await;
                failures += 1;
                continue;
            }
            failures = 0;
            tokio::select! {
                () = ranges_changed.notified() => {}
                news = monitor.news(routes::is_loss) => drop(news?),
            }
        }
    }

    async fn take_until_done(self: &Arc<Self>, mut step: Step) {
        for failures in 0.. {
            let this = self.clone();
            let Err(error) = attempt(move || this.take(step)).await else { return };
            tracing::warn!("cannot update the nftables table, so it will be written afresh: {error}");
            tokio::time::sleep(RETRY.delay(failures)).await;
            step = Step::ReplaceAll;
        }
    }

    fn take(&self, step: Step) -> io::Result<()> {
        let mut tables = self.tables.lock();
        match step {
            Step::FollowCatalog => tables.update(self.plan(Catalog::take_touched)),
            Step::FollowForwarding => tables.follow_forwarding(),
            Step::FollowRanges => tables.set_service_ranges(&self.service_ranges()?),
            Step::ReplaceAll => {
                tables.replace(self.plan(|catalog| {
                    catalog.take_touched();
                    catalog.frontends().chain(self.dns_frontends()).collect()
                }))?;
                tables.set_service_ranges(&self.service_ranges()?)
            }
        }
    }

    fn service_ranges(&self) -> io::Result<Vec<IpNet>> {
        if !self.config.runs(Part::ServiceProxy) {
            return Ok(Vec::new());
        }
        routes::service_ranges(&self.config, self.service_cidrs.list().iter().flat_map(|cidr| cidr.summary.clone()))
    }

    fn plan(&self, choose: impl FnOnce(&mut Catalog) -> BTreeSet<Frontend>) -> Vec<(Frontend, Backends)> {
        let mut catalog = self.feed.catalog.lock();
        choose(&mut catalog).into_iter().map(|frontend| (frontend, self.backends(&catalog, frontend))).collect()
    }

    /// The built-in DNS server stands in for as long as the DNS Service has no endpoints of its own.
    fn backends(&self, catalog: &Catalog, frontend: Frontend) -> Backends {
        let of_service = catalog.backends(frontend);
        if let Some(server) = self.dns_server.filter(|_| self.dns_frontends().contains(&frontend))
            && of_service.as_ref().is_none_or(|backends| backends.endpoints.is_empty())
        {
            return Backends::only(server);
        }
        let of_service = of_service.filter(|_| self.config.runs(Part::ServiceProxy));
        of_service.or_else(|| self.host_port(catalog, frontend)).unwrap_or_default()
    }

    fn host_port(&self, catalog: &Catalog, frontend: Frontend) -> Option<Backends> {
        let pod = catalog.pod_at(frontend)?;
        if matches!(frontend.host, Host::Address(address) if address.is_loopback()) {
            self.pods.as_ref()?;
            let admitted = links::admit_loopback(pod.first_address);
            admitted.inspect_err(|error| tracing::warn!("cannot open a host port on loopback: {error}")).ok()?;
        }
        pod.target_of(frontend).map(Backends::only)
    }

    fn dns_frontends(&self) -> [Frontend; 2] {
        [Protocol::Udp, Protocol::Tcp].map(|it| Frontend::at_cluster_ip(self.config.dns_address, it, dns::PORT))
    }
}
