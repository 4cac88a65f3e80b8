//! Keeps the Node and its Lease in the API.

pub mod enrolment;
mod images;
mod last_known;
mod lease;
mod object;

use std::time::{Duration, SystemTime};

use coracle_api::core::Node;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Backoff, Cache, Informers, Key, Selection, reference, restarting};
use coracle_rules::is_node_ready;
use tokio::sync::watch;

pub use self::last_known::LastKnown;
pub use self::object::newborn;
use self::object::{Facts, Write};
use crate::context::Context;
use crate::time::to_api;

const RETRY: Backoff = Backoff { first: Duration::from_millis(20), longest: Duration::from_secs(7) };

/// The node's own object, while it has one.
pub struct OwnNode {
    cache: Cache<()>,
    key: Key,
}

impl OwnNode {
    pub fn follow(node: &Context) -> Self {
        Self::in_cache_of(&node.informers, &node.config.name)
    }

    fn in_cache_of(informers: &Informers, name: &str) -> Self {
        let cache = informers.cache_objects(Node::RESOURCE, Selection::named(name), |_| Some(()));
        Self { cache, key: Key::new("", name) }
    }

    pub fn get(&self) -> Option<Object> {
        self.cache.get(&self.key).map(|entry| entry.object.clone())
    }

    fn changes(&self) -> watch::Receiver<()> {
        let (sender, changes) = watch::channel(());
        self.cache.on_change(move |_, _| sender.send_replace(()));
        changes
    }
}

/// Never returns.
pub async fn keep_registered(node: &Context) {
    let own = OwnNode::follow(node);
    own.cache.synced().await;
    tokio::join!(
        restarting("the report of the node's status", || keep_node(node, &own)),
        restarting("the renewal of the node's lease", || lease::keep(node, &own))
    );
}

/// Returns once the API shows that the node is not ready.
pub async fn reported_unready(node: &Context) {
    let own = OwnNode::follow(node);
    let mut changes = own.changes();
    while own.get().and_then(|it| it.decode::<Node>().ok()).is_some_and(|it| is_node_ready(&it)) {
        _ = changes.changed().await;
    }
}

async fn keep_node(node: &Context, own: &OwnNode) {
    let (labels, taints) = node.machine.marks();
    let mut facts = Facts {
        config: &node.config,
        capacity: node.machine.capacity(),
        info: node.machine.system_info(node.runtime.name()),
        pressure: Default::default(),
        outage: None,
        images: Vec::new(),
        runtime_handlers: node.machine.runtime_handlers(&node.config),
        has_strict_groups: node.machine.has_strict_groups(),
        devices: Default::default(),
        labels,
        taints,
    };
    let mut changes = own.changes();
    let mut device_changes = node.devices.as_ref().map(|devices| devices.plugins.changes());
    let (mut pressure, mut halts) = (node.evictions.pressure.subscribe(), node.halts.subscribe());
    let (mut outage, mut failures) = (node.machine.outage(), 0);
    loop {
        changes.mark_unchanged();
        facts.outage = outage.as_mut().and_then(|outage| outage.borrow_and_update().clone());
        if halts.borrow_and_update().has_begun() {
            facts.outage = Some("node is shutting down".into());
        }
        facts.pressure = *pressure.borrow_and_update();
        facts.devices = node.devices.as_ref().map(|devices| devices.plugins.amounts()).unwrap_or_default();
        let store = node.images.clone();
        match node.with_files(move || store.list()).await {
            Ok(stored) => facts.images = images::listing(&stored),
            Err(error) => tracing::warn!(%error, "cannot list the node's images"),
        }
        let now = SystemTime::now();
        let wait = match reconcile(node, own, &facts, now).await {
            Ok(wait) => {
                failures = 0;
                wait
            }
            Err(error) => {
                // Upstream takes a stale copy of the Node for an attempt to change its taints.
                let may_be_stale = error.is_conflict() || (error.code() == 403 && failures < 2);
                if !may_be_stale {
                    tracing::warn!(%error, "cannot register the node");
                }
                failures += 1;
                RETRY.delay(failures)
            }
        };
        tokio::select! {
            _ = changes.changed() => {}
            _ = pressure.changed() => {}
            _ = halts.changed() => {}
            Some(Ok(())) = async { Some(device_changes.as_mut()?.changed().await) } => {}
            Some(Ok(())) = async { Some(outage.as_mut()?.changed().await) } => {}
            () = node.image_pulled.notified() => {}
            () = tokio::time::sleep(wait) => {}
        }
    }
}

/// Makes the next write, if one is due, and says when to look again.
async fn reconcile(node: &Context, own: &OwnNode, facts: &Facts<'_>, now: SystemTime) -> Result<Duration, ApiError> {
    let nodes = node.client.api::<Node>("");
    let current = own.get().map(|object| object.decode()).transpose()?;
    let was_ready = current.as_ref().is_some_and(is_node_ready);
    let written = match object::plan(current, facts, to_api(now)) {
        Write::NotBefore(wait) => return Ok(wait),
        Write::Update(changed) => nodes.update(&changed).await?,
        Write::Status(changed) => nodes.update_status(&changed).await?,
        Write::Create(new) => nodes.create(&new).await?,
    };
    if !was_ready && is_node_ready(&written.decode()?) {
        let message = format!("Node {} status is now: NodeReady", node.config.name);
        node.recorder.normal(reference(Node::RESOURCE, &written), "NodeReady", message);
    }
    own.cache.caught_up(written.revision()).await;
    Ok(object::HEARTBEAT)
}
