//! The rules for a Service's cluster IPs and their families.

use std::collections::BTreeSet;

use coracle_api::core::ServiceSpec;

use super::{HEADLESS, has_cluster_ip, is_headless};
use crate::check::Checker;
use crate::rules::net::{lenient_ip, parse_ip};

const FAMILIES: &[&str] = &["IPv4", "IPv6"];
const POLICIES: &[&str] = &["PreferDualStack", "RequireDualStack", "SingleStack"];

/// What must hold before addresses can be assigned. `root` is the root of the Service.
pub fn check_service_addresses(spec: &ServiceSpec, root: &Checker) {
    if !has_cluster_ip(spec) {
        return;
    }
    let mut seen = BTreeSet::new();
    root.field("spec.ipFamilies").each(&spec.ip_families, |family, at| {
        at.one_of(family, FAMILIES);
        at.unique(&mut seen, family);
    });
    root.field("spec.ipFamilyPolicy").one_of(&spec.ip_family_policy, POLICIES);

    let (ips, at) = (&spec.cluster_ips, root.field("spec.clusterIPs"));
    match ips.first() {
        None if !spec.cluster_ip.is_empty() => at.missing(""),
        Some(_) if spec.cluster_ip.is_empty() => at.invalid(ips, "must be empty when `clusterIP` is not specified"),
        Some(first) if *first != spec.cluster_ip => at.invalid(ips, "first value must match `clusterIP`"),
        _ => {}
    }
    if ips.len() > 2 {
        at.invalid(ips, "may only hold up to 2 values");
    }
    if !is_headless(spec) && at.passes(|| check_spelling(ips, &at)) {
        check_families(spec, &at);
    }
}

fn check_spelling(ips: &[String], at: &Checker) {
    for (index, ip) in ips.iter().enumerate() {
        if index == 0 && ip == HEADLESS {
            at.invalid(ips, "'None' must be the first and only value");
        } else {
            at.index(index).check(ip, lenient_ip);
        }
    }
}

fn check_families(spec: &ServiceSpec, at: &Checker) {
    let family_of = |ip: &String| if parse_ip(ip).is_some_and(|ip| ip.is_ipv6()) { "IPv6" } else { "IPv4" };
    let ips = &spec.cluster_ips;
    if ips.len() > 1 && ips.iter().all(|ip| family_of(ip) == family_of(&ips[0])) {
        at.invalid(ips, "may specify no more than one IP for each IP family");
    }
    at.each(ips.iter().zip(&spec.ip_families), |(ip, family), at| {
        if FAMILIES.contains(&family.as_str()) && family_of(ip) != family {
            at.invalid(ip, format_args!("must be an {family} address, as `ipFamilies` says"));
        }
    });
}

/// A second address or family may be added or released. Nothing else may change.
pub fn check_change(spec: &ServiceSpec, old: &ServiceSpec, at: &Checker) {
    if !has_cluster_ip(spec) || !has_cluster_ip(old) {
        return;
    }
    let (ips, old_ips) = (&spec.cluster_ips, &old.cluster_ips);
    let fixed = if ips.len() == old_ips.len() { ips.len() } else { old_ips.len().min(1) };
    for index in (0..fixed).filter(|index| ips.get(*index) != old_ips.get(*index)) {
        at.field("clusterIPs").index(index).invalid(ips, "may not change once set");
    }
    check_release(ips, old_ips, spec, at);

    if !is_headless(spec) && !is_headless(old) {
        let (families, old_families) = (&spec.ip_families, &old.ip_families);
        let fixed = if families.len() == old_families.len() { families.len() } else { 1 };
        if families.iter().zip(old_families).take(fixed).any(|(family, old)| family != old) {
            at.field("ipFamilies").index(0).invalid(families, "may not change once set");
        }
        check_release(families, old_families, spec, at);
    }
}

fn check_release(values: &[String], old: &[String], spec: &ServiceSpec, at: &Checker) {
    if values.len() == 1 && old.len() > 1 && spec.ip_family_policy.as_deref() != Some("SingleStack") {
        at.field("ipFamilyPolicy").invalid(&spec.ip_family_policy, "must be 'SingleStack' to release a second family");
    }
}
