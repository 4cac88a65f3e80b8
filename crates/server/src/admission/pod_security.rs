//! Holds pods to the Pod Security level that their namespace's labels ask for.

use std::collections::{BTreeMap, HashSet};

use coracle_api::apps::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use coracle_api::batch::{CronJob, Job};
use coracle_api::core::{Namespace, Pod, PodSpec, PodTemplate, PodTemplateSpec, ReplicationController};
use coracle_api::{AnyKind, ApiError, Kind, meta::ObjectMeta};
use coracle_kinds::judge;
use coracle_rules::pod_security::{BadLabel, Policy, Standard};
use coracle_store::Range;

use super::{Change, Plugin};
use crate::{audit, pipeline::Call};

/// How many of a namespace's pods are judged when its level changes.
const MAX_JUDGED: usize = 3000;

pub struct PodSecurity;

impl Plugin for PodSecurity {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        if matches!(change, Change::Delete(_)) || call.endpoint.subresource_name() == "status" {
            return Ok(());
        }
        if let Some(pod) = object.downcast_ref::<Pod>() {
            // No other change can make a pod run anything new, and an old pod must stay free to lose its finalizers.
            if change.old::<Pod>().is_none_or(|old| !images(&old.spec).eq(images(&pod.spec))) {
                with_policy(call, |policy| enforce(call, policy, pod))?;
            }
        } else if let Some(template) = template(object) {
            with_policy(call, |policy| {
                note_violations(policy, &template.metadata, &template.spec);
                warn(call, policy, &template.metadata, &template.spec);
            });
        } else if let Some(namespace) = object.downcast_ref().filter(|_| call.endpoint.subresource.is_none()) {
            relabel(call, change.old(), namespace)?;
        }
        Ok(())
    }
}

fn with_policy<T>(call: &Call, then: impl FnOnce(&Policy) -> T) -> T {
    let namespace = call.pipeline.catalog.stored::<Namespace>("", call.namespace);
    then(&Policy::of(|key| namespace.as_ref()?.meta().label(key)))
}

fn images(spec: &PodSpec) -> impl Iterator<Item = &String> {
    let ephemeral = spec.ephemeral_containers.iter().map(|it| &it.ephemeral_container_common.image);
    spec.init_containers.iter().chain(&spec.containers).map(|it| &it.image).chain(ephemeral)
}

fn template(object: &dyn AnyKind) -> Option<&PodTemplateSpec> {
    None.or_else(|| object.downcast_ref().map(|it: &Deployment| &it.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &ReplicaSet| &it.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &StatefulSet| &it.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &DaemonSet| &it.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &Job| &it.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &CronJob| &it.spec.job_template.spec.template))
        .or_else(|| object.downcast_ref().map(|it: &PodTemplate| &it.template))
        .or_else(|| object.downcast_ref::<ReplicationController>()?.spec.template.as_deref())
}

fn enforce(call: &Call, policy: &Policy, pod: &Pod) -> Result<(), ApiError> {
    let (standard, Pod { metadata, spec, .. }) = (policy.enforce, pod);
    audit::annotate("pod-security.kubernetes.io/enforce-policy", standard);
    note_violations(policy, metadata, spec);
    if let Some(violations) = standard.violations(metadata, spec) {
        return Err(call.forbid(pod, format_args!("violates PodSecurity \"{standard}\": {violations}")));
    }
    warn(call, policy, metadata, spec);
    Ok(())
}

fn note_violations(policy: &Policy, metadata: &ObjectMeta, spec: &PodSpec) {
    if let Some(complaint) = complaint(policy.audit, metadata, spec) {
        audit::annotate("pod-security.kubernetes.io/audit-violations", complaint);
    }
}

fn warn(call: &Call, policy: &Policy, metadata: &ObjectMeta, spec: &PodSpec) {
    call.warnings.extend(complaint(policy.warn, metadata, spec));
}

fn complaint(standard: Standard, metadata: &ObjectMeta, spec: &PodSpec) -> Option<String> {
    standard
        .violations(metadata, spec)
        .map(|violations| format!("would violate PodSecurity \"{standard}\": {violations}"))
}

fn policy_of(namespace: &Namespace) -> Policy<'_> {
    Policy::of(|key| namespace.metadata.labels.get(key).map(String::as_str))
}

fn relabel(call: &Call, old: Option<&Namespace>, new: &Namespace) -> Result<(), ApiError> {
    let (before, after) = (old.map(policy_of), policy_of(new));
    if before.as_ref().is_none_or(|before| before.bad_labels != after.bad_labels) {
        judge(new, |at| {
            for &BadLabel { key, value, rule } in &after.bad_labels {
                at.field("metadata").field("labels").key(key).invalid(value, rule);
            }
        })?;
    }
    if before.is_some_and(|it| after.enforce.may_refuse_more_than(it.enforce)) {
        warn_of_existing_pods(call, &new.metadata.name, after.enforce)?;
    }
    Ok(())
}

fn warn_of_existing_pods(call: &Call, namespace: &str, standard: Standard) -> Result<(), ApiError> {
    let snapshot = call.pipeline.catalog.of(Pod::RESOURCE).collection.snapshot();
    // Pods of one controller are alike, so all but the first of each come last.
    let mut controllers = HashSet::new();
    let (mut pods, repeats): (Vec<_>, Vec<_>) = (snapshot.iter(&Range::namespace(namespace)))
        .partition(|pod| pod.meta().controller().is_none_or(|owner| controllers.insert(owner.uid)));
    pods.extend(repeats);
    if pods.len() > MAX_JUDGED {
        let all = pods.len();
        call.warnings.extend([format!(
            "new PodSecurity enforce level only checked against the first {MAX_JUDGED} of {all} existing pods"
        )]);
    }
    let mut by_reasons = BTreeMap::<String, Vec<&str>>::new();
    for stored in pods.into_iter().take(MAX_JUDGED) {
        let pod: Pod = stored.decode()?;
        if let Some(violations) = standard.violations(&pod.metadata, &pod.spec) {
            by_reasons.entry(violations.reasons()).or_default().push(stored.name());
        }
    }
    let mut lines =
        Vec::from_iter(by_reasons.iter().map(|(reasons, names)| format!("{}: {reasons}", first_and_rest(names))));
    lines.sort();
    let heading =
        format!("existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\"");
    call.warnings.extend((!lines.is_empty()).then_some(heading).into_iter().chain(lines));
    Ok(())
}

fn first_and_rest(names: &[&str]) -> String {
    let first = names.iter().min().copied().unwrap_or_default();
    match names.len() {
        0 | 1 => first.into(),
        2 => format!("{first} (and 1 other pod)"),
        all => format!("{first} (and {} other pods)", all - 1),
    }
}
