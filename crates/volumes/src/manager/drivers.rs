//! The drivers that a node has: its own, and the CSI drivers that have registered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_plugins::{Handler, Plugin};

use super::{Failure, Manager};
use crate::Driver;
use crate::csi::Csi;
use crate::csi::protocol::NodeInfo;
use crate::own::{LOCAL, Local, NFS, Nfs};

/// After a restart, the drivers that kept running register again well within this.
pub(super) const REGISTRATION_WAIT: Duration = Duration::from_secs(2);

/// The drivers that are part of the program, by name. Their volumes are never attached.
#[derive(Clone)]
pub struct OwnDrivers(BTreeMap<&'static str, Arc<dyn Driver>>);

impl Default for OwnDrivers {
    fn default() -> Self {
        Self(BTreeMap::new()).with(LOCAL, Arc::new(Local)).with(NFS, Arc::new(Nfs))
    }
}

impl OwnDrivers {
    pub fn with(mut self, name: &'static str, driver: Arc<dyn Driver>) -> Self {
        self.0.insert(name, driver);
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<dyn Driver>> {
        self.0.get(name).cloned()
    }
}

#[derive(Clone)]
pub(super) struct Registered {
    pub plugin: Plugin,
    pub info: NodeInfo,
    driver: Arc<Csi>,
}

impl Manager {
    /// Of two instances of a driver, as during a rolling update, the later one is used.
    pub(super) fn driver_now(&self, name: &str) -> Option<Arc<dyn Driver>> {
        let registered = || Some(self.csi.borrow().iter().rfind(|it| it.plugin.name == name)?.driver.clone() as _);
        self.own.get(name).or_else(registered)
    }

    pub(super) async fn driver(&self, name: &str) -> Result<Arc<dyn Driver>, Failure> {
        let mut changes = self.csi.subscribe();
        let registered = changes.wait_for(|all| all.iter().any(|it| it.plugin.name == name));
        if self.own.get(name).is_none() {
            let _ = tokio::time::timeout(REGISTRATION_WAIT, registered).await;
        }
        let absent = || format!("driver name {name} not found in the list of registered CSI drivers");
        self.driver_now(name).ok_or_else(|| Failure::awaiting(absent(), Duration::ZERO))
    }
}

#[async_trait]
impl Handler for Manager {
    async fn register(&self, plugin: &Plugin) -> Result<(), String> {
        let name = &plugin.name;
        if !plugin.versions.iter().any(|version| version.trim_start_matches('v').split('.').next() == Some("1")) {
            return Err(format!("{name} speaks CSI {:?}, and this node needs 1.x", plugin.versions));
        }
        if self.own.get(name).is_some() {
            return Err(format!("the name {name} is taken by a built-in driver"));
        }
        let driver = Arc::new(Csi::at(&plugin.endpoint));
        let info = driver.node_info().await.map_err(|error| error.to_string())?;
        let registered = Registered { plugin: plugin.clone(), info, driver };
        let _alone = self.advertising.lock().await;
        self.advertise(&registered).await?;
        self.csi.send_modify(|all| all.push(registered));
        self.news.send_replace(());
        Ok(())
    }

    async fn deregister(&self, plugin: &Plugin) {
        let _alone = self.advertising.lock().await;
        self.csi.send_modify(|all| {
            all.iter().position(|it| it.plugin == *plugin).map(|at| all.remove(at));
        });
        self.departure.notify_one();
    }
}
