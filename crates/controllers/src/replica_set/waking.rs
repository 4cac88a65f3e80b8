//! When a set is planned again.
//!
//! A plan looks at every pod of the set, and a new status is two writes with the Deployment's. So while many pods are
//! starting, those that become ready are counted in batches. The last one is counted at once.

use std::time::Duration;

use coracle_api::Object;
use coracle_api::selector::Selector;
use coracle_api::table::Resource;
use coracle_client::{Cache, Key, WorkQueue};

use crate::ownership::{Members, controller_key};
use crate::pods::PodState;

const LULL_FOR_EACH_POD: Duration = Duration::from_millis(20);
const LONGEST_LULL: Duration = Duration::from_secs(1);

pub fn queue(resource: &'static Resource, sets: &Cache<Selector>, pods: &Members<PodState>) -> WorkQueue<Key> {
    let queue = WorkQueue::default();
    let starting = pods.cache.index(move |pod| {
        (pod.summary.is_active() && !pod.summary.ready).then(|| controller_key(&pod.object, resource)).flatten()
    });
    let (woken, delayed) = (queue.clone(), queue.clone());
    let after_lull = move |set: Key| {
        let wait = lull(starting.count(&set));
        if wait.is_zero() { delayed.add(set) } else { delayed.add_after(set, wait) }
    };
    let note_status = after_lull.clone();
    sets.on_change(move |old, new| match old.zip(new) {
        Some((old, new)) if asks_the_same(&old.object, &new.object) => note_status(new.key.clone()),
        _ => old.or(new).into_iter().for_each(|set| woken.add(set.key.clone())),
    });
    pods.wake_on_changes(&queue, resource, sets, |old, new| old != new && !became_ready(old, new));
    pods.cache.on_change(move |old, new| {
        let readied = old.zip(new).filter(|(old, new)| became_ready(&old.summary, &new.summary));
        readied.and_then(|(_, pod)| controller_key(&pod.object, resource)).into_iter().for_each(&after_lull);
    });
    queue
}

fn lull(starting: usize) -> Duration {
    LULL_FOR_EACH_POD.saturating_mul(starting.try_into().unwrap_or(u32::MAX)).min(LONGEST_LULL)
}

fn asks_the_same(old: &Object, new: &Object) -> bool {
    let wish = |set: &Object| (set.meta().generation(), set.meta().deletion_timestamp());
    wish(old) == wish(new)
}

fn became_ready(old: &PodState, new: &PodState) -> bool {
    old.is_active() && new.is_active() && !old.ready && new.ready
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gain_in_readiness_waits_and_only_while_other_pods_are_starting() {
        assert_eq!([0, 1, 10, usize::MAX].map(|starting| lull(starting).as_millis()), [0, 20, 200, 1000]);
        let starting = PodState { finished: false, terminating: false, ready: false, ready_since: None };
        let ready = PodState { ready: true, ..starting };
        let leaving = PodState { terminating: true, ..ready };
        let waits =
            [(starting, ready), (ready, starting), (starting, leaving)].map(|(old, new)| became_ready(&old, &new));
        assert_eq!(waits, [true, false, false]);
    }
}
