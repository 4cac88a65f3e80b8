//! The spec of a pod, which Pods and the templates of workloads share.

mod containers;
mod defaults;
mod dns;
mod env;
mod mounts;
mod probes;
mod profiles;
mod projections;
mod resources;
mod scheduling;
mod security;
mod volumes;
mod warnings;
mod windows;

use std::collections::BTreeSet;

use coracle_api::core::{Container, PodSpec, PodTemplateSpec, Toleration};
use coracle_api::meta::ObjectMeta;
use coracle_api::{Message, json, protobuf};

pub(crate) use self::containers::is_sidecar;
pub(super) use self::defaults::{default_requirements, default_spec};
pub(crate) use self::defaults::{default_template, drop_disabled, fill};
pub(super) use self::profiles::{APP_ARMOR_PREFIX, adopt_app_armor_annotations, check_annotations_match_fields};
pub(crate) use self::resources::check_overhead;
pub(super) use self::resources::{default_pod_resources, qos_class};
pub(crate) use self::scheduling::{TAINT_EFFECTS, check_tolerations};
pub(super) use self::scheduling::{for_each_affinity_term, require_own_labels};
pub(super) use self::security::{check_ids, id};
pub(crate) use self::warnings::{warn_of_host_name, warn_of_pod};
pub(super) use self::windows::is_windows;
use crate::check::{Checker, must};
use crate::rules::labels::{Labels, check_annotations, check_labels};
use crate::rules::names::{dns_label, dns_subdomain, qualified_name};
use crate::rules::numbers::between;

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Reads a message as another that has the same fields.
fn recast<M: coracle_api::Described>(message: &dyn Message) -> M {
    protobuf::decode_canonical(&message.encode()).expect("both types have the same fields")
}

/// Visits init, regular and ephemeral containers, with `at` standing at the spec.
pub(super) fn each_container(spec: &PodSpec, at: &Checker, mut visit: impl FnMut(&Container, &Checker)) {
    at.field("initContainers").each(&spec.init_containers, &mut visit);
    at.field("containers").each(&spec.containers, &mut visit);
    at.field("ephemeralContainers")
        .each(&spec.ephemeral_containers, |container, at| visit(&recast(&container.ephemeral_container_common), at));
}

fn change_containers(spec: &mut PodSpec, mut change: impl FnMut(&mut Container)) {
    spec.init_containers.iter_mut().chain(&mut spec.containers).for_each(&mut change);
    for ephemeral in &mut spec.ephemeral_containers {
        let mut container = recast(&ephemeral.ephemeral_container_common);
        change(&mut container);
        ephemeral.ephemeral_container_common = recast(&container);
    }
}

fn container_names(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let ephemeral = spec.ephemeral_containers.iter().map(|container| &container.ephemeral_container_common.name);
    spec.init_containers
        .iter()
        .chain(&spec.containers)
        .map(|container| &container.name)
        .chain(ephemeral)
        .map(String::as_str)
}

pub(crate) fn check_template(template: &PodTemplateSpec, at: &Checker) {
    let PodTemplateSpec { metadata, spec } = template;
    // Clients know these two by paths that leave out `metadata`.
    check_labels(&metadata.labels, &at.field("labels"));
    check_annotations(&metadata.annotations, &at.field("annotations"));
    check_pod_annotations(&metadata.annotations, spec, &at.field("annotations"));
    check_spec(spec, None, &at.field("spec"));
    check_annotations_match_fields(&metadata.annotations, spec, &at.field("spec"));
    at.field("spec.ephemeralContainers").absent(&spec.ephemeral_containers, "not allowed in a pod template");
}

/// `pod` is the metadata of the Pod, and `None` for a template.
pub(super) fn check_spec(spec: &PodSpec, pod: Option<&ObjectMeta>, at: &Checker) {
    let volumes = volumes::check_volumes(&spec.volumes, pod.map(|pod| pod.name.as_str()), &at.field("volumes"));
    resources::check_pod_claims(&spec.resource_claims, &at.field("resourceClaims"));
    containers::check_containers(spec, &volumes, pod.is_some(), at);
    resources::check_pod_resources(spec, at);
    scheduling::check_placement(spec, at);
    security::check_pod_security(spec, at);
    windows::check_operating_system(spec, at);
    dns::check_names_and_dns(spec, at);
    at.field("restartPolicy").one_of(&spec.restart_policy, &["Always", "OnFailure", "Never"]);
    at.field("activeDeadlineSeconds").check(spec.active_deadline_seconds, between(1, i32::MAX.into()));
    at.field("serviceAccountName").optional(&spec.service_account_name, dns_subdomain);
    at.field("runtimeClassName").check(&spec.runtime_class_name, dns_subdomain);
    at.field("readinessGates").each(&spec.readiness_gates, |gate, at| {
        at.field("conditionType").check(&gate.condition_type, qualified_name);
    });
    let mut gates = BTreeSet::new();
    at.field("schedulingGates").each(&spec.scheduling_gates, |gate, at| {
        at.check(&gate.name, qualified_name);
        at.unique(&mut gates, &gate.name);
    });
    check_overhead(&spec.overhead, &at.field("overhead"));
    at.field("hostname").optional(&spec.hostname, dns_label);
    at.field("subdomain").optional(&spec.subdomain, dns_label);
}

/// The annotations that have a meaning on a pod.
pub(super) fn check_pod_annotations(annotations: &Labels, spec: &PodSpec, at: &Checker) {
    if let Some(value) = annotations.get(MIRROR).filter(|_| spec.node_name.is_empty()) {
        at.key(MIRROR).invalid(value, "a mirror pod must have spec.nodeName");
    }
    if let Some(text) = annotations.get(TOLERATIONS).filter(|text| !text.is_empty()) {
        match parse_tolerations(text) {
            Some(tolerations) => check_tolerations(&tolerations, &at.field(TOLERATIONS)),
            None => at.invalid(TOLERATIONS, "must be a JSON list of tolerations"),
        }
    }
    at.key(DELETION_COST).check(annotations.get(DELETION_COST).map(String::as_str), |cost| {
        let plain = cost == "0" || !cost.starts_with(['0', '+']);
        must(plain && cost.parse::<i32>().is_ok(), "must be a 32-bit integer")
    });
    profiles::check_profile_annotations(annotations, spec, at);
}

fn parse_tolerations(text: &str) -> Option<Vec<Toleration>> {
    let items: Option<Vec<serde_json::Value>> = serde_json::from_str(text).ok()?;
    items.iter().flatten().map(|item| json::from_value(item).ok()).collect()
}
