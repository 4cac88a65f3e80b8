//! The little that may change in a pod that exists.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use coracle_api::core::{Affinity, NodeSelectorTerm, Pod, PodSpec, Toleration};

use super::check_pod;
use crate::check::{Checker, Omitted};
use crate::core::pod_spec::{APP_ARMOR_PREFIX, MIRROR};
use crate::rules::metadata::keep_metadata;

const FIXED: &str = "pod updates may not change fields other than `spec.containers[*].image`, \
    `spec.initContainers[*].image`, `spec.activeDeadlineSeconds` and `spec.tolerations` (only additions)";

pub(super) fn check_fixed_annotations(pod: &Pod, old: &Pod, at: &Checker) {
    let (new, old, at) = (&pod.metadata.annotations, &old.metadata.annotations, at.field("metadata.annotations"));
    for key in new.keys().chain(old.keys()).filter(|key| *key == MIRROR || key.starts_with(APP_ARMOR_PREFIX)) {
        at.key(key).forbid_if(new.get(key) != old.get(key), "may not be added, changed or removed");
    }
}

pub(super) fn check_spec_change(spec: &PodSpec, old: &PodSpec, at: &Checker) {
    if spec == old {
        return;
    }
    let lists = [
        ("containers", &spec.containers, &old.containers),
        ("initContainers", &spec.init_containers, &old.init_containers),
    ];
    if let Some((field, ..)) = lists.iter().find(|(_, new, old)| new.len() != old.len()) {
        return at.field(field).forbidden("pod updates may not add or remove containers");
    }
    let deadline = spec.active_deadline_seconds;
    if old.active_deadline_seconds.is_some_and(|old| deadline.is_none_or(|new| new > old)) {
        at.field("activeDeadlineSeconds").invalid(deadline, "may only be lowered once it is set");
        if deadline.is_some() {
            return;
        }
    }
    if deadline.is_some_and(|seconds| !(0..=i32::MAX.into()).contains(&seconds)) {
        return;
    }
    check_tolerations_kept(&spec.tolerations, &old.tolerations, &at.field("tolerations"));
    let gates: BTreeSet<_> = old.scheduling_gates.iter().map(|gate| &gate.name).collect();
    at.field("schedulingGates").each(&spec.scheduling_gates, |gate, at| {
        at.field("name").forbid_if(!gates.contains(&gate.name), "scheduling gates may only be removed");
    });

    let mut rest = without_mutable_changes(spec, old);
    if !gates.is_empty() {
        check_narrowed(spec, old, at);
        rest.node_selector.clone_from(&old.node_selector);
        copy_node_affinity(&mut rest, old);
    }
    at.forbid_if(rest != *old, FIXED);
}

fn without_mutable_changes(spec: &PodSpec, old: &PodSpec) -> PodSpec {
    let mut rest = spec.clone();
    let containers = rest.containers.iter_mut().chain(&mut rest.init_containers);
    containers
        .zip(old.containers.iter().chain(&old.init_containers))
        .for_each(|(new, old)| new.image.clone_from(&old.image));
    rest.active_deadline_seconds = old.active_deadline_seconds;
    rest.scheduling_gates.clone_from(&old.scheduling_gates);
    rest.tolerations.clone_from(&old.tolerations);
    rest
}

/// Gives `spec` the node affinity of `source`. An `affinity` that holds nothing else counts as absent.
pub(crate) fn copy_node_affinity(spec: &mut PodSpec, source: &PodSpec) {
    let nodes = |spec: &PodSpec| spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.clone());
    if nodes(spec) != nodes(source) {
        spec.affinity.get_or_insert_default().node_affinity = nodes(source);
        spec.affinity.take_if(|affinity| source.affinity.is_none() && **affinity == Affinity::default());
    }
}

fn check_tolerations_kept(tolerations: &[Toleration], old: &[Toleration], at: &Checker) {
    fn identities(list: &[Toleration]) -> BTreeSet<[&String; 4]> {
        list.iter().map(|it| [&it.key, &it.operator, &it.value, &it.effect]).collect()
    }
    let kept = identities(old).is_subset(&identities(tolerations));
    at.forbid_if(!kept, "an existing toleration may change only in its tolerationSeconds");
}

/// While a pod is gated, the nodes that it may run on can be narrowed.
fn check_narrowed(spec: &PodSpec, old: &PodSpec, at: &Checker) {
    const ONLY_ADDITIONS: &str = "only additions are allowed";
    if old.node_selector.iter().any(|(key, value)| spec.node_selector.get(key) != Some(value)) {
        at.field("nodeSelector").invalid(&spec.node_selector, ONLY_ADDITIONS);
    }
    let at = at.field("affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    let (terms, old_terms) = (required_terms(spec), required_terms(old));
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return at.invalid(Omitted, "terms may not be added or removed once there is one");
    }
    at.each(terms.iter().zip(old_terms), |(term, old), at| {
        // An empty term matches no node, so an addition would widen it.
        let extends = *old != NodeSelectorTerm::default()
            && term.match_expressions.starts_with(&old.match_expressions)
            && term.match_fields.starts_with(&old.match_fields);
        if term != old && !extends {
            at.invalid(Omitted, ONLY_ADDITIONS);
        }
    });
}

fn required_terms(spec: &PodSpec) -> &[NodeSelectorTerm] {
    let nodes = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = nodes.and_then(|nodes| nodes.required_during_scheduling_ignored_during_execution.as_ref());
    required.map_or(&[], |selector| &selector.node_selector_terms)
}

/// Undoes every change, and returns the spec that was sent.
pub(super) fn take_spec(pod: &mut Pod, old: &Pod) -> PodSpec {
    keep_metadata(&mut pod.metadata, &old.metadata);
    pod.status.clone_from(&old.status);
    mem::replace(&mut pod.spec, old.spec.clone())
}

pub(super) fn prepare_ephemeral(pod: &mut Pod, old: &Pod) {
    pod.spec.ephemeral_containers = take_spec(pod, old).ephemeral_containers;
}

pub(super) fn check_ephemeral(pod: &Pod, old: &Pod, at: &Checker) {
    check_pod(pod, at);
    let by_name: BTreeMap<_, _> =
        pod.spec.ephemeral_containers.iter().map(|it| (&it.ephemeral_container_common.name, it)).collect();
    for container in &old.spec.ephemeral_containers {
        let name = &container.ephemeral_container_common.name;
        let why = format_args!("the existing ephemeral container {name:?} may not be changed or removed");
        at.field("spec.ephemeralContainers").forbid_if(by_name.get(name) != Some(&container), why);
    }
}
