//! The seats and the fair queues of one priority level. It has no clock: it is told how long each request took.
//!
//! A flow is dealt a hand of queues by its hash and joins the shortest, so a flow that fills its own hand leaves
//! nearly every other flow a queue that is free. Each queue is charged for the seat-seconds that its requests use, and
//! the one that has been charged least goes next.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

/// What a request is charged when it starts. The difference is settled when it ends.
const ESTIMATED_SECONDS: f64 = 0.003;
/// Wide requests leave one seat in so many free, so that a GET never has to wait for a list to end.
const RESERVE_DIVISOR: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub queues: u32,
    pub hand_size: u32,
    pub length_limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum WhenFull {
    /// The level has no limit.
    Proceed,
    Reject,
    Queue(Shape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    ConcurrencyLimit,
    QueueFull,
}

/// A request that waits or runs. It must be handed back to [`FairQueues::leave`].
#[derive(Debug)]
pub struct Claim {
    seats: u32,
    /// Its queue and its number, unless it started at once.
    place: Option<(u32, u64)>,
}

/// `W` is what wakes a waiting request.
pub struct FairQueues<W> {
    pub limit: u32,
    pub when_full: WhenFull,
    running: Running,
    waiting_seats: u32,
    /// Only those with a request that waits or runs.
    queues: BTreeMap<u32, Queue<W>>,
    /// What a queue would have been charged had it always had a request. One that was empty resumes from here.
    fair_charge: f64,
    arrivals: u64,
}

/// The seats in use by requests of one seat, and by those of more.
#[derive(Default)]
struct Running {
    narrow: u32,
    wide: u32,
}

struct Queue<W> {
    waiting: VecDeque<Waiting<W>>,
    running: usize,
    /// Of its requests that wait or run.
    seats: u32,
    charge: f64,
}

struct Waiting<W> {
    number: u64,
    seats: u32,
    waker: W,
}

impl Running {
    fn of(&mut self, seats: u32) -> &mut u32 {
        if seats == 1 { &mut self.narrow } else { &mut self.wide }
    }
}

impl Claim {
    pub fn seats(&self) -> u32 {
        self.seats
    }
}

impl<W> FairQueues<W> {
    pub fn new(limit: u32, when_full: WhenFull) -> Self {
        let (running, queues) = (Running::default(), BTreeMap::new());
        Self { limit, when_full, running, waiting_seats: 0, queues, fair_charge: 0.0, arrivals: 0 }
    }

    /// The seats of the requests that run or wait.
    pub fn demand(&self) -> u32 {
        self.running.narrow + self.running.wide + self.waiting_seats
    }

    /// Starts a request if there is room and nobody waits.
    pub fn try_start(&mut self, seats: u32) -> Option<Claim> {
        if !self.fits(seats) || (self.waiting_seats > 0 && !matches!(self.when_full, WhenFull::Proceed)) {
            return None;
        }
        *self.running.of(seats) += seats;
        Some(Claim { seats, place: None })
    }

    /// Puts a request of the flow with this hash in line. [`Self::start_next`] gives `waker` back at its turn.
    pub fn enqueue(&mut self, flow: u64, seats: u32, waker: W) -> Result<Claim, Refusal> {
        let WhenFull::Queue(shape) = self.when_full else { return Err(Refusal::ConcurrencyLimit) };
        let load = |index: &u32| {
            self.queues.get(index).map_or((false, 0), |queue| (queue.waiting.len() >= shape.length_limit, queue.seats))
        };
        let index = deal(flow, shape).into_iter().min_by_key(load).filter(|index| !load(index).0);
        let index = index.ok_or(Refusal::QueueFull)?;
        let empty = || Queue { waiting: VecDeque::new(), running: 0, seats: 0, charge: 0.0 };
        let queue = self.queues.entry(index).or_insert_with(empty);
        if queue.waiting.is_empty() {
            queue.charge = queue.charge.max(self.fair_charge);
        }
        self.arrivals += 1;
        queue.waiting.push_back(Waiting { number: self.arrivals, seats, waker });
        queue.seats += seats;
        self.waiting_seats += seats;
        Ok(Claim { seats, place: Some((index, self.arrivals)) })
    }

    /// Starts the request whose turn it is, if there is room. After any change, call it until it gives `None`.
    pub fn start_next(&mut self) -> Option<W> {
        let (mut index, seats) = self.first_in_line(|_| true)?;
        if !self.fits(seats) {
            // Narrow requests may pass a wide one only into the reserve, or it would never find room.
            if self.running.narrow >= self.reserve() || !self.fits(1) {
                return None;
            }
            (index, _) = self.first_in_line(|seats| seats == 1)?;
        }
        let queue = self.queues.get_mut(&index)?;
        let Waiting { seats, waker, .. } = queue.waiting.pop_front()?;
        queue.running += 1;
        queue.charge += f64::from(seats) * ESTIMATED_SECONDS;
        self.waiting_seats -= seats;
        *self.running.of(seats) += seats;
        Some(waker)
    }

    /// Takes a request out of line, or frees the seats on which it ran for `took`.
    pub fn leave(&mut self, Claim { seats, place }: Claim, took: Duration) {
        let sharers = self.queues.len() as f64;
        let queue = place.and_then(|(index, number)| Some((index, number, self.queues.get_mut(&index)?)));
        let Some((index, number, queue)) = queue else {
            *self.running.of(seats) -= seats;
            return;
        };
        queue.seats -= seats;
        if let Ok(position) = queue.waiting.binary_search_by_key(&number, |waiting| waiting.number) {
            queue.waiting.remove(position);
            self.waiting_seats -= seats;
        } else {
            queue.running -= 1;
            queue.charge += f64::from(seats) * (took.as_secs_f64() - ESTIMATED_SECONDS);
            self.fair_charge += f64::from(seats) * took.as_secs_f64() / sharers;
            *self.running.of(seats) -= seats;
        }
        if queue.running == 0 && queue.waiting.is_empty() {
            self.queues.remove(&index);
        }
        if self.queues.is_empty() {
            self.fair_charge = 0.0;
        }
    }

    fn reserve(&self) -> u32 {
        self.limit.div_ceil(RESERVE_DIVISOR)
    }

    /// A level with too few seats for a request still runs it, alone among its kind.
    fn fits(&self, seats: u32) -> bool {
        let Running { narrow, wide } = self.running;
        let has_room = narrow + wide + seats <= self.limit;
        match self.when_full {
            WhenFull::Proceed => true,
            _ if seats == 1 => has_room || narrow + wide == 0,
            _ => (has_room && wide + seats + self.reserve() <= self.limit) || (wide == 0 && narrow <= self.reserve()),
        }
    }

    /// Of the queues whose first request has a wanted width, the least charged, and that width.
    fn first_in_line(&self, is_wanted: impl Fn(u32) -> bool) -> Option<(u32, u32)> {
        let heads =
            self.queues.iter().filter_map(|(index, queue)| Some((*index, queue.charge, queue.waiting.front()?)));
        let first = heads
            .filter(|(_, _, head)| is_wanted(head.seats))
            .min_by(|(_, left, older), (_, right, newer)| left.total_cmp(right).then(older.number.cmp(&newer.number)));
        first.map(|(index, _, head)| (index, head.seats))
    }
}

/// Distinct queues for a flow. Validation keeps the number of possible hands within the bits of a hash.
fn deal(mut flow: u64, shape: Shape) -> Vec<u32> {
    let mut hand = Vec::new();
    for left in (1..=u64::from(shape.queues)).rev().take(shape.hand_size as usize) {
        // The card is counted among those not dealt yet, so it skips the dealt ones at or below it.
        let mut card = (flow % left) as u32;
        flow /= left;
        let mut position = 0;
        while hand.get(position).is_some_and(|dealt| *dealt <= card) {
            card += 1;
            position += 1;
        }
        hand.insert(position, card);
    }
    hand
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const SHAPE: Shape = Shape { queues: 8, hand_size: 1, length_limit: 50 };
    const MILLISECOND: Duration = Duration::from_millis(1);

    /// Clients that ask again as soon as they are answered. Each has a flow, a width and a duration in milliseconds.
    /// Returns the seat-milliseconds that each flow got in ten seconds, and its longest wait.
    fn compete(limit: u32, clients: &[(u64, u32, u32)]) -> BTreeMap<u64, (u32, u32)> {
        let mut level = FairQueues::new(limit, WhenFull::Queue(SHAPE));
        let (mut claims, mut ends, mut results) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::<_, (u32, u32)>::new());
        for (client, &(flow, seats, _)) in clients.iter().enumerate() {
            claims.insert(client, level.enqueue(flow, seats, (client, 0)).unwrap());
        }
        let mut now = 0;
        while now < 10_000 {
            while let Some((client, since)) = level.start_next() {
                let (flow, seats, lasts) = clients[client];
                let (used, waited) = results.entry(flow).or_default();
                (*used, *waited) = (*used + seats * lasts, (now - since).max(*waited));
                ends.insert((now + lasts, client));
            }
            let client;
            (now, client) = ends.pop_first().unwrap();
            let (flow, seats, lasts) = clients[client];
            level.leave(claims.remove(&client).unwrap(), lasts * MILLISECOND);
            claims.insert(client, level.enqueue(flow, seats, (client, now)).unwrap());
        }
        results
    }

    #[test]
    fn flows_get_equal_seat_time_however_many_and_long_their_requests() {
        let results = compete(4, &[[(0, 1, 50); 40].as_slice(), &[(1, 1, 5); 6]].concat());
        assert!(results[&0].0.abs_diff(results[&1].0) < 1000, "{results:?}");
    }

    #[test]
    fn a_narrow_request_does_not_wait_for_wide_ones() {
        let results = compete(48, &[[(0, 8, 500); 40].as_slice(), &[(1, 1, 1)]].concat());
        assert_eq!(results[&1].1, 0);
    }

    #[test]
    fn narrow_requests_do_not_starve_a_wide_one() {
        let results = compete(16, &[[(0, 1, 7); 40].as_slice(), &[(1, 1, 3); 40], &[(2, 8, 10)]].concat());
        assert!(results[&2].1 < 50 && results[&2].0 > 30_000, "{results:?}");
    }

    #[test]
    fn queues_that_keep_emptying_do_not_starve_a_full_one() {
        let results = compete(1, &[[(0, 1, 10); 20].as_slice(), &[(1, 1, 10), (2, 1, 10), (3, 1, 10)]].concat());
        assert!(results.values().all(|(used, _)| *used > 1500), "{results:?}");
    }

    #[test]
    fn a_flow_is_refused_only_when_its_whole_hand_is_full() {
        let mut level = FairQueues::new(1, WhenFull::Queue(Shape { queues: 8, hand_size: 2, length_limit: 3 }));
        assert_eq!((0..10).filter(|_| level.enqueue(0, 1, ()).is_ok()).count(), 6);
        assert_eq!(level.enqueue(0, 1, ()).unwrap_err(), Refusal::QueueFull);
        assert!(level.enqueue(7, 1, ()).is_ok());
    }

    #[test]
    fn a_level_without_queues_refuses_and_one_without_seats_runs_one_request() {
        let mut level = FairQueues::new(0, WhenFull::Reject);
        assert!(level.try_start(1).is_some() && level.try_start(1).is_none());
        assert_eq!(level.enqueue(0, 1, ()).unwrap_err(), Refusal::ConcurrencyLimit);
    }

    #[test]
    fn every_hand_is_dealt_equally_often() {
        let mut counts = BTreeMap::<_, u32>::new();
        for flow in 0..6 * 5 * 4 {
            *counts.entry(deal(flow, Shape { queues: 6, hand_size: 3, ..SHAPE })).or_default() += 1;
        }
        assert_eq!(counts.len(), 20);
        assert!(
            counts.iter().all(|(hand, count)| *count == 6 && hand[0] < hand[1] && hand[1] < hand[2] && hand[2] < 6)
        );
    }

    #[test]
    fn random_histories_keep_the_limit_and_leak_no_seat() {
        for seed in 0..50 {
            let mut random = StdRng::seed_from_u64(seed);
            let (mut level, mut claims) = (FairQueues::new(16, WhenFull::Queue(SHAPE)), Vec::new());
            for _ in 0..300 {
                if claims.is_empty() || random.random_bool(0.55) {
                    let seats = [1, 1, 2, 8][random.random_range(0..4)];
                    claims.extend(level.try_start(seats).or_else(|| level.enqueue(random.random(), seats, ()).ok()));
                } else {
                    level.leave(claims.swap_remove(random.random_range(0..claims.len())), MILLISECOND);
                }
                while level.start_next().is_some() {}
                let running = level.running.narrow + level.running.wide;
                assert!(running <= 16 && (running > 0 || claims.is_empty()), "seed {seed}");
                assert_eq!(level.demand(), claims.iter().map(Claim::seats).sum::<u32>(), "seed {seed}");
            }
            claims.into_iter().for_each(|claim| level.leave(claim, MILLISECOND));
            assert!(level.demand() == 0 && level.queues.is_empty(), "seed {seed}");
        }
    }
}
