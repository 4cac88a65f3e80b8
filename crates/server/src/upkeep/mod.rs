//! The objects that the server makes and looks after by itself.

mod api_services;
mod definitions;
mod events;
mod fixtures;
mod flow_control;
mod kubernetes_service;
mod roster;
mod system;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use coracle_api::{ApiError, Kind, Time, networking::IPAddress};
use coracle_client::restarting;
use coracle_store::{Delivery, EventKind, Filter, Start};
use futures_util::future::{join_all, try_join_all};
use tokio::time::timeout;

use self::{fixtures::Fixtures, roster::Roster};
use crate::{access::defaults, aggregation::availability, allocation, pipeline::Pipeline};

/// Neither a start nor a stop waits longer for the endpoint, whatever admission does.
const START_PATIENCE: Duration = Duration::from_secs(3);
const STOP_PATIENCE: Duration = Duration::from_millis(500);
/// For a step of the start, which fails whenever another server makes one of its objects first.
const ATTEMPTS: usize = 20;

pub struct Upkeep {
    pipeline: Arc<Pipeline>,
    /// These depend on nothing, so they are written together and share a commit.
    foundation: [Fixtures; 4],
    flow_control: [Fixtures; 2],
    service: Fixtures,
    authentication: Fixtures,
    /// With this server alone.
    endpoints: [Fixtures; 2],
    /// Only on a shared store, where it says what the endpoints are.
    roster: Option<Roster>,
}

impl Upkeep {
    /// Makes what must exist before the first request is answered, and clears away what a crash has left.
    pub async fn bootstrap(pipeline: Arc<Pipeline>) -> Result<Self, ApiError> {
        let (address, ranges) = (pipeline.config.address, &pipeline.config.service_ranges);
        system::check_service_ranges(pipeline.catalog.get("", system::DEFAULT_RANGE)?, ranges)?;
        let foundation =
            [system::namespaces(), system::service_range(ranges), system::priority_classes(), api_services::local()];
        let (is_shared, own) = (pipeline.store.is_shared(), reachable(address));
        let service = kubernetes_service::service(pipeline.config.service_address(), address.port(), is_shared);
        let endpoints = endpoints_of(&pipeline, own.as_slice());
        let roster = is_shared.then(|| Roster::new(&pipeline.store, own));
        let authentication = api_services::authentication(&pipeline.keys);
        let flow_control = [flow_control::levels(), flow_control::schemas()];
        let upkeep = Self { pipeline, flow_control, authentication, foundation, service, endpoints, roster };

        let pipeline = &*upkeep.pipeline;
        let (flows, founded, repaired) = tokio::join!(
            despite_rivals(|| ensure_all(&upkeep.flow_control, pipeline)),
            despite_rivals(|| ensure_all(&upkeep.foundation, pipeline)),
            allocation::repair(pipeline)
        );
        founded?;
        flow_control::apply(pipeline)?;
        // What users have done to these must not keep the server from starting, since only it lets them undo that.
        let (service, roles, authentication, ()) = tokio::join!(
            upkeep.service.ensure(pipeline),
            despite_rivals(|| defaults::reconcile(pipeline)),
            despite_rivals(|| upkeep.authentication.ensure(pipeline)),
            upkeep.announce(false, START_PATIENCE)
        );
        report(flows.and(repaired).and(service).and(roles).and(authentication));
        Ok(upkeep)
    }

    /// Tells the cluster where this server is. Call it once connections are taken.
    pub async fn publish(&self) {
        self.announce(true, START_PATIENCE).await;
    }

    pub async fn withdraw(&self) {
        self.announce(false, STOP_PATIENCE).await;
    }

    async fn announce(&self, is_serving: bool, patience: Duration) {
        let pipeline = &*self.pipeline;
        let write = || async move {
            let servers = match &self.roster {
                None if is_serving => return ensure_all(&self.endpoints, pipeline).await,
                None => Vec::new(),
                Some(roster) => {
                    roster.mark(is_serving).await.map(|()| roster.servers().0).map_err(ApiError::unavailable)?
                }
            };
            ensure_all(&endpoints_of(pipeline, &servers), pipeline).await
        };
        let written = timeout(patience, despite_rivals(write)).await;
        report(
            written.unwrap_or_else(|_| Err(ApiError::unavailable("the kubernetes endpoint was not written in time"))),
        );
    }

    /// Runs until the store closes.
    pub async fn run(&self) {
        let pipeline = &*self.pipeline;
        let keepers = || join_all(self.constant().map(|fixtures| fixtures.keep(pipeline)));
        tokio::join!(
            restarting("the keeper of built-in objects", keepers),
            restarting("the keeper of the server's endpoint", || self.keep_endpoints()),
            restarting("the reader of flow schemas", || flow_control::follow(pipeline)),
            restarting("the keeper of definitions", || definitions::keep(pipeline)),
            restarting("the check of aggregated servers", || availability::keep(pipeline)),
            restarting("the keeper of addresses", || restore_addresses(pipeline)),
            restarting("the expiry of events", || events::expire(pipeline, Time::now))
        );
    }

    async fn keep_endpoints(&self) {
        let pipeline = &*self.pipeline;
        let Some(roster) = &self.roster else { return keep_all(&self.endpoints, pipeline).await };
        let follow = async {
            while pipeline.store.is_open() {
                let (servers, revision) = roster.servers();
                let endpoints = endpoints_of(pipeline, &servers);
                tokio::select! {
                    () = roster.changed(revision) => {}
                    () = keep_all(&endpoints, pipeline) => {}
                }
            }
        };
        tokio::join!(follow, roster.beat(), allocation::keep_repairing(pipeline));
    }

    /// The name of each readiness check, and whether its objects exist.
    pub fn checks(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.constant().chain(&self.endpoints).map(|fixtures| (fixtures.name, fixtures.exist(&self.pipeline)))
    }

    fn constant(&self) -> impl Iterator<Item = &Fixtures> {
        self.foundation.iter().chain([&self.service, &self.authentication]).chain(&self.flow_control)
    }
}

fn endpoints_of(pipeline: &Pipeline, servers: &[SocketAddr]) -> [Fixtures; 2] {
    kubernetes_service::endpoints(allocation::family(pipeline.config.address.ip()), servers)
}

async fn keep_all(all: &[Fixtures], pipeline: &Pipeline) {
    join_all(all.iter().map(|fixtures| fixtures.keep(pipeline))).await;
}

async fn despite_rivals<F: Future<Output = Result<(), ApiError>>>(step: impl Fn() -> F) -> Result<(), ApiError> {
    let mut attempts = 1;
    loop {
        match step().await {
            Err(error) if attempts < ATTEMPTS && (error.is_already_exists() || error.is_conflict()) => attempts += 1,
            outcome => return outcome,
        }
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
                report(despite_rivals(|| allocation::restore(pipeline, &event.object)).await);
            }
        }
    }
}
