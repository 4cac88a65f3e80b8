//! From what the machine has left to its conditions, the shortage to act on, and when to look again. No I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use coracle_api::core::{Pod, Taint};
use coracle_rules::tolerates;
use coracle_volumes::Amounts;

use crate::critical::is_critical;
use crate::resource_policy::{ResourcePolicy, Signal, Threshold};

/// The kernel does not report a disk that fills, so the node looks again before that could have happened.
const LOOKS_AGAIN: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// Long enough for the pod's successor to be placed on another node, if there is one.
const AFTER_SOLE_CAUSE: Duration = Duration::from_secs(3);

pub type Supplies = BTreeMap<Signal, Amounts>;

/// What the machine is running out of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressure {
    pub memory: bool,
    pub disk: bool,
    pub pids: bool,
}

/// A threshold that has been crossed for long enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    pub threshold: Threshold,
    pub supply: Amounts,
}

#[derive(Debug)]
pub struct Assessment {
    pub pressure: Pressure,
    /// The most urgent first.
    pub shortages: Vec<Shortage>,
    /// How much more memory can be taken before a threshold is crossed.
    pub memory_headroom: Option<u64>,
    pub look_again_in: Duration,
}

#[derive(Default)]
pub struct Tracker {
    /// By the place of the threshold in the policy.
    crossed_since: BTreeMap<usize, Instant>,
    /// Until when each signal keeps its condition up.
    holds_until: BTreeMap<Signal, Instant>,
}

impl Tracker {
    /// The one pod that caused the shortage is going, so the condition need not outlast it by long.
    pub fn excuse(&mut self, signal: Signal, now: Instant) {
        let shares_its_cause = |other: Signal| other == signal || other.concerns_disk() && signal.concerns_disk();
        for (_, until) in self.holds_until.iter_mut().filter(|(other, _)| shares_its_cause(**other)) {
            *until = (*until).min(now + AFTER_SOLE_CAUSE);
        }
    }

    pub fn assess(&mut self, policy: &ResourcePolicy, supplies: &Supplies, now: Instant) -> Assessment {
        let (mut shortages, mut wait, mut memory_headroom) = (Vec::new(), LOOKS_AGAIN.1, None);
        for (at, &threshold) in policy.thresholds.iter().enumerate() {
            let signal = threshold.signal;
            // Some file systems have no fixed number of inodes.
            let Some(&supply) = supplies.get(&signal).filter(|supply| supply.total > 0) else { continue };
            let level = threshold.level(supply.total);
            if let Some(headroom) = supply.available.checked_sub(level) {
                self.crossed_since.remove(&at);
                if level > 0 {
                    wait = wait.min(Duration::from_secs(headroom / fastest_use_per_second(signal)));
                    memory_headroom =
                        memory_headroom.into_iter().chain((signal == Signal::Memory).then_some(headroom)).min();
                }
                continue;
            }
            wait = Duration::ZERO;
            self.holds_until.insert(signal, now + policy.transition_period.max(Duration::from_nanos(1)));
            if now - *self.crossed_since.entry(at).or_insert(now) >= threshold.grace.unwrap_or_default() {
                shortages.push(Shortage { threshold, supply });
            }
        }
        shortages.sort_by_key(|shortage| (shortage.threshold.signal, shortage.threshold.grace));
        self.holds_until.retain(|_, until| *until > now);
        let lifts_in = self.holds_until.values().map(|until| *until - now);
        let look_again_in = lifts_in.fold(wait, Duration::min).max(LOOKS_AGAIN.0);
        let pressure = Pressure {
            memory: self.holds_until.contains_key(&Signal::Memory),
            disk: self.holds_until.keys().any(|signal| signal.concerns_disk()),
            pids: self.holds_until.contains_key(&Signal::Pids),
        };
        Assessment { pressure, shortages, memory_headroom, look_again_in }
    }
}

fn fastest_use_per_second(signal: Signal) -> u64 {
    match signal {
        // The kernel rings for memory.
        Signal::Memory => 256 << 20,
        Signal::NodeBytes | Signal::ImageBytes => 1 << 30,
        _ => 2000,
    }
}

impl Pressure {
    /// The reason and the message with which a new pod fails, if it would make things worse.
    pub fn refusal(self, pod: &Pod) -> Option<(String, String)> {
        let all = [(self.memory, "MemoryPressure"), (self.disk, "DiskPressure"), (self.pids, "PIDPressure")];
        let conditions = Vec::from_iter(all.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name));
        let bears_memory_pressure = || {
            let key = "node.kubernetes.io/memory-pressure".into();
            let taint = Taint { key, effect: "NoSchedule".into(), ..Taint::default() };
            pod.status.qos_class != "BestEffort" || pod.spec.tolerations.iter().any(|it| tolerates(it, &taint))
        };
        if conditions.is_empty() || is_critical(pod) || conditions == ["MemoryPressure"] && bears_memory_pressure() {
            return None;
        }
        Some(("Evicted".into(), format!("The node had condition: [{}]. ", conditions.join(" "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    fn supplies(signal: Signal, available_mib: u64, total_mib: u64) -> Supplies {
        [(signal, Amounts { total: total_mib << 20, used: 0, available: available_mib << 20 })].into()
    }

    #[test]
    fn the_node_looks_again_sooner_the_less_is_left() {
        for (available, pressed, seconds) in
            [(50_000, false, 30), (11_264, false, 10), (1025, false, 2), (1023, true, 2)]
        {
            let supplies = supplies(Signal::NodeBytes, available, 500_000);
            let found = Tracker::default().assess(&ResourcePolicy::default(), &supplies, Instant::now());
            let found = (found.pressure.disk, !found.shortages.is_empty(), found.look_again_in.as_secs());
            assert_eq!(found, (pressed, pressed, seconds), "{available} MiB");
        }
    }

    #[test]
    fn a_soft_threshold_waits_for_its_grace_period_and_a_condition_outlasts_its_cause() {
        let (mut policy, mut tracker, start) = (ResourcePolicy::default(), Tracker::default(), Instant::now());
        policy.set_threshold("memory.available<500Mi:1m".parse().unwrap());
        for (second, available, pressed, shortages) in [
            (0, 600, false, 0),
            (10, 400, true, 0),
            (20, 600, true, 0),
            (75, 400, true, 0),
            (135, 400, true, 1),
            (140, 50, true, 2),
            (439, 600, true, 0),
            (440, 600, false, 0),
        ] {
            let now = start + Duration::from_secs(second);
            let found = tracker.assess(&policy, &supplies(Signal::Memory, available, 4000), now);
            assert_eq!((found.pressure.memory, found.shortages.len()), (pressed, shortages), "at {second}");
        }
    }

    #[test]
    fn a_file_system_without_inodes_is_not_short_of_them() {
        let found = Tracker::default().assess(&Default::default(), &supplies(Signal::NodeInodes, 0, 0), Instant::now());
        assert_eq!((found.pressure, found.look_again_in), (Pressure::default(), LOOKS_AGAIN.1));
    }

    #[test]
    fn under_pressure_only_some_pods_are_let_in() {
        let (memory, disk) =
            (Pressure { memory: true, ..Default::default() }, Pressure { disk: true, ..Default::default() });
        for (pressure, class, spec, is_refused) in [
            (Pressure::default(), "BestEffort", "", false),
            (memory, "BestEffort", "", true),
            (memory, "BestEffort", "tolerations: [{operator: Exists}]", false),
            (memory, "Burstable", "", false),
            (disk, "Guaranteed", "tolerations: [{operator: Exists}]", true),
            (disk, "BestEffort", "priority: 2000000000", false),
        ] {
            let mut pod = pod(spec);
            pod.status.qos_class = class.into();
            assert_eq!(pressure.refusal(&pod).is_some(), is_refused, "{pressure:?} {class} {spec}");
        }
    }
}
