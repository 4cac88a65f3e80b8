//! Requests, limits and claims, of containers and of the pod as a whole.

use std::collections::BTreeSet;

use coracle_api::Quantity;
use coracle_api::core::{ContainerResizePolicy, PodResourceClaim, PodSpec, ResourceClaim, ResourceRequirements};

use super::is_sidecar;
use super::windows::is_windows;
use crate::check::{Checker, Omitted, Reason, Verdict, must};
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::resources::{
    ResourceList, amount_of, can_overcommit, container_resource_name, is_huge_pages, resource_name,
};

const CPU_AND_MEMORY: [&str; 2] = ["cpu", "memory"];

type NameCheck = fn(&str, &Checker);
type Side = fn(&ResourceRequirements) -> &ResourceList;
const REQUESTS: Side = |resources| &resources.requests;
const LIMITS: Side = |resources| &resources.limits;

fn is_pod_level(name: &str) -> bool {
    CPU_AND_MEMORY.contains(&name) || is_huge_pages(name)
}

/// The most that the containers hold at one time: all that keep running, or an init container and the sidecars before it.
fn aggregate(spec: &PodSpec, side: Side) -> ResourceList {
    let sum = |mut total: ResourceList, resources| {
        side(resources).iter().for_each(|(name, amount)| *total.entry(name.clone()).or_default() += *amount);
        total
    };
    let (mut sidecars, mut peak) = (ResourceList::new(), ResourceList::new());
    let mut raise = |name: &String, amount: Quantity| {
        peak.entry(name.clone()).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
    };
    for init in &spec.init_containers {
        if is_sidecar(init) {
            sidecars = sum(sidecars, &init.resources);
            continue;
        }
        for (name, amount) in side(&init.resources) {
            raise(name, *amount + sidecars.get(name).copied().unwrap_or_default());
        }
    }
    let running = spec.containers.iter().map(|container| &container.resources).fold(sidecars, sum);
    running.iter().for_each(|(name, amount)| raise(name, *amount));
    peak
}

/// Requests default to limits, and those of the pod to what its containers need. Templates are left as they are.
pub(in crate::core) fn default_pod_resources(spec: &mut PodSpec) {
    let request_limits = |resources: &mut ResourceRequirements, applies: fn(&str) -> bool| {
        for (name, limit) in resources.limits.iter().filter(|(name, _)| applies(name)) {
            if !resources.requests.contains_key(name) {
                resources.requests.insert(name.clone(), *limit);
            }
        }
    };
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        request_limits(&mut container.resources, |_| true);
    }
    let Some(mut pod) = spec.resources.take_if(|pod| !pod.limits.is_empty() || !pod.requests.is_empty()) else {
        return;
    };
    for (name, limit) in aggregate(spec, LIMITS) {
        if is_huge_pages(&name) && !pod.requests.contains_key(&name) {
            pod.limits.entry(name).or_insert(limit);
        }
    }
    if !pod.limits.is_empty() {
        for (name, request) in aggregate(spec, REQUESTS) {
            if CPU_AND_MEMORY.contains(&name.as_str()) {
                pod.requests.entry(name).or_insert(request);
            }
        }
        request_limits(&mut pod, is_pod_level);
    }
    spec.resources = Some(pod);
}

pub(in crate::core) fn qos_class(spec: &PodSpec) -> &'static str {
    let containers = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
    let counted: Vec<_> = spec.resources.as_deref().map_or_else(|| containers.collect(), |pod| vec![pod]);
    let amounts = |side: Side, name: &'static str| {
        counted.iter().map(move |resources| side(resources).get(name).copied().unwrap_or_default().max(Quantity::ZERO))
    };
    let total = |side, name| amounts(side, name).sum::<Quantity>();
    let is_unset = |name| total(REQUESTS, name).is_zero() && total(LIMITS, name).is_zero();
    let is_fixed = |name| !amounts(LIMITS, name).any(Quantity::is_zero) && total(REQUESTS, name) == total(LIMITS, name);
    match () {
        () if CPU_AND_MEMORY.into_iter().all(is_unset) => "BestEffort",
        () if CPU_AND_MEMORY.into_iter().all(is_fixed) => "Guaranteed",
        () => "Burstable",
    }
}

fn check_container_name(name: &str, at: &Checker) {
    at.check(name, container_resource_name);
}

pub(super) fn check_container_resources(resources: &ResourceRequirements, pod_claims: &BTreeSet<&str>, at: &Checker) {
    check_amounts(&resources.requests, &resources.limits, check_container_name, at);
    check_claims(&resources.claims, pod_claims, &at.field("claims"));
}

pub(crate) fn check_overhead(overhead: &ResourceList, at: &Checker) {
    check_amounts(&ResourceList::new(), overhead, check_container_name, at);
}

fn check_amounts(requests: &ResourceList, limits: &ResourceList, check_name: NameCheck, at: &Checker) {
    for (field, list) in [("limits", limits), ("requests", requests)] {
        let at = at.field(field);
        for (name, amount) in list {
            check_name(name, &at.key(name));
            at.key(name).check(amount, |amount| amount_of(name)(amount).and_then(|()| whole_pages(name, amount)));
        }
    }
    for (name, request) in requests {
        let relation = match limits.get(name) {
            Some(limit) if request != limit && !can_overcommit(name) => Some(("equal to", limit)),
            Some(limit) if request > limit => Some(("less than or equal to", limit)),
            None if !can_overcommit(name) => {
                at.field("limits").missing(format_args!("{name} cannot be overcommitted, so it needs a limit"));
                None
            }
            _ => None,
        };
        if let Some((relation, limit)) = relation {
            at.field("requests").invalid(request, format_args!("must be {relation} {name} limit of {limit}"));
        }
    }
    let has = |wanted: fn(&str) -> bool| requests.keys().chain(limits.keys()).any(|name| wanted(name));
    at.forbid_if(has(is_huge_pages) && !has(|name| CPU_AND_MEMORY.contains(&name)), "HugePages require cpu or memory");
}

fn whole_pages(name: &str, amount: Quantity) -> Verdict {
    let Some(size) = name.strip_prefix("hugepages-") else { return Ok(()) };
    let size = size.parse::<Quantity>().ok().filter(|size| *size > Quantity::ZERO && size.is_integer());
    must(size.is_some_and(|size| amount.value() % size.value() == 0), "must be a whole number of pages")
}

fn check_claims(claims: &[ResourceClaim], pod_claims: &BTreeSet<&str>, at: &Checker) {
    let (mut names, mut requests) = (BTreeSet::new(), BTreeSet::new());
    at.each(claims, |ResourceClaim { name, request }, at| {
        if !at.present(name) {
            return;
        }
        at.field("request").optional(request, dns_label);
        // An entry without a request stands for all requests of its claim.
        let repeats_name = !names.insert(name) && (request.is_empty() || requests.contains(&(name, "")));
        if !requests.insert((name, request.as_str())) || repeats_name {
            at.duplicate(name);
        }
        if !pod_claims.contains(name.as_str()) {
            at.report(Reason::NotFound, name, &"must be one of the names in spec.resourceClaims");
        }
    });
}

pub(super) fn check_pod_claims(claims: &[PodResourceClaim], at: &Checker) {
    let mut names = BTreeSet::new();
    at.each(claims, |claim, at| {
        if at.field("name").present(&claim.name) && at.field("name").unique(&mut names, &claim.name) {
            at.field("name").check(&claim.name, dns_label);
        }
        if claim.resource_claim_name.is_some() == claim.resource_claim_template_name.is_some() {
            at.invalid(Omitted, "must have exactly one of `resourceClaimName` and `resourceClaimTemplateName`");
        }
        at.field("resourceClaimName").check(&claim.resource_claim_name, dns_subdomain);
        at.field("resourceClaimTemplateName").check(&claim.resource_claim_template_name, dns_subdomain);
    });
}

pub(super) fn check_pod_resources(spec: &PodSpec, at: &Checker) {
    let (Some(pod), at) = (&spec.resources, &at.field("resources")) else { return };
    if is_windows(spec) {
        return at.forbidden("may not be set for a windows pod");
    }
    let check_name = |name: &str, at: &Checker| {
        if at.check(name, resource_name) && !is_pod_level(name) {
            at.unsupported(name, &["cpu", "hugepages-", "memory"]);
        }
    };
    check_amounts(&pod.requests, &pod.limits, check_name, at);
    at.field("claims").absent(&pod.claims, "only containers can use claims");
    check_claims(
        &pod.claims,
        &spec.resource_claims.iter().map(|claim| claim.name.as_str()).collect(),
        &at.field("claims"),
    );

    let huge_limits = aggregate(spec, LIMITS).into_iter().filter(|(name, _)| is_huge_pages(name)).collect();
    for (field, own, needed) in
        [("requests", &pod.requests, aggregate(spec, REQUESTS)), ("limits", &pod.limits, huge_limits)]
    {
        for (name, needed, own) in excesses(&needed, own) {
            at.field(field).key(name).invalid(own, format_args!("must be at least the containers' total of {needed}"));
        }
    }
    at.field("containers").each(&spec.containers, |container, at| {
        for (name, limit, most) in excesses(&container.resources.limits, &pod.limits) {
            at.key(name).field("limits").invalid(limit, format_args!("must be at most the pod's limit of {most}"));
        }
    });
}

/// Each amount that is above its bound, with its name and that bound.
fn excesses<'a>(
    amounts: &'a ResourceList,
    bounds: &ResourceList,
) -> impl Iterator<Item = (&'a str, Quantity, Quantity)> {
    let bounded = amounts.iter().filter_map(|(name, amount)| Some((name.as_str(), *amount, *bounds.get(name)?)));
    bounded.filter(|(_, amount, bound)| amount > bound)
}

pub(super) fn check_resize_policy(policies: &[ContainerResizePolicy], pod_restart_policy: &str, list: &Checker) {
    let mut resources = BTreeSet::new();
    list.each(policies, |policy, at| {
        at.unique(&mut resources, &policy.resource_name);
        list.required_one_of(&policy.resource_name, &CPU_AND_MEMORY);
        list.required_one_of(&policy.restart_policy, &["NotRequired", "RestartContainer"]);
        if pod_restart_policy == "Never" && policy.restart_policy != "NotRequired" {
            list.invalid(&policy.restart_policy, "must be NotRequired in a pod that never restarts");
        }
    });
}
