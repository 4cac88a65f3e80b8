//! Deletes pods from nodes whose `NoExecute` taints they do not tolerate, or have tolerated for long enough.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::core::{Node, Pod, Taint};
use coracle_api::{ApiError, Time};
use coracle_client::{Key, Selection, WorkQueue, reference_to};
use coracle_rules::{has_ended, tolerates};
use parking_lot::Mutex;

use super::NO_EXECUTE;
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};
use crate::pods::{DISRUPTION_TARGET, PodsByNode, node_of, with_condition};

/// A taint, and when this process first saw it. A toleration runs from then and not from the time in the taint, which
/// may be missing, or lie before an outage of the control plane from which the node has yet to report back.
type Seen = (Taint, Time);
type Tainted = Arc<Mutex<HashMap<String, Vec<Seen>>>>;

pub async fn run(executor: Executor, pods: PodsByNode) {
    let nodes = executor.informers.cache(Selection::all(), |node: &Node| {
        let taints = Vec::from_iter(node.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE).cloned());
        Some(taints).filter(|taints| !taints.is_empty())
    });
    crate::first_entry(&nodes).await;
    let (queue, tainted) = (WorkQueue::default(), Tainted::default());
    let (woken, noted, residents) = (queue.clone(), tainted.clone(), pods.clone());
    nodes.on_change(move |old, new| match (old, new) {
        (Some(old), None) => drop(noted.lock().remove(old.key.name())),
        (_, Some(new)) if old.is_none_or(|old| old.summary != new.summary) => {
            note(noted.lock().entry(new.key.name().into()).or_default(), &new.summary, Time::now());
            residents.on(new.key.name()).iter().for_each(|pod| woken.add(pod.key.clone()));
        }
        _ => {}
    });
    let (woken, known) = (queue.clone(), tainted.clone());
    pods.cache.on_change(move |_, new| {
        if let Some(pod) = new.filter(|pod| known.lock().contains_key(&*node_of(&pod.object))) {
            woken.add(pod.key.clone());
        }
    });
    tokio::join!(nodes.synced(), pods.synced());
    executor.run(Evictions { pods, tainted }, queue).await;
}

/// A taint that replaces another, as `unreachable` does `not-ready`, takes over its time.
fn note(seen: &mut Vec<Seen>, taints: &[Taint], now: Time) {
    let is_kept = |known: &Taint| taints.iter().any(|taint| taint.key == known.key);
    let replaced = seen.iter().filter(|(known, _)| !is_kept(known)).map(|(_, since)| *since).min();
    let since = |taint: &Taint| seen.iter().find(|(known, _)| known.key == taint.key).map(|(_, since)| *since);
    *seen = taints.iter().map(|taint| (taint.clone(), since(taint).or(replaced).unwrap_or(now))).collect();
}

struct Evictions {
    pods: PodsByNode,
    tainted: Tainted,
}

impl Controller for Evictions {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.pods.cache.get(key) else { return Ok(Plan::default()) };
        let taints = self.tainted.lock().get(&*node_of(&entry.object)).cloned().unwrap_or_default();
        Ok(plan(entry.object.decode()?, &taints, Time::now()))
    }
}

fn plan(pod: Pod, taints: &[Seen], now: Time) -> Plan {
    let due = taints.iter().filter_map(|taint| tolerated_until(&pod, taint)).min();
    match due.filter(|_| pod.metadata.deletion_timestamp.is_none()) {
        Some(due) if due <= now => evict(pod, now),
        later => Plan::default().wake_at(later),
    }
}

/// `None` stands for ever.
fn tolerated_until(pod: &Pod, (taint, since): &Seen) -> Option<Time> {
    let seconds =
        pod.spec.tolerations.iter().find(|it| tolerates(it, taint)).map_or(Some(0), |it| it.toleration_seconds)?;
    let scheduled = pod.status.conditions.iter().find(|it| it.r#type == "PodScheduled");
    let arrival = scheduled.and_then(|it| it.last_transition_time).or(pod.metadata.creation_timestamp);
    // Times are rounded down, so one more second makes sure that the whole span has passed.
    let end = arrival.unwrap_or_default().max(*since).plus_seconds(seconds).plus_seconds(1);
    Some(if seconds > 0 { end } else { Time::default() })
}

fn evict(pod: Pod, now: Time) -> Plan {
    let message = format!("Marking for deletion Pod {}/{}", pod.metadata.namespace, pod.metadata.name);
    let (plan, delete) =
        (Plan::about(reference_to(&pod)), Action::delete(&pod).on_success("TaintManagerEviction", message));
    let cause = "Taint manager: deleting due to NoExecute taint";
    let marked = (!has_ended(&pod))
        .then(|| with_condition(pod, DISRUPTION_TARGET, "True", "DeletionByTaintManager", cause, now));
    plan.then(marked.map(Action::update_status)).then([delete])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{NOW, ago, object, outline};

    fn taints(keys: &[&str]) -> Vec<Taint> {
        keys.iter().map(|&key| Taint { key: key.into(), effect: NO_EXECUTE.into(), ..Default::default() }).collect()
    }

    #[test]
    fn a_pod_goes_when_the_first_of_its_tolerations_runs_out() {
        let tolerate =
            |key: &str, seconds: Value| json!({"key": key, "operator": "Exists", "tolerationSeconds": seconds});
        let evicted = "update pods/p/status; delete pods/p";
        let cases = [
            (json!([]), 1000, evicted, None),
            (json!([tolerate("a", json!(null))]), 1000, evicted, None),
            (json!([tolerate("", json!(null))]), 1000, "", None),
            (json!([tolerate("", json!(0))]), 0, evicted, None),
            (json!([tolerate("", json!(99))]), 1000, evicted, None),
            (json!([tolerate("", json!(300))]), 1000, "", Some(201)),
            (json!([tolerate("", json!(99))]), 9, "", Some(91)),
            (json!([tolerate("a", json!(null)), tolerate("b", json!(30))]), 1000, "", Some(11)),
        ];
        let mut seen = Vec::new();
        note(&mut seen, &taints(&["a"]), NOW.plus_seconds(-100));
        note(&mut seen, &taints(&["a", "b"]), NOW.plus_seconds(-20));
        for (tolerations, age, expected, wait) in cases {
            let pod =
                json!({"metadata": {"name": "p", "creationTimestamp": ago(age)}, "spec": {"tolerations": tolerations}});
            let plan = plan(object::<Pod>(pod).decode().unwrap(), &seen, *NOW);
            assert_eq!(
                (&*outline(&plan), plan.wake_at),
                (expected, wait.map(|it| NOW.plus_seconds(it))),
                "{tolerations}"
            );
        }
    }

    #[test]
    fn a_node_that_flaps_between_two_taints_does_not_restart_the_clock() {
        let mut seen = Vec::new();
        note(&mut seen, &taints(&["not-ready"]), *NOW);
        note(&mut seen, &taints(&["unreachable"]), NOW.plus_seconds(200));
        assert_eq!(seen, [(taints(&["unreachable"]).remove(0), *NOW)]);
    }
}
