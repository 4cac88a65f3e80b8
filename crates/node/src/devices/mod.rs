//! Devices for containers, from device plugins and DRA drivers.
//!
//! `claims` has resource claims prepared, `edits` changes a container's config, and `listing` says who has what.

mod claims;
mod edits;
mod listing;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use coracle_api::Quantity;
use coracle_api::core::{Container, Node, NodeStatus, Pod};
use coracle_plugins::devices::{Amount, DevicePlugins, Request, Setup};
use coracle_plugins::dra::ClaimPreparer;
use coracle_plugins::registration::{DEVICE_PLUGIN, DRA_PLUGIN};
use coracle_plugins::{Registry, pod_resources};
use coracle_rules::is_sidecar;
use coracle_runtime::SandboxId;

pub use self::edits::{apply, variables};
use crate::Error;
use crate::config::KUBELET_FOLDER;
use crate::context::Context;
use crate::pod_cache::PodCache;
use crate::worker::PodContext;

#[derive(Clone)]
pub struct Devices {
    pub plugins: Arc<DevicePlugins>,
    claims: Arc<ClaimPreparer>,
}

impl Devices {
    pub fn open() -> Result<Self, Error> {
        let folder = Path::new(KUBELET_FOLDER);
        let plugins = DevicePlugins::open(folder).map_err(Error::io("read who has which device"))?;
        let claims = ClaimPreparer::open(folder).map_err(Error::io("read which claims are prepared"))?;
        Ok(Self { plugins: Arc::new(plugins), claims: Arc::new(claims) })
    }

    pub fn add_handlers(&self, registry: Registry) -> Registry {
        registry.with(DEVICE_PLUGIN, self.plugins.clone()).with(DRA_PLUGIN, self.claims.drivers.clone())
    }

    /// Returns only if a socket fails.
    pub async fn serve(&self, node: &Context, pods: PodCache) -> Error {
        let devices = self.clone();
        let listing = move || listing::of(&pods, &devices);
        tokio::select! {
            Err(cause) = self.plugins.clone().run() => Error::io("listen for device plugins")(cause),
            Err(cause) = pod_resources::serve(Path::new(KUBELET_FOLDER), self.plugins.clone(), listing) => {
                Error::io("serve the resources of pods")(cause)
            }
            never = claims::withdraw_slices(node, &self.claims.drivers) => match never {},
        }
    }

    /// Gets what one run of a container has asked for. An error is the text for an event.
    pub async fn acquire(
        &self,
        context: &PodContext,
        pod: &Pod,
        spec: &Container,
        sandbox: &SandboxId,
    ) -> Result<Setup, String> {
        if let Err(cause) = claims::prepare(&context.node, &self.claims, pod).await {
            let message = format!("Failed to prepare dynamic resources: {cause}");
            context.events().warning("FailedPrepareDynamicResources", message);
            return Err(cause);
        }
        let claimed = claims::of_container(&self.claims, pod, spec).flat_map(|(_, devices)| devices);
        let mut all = Setup { cdi_names: claimed.flat_map(|(_, it)| it.cdi_names).collect(), ..Default::default() };
        let is_init = pod.spec.init_containers.iter().any(|init| init.name == spec.name);
        for (resource, limit) in spec.resources.limits.iter().filter(|(_, limit)| !limit.is_zero()) {
            if self.plugins.serves(resource) {
                let request = Request {
                    pod: pod.metadata.uid.clone(),
                    sandbox: sandbox.0.clone(),
                    container: spec.name.clone(),
                    runs_alone: is_init && !is_sidecar(spec),
                    resource: resource.clone(),
                    count: limit.value().try_into().unwrap_or(usize::MAX),
                };
                let Setup { edits, cdi_names } = self.plugins.allocate(&request).await?;
                all.edits.extend(edits);
                all.cdi_names.extend(cdi_names);
            }
        }
        Ok(all)
    }

    /// For a pod whose containers have all ended.
    pub async fn release(&self, pod_uid: &str) -> Result<(), Error> {
        self.plugins.release(pod_uid).await.map_err(Error::Devices)?;
        self.claims.release(pod_uid).await.map_err(Error::Devices)
    }

    /// The pods that hold something.
    pub fn pod_uids(&self) -> Vec<String> {
        [self.plugins.pods(), self.claims.pods()].concat()
    }

    /// Lets admission count on a plugin that is away. After a restart it is a pod too, and may not have begun yet.
    pub fn expect_in(&self, node: &mut Node) {
        let away = self.plugins.amounts().into_iter().filter(|(_, amount)| amount.healthy.is_none());
        node.status.allocatable.extend(away.map(|(resource, amount)| (resource, quantity(amount.capacity))));
    }
}

pub fn show_in(status: &mut NodeStatus, amounts: &BTreeMap<String, Amount>) {
    for (resource, amount) in amounts {
        status.capacity.insert(resource.clone(), quantity(amount.capacity));
        status.allocatable.insert(resource.clone(), quantity(amount.healthy.unwrap_or(0)));
    }
}

fn quantity(count: usize) -> Quantity {
    Quantity::from_units(count.try_into().unwrap_or(i64::MAX))
}
