//! The volume claims of a StatefulSet's pods. The garbage collector deletes them: the policy decides who owns them.

use coracle_api::apps::StatefulSet;
use coracle_api::core::{PersistentVolumeClaim, Pod};
use coracle_api::meta::{ObjectMeta, OwnerReference};
use coracle_api::{Kind, Object};

use crate::ownership::controlled_by;
use crate::plan::Action;

pub fn name(template: &PersistentVolumeClaim, pod: &str) -> String {
    format!("{}-{pod}", template.metadata.name)
}

pub struct VolumeClaims<'a> {
    pub set: &'a StatefulSet,
    /// Gives the claim of some name.
    pub find: &'a dyn Fn(&str) -> Option<Object>,
}

impl VolumeClaims<'_> {
    pub fn create_missing(&self, pod: &str) -> Vec<Action> {
        let templates = self.set.spec.volume_claim_templates.iter();
        templates.filter(|it| (self.find)(&name(it, pod)).is_none()).map(|it| self.create(it, pod)).collect()
    }

    fn create(&self, template: &PersistentVolumeClaim, pod: &str) -> Action {
        let mut metadata = ObjectMeta {
            name: name(template, pod),
            namespace: self.set.metadata.namespace.clone(),
            labels: template.metadata.labels.clone(),
            annotations: template.metadata.annotations.clone(),
            finalizers: template.metadata.finalizers.clone(),
            owner_references: template.metadata.owner_references.iter().cloned().chain(self.owner(None)).collect(),
            ..Default::default()
        };
        metadata.labels.extend(self.set.spec.selector.iter().flat_map(|it| it.match_labels.clone()));
        let (claim, place) = (metadata.name.clone(), format!("Pod {pod} in StatefulSet {}", self.set.metadata.name));
        Action::create(PersistentVolumeClaim { metadata, spec: template.spec.clone(), ..Default::default() })
            .on_success("SuccessfulCreate", format!("create Claim {claim} {place} success"))
            .on_failure("FailedCreate", format!("create Claim {claim} for {place} failed error: "))
    }

    /// Whether a claim of a pod that does not exist is on its way out, so that a new pod would lose its data.
    pub fn any_is_doomed(&self, pod: &str) -> bool {
        self.existing(pod).any(|claim| {
            claim.meta().deletion_timestamp().is_some() || claim.meta().owner_references().any(|it| is_pod(&it, pod))
        })
    }

    /// Gives the pod's claims the owner that the policy calls for. Those that something else controls are left to it.
    pub fn reassign(&self, pod: &Object, is_scaled_away: bool) -> Vec<Action> {
        let is_set = |it: &OwnerReference| it.kind == StatefulSet::RESOURCE.kind && it.name == self.set.metadata.name;
        let reassigned = self.existing(pod.name()).filter_map(|claim| {
            let (ours, mut owners): (Vec<_>, Vec<_>) =
                claim.meta().owner_references().partition(|it| is_set(it) || is_pod(it, pod.name()));
            let is_free = owners.iter().all(|it| it.controller != Some(true));
            let wanted = Vec::from_iter(self.owner(is_scaled_away.then_some(pod)).filter(|_| is_free));
            let mut claim: PersistentVolumeClaim = Some(claim).filter(|_| ours != wanted)?.decode().ok()?;
            owners.extend(wanted);
            claim.metadata.owner_references = owners;
            Some(Action::update(claim))
        });
        reassigned.collect()
    }

    fn existing(&self, pod: &str) -> impl Iterator<Item = Object> {
        self.set.spec.volume_claim_templates.iter().filter_map(move |template| (self.find)(&name(template, pod)))
    }

    fn owner(&self, scaled_away: Option<&Object>) -> Option<OwnerReference> {
        let policy = self.set.spec.persistent_volume_claim_retention_policy.as_ref()?;
        match scaled_away.filter(|_| policy.when_scaled == "Delete") {
            Some(pod) => Some(controlled_by(&Pod { metadata: pod.meta().decode().ok()?, ..Default::default() })),
            None => (policy.when_deleted == "Delete").then(|| controlled_by(self.set)),
        }
    }
}

fn is_pod(owner: &OwnerReference, name: &str) -> bool {
    owner.kind == Pod::RESOURCE.kind && owner.name == name
}
