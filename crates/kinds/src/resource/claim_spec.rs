//! The devices that a claim or a template asks for.

use std::collections::BTreeSet;

use coracle_api::resource::{DeviceClaim, DeviceRequest, DeviceSelector, DeviceToleration};

use super::devices::{
    MAX_ITEMS, check_attribute_name, check_configuration, check_exactly_one, check_list, check_selectors, check_set,
};
use crate::check::{Checker, must};
use crate::rules::names::{dns_label, dns_subdomain, label_value, qualified_name};
use crate::rules::numbers::positive;

const MAX_ALTERNATIVES: usize = 8;

/// What an exact request and one of several alternatives have in common.
struct Demand<'a> {
    class: &'a str,
    selectors: &'a [DeviceSelector],
    mode: &'a str,
    count: i64,
    tolerations: &'a [DeviceToleration],
}

macro_rules! demand {
    ($request:expr) => {
        Demand {
            class: &$request.device_class_name,
            selectors: &$request.selectors,
            mode: &$request.allocation_mode,
            count: $request.count,
            tolerations: &$request.tolerations,
        }
    };
}

pub fn default_claim(claim: &mut DeviceClaim) {
    for request in &mut claim.requests {
        if let Some(exact) = &mut request.exactly {
            default_demand(&mut exact.allocation_mode, &mut exact.count, &mut exact.tolerations);
        }
        for each in &mut request.first_available {
            default_demand(&mut each.allocation_mode, &mut each.count, &mut each.tolerations);
        }
    }
}

fn default_demand(mode: &mut String, count: &mut i64, tolerations: &mut [DeviceToleration]) {
    if mode.is_empty() {
        *mode = "ExactCount".into();
    }
    if mode == "ExactCount" && *count == 0 {
        *count = 1;
    }
    default_tolerations(tolerations);
}

pub fn default_tolerations(tolerations: &mut [DeviceToleration]) {
    for toleration in tolerations.iter_mut().filter(|toleration| toleration.operator.is_empty()) {
        toleration.operator = "Equal".into();
    }
}

/// Upstream keeps tolerations and `distinctAttribute` although their features are off.
pub fn drop_capacity_requests(claim: &mut DeviceClaim) {
    for request in &mut claim.requests {
        request.exactly.iter_mut().for_each(|exact| exact.capacity = None);
        request.first_available.iter_mut().for_each(|each| each.capacity = None);
    }
}

pub fn check_claim(claim: &DeviceClaim, at: &Checker) {
    let mut names = BTreeSet::new();
    check_list(&claim.requests, MAX_ITEMS, &at.field("requests"), |request, at| {
        check_request(request, at);
        at.field("name").unique(&mut names, &request.name);
    });
    check_list(&claim.constraints, MAX_ITEMS, &at.field("constraints"), |constraint, at| {
        check_references(&constraint.requests, claim, &at.field("requests"));
        match (&constraint.match_attribute, &constraint.distinct_attribute) {
            (Some(name), _) => check_full_name(name, &at.field("matchAttribute")),
            (None, Some(name)) => check_full_name(name, &at.field("distinctAttribute")),
            (None, None) => at.field("matchAttribute").missing(""),
        }
    });
    check_list(&claim.config, MAX_ITEMS, &at.field("config"), |config, at| {
        check_references(&config.requests, claim, &at.field("requests"));
        check_configuration(&config.device_configuration, at);
    });
}

fn check_full_name(name: &str, at: &Checker) {
    check_attribute_name(name, at);
    at.optional(name, |name| must(name.contains('/'), "must include a domain"));
}

fn check_request(request: &DeviceRequest, at: &Checker) {
    at.field("name").check(&request.name, dns_label);
    let mut names = BTreeSet::new();
    check_list(&request.first_available, MAX_ALTERNATIVES, &at.field("firstAvailable"), |each, at| {
        at.field("name").check(&each.name, dns_label);
        at.field("name").unique(&mut names, &each.name);
        check_demand(&demand!(each), at);
    });
    at.field("exactly").nested(&request.exactly, |exact, at| check_demand(&demand!(exact), at));
    let ways = [request.exactly.is_some(), !request.first_available.is_empty()];
    check_exactly_one(&ways, "of exactly and firstAvailable", at);
}

fn check_demand(demand: &Demand, at: &Checker) {
    at.field("deviceClassName").required(demand.class, dns_subdomain);
    check_selectors(demand.selectors, &at.field("selectors"));
    match demand.mode {
        "All" => at.field("count").check(demand.count, |count| must(count == 0, "must be unset when the mode is All")),
        "ExactCount" => at.field("count").check(demand.count, positive),
        other => at.field("allocationMode").one_of(other, &["All", "ExactCount"]),
    };
    at.field("tolerations").each(demand.tolerations, check_toleration);
}

fn check_toleration(toleration: &DeviceToleration, at: &Checker) {
    let DeviceToleration { key, operator, value, effect, .. } = toleration;
    at.field("key").optional(key, qualified_name);
    match operator.as_str() {
        "Exists" => at.field("value").check(value, |value| must(value.is_empty(), "must be empty with Exists")),
        "Equal" => at.field("value").check(value, label_value),
        other => at.field("operator").one_of(other, &["Equal", "Exists"]),
    };
    if !effect.is_empty() {
        at.field("effect").one_of(effect, &["NoExecute", "NoSchedule"]);
    }
}

pub fn check_references(names: &[String], claim: &DeviceClaim, at: &Checker) {
    check_set(names, MAX_ITEMS, at, |name, at| check_reference(name, claim, at));
}

/// `name` is that of a request, or `request/alternative`.
pub fn check_reference(name: &str, claim: &DeviceClaim, at: &Checker) {
    let (outer, inner) = name.split_once('/').map_or((name, None), |(outer, inner)| (outer, Some(inner)));
    // Longer lists are refused anyway, and searching them whole would take quadratic time.
    let request = claim.requests.iter().take(8 * MAX_ITEMS).rfind(|request| request.name == outer);
    let offers = |request: &DeviceRequest, inner| {
        request.first_available.iter().take(8 * MAX_ALTERNATIVES).any(|each| each.name == inner)
    };
    let found = request.is_some_and(|request| inner.is_none_or(|inner| offers(request, inner)));
    at.check(name, |name| {
        name.split('/').try_for_each(dns_label)?;
        must(found, "must name a request of the claim, or a request and one of its alternatives as 'a/b'")
    });
}
