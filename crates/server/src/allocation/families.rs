//! A Service's IP families and their policy.

use std::net::IpAddr;

use coracle_api::{
    ApiError,
    core::{Service, ServiceSpec},
};
use coracle_kinds::{check::Checker, core::check_service_addresses, judge, rules::net::parse_ip};

use super::{EXTERNAL_NAME, HEADLESS};

const IPV4: &str = "IPv4";
const IPV6: &str = "IPv6";
const SINGLE: &str = "SingleStack";
const PREFER_DUAL: &str = "PreferDualStack";
const REQUIRE_DUAL: &str = "RequireDualStack";
const NEEDS_DUAL_POLICY: &str = "must be 'RequireDualStack' or 'PreferDualStack' when multiple";

pub fn name(address: IpAddr) -> &'static str {
    if address.is_ipv4() { IPV4 } else { IPV6 }
}

/// Fills in the policy and the families, or refuses those that the `served` families cannot honour.
pub fn settle(service: &mut Service, old: Option<&ServiceSpec>, served: &[&str]) -> Result<(), ApiError> {
    let spec = &mut service.spec;
    if spec.r#type == EXTERNAL_NAME {
        return Ok(());
    }
    // Such a Service is only a name for endpoints that its owner lists, and those may be of any family.
    let is_unbound = spec.cluster_ip == HEADLESS && spec.selector.is_empty();
    let usual = || if is_unbound { REQUIRE_DUAL } else { SINGLE }.into();
    let inherited = || old.and_then(|old| old.ip_family_policy.clone()).unwrap_or_else(usual);
    let is_single = spec.ip_family_policy.get_or_insert_with(inherited) == SINGLE;
    judge(service, |at| check_service_addresses(&service.spec, at))?;

    // One that made do with one family keeps to it until its owner asks anew, though the cluster has gained another.
    if old.is_some_and(|old| is_same_preference(&service.spec, old)) {
        return Ok(());
    }
    if let Some(old) = old.filter(|_| is_single) {
        drop_unchanged_second(&mut service.spec.cluster_ips, &old.cluster_ips);
        drop_unchanged_second(&mut service.spec.ip_families, &old.ip_families);
    }
    judge(service, |at| {
        check_counts(&service.spec, old, &at.field("spec.ipFamilyPolicy"));
        check_chosen_addresses(&service.spec, served, &at.field("spec.clusterIPs"));
    })?;

    let ServiceSpec { ip_families: families, cluster_ips, .. } = &mut service.spec;
    let implied = cluster_ips.iter().skip(families.len()).filter_map(|address| parse_ip(address));
    families.extend(implied.map(|address| name(address).into()));
    if families.is_empty() {
        families.push(served[0].into());
    }
    if !is_unbound {
        judge(service, |at| check_served(&service.spec, served, at))?;
    }
    let families = &mut service.spec.ip_families;
    if !is_single && families.len() == 1 && (is_unbound || served.len() > 1) {
        families.push(if families[0] == IPV4 { IPV6 } else { IPV4 }.into());
    }
    Ok(())
}

fn is_same_preference(spec: &ServiceSpec, old: &ServiceSpec) -> bool {
    [spec, old].iter().all(|it| it.ip_family_policy.as_deref() == Some(PREFER_DUAL))
        && (&spec.r#type, &spec.cluster_ips, &spec.ip_families) == (&old.r#type, &old.cluster_ips, &old.ip_families)
}

/// A client may give up the second family by changing only the policy.
fn drop_unchanged_second(values: &mut Vec<String>, old: &[String]) {
    if values == old {
        values.truncate(1);
    }
}

fn check_counts(spec: &ServiceSpec, old: Option<&ServiceSpec>, at: &Checker) {
    let policy = &spec.ip_family_policy;
    let before = old.map_or((0, 0), |old| (old.cluster_ips.len(), old.ip_families.len()));
    for (what, count, before) in
        [("cluster IPs", spec.cluster_ips.len(), before.0), ("IP families", spec.ip_families.len(), before.1)]
    {
        match (policy.as_deref() == Some(SINGLE), count) {
            (true, 2) => at.invalid(policy, format_args!("{NEEDS_DUAL_POLICY} {what} are specified")),
            (false, 1) if before > 1 => {
                at.invalid(policy, format_args!("must be 'SingleStack' to release the second of the {what}"));
            }
            _ => {}
        }
    }
}

/// An address that `ipFamilies` does not speak for implies its own family.
fn check_chosen_addresses(spec: &ServiceSpec, served: &[&str], at: &Checker) {
    for (index, address) in spec.cluster_ips.iter().enumerate().skip(spec.ip_families.len()) {
        if let Some(family) = parse_ip(address).map(name).filter(|family| !served.contains(family)) {
            at.index(index).invalid(&spec.cluster_ips, format_args!("{family} is not configured on this cluster"));
        }
    }
}

fn check_served(spec: &ServiceSpec, served: &[&str], root: &Checker) {
    if spec.ip_family_policy.as_deref() == Some(REQUIRE_DUAL) && served.len() < 2 {
        let why = "this cluster is not configured for dual-stack services";
        root.field("spec.ipFamilyPolicy").invalid(REQUIRE_DUAL, why);
    }
    root.field("spec.ipFamilies").each(&spec.ip_families, |family, at| {
        if !served.contains(&family.as_str()) {
            at.invalid(family, "not configured on this cluster");
        }
    });
}
