//! How device plugins come and go.

use std::collections::HashMap;
use std::convert::Infallible;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use coracle_grpc::{Routes, Status};
use coracle_kinds::rules::resources::is_extended;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::protocol::{REGISTER, Registration, VERSION};
use super::{Connected, DevicePlugins};
use crate::{Handler, Plugin, listen};

/// How long the devices of a plugin that has gone still count towards the node's capacity.
const GRACE: Duration = Duration::from_secs(300);
const MOST_RESOURCES: usize = 256;

impl DevicePlugins {
    /// Takes registrations on `kubelet.sock`, and follows the plugins.
    pub async fn run(self: Arc<Self>) -> io::Result<Infallible> {
        // A plugin learns of a new node from the loss of its socket, and then registers again.
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_socket()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let (listener, plugins) = (listen(&self.folder.join("kubelet.sock"))?, self.clone());
        let register = move |it| std::future::ready(plugins.take_registration(it).map_err(Status::invalid_argument));
        tokio::select! {
            failed = Routes::default().unary(&REGISTER, register).serve(listener) => failed,
            never = self.follow_all() => Ok(never),
        }
    }

    fn take_registration(&self, Registration { version, endpoint, resource }: Registration) -> Result<(), String> {
        if Path::new(&endpoint).file_name() != Some(endpoint.as_ref()) {
            return Err(format!("the endpoint {endpoint:?} is not the name of a socket in {}", self.folder.display()));
        }
        self.arrive(&Plugin { name: resource, endpoint: self.folder.join(endpoint), versions: vec![version] })
    }

    fn arrive(&self, Plugin { name, endpoint, versions }: &Plugin) -> Result<(), String> {
        if !versions.iter().any(|version| version == VERSION) {
            return Err(format!("the node speaks version {VERSION}, and the plugin {versions:?}"));
        }
        if !is_extended(name) {
            return Err(format!("the ResourceName {name:?} is invalid: it must be like vendor.example/gpu"));
        }
        let mut ledger = self.ledger.lock();
        if ledger.capacity.len() >= MOST_RESOURCES && !ledger.capacity.contains_key(name) {
            return Err(format!("the node has {MOST_RESOURCES} resources of device plugins already"));
        }
        ledger.capacity.entry(name.clone()).or_default();
        self.arrivals.0.lock().insert(name.clone(), endpoint.clone());
        self.arrivals.1.notify_one();
        Ok(())
    }

    async fn follow_all(self: Arc<Self>) -> Infallible {
        let follow = |resource, socket| AbortOnDropHandle::new(tokio::spawn(self.clone().follow(resource, socket)));
        let expected = self.amounts().into_iter().filter(|(_, amount)| amount.capacity > 0);
        let mut followers: HashMap<_, _> = expected.map(|(name, _)| (name.clone(), follow(name, None))).collect();
        loop {
            self.arrivals.1.notified().await;
            let arrivals = std::mem::take(&mut *self.arrivals.0.lock());
            for (resource, socket) in arrivals {
                if let Some(earlier) = followers.remove(&resource) {
                    earlier.abort();
                    let _ = earlier.await;
                }
                followers.insert(resource.clone(), follow(resource, Some(socket)));
            }
        }
    }

    async fn follow(self: Arc<Self>, resource: String, socket: Option<PathBuf>) {
        if let Some(socket) = socket {
            tracing::info!(resource, "registered a device plugin");
            let cause = self.follow_lists(&resource, &socket).await.err().map(|status| status.message().to_owned());
            tracing::warn!(resource, cause, "a device plugin has gone");
        }
        self.connected.lock().remove(&resource);
        self.changed.send_replace(());
        tokio::time::sleep(GRACE).await;
        self.set_capacity(&resource, 0).await;
    }

    async fn follow_lists(&self, resource: &str, socket: &Path) -> Result<(), Status> {
        let (connection, mut lists) = Connection::open(socket).await?;
        let connection = Arc::new(connection);
        while let Some(list) = lists.message().await? {
            let devices = list.devices.into_iter().map(|device| (device.id.clone(), device)).collect();
            let plugin = Connected { connection: connection.clone(), devices };
            let capacity = plugin.devices.len();
            self.connected.lock().insert(resource.into(), plugin);
            self.set_capacity(resource, capacity).await;
        }
        Ok(())
    }

    async fn set_capacity(&self, resource: &str, capacity: usize) {
        let before = self.ledger.lock().capacity.insert(resource.into(), capacity);
        if before != Some(capacity)
            && let Err(error) = self.ledger.save().await
        {
            tracing::warn!(error, "cannot record the node's devices");
        }
        self.changed.send_replace(());
    }
}

/// A device plugin may also register as CSI drivers do.
#[async_trait]
impl Handler for DevicePlugins {
    async fn register(&self, plugin: &Plugin) -> Result<(), String> {
        self.arrive(plugin)
    }

    /// The end of its list of devices says the same, and cannot be mistaken for the end of its successor.
    async fn deregister(&self, _: &Plugin) {}
}
