//! The objects that the server makes and looks after by itself.

mod api_services;
mod definitions;
mod events;
mod fixtures;
mod flow_control;
mod kubernetes_service;
mod system;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use coracle_api::{ApiError, Kind, Time, networking::IPAddress};
use coracle_store::{Delivery, EventKind, Filter, Start};
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;

use self::fixtures::Fixtures;
use crate::{access::defaults, aggregation::availability, allocation, pipeline::Pipeline};

/// Neither a start nor a stop waits longer for the endpoint, whatever admission does.
const START_PATIENCE: Duration = Duration::from_secs(3);
const STOP_PATIENCE: Duration = Duration::from_millis(500);

pub struct Upkeep {
    pipeline: Arc<Pipeline>,
    /// These depend on nothing, so they are written together and share a commit.
    foundation: [Fixtures; 4],
    flow_control: [Fixtures; 2],
    service: Fixtures,
    authentication: Fixtures,
    endpoints: [Fixtures; 2],
}

impl Upkeep {
    /// Makes what must exist before the first request is answered, and clears away what a crash has left.
    pub async fn bootstrap(pipeline: Arc<Pipeline>) -> Result<Self, ApiError> {
        let (address, range) = (pipeline.config.address, pipeline.config.service_range);
        let foundation =
            [system::namespaces(), system::service_range(range), system::priority_classes(), api_services::local()];
        let service = kubernetes_service::service(pipeline.config.service_address(), address.port());
        let endpoints = kubernetes_service::endpoints(allocation::family(address.ip()), reachable(address));
        let authentication = api_services::authentication(&pipeline.keys);
        let flow_control = [flow_control::levels(), flow_control::schemas()];
        let upkeep = Self { pipeline, flow_control, authentication, foundation, service, endpoints };

        let pipeline = &*upkeep.pipeline;
        let (flows, founded, repaired) = tokio::join!(
            ensure_all(&upkeep.flow_control, pipeline),
            ensure_all(&upkeep.foundation, pipeline),
            allocation::repair(pipeline)
        );
        founded?;
        flow_control::apply(pipeline)?;
        // What users have done to these must not keep the server from starting, since only it lets them undo that.
        let (service, roles, authentication, ()) = tokio::join!(
            upkeep.service.ensure(pipeline),
            defaults::reconcile(pipeline),
            upkeep.authentication.ensure(pipeline),
            upkeep.clear_endpoints(START_PATIENCE)
        );
        report(flows.and(repaired).and(service).and(roles).and(authentication));
        Ok(upkeep)
    }

    /// Tells the cluster where this server is. Call it once connections are taken.
    pub async fn publish(&self) {
        self.write_endpoints(&self.endpoints, START_PATIENCE).await;
    }

    pub async fn withdraw(&self) {
        self.clear_endpoints(STOP_PATIENCE).await;
    }

    async fn clear_endpoints(&self, patience: Duration) {
        let empty = kubernetes_service::endpoints(allocation::family(self.pipeline.config.address.ip()), None);
        self.write_endpoints(&empty, patience).await;
    }

    async fn write_endpoints(&self, endpoints: &[Fixtures], patience: Duration) {
        let written = timeout(patience, ensure_all(endpoints, &self.pipeline)).await;
        report(
            written.unwrap_or_else(|_| Err(ApiError::unavailable("the kubernetes endpoint was not written in time"))),
        );
    }

    /// Runs until the store closes.
    pub async fn run(&self) {
        let pipeline = &*self.pipeline;
        let keepers = join_all(self.all().map(|fixtures| fixtures.keep(pipeline)));
        tokio::join!(
            keepers,
            flow_control::follow(pipeline),
            definitions::keep(pipeline),
            availability::keep(pipeline),
            restore_addresses(pipeline),
            events::expire(pipeline, Time::now)
        );
    }

    /// The name of each readiness check, and whether its objects exist.
    pub fn checks(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.all().map(|fixtures| (fixtures.name, fixtures.exist(&self.pipeline)))
    }

    fn all(&self) -> impl Iterator<Item = &Fixtures> {
        self.foundation
            .iter()
            .chain([&self.service, &self.authentication])
            .chain(&self.flow_control)
            .chain(&self.endpoints)
    }
}

async fn ensure_all(all: &[Fixtures], pipeline: &Pipeline) -> Result<(), ApiError> {
    try_join_all(all.iter().map(|fixtures| fixtures.ensure(pipeline))).await.map(drop)
}

fn report(outcome: Result<(), ApiError>) {
    if let Err(error) = outcome {
        tracing::warn!("cannot look after the cluster's own objects: {error}");
    }
}

/// To a pod, loopback is the pod itself.
fn reachable(address: SocketAddr) -> Option<SocketAddr> {
    if address.ip().is_loopback() {
        tracing::warn!("this machine has no network address, so the kubernetes Service gets no endpoint");
        return None;
    }
    Some(address)
}

async fn restore_addresses(pipeline: &Pipeline) {
    let records = &pipeline.catalog.of(IPAddress::RESOURCE).collection;
    while pipeline.store.is_open()
        && let Ok(mut watch) = records.watch(Start::Now, Filter::all())
    {
        while let Ok(Delivery::Events(events)) = watch.next().await {
            for event in events.iter().filter(|event| event.kind == EventKind::Deleted) {
                report(allocation::restore(pipeline, &event.object).await);
            }
        }
    }
}
