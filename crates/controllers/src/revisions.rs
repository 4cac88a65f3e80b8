//! The history of pod templates that StatefulSets and DaemonSets keep as ControllerRevisions.

use std::sync::Arc;

use coracle_api::apps::{ControllerRevision, DaemonSet, StatefulSet};
use coracle_api::core::PodTemplateSpec;
use coracle_api::meta::ObjectMeta;
use coracle_api::selector::Selector;
use coracle_api::{DecodeError, Kind, json};
use coracle_client::{Cache, Informers, Key, Selection, WorkQueue, reference_to};
use serde_json::json;

use crate::ownership::{Claims, Members};
use crate::plan::{Action, Plan};
use crate::templates;

/// The label that says which revision a pod was made from.
pub const POD_LABEL: &str = "controller-revision-hash";
/// A revision's name must fit in that label.
const LONGEST_NAME: usize = 63;

/// A kind whose templates are kept as revisions.
pub trait Versioned: Kind {
    /// The label of a revision that holds its hash.
    const HASH_LABEL: &str;

    fn template(&self) -> &PodTemplateSpec;
    fn history_limit(&self) -> Option<i32>;
    fn collisions(&self) -> Option<i32>;
    fn set_collisions(&mut self, count: i32);
}

macro_rules! versioned {
    ($kind:ty, $hash_label:expr) => {
        impl Versioned for $kind {
            const HASH_LABEL: &str = $hash_label;

            fn template(&self) -> &PodTemplateSpec {
                &self.spec.template
            }

            fn history_limit(&self) -> Option<i32> {
                self.spec.revision_history_limit
            }

            fn collisions(&self) -> Option<i32> {
                self.status.collision_count
            }

            fn set_collisions(&mut self, count: i32) {
                self.status.collision_count = Some(count);
            }
        }
    };
}

versioned!(DaemonSet, POD_LABEL);
versioned!(StatefulSet, "controller.kubernetes.io/hash");

/// All revisions, whose changes queue their owners of kind `K`.
pub fn watch<K: Versioned>(
    informers: &Informers,
    queue: &WorkQueue<Key>,
    owners: &Cache<Selector>,
) -> Arc<Members<()>> {
    let revisions = Members::new(informers.cache_objects(ControllerRevision::RESOURCE, Selection::all(), |_| Some(())));
    revisions.wake_on_changes(queue, K::RESOURCE, owners, |(), ()| true);
    revisions
}

pub struct History {
    /// The revision of the owner's template.
    pub latest: ControllerRevision,
    /// Oldest first.
    earlier: Vec<ControllerRevision>,
}

pub enum Recorded {
    Yes(Box<History>),
    /// The plan takes the history a step towards having the owner's template as its latest revision.
    NotYet(Box<Plan>),
}

impl History {
    /// `is_taken` tells whether a revision of some name exists, whoever owns it.
    pub fn of<K: Versioned>(
        owner: &K,
        claims: &Claims<()>,
        is_taken: &dyn Fn(&str) -> bool,
    ) -> Result<Recorded, DecodeError> {
        if let Some(plan) = claims.settle(owner, ControllerRevision::RESOURCE) {
            return Ok(Recorded::NotYet(plan.into()));
        }
        let mut earlier: Vec<ControllerRevision> =
            claims.controlled.iter().map(|it| it.object.decode()).collect::<Result<_, _>>()?;
        earlier.sort_by_key(|it| (it.revision, it.metadata.creation_timestamp));
        let highest = earlier.last().map_or(0, |it| it.revision);
        let new = new_revision(owner, highest.saturating_add(1))?;
        let is_same =
            |it: &ControllerRevision| it.data == new.data || template_of(it).as_ref() == Some(owner.template());
        let action = match earlier.iter().rposition(is_same).map(|at| earlier.remove(at)) {
            Some(latest) if latest.revision == highest => return Ok(Recorded::Yes(Self { latest, earlier }.into())),
            _ if owner.metadata().deletion_timestamp.is_some() => None,
            Some(revived) => Some(Action::update(ControllerRevision { revision: new.revision, ..revived })),
            None if is_taken(&new.metadata.name) => {
                let mut owner = owner.clone();
                owner.set_collisions(owner.collisions().unwrap_or(0).saturating_add(1));
                Some(Action::update_status(owner))
            }
            None => Some(Action::create(new).on_failure("FailedCreate", "Error creating a revision: ")),
        };
        Ok(Recorded::NotYet(Plan::about(reference_to(owner)).then(action).into()))
    }

    pub fn earlier_template(&self, name: &str) -> Option<PodTemplateSpec> {
        template_of(self.earlier.iter().find(|it| it.metadata.name == name)?)
    }

    /// Deletes the oldest revisions beyond the limit. Those in use neither go nor count.
    pub fn prune<K: Versioned>(&self, owner: &K, is_in_use: impl Fn(&ControllerRevision) -> bool) -> Vec<Action> {
        let limit = owner.history_limit().and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let unused = self.earlier.iter().rev().filter(|it| it.metadata.deletion_timestamp.is_none() && !is_in_use(it));
        unused.skip(limit).map(Action::delete).collect()
    }
}

/// Its data is the patch that `kubectl rollout undo` applies to the owner.
fn new_revision<K: Versioned>(owner: &K, revision: i64) -> Result<ControllerRevision, DecodeError> {
    let (template, hash) =
        (owner.template(), templates::hash(owner.template(), owner.collisions().filter(|&it| it > 0)));
    let mut metadata = ObjectMeta {
        name: templates::suffixed(&owner.metadata().name, &hash, LONGEST_NAME),
        annotations: owner.metadata().annotations.clone(),
        ..templates::metadata_from(&template.metadata, owner)
    };
    metadata.labels.insert(K::HASH_LABEL.into(), hash);
    let mut replacement = json::to_value(template)?;
    replacement["$patch"] = "replace".into();
    Ok(ControllerRevision { metadata, data: (&json!({"spec": {"template": replacement}})).into(), revision })
}

fn template_of(revision: &ControllerRevision) -> Option<PodTemplateSpec> {
    json::from_value(json::parse(&revision.data.0).ok()?.pointer("/spec/template")?).ok()
}
