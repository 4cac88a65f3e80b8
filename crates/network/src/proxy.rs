//! Keeps the nftables table in step with the catalog and with the host.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::Backoff;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::Catalog;
use crate::frontend::{Backends, Frontend, Host, Protocol};
use crate::netlink::Socket;
use crate::table::Table;
use crate::{Config, blocking, dns};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };

pub struct Proxy {
    table: Arc<Mutex<Table>>,
    catalog: Arc<Mutex<Catalog>>,
    dns_frontends: [Frontend; 2],
    dns_server: SocketAddrV4,
}

#[derive(Clone, Copy)]
enum Step {
    ReplaceAll,
    FollowCatalog,
    FollowForwarding,
    /// Another program may have flushed the ruleset.
    RestoreIfGone,
}

impl Proxy {
    pub fn new(
        config: &Config,
        table: Arc<Mutex<Table>>,
        catalog: Arc<Mutex<Catalog>>,
        dns_server: SocketAddrV4,
    ) -> Arc<Self> {
        let at = |protocol| Frontend { host: Host::ClusterIp(config.dns_address), protocol, port: dns::PORT };
        Arc::new(Self { table, catalog, dns_frontends: [Protocol::Udp, Protocol::Tcp].map(at), dns_server })
    }

    /// The catalog must be complete, or Services that running pods use would be taken away.
    pub async fn run(self: Arc<Self>, catalog_changed: &Notify) -> io::Result<Infallible> {
        let ruleset = Socket::netfilter()?.monitor(libc::NFNLGRP_NFTABLES as u32)?;
        let forwarding = Socket::route()?.monitor(libc::RTNLGRP_IPV4_NETCONF)?;
        let mut step = Step::ReplaceAll;
        loop {
            self.take_until_done(step).await;
            step = tokio::select! {
                () = catalog_changed.notified() => Step::FollowCatalog,
                changed = forwarding.changed() => changed.map(|()| Step::FollowForwarding)?,
                changed = ruleset.changed() => changed.map(|()| Step::RestoreIfGone)?,
            };
        }
    }

    async fn take_until_done(self: &Arc<Self>, mut step: Step) {
        for failures in 0.. {
            let this = self.clone();
            let Err(error) = blocking(move || this.take(step)).await else { return };
            tracing::warn!("cannot update the nftables table, so it will be written afresh: {error}");
            tokio::time::sleep(RETRY.delay(failures)).await;
            step = Step::ReplaceAll;
        }
    }

    fn take(&self, step: Step) -> io::Result<()> {
        let mut table = self.table.lock();
        match step {
            Step::FollowCatalog => table.update(self.plan(Catalog::take_touched)),
            Step::FollowForwarding => table.follow_forwarding(),
            Step::RestoreIfGone if table.exists()? => Ok(()),
            Step::RestoreIfGone | Step::ReplaceAll => table.replace(self.plan(|catalog| {
                catalog.take_touched();
                catalog.frontends().chain(self.dns_frontends).collect()
            })),
        }
    }

    fn plan(&self, choose: impl FnOnce(&mut Catalog) -> BTreeSet<Frontend>) -> Vec<(Frontend, Backends)> {
        let mut catalog = self.catalog.lock();
        choose(&mut catalog).into_iter().map(|frontend| (frontend, self.backends(&catalog, frontend))).collect()
    }

    /// The built-in DNS server stands in for as long as the DNS Service has no endpoints of its own.
    fn backends(&self, catalog: &Catalog, frontend: Frontend) -> Backends {
        let mut backends = catalog.backends(frontend);
        if backends.endpoints.is_empty() && self.dns_frontends.contains(&frontend) {
            backends.endpoints.push(self.dns_server);
        }
        backends
    }
}
