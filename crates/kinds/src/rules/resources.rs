//! The names and amounts of compute resources.

use std::collections::BTreeMap;

use coracle_api::Quantity;
use coracle_api::names::is_qualified_name;

use super::names::qualified_name;
use crate::check::{Checker, Verdict, must};

pub type ResourceList = BTreeMap<String, Quantity>;

const COMPUTE: &[&str] = &["cpu", "memory", "ephemeral-storage"];
const OBJECT_COUNTS: &[&str] = &[
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

/// The default of every resource list: nothing is finer than a thousandth.
pub fn round_to_millis(list: &mut ResourceList) {
    list.values_mut().for_each(|amount| *amount = amount.rounded_to_millis());
}

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether Kubernetes itself defines the resource.
pub fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Whether this is a third party's resource, whose name leaves room for the prefix that quotas add.
pub fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.") && is_qualified_name(&format!("requests.{name}"))
}

/// Whether a request may be less than its limit.
pub fn can_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

pub fn is_standard_for_containers(name: &str) -> bool {
    COMPUTE.contains(&name) || is_huge_pages(name)
}

pub fn is_standard_for_quotas(name: &str) -> bool {
    match (name.strip_prefix("requests."), name.strip_prefix("limits.")) {
        (Some(requested), _) => requested == "storage" || is_standard_for_containers(requested),
        (_, Some(limited)) => COMPUTE.contains(&limited),
        _ => is_standard_for_containers(name) || OBJECT_COUNTS.contains(&name),
    }
}

pub fn resource_name(name: &str) -> Verdict {
    qualified_name(name)?;
    let holds = name.contains('/') || name == "storage" || is_standard_for_quotas(name);
    must(holds, "must be a standard resource or have a domain prefix")
}

pub fn container_resource_name(name: &str) -> Verdict {
    if COMPUTE.contains(&name) {
        return Ok(());
    }
    qualified_name(name)?;
    if name.contains('/') {
        must(is_native(name) || is_extended(name), "is not a valid name for an extended resource")
    } else {
        must(is_huge_pages(name), "must be a standard resource for containers or have a domain prefix")
    }
}

pub fn non_negative_amount(amount: Quantity) -> Verdict {
    must(!amount.is_negative(), "must be greater than or equal to 0")
}

pub fn positive_amount(amount: Quantity) -> Verdict {
    must(amount > Quantity::ZERO, "must be greater than zero")
}

/// An amount of the resource `name`, which is whole for things that are counted.
pub fn amount_of(name: &str) -> impl Fn(Quantity) -> Verdict {
    move |amount| {
        non_negative_amount(amount)?;
        must(amount.is_integer() || !(OBJECT_COUNTS.contains(&name) || is_extended(name)), "must be an integer")
    }
}

/// Warns of `memory: 100m` and the like, where `100M` was meant.
pub fn warn_of_fractional_bytes(list: &ResourceList, at: &Checker) {
    for (name, amount) in list {
        if !amount.is_integer() && ["memory", "storage", "ephemeral-storage"].contains(&name.as_str()) {
            at.key(name).warn(format_args!("fractional byte value \"{amount}\" is invalid, must be an integer"));
        }
    }
}
