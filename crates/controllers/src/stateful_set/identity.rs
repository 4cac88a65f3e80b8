//! What makes a pod the one with its ordinal: its name, its labels, its host name and its volumes.

use coracle_api::Object;
use coracle_api::apps::StatefulSet;
use coracle_api::core::{PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Volume};

use super::claims;
use crate::plan::Action;
use crate::revisions::POD_LABEL;
use crate::templates::pod_from;

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

/// A name without its ordinal, and the ordinal.
pub fn split(name: &str) -> Option<(&str, i64)> {
    let (stem, digits) = name.rsplit_once('-')?;
    Some((stem, digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))?))
}

pub fn ordinal(set: &StatefulSet, pod: &Object) -> Option<i64> {
    split(pod.name()).filter(|(stem, _)| *stem == set.metadata.name).map(|(_, ordinal)| ordinal)
}

pub fn pod_name(set: &StatefulSet, ordinal: i64) -> String {
    format!("{}-{ordinal}", set.metadata.name)
}

pub fn new_pod(set: &StatefulSet, ordinal: i64, template: &PodTemplateSpec, revision: &str) -> Pod {
    let mut pod = pod_from(template, set);
    pod.metadata.name = pod_name(set, ordinal);
    pod.metadata.labels.insert(POD_LABEL.into(), revision.into());
    label(&mut pod, ordinal);
    (pod.spec.hostname, pod.spec.subdomain) = (pod.metadata.name.clone(), set.spec.service_name.clone());

    let claimed = set.spec.volume_claim_templates.iter().map(|template| {
        let claim_name = claims::name(template, &pod.metadata.name);
        let mut volume = Volume { name: template.metadata.name.clone(), ..Default::default() };
        volume.volume_source.persistent_volume_claim =
            Some(PersistentVolumeClaimVolumeSource { claim_name, read_only: false }.into());
        volume
    });
    let mut volumes: Vec<_> = claimed.collect();
    pod.spec.volumes.retain(|own| volumes.iter().all(|claimed| claimed.name != own.name));
    volumes.append(&mut pod.spec.volumes);
    pod.spec.volumes = volumes;
    pod
}

/// The pod with its labels put right, if it has lost the one that names it.
pub fn relabelled(pod: &Object, ordinal: i64) -> Option<Pod> {
    let mut pod = Some(pod).filter(|pod| pod.meta().label(NAME_LABEL) != Some(pod.name()))?.decode().ok()?;
    label(&mut pod, ordinal);
    Some(pod)
}

fn label(Pod { metadata, .. }: &mut Pod, ordinal: i64) {
    metadata.labels.extend([(NAME_LABEL.into(), metadata.name.clone()), (INDEX_LABEL.into(), ordinal.to_string())]);
}

#[derive(Clone, Copy)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

/// Gives an action on a pod its events.
pub fn announced(action: Action, verb: Verb, set: &StatefulSet) -> Action {
    let (verb, success, failure) = match verb {
        Verb::Create => ("create", "SuccessfulCreate", "FailedCreate"),
        Verb::Update => ("update", "SuccessfulUpdate", "FailedUpdate"),
        Verb::Delete => ("delete", "SuccessfulDelete", "FailedDelete"),
    };
    let deed = format!("{verb} Pod {} in StatefulSet {}", action.target.name, set.metadata.name);
    action.on_success(success, format!("{deed} successful")).on_failure(failure, format!("{deed} failed error: "))
}
