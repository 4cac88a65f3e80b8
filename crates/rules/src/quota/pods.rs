//! What a pod uses.

use std::collections::BTreeSet;

use coracle_api::core::{Container, Pod, ResourceRequirements};
use coracle_api::{Quantity, Time};

use super::{Amounts, usage::ONE};
use crate::{Resources, has_ended};

const PODS: &str = "pods";
const REQUESTS: &str = "requests.";
const LIMITS: &str = "limits.";
const HUGE_PAGES: &str = "hugepages-";
/// What a pod must state if a quota limits it.
const COMPUTE: [&str; 2] = ["cpu", "memory"];

fn is_standard(resource: &str) -> bool {
    COMPUTE.contains(&resource) || resource == "ephemeral-storage"
}

pub fn count_against(name: &str) -> bool {
    let is_native = |resource: &str| is_standard(resource) || resource.starts_with(HUGE_PAGES);
    let is_extended = |resource: &str| resource.contains('/') && !resource.contains("kubernetes.io/");
    match (name.strip_prefix(REQUESTS), name.strip_prefix(LIMITS)) {
        (Some(resource), _) => is_native(resource) || is_extended(resource),
        (_, Some(resource)) => is_standard(resource),
        _ => name == PODS || is_native(name),
    }
}

/// A deleted pod is let off at some time, so that one on a lost node does not keep its replacement from being made.
pub fn released_at(pod: &Pod) -> Option<Time> {
    let grace = pod.metadata.deletion_grace_period_seconds?;
    Some(pod.metadata.deletion_timestamp?.plus_seconds(grace).plus_seconds(1))
}

pub fn usage(pod: &Pod, now: Time) -> Amounts {
    if has_ended(pod) || released_at(pod).is_some_and(|released| released <= now) {
        return Amounts::new();
    }
    let mut usage = Amounts::from([(PODS.into(), ONE)]);
    for (resource, amount) in as_stated(pod, &Resources::requested_by(pod), |it| &it.requests) {
        usage.insert([REQUESTS, resource].concat(), amount);
        if !resource.contains('/') {
            usage.insert(resource.into(), amount);
        }
    }
    let limits = as_stated(pod, &Resources::limits_held_by(pod), |it| &it.limits);
    usage.extend(limits.into_iter().map(|(resource, amount)| ([LIMITS, resource].concat(), amount)));
    usage
}

/// The totals in the notation that the pod uses for each, so that 1Gi and 1Gi make 2Gi.
fn as_stated<'a>(
    pod: &'a Pod,
    total: &Resources,
    list: fn(&ResourceRequirements) -> &Amounts,
) -> Vec<(&'a str, Quantity)> {
    let statuses = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let of_containers =
        containers(pod).map(|it| &it.resources).chain(statuses.filter_map(|it| it.resources.as_deref()));
    let lists = pod.spec.resources.as_deref().into_iter().chain(of_containers).map(list).chain([&pod.spec.overhead]);
    let mut seen = BTreeSet::new();
    let firsts = lists.flatten().filter(|(resource, stated)| !stated.is_zero() && seen.insert(*resource));
    let amounts = firsts.map(|(resource, stated)| {
        let in_its_unit = if resource == "cpu" { Quantity::from_millis } else { Quantity::from_units };
        (resource.as_str(), Quantity::from_nanos(in_its_unit(total.of(resource)).nanos(), stated.format()))
    });
    amounts.collect()
}

/// Such as `limits.cpu for: a,b; memory for: a`.
pub fn unstated(pod: &Pod, names: &[String]) -> Option<String> {
    if pod.spec.resources.as_ref().is_some_and(|it| !it.requests.is_empty() || !it.limits.is_empty()) {
        return None;
    }
    let gaps = names.iter().filter_map(|name| {
        let limit = name.strip_prefix(LIMITS);
        let resource = Some(limit.or(name.strip_prefix(REQUESTS)).unwrap_or(name)).filter(|it| COMPUTE.contains(it))?;
        let states =
            |it: &ResourceRequirements| if limit.is_some() { &it.limits } else { &it.requests }.contains_key(resource);
        let mut silent = Vec::from_iter(containers(pod).filter(|it| !states(&it.resources)).map(|it| &*it.name));
        silent.sort_unstable();
        (!silent.is_empty()).then(|| format!("{name} for: {}", silent.join(",")))
    });
    gaps.reduce(|earlier, gap| format!("{earlier}; {gap}"))
}

fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.containers.iter().chain(&pod.spec.init_containers)
}
