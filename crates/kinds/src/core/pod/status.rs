//! The status of a pod.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::core::{ContainerStatus, Pod, PodCondition, PodIP, PodStatus};

use crate::check::{Checker, Omitted, Reason, must};
use crate::core::pod_spec::{check_ids, default_requirements, fill, id, is_sidecar, is_windows};
use crate::rules::names::{dns_subdomain, qualified_name};
use crate::rules::net::{lenient_ip, parse_ip, warn_of_ip_spelling};
use crate::rules::numbers::non_negative;
use crate::rules::resources::round_to_millis;

fn containers(status: &mut PodStatus) -> impl Iterator<Item = &mut ContainerStatus> {
    let regular = status.init_container_statuses.iter_mut().chain(&mut status.container_statuses);
    regular.chain(&mut status.ephemeral_container_statuses)
}

pub(super) fn set_defaults(status: &mut PodStatus) {
    // `podIP` is the first of `podIPs`. It wins where they differ, as it comes from a client that knows only it.
    match status.pod_ips.first() {
        Some(first) if status.pod_ip.is_empty() => status.pod_ip.clone_from(&first.ip),
        Some(first) if first.ip == status.pod_ip => {}
        _ if status.pod_ip.is_empty() => {}
        _ => status.pod_ips = vec![PodIP { ip: status.pod_ip.clone() }],
    }
    for container in containers(status) {
        round_to_millis(&mut container.allocated_resources);
        container.resources.as_deref_mut().map(default_requirements);
    }
}

pub(super) fn drop_disabled(status: &mut PodStatus) {
    status.extended_resource_claim_status = None;
    containers(status).for_each(|container| container.allocated_resources_status.clear());
}

pub(in crate::core) fn set_scheduled(status: &mut PodStatus, truth: &str, reason: &str, message: &str, now: Time) {
    let mut new = PodCondition {
        r#type: "PodScheduled".into(),
        status: truth.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: Some(now),
        ..PodCondition::default()
    };
    let Some(old) = status.conditions.iter_mut().find(|old| old.r#type == new.r#type) else {
        return status.conditions.push(new);
    };
    if old.status == new.status {
        new.last_transition_time = old.last_transition_time;
    }
    *old = new;
}

/// Keeps what a node may not change, and what an older one leaves out because it does not know the field.
pub(super) fn prepare(pod: &mut Pod, old: &Pod) {
    pod.metadata.deletion_timestamp = None;
    pod.metadata.owner_references.clone_from(&old.metadata.owner_references);
    let (status, old) = (&mut pod.status, &old.status);
    fill(&mut status.qos_class, &old.qos_class);
    if status.observed_generation == 0 {
        status.observed_generation = old.observed_generation;
    }
    let observed: BTreeMap<_, _> = old.conditions.iter().map(|it| (&it.r#type, it.observed_generation)).collect();
    for condition in status.conditions.iter_mut().filter(|condition| condition.observed_generation == 0) {
        condition.observed_generation = observed.get(&condition.r#type).copied().unwrap_or_default();
    }
}

pub(super) fn check(pod: &Pod, old: &PodStatus, at: &Checker) {
    let status = &pod.status;
    at.field("observedGeneration").check(status.observed_generation, non_negative);
    at.field("conditions").each(&status.conditions, |condition, at| {
        at.field("observedGeneration").check(condition.observed_generation, non_negative);
        // Upstream's cause has a capital here.
        at.field("Type").check(&condition.r#type, qualified_name);
    });
    at.field("nominatedNodeName").optional(&status.nominated_node_name, dns_subdomain);
    at.field("qosClass").immutable(&status.qos_class, &old.qos_class);
    check_addresses(status.pod_ips.iter().map(|it| it.ip.as_str()).collect(), &at.field("podIPs"));
    check_addresses(status.host_ips.iter().map(|it| it.ip.as_str()).collect(), &at.field("hostIPs"));
    if let Some(first) = status.host_ips.first().filter(|first| first.ip != status.host_ip) {
        at.field("hostIPs[0].ip").invalid(&first.ip, "must be equal to `hostIP`");
    }
    check_containers(pod, old, at);
    check_claims(pod, &at.field("resourceClaimStatuses"));
}

fn check_addresses(addresses: Vec<&str>, at: &Checker) {
    at.each(&addresses, |address, at| {
        at.check(*address, lenient_ip);
        warn_of_ip_spelling(address, &at.field("ip"));
    });
    if addresses.len() < 2 {
        return;
    }
    let families: Option<Vec<_>> = addresses.iter().map(|text| Some(parse_ip(text)?.is_ipv4())).collect();
    if families.is_none() {
        at.report(Reason::Internal, &Omitted, &"cannot tell the families of invalid addresses");
    }
    if !matches!(families.as_deref(), Some([first, second]) if first != second) {
        at.invalid(addresses, "may specify no more than one IP for each IP family");
    }
}

fn check_containers(Pod { spec, status, .. }: &Pod, old: &PodStatus, at: &Checker) {
    let sidecars: BTreeSet<_> =
        spec.init_containers.iter().filter(|init| is_sidecar(init)).map(|init| &init.name).collect();
    let restarts = |name: &String, exit_code: i32| {
        spec.restart_policy == "Always"
            || spec.restart_policy == "OnFailure" && exit_code != 0
            || sidecars.contains(name)
    };
    let lists = [
        ("containerStatuses", &status.container_statuses, &old.container_statuses, true),
        ("initContainerStatuses", &status.init_container_statuses, &old.init_container_statuses, true),
        ("ephemeralContainerStatuses", &status.ephemeral_container_statuses, &old.ephemeral_container_statuses, false),
    ];
    for (field, new, old, can_restart) in lists {
        let alive: BTreeSet<_> = new.iter().filter(|it| it.state.terminated.is_none()).map(|it| &it.name).collect();
        at.field(field).each(old, |old, at| {
            let is_over =
                old.state.terminated.as_ref().is_some_and(|end| !(can_restart && restarts(&old.name, end.exit_code)));
            at.field("state")
                .forbid_if(is_over && alive.contains(&old.name), "may not be transitioned to non-terminated state");
        });
        at.field(field).each(new, |container, at| check_user(container, is_windows(spec), &at.field("user.linux")));
    }
}

fn check_user(container: &ContainerStatus, on_windows: bool, at: &Checker) {
    let Some(user) = container.user.as_ref().and_then(|user| user.linux.as_ref()) else { return };
    if on_windows {
        return at.forbidden("cannot be set for a windows pod");
    }
    at.field("uid").check(user.uid, id);
    at.field("gid").check(user.gid, id);
    check_ids(&user.supplemental_groups, &at.field("supplementalGroups"));
}

fn check_claims(pod: &Pod, at: &Checker) {
    let declared: BTreeSet<_> = pod.spec.resource_claims.iter().map(|claim| claim.name.as_str()).collect();
    let mut names = BTreeSet::new();
    at.each(&pod.status.resource_claim_statuses, |claim, at| {
        let at = at.field("name");
        at.check(&claim.name, |name| must(declared.contains(name), "must be one of the names in spec.resourceClaims"));
        at.unique(&mut names, &claim.name);
        at.check(&claim.resource_claim_name, dns_subdomain);
    });
}
