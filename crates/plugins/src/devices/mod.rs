//! Device plugins: each lists the devices of one extended resource, and says what a container needs to use some.
//!
//! - `discovery` takes their registrations and follows their lists.
//! - `ledger` knows who has which device, and outlives the process.
//! - `connection` makes the calls of the [`protocol`].

mod connection;
mod discovery;
mod ledger;
pub mod protocol;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use self::connection::Connection;
use self::ledger::{Grant, Ledger};
use self::protocol::{Device, HEALTHY};
use crate::Edits;
use crate::state_file::StateFile;

pub struct DevicePlugins {
    folder: PathBuf,
    ledger: StateFile<Ledger>,
    /// By resource.
    connected: Mutex<BTreeMap<String, Connected>>,
    /// The socket of each resource whose plugin has registered and is not followed yet.
    arrivals: (Mutex<BTreeMap<String, PathBuf>>, Notify),
    changed: watch::Sender<()>,
}

struct Connected {
    connection: Arc<Connection>,
    devices: BTreeMap<String, Device>,
}

impl Connected {
    fn healthy(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().filter(|device| device.health == HEALTHY)
    }
}

/// What one container asks of one resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The pod's uid.
    pub pod: String,
    /// Devices are chosen afresh for a new sandbox, since a reboot may have changed them.
    pub sandbox: String,
    pub container: String,
    /// An init container that ends before the next one starts.
    pub runs_alone: bool,
    pub resource: String,
    pub count: usize,
}

/// What a container needs for its devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    pub edits: Edits,
    /// To be resolved by [`cdi`](crate::cdi).
    pub cdi_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub capacity: usize,
    /// `None` while the plugin is away.
    pub healthy: Option<usize>,
}

impl DevicePlugins {
    pub fn open(kubelet_folder: &Path) -> io::Result<Self> {
        Ok(Self {
            folder: kubelet_folder.join("device-plugins"),
            // Not beside the sockets, which plugins mount.
            ledger: StateFile::open(kubelet_folder.join("coracle-devices.json"))?,
            connected: Mutex::default(),
            arrivals: Default::default(),
            changed: watch::Sender::new(()),
        })
    }

    /// Wakes when [`amounts`](Self::amounts) may have changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn amounts(&self) -> BTreeMap<String, Amount> {
        let (connected, ledger) = (self.connected.lock(), self.ledger.lock());
        let healthy = |resource| connected.get(resource).map(|plugin| plugin.healthy().count());
        let amount = |(resource, &capacity)| (String::clone(resource), Amount { capacity, healthy: healthy(resource) });
        ledger.capacity.iter().map(amount).collect()
    }

    /// Any other extended resource is only counted.
    pub fn serves(&self, resource: &str) -> bool {
        self.ledger.lock().capacity.contains_key(resource)
    }

    /// Call it before each run of a container, which gets the same devices each time.
    pub async fn allocate(&self, request: &Request) -> Result<Setup, String> {
        let earlier = {
            let mut ledger = self.ledger.lock();
            ledger.grants.retain(|Grant { request: old, .. }| old.pod != request.pod || old.sandbox == request.sandbox);
            ledger.grant_for(request).cloned()
        };
        let grant = match earlier {
            Some(grant) => grant,
            None => self.grant(request).await?,
        };
        // Also for an earlier grant, whose saving may have failed.
        self.ledger.save().await?;
        if grant.needs_pre_start {
            self.with_plugin(&request.resource, |plugin| Ok(plugin.connection.clone()))?.pre_start(grant.ids).await?;
        }
        Ok(grant.setup)
    }

    async fn grant(&self, request: &Request) -> Result<Grant, String> {
        let connection = self.with_plugin(&request.resource, |plugin| Ok(plugin.connection.clone()))?;
        let _turn = connection.turn.lock().await;
        let choice = self.with_plugin(&request.resource, |plugin| {
            self.ledger.lock().choice(request, plugin.healthy().map(|device| &device.id))
        })?;
        let ids = connection.choose(choice).await?;
        let setup = connection.allocate(ids.clone()).await?;
        let grant = Grant { request: request.clone(), ids, setup, needs_pre_start: connection.options.needs_pre_start };
        self.with_plugin(&request.resource, |plugin| {
            // Its successor has turns of its own, and may have given out the same devices.
            if !Arc::ptr_eq(&plugin.connection, &connection) {
                return Err(format!("the device plugin for {} has restarted", request.resource));
            }
            self.ledger.lock().grants.push(grant.clone());
            Ok(grant)
        })
    }

    fn with_plugin<T>(&self, resource: &str, read: impl FnOnce(&Connected) -> Result<T, String>) -> Result<T, String> {
        read(
            self.connected
                .lock()
                .get(resource)
                .ok_or_else(|| format!("the device plugin for {resource} is not running"))?,
        )
    }

    /// Frees the devices of a pod whose containers have all ended.
    pub async fn release(&self, pod: &str) -> Result<(), String> {
        let freed = self.ledger.lock().grants.extract_if(.., |grant| grant.request.pod == pod).count();
        if freed == 0 { Ok(()) } else { self.ledger.save().await }
    }

    /// The uids of the pods that have devices.
    pub fn pods(&self) -> Vec<String> {
        self.ledger.lock().grants.iter().map(|grant| grant.request.pod.clone()).collect()
    }

    /// The devices of a container, each with its resource.
    pub fn held_by(&self, pod: &str, container: &str) -> Vec<(String, Device)> {
        let (connected, ledger) = (self.connected.lock(), self.ledger.lock());
        let own = ledger.grants.iter().filter(|it| it.request.pod == pod && it.request.container == container);
        let described = |(resource, id): (&String, &String)| {
            let listed = connected.get(resource).and_then(|plugin| plugin.devices.get(id)).cloned();
            (resource.clone(), listed.unwrap_or_else(|| Device { id: id.clone(), ..Default::default() }))
        };
        own.flat_map(|grant| grant.ids.iter().map(|id| (&grant.request.resource, id))).map(described).collect()
    }

    /// The healthy devices, free or not, each with its resource.
    pub fn allocatable(&self) -> Vec<(String, Device)> {
        let connected = self.connected.lock();
        connected.iter().flat_map(|(name, plugin)| plugin.healthy().map(|it| (name.clone(), it.clone()))).collect()
    }
}
