//! API Priority and Fairness.
//!
//! The first `schema` that matches a request names its `level`. Each level has a part of the server's seats, which
//! `borrowing` adjusts to `demand`, and fair `queues` for the requests that find no seat. Those parts only compute;
//! this file gives them the time and a lock. No timer runs: whoever takes the lock after a period's end adjusts.

mod borrowing;
pub mod defaults;
mod demand;
mod level;
mod meters;
mod queues;
mod schema;
#[cfg(test)]
mod tests;
mod ticket;

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use coracle_api::{
    authentication::UserInfo,
    flowcontrol::{FlowSchema, PriorityLevelConfiguration},
};
use coracle_store::Usage;
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::oneshot, time::Instant};

pub use self::ticket::Ticket;
use self::{defaults::MANDATORY, demand::PERIOD, level::Level, queues::Claim, schema::Schema, ticket::Arrival};
use crate::access::Attributes;

/// Upstream's limits for reads and writes together.
pub const DEFAULT_SEATS: u32 = 600;
const BYTES_PER_SEAT: usize = 100_000;
/// A list is sent in pieces, so beyond this it takes longer but needs no more at once.
const WIDEST_LIST: usize = 10;

pub struct FlowControl {
    seats: u32,
    epoch: Instant,
    /// Keyed at random, so that nobody can choose a name whose hand is that of another's flow.
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In order of precedence. Each has its level.
    schemas: Vec<Arc<Schema>>,
    levels: BTreeMap<String, Level>,
    adjusted: Duration,
}

/// The seats that a list of a collection asks for. A `limit` of zero is none.
pub fn list_width(Usage { objects, bytes }: Usage, limit: usize) -> u32 {
    let bytes = if (1..objects).contains(&limit) { bytes / objects * limit } else { bytes };
    bytes.div_ceil(BYTES_PER_SEAT).clamp(1, WIDEST_LIST) as u32
}

impl FlowControl {
    /// Until it is configured it has only the mandatory schemas and levels.
    pub fn new(seats: u32) -> Self {
        let control = Self { seats, epoch: Instant::now(), hasher: RandomState::new(), state: Mutex::default() };
        control.configure(Vec::new(), Vec::new());
        control
    }

    /// Requests that wait or run keep their places. Schemas whose level does not exist are passed over.
    pub fn configure(&self, mut schemas: Vec<FlowSchema>, mut levels: Vec<PriorityLevelConfiguration>) {
        for name in MANDATORY {
            if !schemas.iter().any(|it| it.metadata.name == name) {
                schemas.extend(defaults::schemas().find(|it| it.metadata.name == name));
            }
            if !levels.iter().any(|it| it.metadata.name == name) {
                levels.extend(defaults::levels().find(|it| it.metadata.name == name));
            }
        }
        schemas.sort_by_cached_key(|it| (it.spec.matching_precedence, it.metadata.name.clone()));
        let all_shares = levels.iter().map(|it| u64::from(level::shares(&it.spec))).sum();
        let uids = BTreeMap::from_iter(levels.iter().map(|it| (&it.metadata.name, &it.metadata.uid)));

        let (mut state, now) = self.current();
        state.levels.values_mut().for_each(|level| level.is_retired = true);
        for PriorityLevelConfiguration { metadata, spec, .. } in &levels {
            let level = state.levels.entry(metadata.name.clone()).or_insert_with(|| Level::new(now));
            level.configure(spec, self.seats, all_shares);
        }
        let meters = BTreeMap::from_iter(state.schemas.iter().map(|it| ((&*it.name, it.level()), &it.meters)));
        let schemas = schemas.into_iter().filter_map(|schema| {
            let level = &schema.spec.priority_level_configuration.name;
            let (uid, meters) = (uids.get(level)?, meters.get(&(&*schema.metadata.name, &**level)).copied().cloned());
            Some(Arc::new(Schema::new(schema, uid, meters.unwrap_or_default())))
        });
        state.schemas = schemas.collect();
        state.share_seats(now);
    }

    /// Classifies a request that would like `width` seats, and seats it or puts it in line.
    pub fn enter(self: &Arc<Self>, user: &UserInfo, request: &Attributes, width: u32) -> Ticket {
        const CONFIGURED: &str = "the catch-all schema is always there, and every schema has its level";
        let (mut state, now) = self.current();
        let schema = state.schemas.iter().find(|schema| schema.matches(user, request));
        let schema =
            schema.or_else(|| state.schemas.iter().find(|it| it.name == "catch-all")).expect(CONFIGURED).clone();
        let level = state.levels.get_mut(schema.level()).expect(CONFIGURED);
        let seats = level.width(width);
        let arrival = level.queues.try_start(seats).map(Arrival::Started).unwrap_or_else(|| {
            let ((waker, turn), flow) = (oneshot::channel(), self.hasher.hash_one(schema.flow(user, request)));
            level.queues.enqueue(flow, seats, waker).map_or_else(Arrival::Refused, |claim| Arrival::Queued(claim, turn))
        });
        level.settle(now);
        drop(state);
        schema.meters.widths.observe(seats.into());
        Ticket::new(self.clone(), schema, arrival, now)
    }

    /// Returns the time that has passed `since`.
    fn leave(&self, level: &str, claim: Claim, since: Duration) -> Duration {
        let (mut state, now) = self.current();
        if let Some(level) = state.levels.get_mut(level) {
            level.queues.leave(claim, now - since);
            level.settle(now);
        }
        now - since
    }

    fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// The state, with any adjustment made that is due, and the time.
    fn current(&self) -> (MutexGuard<'_, State>, Duration) {
        let (mut state, now) = (self.state.lock(), self.now());
        if now >= state.adjusted + PERIOD {
            state.adjusted = now;
            state.levels.values_mut().for_each(|level| level.demand.close(now));
            state.share_seats(now);
        }
        (state, now)
    }
}

impl State {
    fn share_seats(&mut self, now: Duration) {
        self.levels.retain(|_, level| !level.is_retired || level.queues.demand() > 0);
        let levels = Vec::from_iter(self.levels.values_mut().filter(|level| !level.is_retired));
        let limits = borrowing::share(&Vec::from_iter(levels.iter().map(|level| level.bid())));
        for (level, limit) in levels.into_iter().zip(limits) {
            level.queues.limit = limit;
            level.settle(now);
        }
    }
}
