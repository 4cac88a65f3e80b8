//! Keeps a flood of occurrences from becoming a flood of events.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use coracle_api::core::{Event, EventSource, ObjectReference};
use coracle_api::meta::ObjectMeta;
use coracle_api::{Time, names};
use jiff::Timestamp;

/// An object gets this many events of one type at once, and one more for each `REFILL_SECONDS`.
const BURST: i64 = 25;
const REFILL_SECONDS: i64 = 300;
/// From this many different messages for one reason on, they are combined, until `QUIET_SECONDS` pass without one.
const VARIANTS: u32 = 10;
const QUIET_SECONDS: i64 = 600;
const REMEMBERED: usize = 2048;

pub struct Occurrence {
    pub subject: ObjectReference,
    pub r#type: &'static str,
    pub reason: String,
    pub message: String,
    pub at: Timestamp,
}

/// Occurrences that share one event.
#[derive(Default)]
struct Series {
    serial: i128,
    first: Option<Time>,
    count: i32,
}

#[derive(Default)]
struct Variants {
    count: u32,
    last: Time,
}

pub struct Correlator {
    source: EventSource,
    hasher: RandomState,
    /// For each object and type, the second at which its allowance is whole again.
    allowances: Recent<i64>,
    variants: Recent<Variants>,
    series: Recent<Series>,
    last_serial: i128,
}

impl Correlator {
    pub fn new(source: EventSource) -> Self {
        let (allowances, variants, series) = Default::default();
        Self { source, hasher: RandomState::new(), allowances, variants, series, last_serial: 0 }
    }

    /// The event to write, if any. A count above one means that it replaces the event of the same name.
    pub fn admit(&mut self, mut occurrence: Occurrence) -> Option<Event> {
        let Occurrence { subject, r#type, reason, message, at } = &occurrence;
        let now = Time::from(*at);
        let object = self.hasher.hash_one((&subject.kind, &subject.namespace, &subject.name, &subject.uid, r#type));
        let similar = self.hasher.hash_one((object, reason));
        let mut same = self.hasher.hash_one((similar, &subject.field_path, message));
        if self.series.get(same).count == 0 && self.is_one_variant_too_many(similar, now) {
            occurrence.message.insert_str(0, "(combined from similar events): ");
            same = similar;
        }
        let series = self.series.get(same);
        if series.count == 0 {
            self.last_serial = occurrence.at.as_nanosecond().max(self.last_serial + 1);
            (series.serial, series.first) = (self.last_serial, Some(now));
        }
        series.count = series.count.saturating_add(1);
        take_one(self.allowances.get(object), now).then(|| event(occurrence, series, &self.source))
    }

    fn is_one_variant_too_many(&mut self, similar: u64, now: Time) -> bool {
        let variants = self.variants.get(similar);
        let earlier = if now > variants.last.plus_seconds(QUIET_SECONDS) { 0 } else { variants.count };
        *variants = Variants { count: earlier.saturating_add(1), last: now };
        variants.count >= VARIANTS
    }
}

fn take_one(whole_at: &mut i64, now: Time) -> bool {
    if *whole_at > now.seconds() + (BURST + 1) * REFILL_SECONDS {
        // The clock has been set back.
        *whole_at = 0;
    }
    let afterwards = now.seconds().max(*whole_at) + REFILL_SECONDS;
    let is_allowed = afterwards <= now.seconds() + BURST * REFILL_SECONDS;
    if is_allowed {
        *whole_at = afterwards;
    }
    is_allowed
}

fn event(occurrence: Occurrence, series: &Series, source: &EventSource) -> Event {
    let Occurrence { subject, r#type, reason, message, at } = occurrence;
    let name = Some(format!("{}.{:x}", subject.name, series.serial)).filter(|name| names::is_dns_subdomain(name));
    let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
    let name = name.unwrap_or_else(|| format!("{:x}", series.serial));
    Event {
        metadata: ObjectMeta { name, namespace: namespace.into(), ..Default::default() },
        involved_object: subject,
        r#type: r#type.into(),
        reason,
        message,
        count: series.count,
        first_timestamp: series.first,
        last_timestamp: Some(at.into()),
        source: source.clone(),
        reporting_component: source.component.clone(),
        reporting_instance: source.host.clone(),
        ..Default::default()
    }
}

/// Values by the hash of their subject. It holds at least the `REMEMBERED` last used, and at most twice as many.
#[derive(Default)]
struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V: Default> Recent<V> {
    fn get(&mut self, key: u64) -> &mut V {
        let survivor = self.old.remove(&key);
        if self.young.len() >= REMEMBERED && !self.young.contains_key(&key) {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with(|| survivor.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occur(correlator: &mut Correlator, name: &str, message: &str, second: i64) -> Option<Event> {
        let subject = ObjectReference { name: name.into(), ..Default::default() };
        let at = Timestamp::from_second(1_000_000 + second).unwrap();
        correlator.admit(Occurrence { subject, r#type: "Normal", reason: "Tested".into(), message: message.into(), at })
    }

    fn correlator() -> Correlator {
        Correlator::new(EventSource::default())
    }

    #[test]
    fn a_repeat_raises_the_count_of_the_first_event() {
        let mut correlator = correlator();
        let [first, other, again] =
            [("x", 0), ("y", 0), ("x", 5)].map(|(message, at)| occur(&mut correlator, "a", message, at).unwrap());
        assert_ne!(first.metadata.name, other.metadata.name);
        assert_eq!((&again.metadata, again.count, again.first_timestamp), (&first.metadata, 2, first.first_timestamp));
        assert_eq!(again.last_timestamp, first.last_timestamp.map(|time| time.plus_seconds(5)));
    }

    #[test]
    fn many_similar_events_are_combined_until_a_quiet_spell() {
        let mut correlator = correlator();
        let events: Vec<_> = (1..=12).filter_map(|n| occur(&mut correlator, "a", &n.to_string(), 0)).collect();
        assert_eq!((&*events[8].message, events[8].count), ("9", 1));
        assert_eq!((&*events[11].message, events[11].count), ("(combined from similar events): 12", 3));
        assert_eq!(occur(&mut correlator, "a", "later", QUIET_SECONDS + 1).unwrap().message, "later");
    }

    #[test]
    fn an_object_gets_a_burst_and_then_a_trickle_whose_count_includes_the_rest() {
        let mut correlator = correlator();
        assert_eq!((0..100).filter_map(|_| occur(&mut correlator, "a", "x", 0)).count(), 25);
        assert!(occur(&mut correlator, "b", "x", 0).is_some());
        assert_eq!(occur(&mut correlator, "a", "x", REFILL_SECONDS).unwrap().count, 101);
        assert!(occur(&mut correlator, "a", "x", REFILL_SECONDS).is_none());
    }

    #[test]
    fn events_go_on_when_the_clock_is_set_back() {
        let mut correlator = correlator();
        assert!([0, -900_000].iter().all(|&second| occur(&mut correlator, "a", "m", second).is_some()));
    }

    #[test]
    fn an_event_has_a_valid_name_whatever_its_subject_is_called() {
        for name in ["system:node", &"a".repeat(253)] {
            assert!(names::is_dns_subdomain(&occur(&mut correlator(), name, "x", 0).unwrap().metadata.name));
        }
    }

    #[test]
    fn memory_is_bounded_and_what_is_in_use_is_kept() {
        let mut recent = Recent::<usize>::default();
        for key in 1..=10 * REMEMBERED as u64 {
            *recent.get(0) += 1;
            recent.get(key);
        }
        assert!(recent.young.len() + recent.old.len() <= 2 * REMEMBERED);
        assert_eq!(*recent.get(0), 10 * REMEMBERED);
    }
}
