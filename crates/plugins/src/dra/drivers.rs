//! The DRA drivers that are on this node, and the calls to them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use coracle_api::names::is_dns_subdomain;
use coracle_grpc::Channel;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::protocol::{Claim, Claims, Device, SERVICES, Service};
use crate::{Handler, Plugin};

const TIMEOUT: Duration = Duration::from_secs(45);
/// A driver that is back within this time, as after an update, has never been away.
const GRACE: Duration = Duration::from_secs(30);

pub struct Drivers {
    /// The newest last. A driver has two during a rolling update.
    endpoints: Mutex<Vec<Endpoint>>,
    /// When the grace of each ends. The empty name stands for those that left before the node started.
    departed: Mutex<BTreeMap<String, Instant>>,
    departure: Notify,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    driver: String,
    socket: PathBuf,
    channel: Channel,
    service: &'static Service,
}

impl Default for Drivers {
    fn default() -> Self {
        let departed = Mutex::new([(String::new(), Instant::now() + GRACE)].into());
        Self { endpoints: Mutex::default(), departed, departure: Notify::new() }
    }
}

impl Drivers {
    pub(super) fn get(&self, driver: &str) -> Result<Endpoint, String> {
        let found = self.endpoints.lock().iter().rfind(|endpoint| endpoint.driver == driver).cloned();
        found.ok_or_else(|| format!("DRA driver {driver} is not registered"))
    }

    /// Returns when the grace of a driver that has left is over.
    pub async fn grace_ended(&self) {
        loop {
            let next = self.departed.lock().values().min().copied();
            match next {
                Some(end) => break tokio::time::sleep_until(end).await,
                None => self.departure.notified().await,
            }
        }
        self.departed.lock().retain(|_, end| *end > Instant::now());
    }

    /// Those that are registered or within their grace. The devices of any other must not be on offer.
    pub fn present(&self) -> Vec<String> {
        let mut names: Vec<_> = self.endpoints.lock().iter().map(|endpoint| endpoint.driver.clone()).collect();
        names.extend(self.departed.lock().keys().filter(|name| !name.is_empty()).cloned());
        names
    }
}

#[async_trait]
impl Handler for Drivers {
    async fn register(&self, Plugin { name, endpoint, versions }: &Plugin) -> Result<(), String> {
        if !is_dns_subdomain(&name.to_ascii_lowercase()) {
            return Err(format!("the driver's name {name:?} is not a DNS name"));
        }
        let service = SERVICES.iter().find(|service| versions.iter().any(|version| version == service.name));
        let service = service.ok_or_else(|| format!("the node speaks none of the services {versions:?}"))?;
        let (driver, socket, channel) = (name.clone(), endpoint.clone(), Channel::unix(endpoint));
        self.endpoints.lock().push(Endpoint { driver, socket, channel, service });
        Ok(())
    }

    async fn deregister(&self, plugin: &Plugin) {
        self.departed.lock().insert(plugin.name.clone(), Instant::now() + GRACE);
        let mut endpoints = self.endpoints.lock();
        if let Some(at) = endpoints.iter().position(|it| it.driver == plugin.name && it.socket == plugin.endpoint) {
            endpoints.remove(at);
        }
        self.departure.notify_one();
    }
}

impl Endpoint {
    pub async fn prepare(&self, claim: &Claim) -> Result<Vec<Device>, String> {
        let answer = self.channel.call(&self.service.prepare, Claims { claims: vec![claim.clone()] }, TIMEOUT).await;
        let answer = answer.map(|mut all| all.claims.remove(&claim.uid).map(|it| (it.devices, it.error)));
        self.outcome("prepare", claim, answer)
    }

    pub async fn unprepare(&self, claim: &Claim) -> Result<(), String> {
        let answer = self.channel.call(&self.service.unprepare, Claims { claims: vec![claim.clone()] }, TIMEOUT).await;
        self.outcome("unprepare", claim, answer.map(|mut all| all.claims.remove(&claim.uid).map(|it| ((), it.error))))
    }

    fn outcome<T>(
        &self,
        verb: &str,
        claim: &Claim,
        answer: Result<Option<(T, String)>, coracle_grpc::Status>,
    ) -> Result<T, String> {
        let cause = match answer {
            Ok(Some((value, error))) if error.is_empty() => return Ok(value),
            Ok(Some((_, error))) => error,
            Ok(None) => "its answer leaves the claim out".into(),
            Err(status) => status.message().into(),
        };
        Err(format!("DRA driver {} cannot {verb} the ResourceClaim {}: {cause}", self.driver, claim.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_driver_is_present_until_the_grace_after_its_last_socket_has_ended() {
        let drivers = Drivers::default();
        let plugin = |socket: &str| Plugin {
            name: "a.test".into(),
            endpoint: socket.into(),
            versions: vec!["v1.DRAPlugin".into()],
        };
        for socket in ["old", "new"] {
            drivers.register(&plugin(socket)).await.unwrap();
        }
        drivers.deregister(&plugin("old")).await;
        drivers.grace_ended().await;
        assert_eq!((drivers.present(), drivers.get("a.test").unwrap().socket), (vec!["a.test".into()], "new".into()));

        let left = Instant::now();
        drivers.deregister(&plugin("new")).await;
        assert!(drivers.get("a.test").is_err() && !drivers.present().is_empty());
        drivers.grace_ended().await;
        assert_eq!((drivers.present().len(), left.elapsed()), (0, GRACE));
    }
}
