//! Gives nodes that are down the taints that evict their pods, one node at a time in each zone.
//!
//! The more of a zone looks dead, the likelier it is that the fault lies in the network, and the slower this goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::core::{Node, Taint};
use coracle_api::{ApiError, DecodeError, Time};
use coracle_client::{Cache, Entry, Index, Selection, WorkQueue};
use parking_lot::Mutex;

use super::{NO_EXECUTE, NOT_READY, UNREACHABLE, ready_condition};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

const USUAL_INTERVAL_SECONDS: i64 = 10;
/// In a large zone that is mostly down. In a small one, evictions then stop.
const CAUTIOUS_INTERVAL_SECONDS: i64 = 100;
const LARGEST_SMALL_ZONE: usize = 50;
const MOSTLY_PERCENT: usize = 55;
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";

/// A region, and a zone in it.
type Zone = [String; 2];
type LastTainted = BTreeMap<Zone, Time>;

#[derive(PartialEq)]
struct Health {
    zone: Zone,
    is_ready: bool,
    /// Whether it has a say in the state of its zone.
    counts: bool,
    /// The key of the taint that its `Ready` condition calls for.
    deserved: Option<&'static str>,
    taints: Vec<Taint>,
}

impl Health {
    fn of(node: &Node) -> Self {
        let (labels, status) = (&node.metadata.labels, ready_condition(node).map(|it| it.status.as_str()));
        let place = |level| {
            let keys =
                ["topology.kubernetes.io", "failure-domain.beta.kubernetes.io"].map(|it| format!("{it}/{level}"));
            keys.iter().find_map(|key| labels.get(key)).cloned().unwrap_or_default()
        };
        Self {
            zone: ["region", "zone"].map(place),
            is_ready: status == Some("True"),
            counts: !labels.contains_key(EXCLUDED),
            deserved: match status {
                Some("False") => Some(NOT_READY),
                Some("Unknown") => Some(UNREACHABLE),
                _ => None,
            },
            taints: node.spec.taints.iter().filter(|taint| is_ours(taint)).cloned().collect(),
        }
    }

    fn last_tainted(&self) -> Option<Time> {
        self.taints.iter().filter_map(|taint| taint.time_added).max()
    }
}

fn is_ours(taint: &Taint) -> bool {
    taint.effect == NO_EXECUTE && [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

pub async fn run(executor: Executor) {
    let nodes = executor.informers.cache(Selection::all(), |node| Some(Health::of(node)));
    let troubled =
        nodes.index(|node| (node.summary.deserved.is_some() || !node.summary.taints.is_empty()).then_some(()));
    let (queue, last_tainted) = (WorkQueue::default(), Arc::<Mutex<LastTainted>>::default());
    let (woken, noted) = (queue.clone(), last_tainted.clone());
    nodes.on_change(move |old, new| {
        if old.map(|node| &node.summary) != new.map(|node| &node.summary) {
            new.into_iter().for_each(|node| note(&mut noted.lock(), &node.summary, Time::now()));
            woken.add(());
        }
    });
    nodes.synced().await;
    executor.run(Zones { nodes, troubled, last_tainted }, queue).await;
}

/// The time is remembered, so that the limit holds even if the node recovers or is deleted.
fn note(last_tainted: &mut LastTainted, node: &Health, now: Time) {
    if let Some(time) = node.last_tainted().filter(|&time| time <= now) {
        let last = last_tainted.entry(node.zone.clone()).or_default();
        *last = time.max(*last);
    }
    last_tainted.retain(|_, last| (*last..=last.plus_seconds(CAUTIOUS_INTERVAL_SECONDS)).contains(&now));
}

struct Zones {
    nodes: Cache<Health>,
    troubled: Index<Health, ()>,
    last_tainted: Arc<Mutex<LastTainted>>,
}

impl Controller for Zones {
    type Key = ();

    async fn plan(&self, (): &()) -> Result<Plan, ApiError> {
        if self.troubled.count(&()) == 0 {
            return Ok(Plan::default());
        }
        let (nodes, last_tainted) = (self.nodes.list(), self.last_tainted.lock().clone());
        Ok(plan(&nodes, &last_tainted, Time::now())?)
    }
}

fn plan(nodes: &[Arc<Entry<Health>>], last_tainted: &LastTainted, now: Time) -> Result<Plan, DecodeError> {
    let mut zones = BTreeMap::<&Zone, Vec<&Entry<Health>>>::new();
    nodes.iter().for_each(|node| zones.entry(&node.summary.zone).or_default().push(node));
    let counting = || nodes.iter().filter(|node| node.summary.counts);
    // Pods would have nowhere to go, and it is probably the control plane that is cut off.
    let all_look_dead = counting().next().is_some() && counting().all(|node| !node.summary.is_ready);

    let (mut plan, mut changes) = (Plan::default(), Vec::new());
    for (zone, members) in zones {
        let interval = interval(&members);
        let mut next_turn = interval.map(|it| last_tainted.get(zone).map_or(now, |last| last.plus_seconds(it)));
        for node in members {
            let wanted = node.summary.deserved.filter(|_| !all_look_dead);
            if node.summary.taints.iter().map(|taint| taint.key.as_str()).eq(wanted) {
                continue;
            }
            // Only a first taint waits its turn: changing or lifting one evicts nothing more.
            if node.summary.taints.is_empty() {
                if next_turn.is_none_or(|turn| turn > now) {
                    plan = plan.wake_at(next_turn);
                    continue;
                }
                next_turn = interval.map(|it| now.plus_seconds(it));
            }
            changes.push(retaint(node, wanted, now)?);
        }
    }
    Ok(plan.then(changes))
}

/// The seconds between two nodes of the zone, or `None` if no node is to be tainted.
fn interval(zone: &[&Entry<Health>]) -> Option<i64> {
    let counting = || zone.iter().filter(|node| node.summary.counts);
    let (size, down) = (counting().count(), counting().filter(|node| !node.summary.is_ready).count());
    // A zone that is wholly down while others are up has really failed.
    if down <= 2 || down == size || down * 100 < size * MOSTLY_PERCENT {
        Some(USUAL_INTERVAL_SECONDS)
    } else {
        (size > LARGEST_SMALL_ZONE).then_some(CAUTIOUS_INTERVAL_SECONDS)
    }
}

fn retaint(entry: &Entry<Health>, key: Option<&str>, now: Time) -> Result<Action, DecodeError> {
    let mut node: Node = entry.object.decode()?;
    let time_added = entry.summary.last_tainted().or(Some(now));
    node.spec.taints.retain(|taint| !is_ours(taint));
    node.spec.taints.extend(key.map(|key| Taint {
        key: key.into(),
        effect: NO_EXECUTE.into(),
        value: String::new(),
        time_added,
    }));
    Ok(Action::update(node))
}

#[cfg(test)]
mod tests {
    use coracle_api::Object;
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, World, entry};

    /// Each zone is a number of nodes that are down and one of nodes that are up.
    fn cluster(zones: &[(usize, usize)]) -> World {
        let mut world = World::default();
        for (zone, &(down, up)) in zones.iter().enumerate() {
            for number in 0..down + up {
                let (name, labels) =
                    (format!("{zone}-{number}"), json!({"topology.kubernetes.io/zone": zone.to_string()}));
                world.add::<Node>(json!({"metadata": {"name": name, "labels": labels}}));
                report(&mut world, &name, if number < down { "Unknown" } else { "True" });
            }
        }
        world
    }

    fn report(world: &mut World, node: &str, ready: &str) {
        world.patch::<Node>(node, json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}));
    }

    fn next(world: &World, now: Time) -> Plan {
        let nodes = Vec::from_iter(world.all::<Node>().iter().map(|node| entry(&Object::new(node), Health::of(node))));
        let mut last_tainted = LastTainted::new();
        nodes.iter().for_each(|node| note(&mut last_tainted, &node.summary, now));
        plan(&nodes, &last_tainted, now).unwrap()
    }

    fn taints(world: &World) -> Vec<Taint> {
        world.all::<Node>().into_iter().flat_map(|node| node.spec.taints).collect()
    }

    /// The seconds at which the first four nodes are tainted.
    fn timeline(world: &mut World) -> Vec<i64> {
        let mut now = Some(*NOW);
        while let Some(time) = now.filter(|_| taints(world).len() < 4) {
            world.settle(|world| next(world, time));
            now = next(world, time).wake_at;
        }
        taints(world).iter().map(|taint| taint.time_added.unwrap().seconds() - NOW.seconds()).collect()
    }

    #[test]
    fn the_rate_depends_on_how_much_of_a_zone_is_down() {
        type Case = (&'static [(usize, usize)], &'static [i64]);
        let cases: [Case; 8] = [
            (&[(0, 3)], &[]),
            (&[(2, 1)], &[0, 10]),
            (&[(3, 3)], &[0, 10, 20]),
            (&[(2, 1), (2, 1)], &[0, 10, 0, 10]),
            (&[(3, 2)], &[]),
            (&[(30, 21)], &[0, 100, 200, 300]),
            (&[(3, 0), (0, 1)], &[0, 10, 20]),
            (&[(1, 0), (2, 0)], &[]),
        ];
        for (zones, expected) in cases {
            assert_eq!(timeline(&mut cluster(zones)), expected, "{zones:?}");
        }
    }

    #[test]
    fn a_taint_follows_the_condition_at_once_and_all_go_when_every_node_looks_dead() {
        let mut world = cluster(&[(2, 1)]);
        timeline(&mut world);
        let cases: [(&str, &str, &[&str]); 3] =
            [("0-0", "False", &[NOT_READY, UNREACHABLE]), ("0-2", "False", &[]), ("0-0", "True", &[UNREACHABLE])];
        for (node, ready, expected) in cases {
            report(&mut world, node, ready);
            world.settle(|world| next(world, NOW.plus_seconds(11)));
            assert_eq!(Vec::from_iter(taints(&world).into_iter().map(|taint| taint.key)), expected);
        }
    }
}
