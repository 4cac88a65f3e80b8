//! A Deployment's revisions, which it keeps as ReplicaSets and `kubectl rollout` reads from their annotations.

use coracle_api::apps::{Deployment, ReplicaSet, ReplicaSetSpec};
use coracle_api::core::PodTemplateSpec;
use coracle_api::meta::ObjectMeta;
use coracle_client::reference_to;

use super::sizes;
use crate::ownership::controlled_by;
use crate::plan::{Action, Note, Plan};
use crate::templates;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
const EARLIER_REVISIONS: &str = "deployment.kubernetes.io/revision-history";
const LONGEST_EARLIER_REVISIONS: usize = 2000;
const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const HASH_LABEL: &str = "pod-template-hash";
const LONGEST_NAME: usize = 253;

/// Whether an annotation, such as the change cause, is the user's and travels with a revision.
fn is_inherited((key, _): &(&String, &String)) -> bool {
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    ![applied, REVISION, EARLIER_REVISIONS, ROLLBACK_TO, sizes::DESIRED, sizes::CEILING].contains(&key.as_str())
}

fn inherit(heir: &mut ObjectMeta, from: &ObjectMeta) {
    let inherited = from.annotations.iter().filter(is_inherited);
    heir.annotations.extend(inherited.map(|(key, value)| (key.clone(), value.clone())));
}

fn revision(set: &ReplicaSet) -> i64 {
    set.metadata.annotations.get(REVISION).and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn without_hash(template: &PodTemplateSpec) -> PodTemplateSpec {
    let mut template = template.clone();
    template.metadata.labels.remove(HASH_LABEL);
    template
}

pub fn has_template_of(set: &ReplicaSet, deployment: &Deployment) -> bool {
    let (ours, theirs) = (&set.spec.template, &deployment.spec.template);
    ours.spec == theirs.spec && without_hash(ours) == without_hash(theirs)
}

/// A set for the Deployment's template, with no replicas and no revision yet.
pub fn new_set(deployment: &Deployment) -> ReplicaSet {
    let hash = templates::hash(&deployment.spec.template, deployment.status.collision_count);
    let (mut template, mut selector) = (deployment.spec.template.clone(), deployment.spec.selector.clone());
    template.metadata.labels.insert(HASH_LABEL.into(), hash.clone());
    selector.get_or_insert_default().match_labels.insert(HASH_LABEL.into(), hash.clone());
    let metadata = ObjectMeta {
        name: templates::suffixed(&deployment.metadata.name, &hash, LONGEST_NAME),
        namespace: deployment.metadata.namespace.clone(),
        labels: template.metadata.labels.clone(),
        owner_references: vec![controlled_by(deployment)],
        ..Default::default()
    };
    let spec = ReplicaSetSpec { replicas: Some(0), min_ready_seconds: 0, selector, template };
    ReplicaSet { metadata, spec, ..Default::default() }
}

/// Makes `set` the latest revision. One that comes back after a rollback remembers the numbers that it had.
pub fn make_latest(set: &mut ReplicaSet, deployment: &Deployment, old: &[ReplicaSet]) {
    inherit(&mut set.metadata, &deployment.metadata);
    set.spec.min_ready_seconds = deployment.spec.min_ready_seconds;
    let next = old.iter().map(revision).max().unwrap_or(0).saturating_add(1);
    if revision(set) >= next {
        return;
    }
    let annotations = &mut set.metadata.annotations;
    if let Some(former) = annotations.insert(REVISION.into(), next.to_string()) {
        let all = annotations.get(EARLIER_REVISIONS).map_or(former.clone(), |earlier| format!("{earlier},{former}"));
        let mut kept = all.as_str();
        while kept.len() > LONGEST_EARLIER_REVISIONS {
            kept = kept.split_once(',').map_or("", |(_, newer)| newer);
        }
        annotations.insert(EARLIER_REVISIONS.into(), kept.into());
    }
}

/// The oldest revisions beyond the history limit, as far as they are known to be empty.
pub fn expired<'a>(deployment: &Deployment, old: &'a [ReplicaSet]) -> impl Iterator<Item = &'a ReplicaSet> {
    let limit = deployment.spec.revision_history_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
    let mut old: Vec<_> = old.iter().filter(|set| set.metadata.deletion_timestamp.is_none()).collect();
    old.sort_by_key(|set| revision(set));
    old.truncate(old.len().saturating_sub(limit));
    old.into_iter().filter(|set| sizes::is_drained(set))
}

/// Honours the annotation through which older clients ask for a rollback. Zero names the revision before the latest.
pub fn roll_back(deployment: &Deployment, sets: &[ReplicaSet]) -> Option<Plan> {
    let wanted: i64 = deployment.metadata.annotations.get(ROLLBACK_TO)?.parse().ok()?;
    let mut newest_first: Vec<_> = sets.iter().collect();
    newest_first.sort_by_key(|set| std::cmp::Reverse(revision(set)));
    let target =
        if wanted == 0 { newest_first.get(1).copied() } else { sets.iter().find(|set| revision(set) == wanted) };

    let mut changed = deployment.clone();
    changed.metadata.annotations.remove(ROLLBACK_TO);
    let plan = Plan::about(reference_to(deployment));
    let (reason, message) = match target {
        None => ("DeploymentRollbackRevisionNotFound", "There is no such revision to roll back to."),
        Some(set) if has_template_of(set, deployment) => {
            ("DeploymentRollbackTemplateUnchanged", "The revision to roll back to has the present template.")
        }
        Some(set) => {
            changed.spec.template = without_hash(&set.spec.template);
            changed.metadata.annotations.retain(|key, value| !is_inherited(&(key, value)));
            inherit(&mut changed.metadata, &set.metadata);
            let message = format!("Rolled back deployment {:?} to revision {}", changed.metadata.name, revision(set));
            return Some(plan.then([Action::update(changed).on_success("DeploymentRollback", message)]));
        }
    };
    Some(Plan { warning: Some(Note::new(reason, message)), ..plan }.then([Action::update(changed)]))
}
