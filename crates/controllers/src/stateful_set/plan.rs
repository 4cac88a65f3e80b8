//! A StatefulSet's next step: first every wanted pod exists, then the others go, and then old ones are replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coracle_api::apps::{StatefulSet, StatefulSetStatus};
use coracle_api::core::{Pod, PodTemplateSpec};
use coracle_api::{DecodeError, Kind, Object, Time};
use coracle_client::{Entry, reference_to};

use super::claims::VolumeClaims;
use super::identity::{self, Verb, announced, pod_name};
use crate::ownership::Claims;
use crate::plan::{Action, Plan};
use crate::pods::PodState;
use crate::revisions::{History, POD_LABEL, Recorded};
use crate::templates::{BURST, count, slow_start};

type Replica = Entry<PodState>;

pub struct Observed<'a> {
    pub set: StatefulSet,
    pub pods: Claims<PodState>,
    pub revisions: Claims<()>,
    pub has_revision: &'a dyn Fn(&str) -> bool,
    pub claim: &'a dyn Fn(&str) -> Option<Object>,
}

pub fn plan(observed: Observed, now: Time) -> Result<Plan, DecodeError> {
    let Observed { set, mut pods, revisions, has_revision, claim } = observed;
    pods.orphans.retain(|pod| identity::ordinal(&set, &pod.object).is_some());
    if let Some(claims) = pods.settle(&set, Pod::RESOURCE) {
        return Ok(claims);
    }
    let history = match History::of(&set, &revisions, has_revision)? {
        Recorded::Yes(history) => history,
        Recorded::NotYet(plan) => return Ok(*plan),
    };
    let first = i64::from(set.spec.ordinals.as_ref().map_or(0, |ordinals| ordinals.start));
    let numbered = pods.controlled.iter().filter_map(|pod| Some((identity::ordinal(&set, &pod.object)?, &**pod)));
    let step = Step {
        set: &set,
        pods: numbered.collect(),
        wanted: first..first + i64::from(set.spec.replicas.unwrap_or(1)),
        latest: &history.latest.metadata.name,
        current: history.earlier_template(&set.status.current_revision),
        claims: VolumeClaims { set: &set, find: claim },
        now,
    };
    let status = step.status();
    let write =
        (status != set.status).then(|| Action::update_status(StatefulSet { status: status.clone(), ..set.clone() }));
    let plan = Plan::about(reference_to(&set)).then(write).wake_at(step.next_available());
    if set.metadata.deletion_timestamp.is_some() {
        return Ok(plan);
    }
    let in_use: BTreeSet<&str> =
        step.pods.values().map(|pod| revision(pod)).chain([&*status.current_revision]).collect();
    Ok(step.act(plan, &status).then(history.prune(&set, |it| in_use.contains(it.metadata.name.as_str()))))
}

fn revision(pod: &Replica) -> &str {
    pod.object.meta().label(POD_LABEL).unwrap_or("")
}

struct Step<'a> {
    set: &'a StatefulSet,
    pods: BTreeMap<i64, &'a Replica>,
    wanted: Range<i64>,
    /// The name of the revision that pods are updated to.
    latest: &'a str,
    /// The template that they are updated from, while an update is unfinished.
    current: Option<PodTemplateSpec>,
    claims: VolumeClaims<'a>,
    now: Time,
}

impl Step<'_> {
    fn act(&self, plan: Plan, status: &StatefulSetStatus) -> Plan {
        // An ordered set looks no further than the first pod that is missing or unavailable.
        let is_ordered = self.set.spec.pod_management_policy != "Parallel";
        let is_up = |ordinal: &i64| self.pods.get(ordinal).is_some_and(|pod| self.is_available(pod));
        let obstacle = self.wanted.clone().find(|ordinal| !is_up(ordinal)).filter(|_| is_ordered);
        let in_turn = self.wanted.start..obstacle.map_or(self.wanted.end, |ordinal| ordinal + 1);

        let present = self.pods.range(in_turn.clone()).map(|(_, pod)| *pod);
        let mut doomed: Vec<_> = present.filter(|pod| pod.summary.finished).collect();
        if obstacle.is_none() {
            let surplus = self.pods.iter().rev().filter(|(ordinal, _)| !self.wanted.contains(ordinal));
            let surplus: Vec<_> = surplus.map(|(_, pod)| *pod).collect();
            match surplus.split_first() {
                // A pod that is down waits for the lower ones that are down too.
                Some((highest, lower)) if is_ordered => {
                    let may_go = self.is_available(highest) || lower.iter().all(|pod| self.is_available(pod));
                    doomed.extend(may_go.then_some(highest));
                }
                _ => doomed.extend(surplus.into_iter().chain(self.next_to_update())),
            }
        }
        doomed.retain(|pod| !pod.summary.terminating);
        doomed.sort_by_key(|pod| &pod.key);
        doomed.dedup_by_key(|pod| &pod.key);
        let delete =
            |pod: &&Replica| announced(Action::delete_object(Pod::RESOURCE, &pod.object), Verb::Delete, self.set);
        let plan = plan.then(self.repairs()).then(doomed.iter().take(BURST).map(delete));

        let missing = in_turn.filter(|ordinal| !self.pods.contains_key(ordinal));
        let creatable = missing.filter(|&ordinal| !self.claims.any_is_doomed(&pod_name(self.set, ordinal)));
        slow_start(creatable).fold(plan, |plan, batch| {
            plan.then(batch.iter().flat_map(|&ordinal| self.claims.create_missing(&pod_name(self.set, ordinal))))
                .then(batch.iter().map(|&ordinal| self.create(ordinal, status)))
        })
    }

    /// What existing pods and their claims lack.
    fn repairs(&self) -> Vec<Action> {
        let mut repairs = Vec::new();
        for (&ordinal, Entry { object, summary, .. }) in &self.pods {
            let is_wanted = self.wanted.contains(&ordinal);
            repairs.extend(self.claims.reassign(object, !is_wanted));
            if is_wanted && summary.is_active() {
                let relabelled = identity::relabelled(object, ordinal);
                repairs.extend(relabelled.map(|pod| announced(Action::update(pod), Verb::Update, self.set)));
                repairs.extend(if summary.ready { Vec::new() } else { self.claims.create_missing(object.name()) });
            }
        }
        repairs
    }

    /// The highest pod of an old revision, once all above it are available.
    fn next_to_update(&self) -> Option<&Replica> {
        let lowest = self.wanted.start + i64::from(self.partition().unwrap_or(0));
        let from_the_top = (lowest..self.wanted.end).rev().map_while(|ordinal| self.pods.get(&ordinal));
        let mut unfinished = from_the_top.filter(|pod| revision(pod) != self.latest || !self.is_available(pod));
        unfinished.next().copied().filter(|pod| self.rolls() && revision(pod) != self.latest)
    }

    fn create(&self, ordinal: i64, status: &StatefulSetStatus) -> Action {
        // With no partition, a pod that the update has yet to reach comes back as it was.
        let held_back = self.partition().unwrap_or(if self.rolls() { status.current_replicas } else { 0 });
        let (template, revision) = match &self.current {
            Some(current) if ordinal < self.wanted.start + i64::from(held_back) => {
                (current, &*self.set.status.current_revision)
            }
            _ => (&self.set.spec.template, self.latest),
        };
        announced(Action::create(identity::new_pod(self.set, ordinal, template, revision)), Verb::Create, self.set)
    }

    fn rolls(&self) -> bool {
        self.set.spec.update_strategy.r#type != "OnDelete"
    }

    fn partition(&self) -> Option<i32> {
        self.set.spec.update_strategy.rolling_update.as_ref().map(|rolling| rolling.partition.unwrap_or(0))
    }

    fn available_at(&self, pod: &Replica) -> Option<Time> {
        pod.summary.available_at(self.set.spec.min_ready_seconds, self.now).filter(|_| !pod.summary.finished)
    }

    fn is_available(&self, pod: &Replica) -> bool {
        !pod.summary.terminating && self.available_at(pod).is_some_and(|time| time <= self.now)
    }

    fn next_available(&self) -> Option<Time> {
        self.pods.values().filter_map(|pod| self.available_at(pod)).filter(|&time| time > self.now).min()
    }

    fn status(&self) -> StatefulSetStatus {
        let (before, pods) = (&self.set.status, || self.pods.values());
        let having = |name: &str| count(pods().filter(|pod| !pod.summary.terminating && revision(pod) == name));
        let (replicas, updated_replicas) = (count(pods()), having(self.latest));
        let ready_replicas = count(pods().filter(|pod| pod.summary.ready && !pod.summary.finished));
        let is_updated = [replicas, updated_replicas, ready_replicas] == [self.set.spec.replicas.unwrap_or(1); 3];
        let is_behind = self.current.is_some() && !(is_updated && self.rolls());
        let current_revision = if is_behind { &before.current_revision } else { self.latest };
        StatefulSetStatus {
            observed_generation: self.set.metadata.generation,
            replicas,
            ready_replicas,
            available_replicas: count(pods().filter_map(|pod| self.available_at(pod)).filter(|&time| time <= self.now)),
            current_replicas: having(current_revision),
            updated_replicas,
            current_revision: current_revision.into(),
            update_revision: self.latest.into(),
            collision_count: before.collision_count.or(Some(0)),
            conditions: before.conditions.clone(),
        }
    }
}
