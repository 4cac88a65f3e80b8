//! Carries pods' packets between machines, in VXLAN. It exists only while the cluster has another machine.

mod fence;
mod peer;
mod tunnel;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::Node;
use coracle_client::{Backoff, Cache, Informers, Selection};
use coracle_rules::membership::OVERLAY_LABEL;
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::fence::remove as remove_tables;
pub use self::peer::{Peer, ingress_source};
pub use self::tunnel::{LINK, PORT, inner_mtu};
use crate::netlink::Socket;
use crate::netlink::route::Routing;
use crate::nftables::Guard;
use crate::{Config, attempt, routes};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };

/// The mark of the sockets with which the built-in ingress connects to backends.
pub const INGRESS_MARK: u32 = 0xc0;

pub fn peers(config: &Config, informers: &Informers) -> Cache<Peer> {
    let own = config.clone();
    informers.cache(Selection::all().labels(OVERLAY_LABEL), move |node: &Node| Peer::of(node, &own))
}

pub async fn keep(config: &Config, informers: &Informers) -> io::Result<Infallible> {
    let nodes = peers(config, informers);
    let (sender, mut changes) = watch::channel(());
    nodes.on_change(move |old, new| {
        if old.map(|it| &it.summary) != new.map(|it| &it.summary) {
            sender.send_replace(());
        }
    });
    nodes.synced().await;
    let overlay = Overlay { config: config.clone(), netfilter: Socket::netfilter()?, reached: Mutex::default() };
    let (overlay, mut watchers, mut failures) = (Arc::new(overlay), None, 0);
    loop {
        changes.mark_unchanged();
        let peers = BTreeSet::from_iter(nodes.list().iter().map(|node| node.summary.clone()));
        watchers = match watchers {
            _ if peers.is_empty() => None,
            None => Some((Guard::new(&overlay.netfilter, [fence::id(config)])?, routes::monitor()?)),
            kept => kept,
        };
        let this = overlay.clone();
        if let Err(error) = attempt(move || this.reach(peers)).await {
            tracing::warn!("cannot connect to the pods of other machines: {error}");
            tokio::time::sleep(RETRY.delay(failures)).await;
            failures += 1;
            continue;
        }
        failures = 0;
        let damage = async {
            let Some((guard, monitor)) = &watchers else { return std::future::pending().await };
            tokio::select! {
                tampered = guard.tampered() => tampered.map(|()| overlay.reached.lock().take()).map(drop),
                news = monitor.news(routes::is_loss) => news.map(drop),
            }
        };
        tokio::select! {
            _ = changes.changed() => {}
            damaged = damage => damaged?,
        }
    }
}

struct Overlay {
    config: Config,
    netfilter: Socket,
    /// What the kernel was last told, if that is known to hold.
    reached: Mutex<Option<BTreeSet<Peer>>>,
}

impl Overlay {
    fn reach(&self, peers: BTreeSet<Peer>) -> io::Result<()> {
        let (host, before) = (Routing::open()?, self.reached.lock().take());
        // The link is never there without its fence.
        if peers.is_empty() {
            host.delete_link(LINK)?;
            fence::remove(&self.netfilter)?;
        } else {
            if before.as_ref() != Some(&peers) {
                fence::write(&self.netfilter, &self.config, &peers)?;
            }
            tunnel::connect(&host, &self.config, &peers, &before.unwrap_or_default())?;
        }
        *self.reached.lock() = Some(peers);
        Ok(())
    }
}
