//! The next step of a rollout. It is taken on copies of the sets, and the plan writes the copies that changed.

use coracle_api::apps::{Deployment, ReplicaSet};
use coracle_api::selector::Selector;
use coracle_api::{DecodeError, Kind, Time};
use coracle_client::{Key, reference_to};

use super::history::{self, REVISION};
use super::sizes::{self, Bounds, size};
use super::status::Status;
use crate::ownership::Claims;
use crate::plan::{Action, Failure, Plan};

pub struct Observed {
    pub deployment: Deployment,
    pub sets: Claims<Selector>,
}

/// What only some steps need to know.
pub trait Surroundings {
    fn has_set(&self, key: &Key) -> bool;
    fn has_unfinished_pods(&self, set: &ReplicaSet) -> bool;
}

pub fn plan(observed: &Observed, surroundings: &dyn Surroundings, now: Time) -> Result<Plan, DecodeError> {
    let Observed { deployment, sets } = observed;
    if let Some(claims) = sets.settle(deployment, ReplicaSet::RESOURCE) {
        return Ok(claims);
    }
    let mut sets: Vec<ReplicaSet> = sets.controlled.iter().map(|set| set.object.decode()).collect::<Result<_, _>>()?;
    sets.sort_by_key(|set| set.metadata.creation_timestamp);
    let mut rollout = Rollout::new(deployment, &sets, now);
    let is_scaling = sets.iter().any(|set| sizes::was_sized_for_another_scale(set, rollout.bounds));

    if deployment.metadata.deletion_timestamp.is_some() {
        rollout.status.count(rollout.new.as_ref(), &rollout.old);
        return Ok(Plan::default().then(rollout.write_status()));
    }
    if !deployment.spec.paused
        && let Some(rollback) = history::roll_back(deployment, &sets)
    {
        return Ok(rollback);
    }
    if deployment.spec.paused || is_scaling {
        sizes::scale(rollout.new.as_mut(), &mut rollout.old, rollout.bounds);
    } else {
        rollout.advance(surroundings);
    }
    let created = rollout.new.as_ref().filter(|set| set.metadata.uid.is_empty());
    if created.is_some_and(|set| surroundings.has_set(&Key::new(&set.metadata.namespace, &set.metadata.name))) {
        return Ok(count_collision(deployment.clone()));
    }
    Ok(rollout.into_plan(&sets))
}

pub fn report(deployment: Deployment, failure: &Failure, now: Time) -> Plan {
    let Some(note) = &failure.note else { return Plan::default() };
    let mut status = Status::new(&deployment, now);
    status.note_creation_failed(note.reason, &format!("{}{}", note.message, failure.error));
    let status = status.next;
    Plan::default()
        .then((status != deployment.status).then(|| Action::update_status(Deployment { status, ..deployment })))
}

/// Another set has the name that the template's hash gives. The count goes into the hash.
fn count_collision(mut deployment: Deployment) -> Plan {
    let count = deployment.status.collision_count.get_or_insert(0);
    *count = count.saturating_add(1);
    Plan::default().then([Action::update_status(deployment)])
}

struct Rollout<'a> {
    deployment: &'a Deployment,
    bounds: Bounds,
    /// The set with the Deployment's template. It has no uid if it is yet to be created.
    new: Option<ReplicaSet>,
    /// Oldest first.
    old: Vec<ReplicaSet>,
    status: Status<'a>,
}

impl<'a> Rollout<'a> {
    fn new(deployment: &'a Deployment, sets: &[ReplicaSet], now: Time) -> Self {
        let mut old = sets.to_vec();
        let mut new = sets.iter().position(|set| history::has_template_of(set, deployment)).map(|at| old.remove(at));
        if let Some(new) = &mut new {
            history::make_latest(new, deployment, &old);
        }
        Self { deployment, bounds: Bounds::of(deployment), new, old, status: Status::new(deployment, now) }
    }

    fn advance(&mut self, surroundings: &dyn Surroundings) {
        let Self { deployment, bounds, new, old, .. } = self;
        if sizes::recreates(deployment)
            && old.iter().any(|it| !sizes::is_drained(it) || surroundings.has_unfinished_pods(it))
        {
            return sizes::empty(old, *bounds);
        }
        let new = new.get_or_insert_with(|| {
            let mut set = history::new_set(deployment);
            history::make_latest(&mut set, deployment, old);
            bounds.assign(&mut set, 0);
            set
        });
        // Old pods go only once the set that replaces them exists.
        if !sizes::grow_new(new, old, *bounds) && !new.metadata.uid.is_empty() {
            sizes::shrink_old(new, old, *bounds);
        }
    }

    fn into_plan(mut self, before: &[ReplicaSet]) -> Plan {
        let (new, old, status) = (self.new.as_ref(), &self.old, &mut self.status);
        status.note_pause();
        if let Some(created) = new.filter(|set| set.metadata.uid.is_empty()) {
            status.note_created(created);
        }
        status.count(new, old);
        let paused = self.deployment.spec.paused;
        let deadline = if paused { None } else { status.note_progress(new) };
        status.note_replica_failure(new, old);

        let writes = old.iter().chain(new).filter_map(|set| {
            match before.iter().find(|former| former.metadata.uid == set.metadata.uid) {
                Some(former) if former == set => None,
                Some(former) => Some(announce(Action::update(set.clone()), set, size(former))),
                None => Some(announce(create(set), set, 0)),
            }
        });
        let may_prune = paused || status.is_complete();
        let deletions = history::expired(self.deployment, old).filter(|_| may_prune).map(Action::delete);
        Plan::about(reference_to(self.deployment))
            .then(writes)
            .then(deletions)
            .then(self.write_status())
            .wake_at(deadline)
    }

    /// The revision goes with the status, where an annotation does not raise the generation.
    fn write_status(&self) -> Option<Action> {
        let mut next = Deployment { status: self.status.next.clone(), ..self.deployment.clone() };
        if let Some(revision) = self.new.as_ref().and_then(|set| set.metadata.annotations.get(REVISION)) {
            next.metadata.annotations.insert(REVISION.into(), revision.clone());
        }
        (next != *self.deployment).then(|| Action::update_status(next))
    }
}

fn create(set: &ReplicaSet) -> Action {
    let context = format!("Failed to create new replica set {:?}: ", set.metadata.name);
    Action::create(set.clone()).on_failure("ReplicaSetCreateError", context)
}

fn announce(write: Action, set: &ReplicaSet, from: i64) -> Action {
    let (name, to) = (&set.metadata.name, size(set));
    if from == to {
        return write;
    }
    let direction = if to > from { "up" } else { "down" };
    write.on_success("ScalingReplicaSet", format!("Scaled {direction} replica set {name} from {from} to {to}"))
}
