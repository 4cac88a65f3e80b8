//! The rules for a Service's type, ports, traffic policies and load balancer.

use std::collections::BTreeSet;

use coracle_api::core::{LoadBalancerIngress, Service, ServiceSpec};

use super::{
    CLUSTER_IP, EXTERNAL_NAME, HEADLESS, LOAD_BALANCER, NODE_PORT, check_service_addresses, has_cluster_ip,
    has_health_check, is_headless, is_reachable_from_outside,
};
use crate::check::Checker;
use crate::rules::labels::check_labels;
use crate::rules::names::{dns_subdomain, qualified_name};
use crate::rules::net::{lenient_cidr, port_number, port_number_or_name, warn_of_cidr_spelling, warn_of_ip_spelling};
use crate::rules::numbers::between;
use crate::rules::routing::{NamedPort, check_balancer_address, endpoint_ip};

const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

const TRAFFIC_POLICIES: &[&str] = &["Cluster", "Local"];
const ONLY_FOR_BALANCERS: &str = "may only be used when `type` is 'LoadBalancer'";

pub fn check_service(service: &Service, root: &Checker) {
    let (spec, at) = (&service.spec, &root.field("spec"));
    let annotations = &service.metadata.annotations;
    if let (Some(mode), Some(hints)) = (annotations.get(TOPOLOGY_MODE), annotations.get(TOPOLOGY_HINTS))
        && mode != hints
    {
        root.field("metadata.annotations")
            .key(TOPOLOGY_MODE)
            .invalid(mode, format_args!("must match {TOPOLOGY_HINTS}"));
    }
    check_type(spec, at);
    check_ports(spec, &at.field("ports"));
    check_labels(&spec.selector, &at.field("selector"));
    check_affinity(spec, at);
    check_service_addresses(spec, root);
    at.field("externalIPs").each(&spec.external_ips, |ip, at| {
        at.check(ip, endpoint_ip);
    });
    check_source_ranges(service, root);
    check_traffic(spec, at);
}

fn check_type(spec: &ServiceSpec, at: &Checker) {
    let kind = spec.r#type.as_str();
    at.field("type").one_of(kind, &[CLUSTER_IP, EXTERNAL_NAME, LOAD_BALANCER, NODE_PORT]);
    if matches!(kind, LOAD_BALANCER | NODE_PORT) && is_headless(spec) {
        at.field("clusterIPs").index(0).invalid(HEADLESS, format_args!("may not be set to 'None' for {kind} services"));
    }
    if kind == EXTERNAL_NAME {
        let why = "may not be set for ExternalName services";
        at.field("clusterIPs").absent(&spec.cluster_ips, why);
        at.field("ipFamilies").absent(&spec.ip_families, why);
        at.field("ipFamilyPolicy").absent(&spec.ip_family_policy, why);
        let name = spec.external_name.strip_suffix('.').unwrap_or(&spec.external_name);
        at.field("externalName").required(name, dns_subdomain);
    }
    if kind == LOAD_BALANCER {
        at.field("loadBalancerClass").check(&spec.load_balancer_class, qualified_name);
    } else {
        at.field("loadBalancerClass").absent(&spec.load_balancer_class, ONLY_FOR_BALANCERS);
        at.field("allocateLoadBalancerNodePorts").absent(spec.allocate_load_balancer_node_ports, ONLY_FOR_BALANCERS);
    }
}

fn check_ports(spec: &ServiceSpec, at: &Checker) {
    if has_cluster_ip(spec) && !is_headless(spec) {
        at.present(&spec.ports);
    }
    let (mut names, mut numbers, mut node_ports) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    at.each(&spec.ports, |port, at| {
        let (name, protocol) = (&port.name, &port.protocol);
        NamedPort { name, number: port.port, protocol, app_protocol: &port.app_protocol }.check(spec.ports.len(), at);
        if !name.is_empty() {
            at.field("name").unique(&mut names, name);
        }
        at.field("targetPort").check(&port.target_port, port_number_or_name);
        if !numbers.insert((port.port, protocol)) {
            at.duplicate(format!("{}/{protocol}", port.port));
        }
        if spec.r#type == CLUSTER_IP {
            at.field("nodePort").absent(port.node_port, "may not be used when `type` is 'ClusterIP'");
        }
        if port.node_port != 0 && !node_ports.insert((port.node_port, protocol)) {
            at.field("nodePort").duplicate(port.node_port);
        }
    });
}

fn check_affinity(spec: &ServiceSpec, at: &Checker) {
    at.field("sessionAffinity").one_of(&spec.session_affinity, &["ClientIP", "None"]);
    if spec.session_affinity == "ClientIP" {
        let timeout = spec.session_affinity_config.as_ref().and_then(|it| it.client_ip.as_ref()?.timeout_seconds);
        at.field("sessionAffinityConfig.clientIP.timeoutSeconds").check(timeout, between(1, 86_400));
    }
}

/// The annotation counts only while the field is empty.
fn check_source_ranges(Service { metadata, spec, .. }: &Service, root: &Checker) {
    if !spec.load_balancer_source_ranges.is_empty() {
        // Upstream's causes spell the field with a capital.
        let at = root.field("spec.LoadBalancerSourceRanges");
        at.forbid_if(spec.r#type != LOAD_BALANCER, ONLY_FOR_BALANCERS);
        at.each(&spec.load_balancer_source_ranges, |range, at| {
            at.check(range.trim(), lenient_cidr);
        });
    } else if let Some(ranges) = metadata.annotations.get(SOURCE_RANGES) {
        let annotations = root.field("metadata.annotations");
        let at = annotations.key(SOURCE_RANGES);
        at.forbid_if(spec.r#type != LOAD_BALANCER, ONLY_FOR_BALANCERS);
        at.optional(ranges.trim(), |ranges| ranges.split(',').map(str::trim).try_for_each(lenient_cidr));
    }
}

fn check_traffic(spec: &ServiceSpec, at: &Checker) {
    let (external, health_port) = (&spec.external_traffic_policy, spec.health_check_node_port);
    if is_reachable_from_outside(spec) {
        at.field("externalTrafficPolicy").one_of(external, TRAFFIC_POLICIES);
    } else if !external.is_empty() {
        at.field("externalTrafficPolicy").invalid(external, "may only be set for externally-accessible services");
    }
    if has_health_check(spec) {
        at.field("healthCheckNodePort").required(health_port, port_number);
    } else if health_port != 0 {
        let why = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'";
        at.field("healthCheckNodePort").invalid(health_port, why);
    }
    at.field("internalTrafficPolicy").one_of(&spec.internal_traffic_policy, TRAFFIC_POLICIES);
    at.field("trafficDistribution")
        .one_of(&spec.traffic_distribution, &["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

pub fn check_change(spec: &ServiceSpec, old: &ServiceSpec, at: &Checker) {
    if spec.r#type == LOAD_BALANCER
        && old.r#type == LOAD_BALANCER
        && spec.load_balancer_class != old.load_balancer_class
    {
        at.field("loadBalancerClass").invalid(&spec.load_balancer_class, "may not change once set");
    }
    if has_health_check(spec) && has_health_check(old) {
        let changed = spec.health_check_node_port != old.health_check_node_port;
        at.field("healthCheckNodePort").forbid_if(changed, "field is immutable");
    }
}

pub fn check_ingress(ingress: &LoadBalancerIngress, at: &Checker) {
    check_balancer_address(&ingress.ip, &ingress.hostname, at);
    let mode = at.field("ipMode");
    if ingress.ip.is_empty() {
        mode.absent(&ingress.ip_mode, "may not be specified when `ip` is not set");
    } else {
        mode.one_of(&ingress.ip_mode, &["Proxy", "VIP"]);
    }
}

pub fn warn(Service { metadata, spec, .. }: &Service, root: &Checker) {
    if metadata.annotations.contains_key(TOPOLOGY_HINTS) {
        root.warn(format_args!("annotation {TOPOLOGY_HINTS} is deprecated; use {TOPOLOGY_MODE}"));
    }
    let at = root.field("spec");
    at.field("clusterIPs").each(&spec.cluster_ips, |ip, at| warn_of_ip_spelling(ip, at));
    at.field("externalIPs").each(&spec.external_ips, |ip, at| warn_of_ip_spelling(ip, at));
    warn_of_ip_spelling(&spec.load_balancer_ip, &at.field("loadBalancerIP"));
    at.field("loadBalancerSourceRanges")
        .each(&spec.load_balancer_source_ranges, |range, at| warn_of_cidr_spelling(range, at));

    let (headless, alias) = (is_headless(spec), spec.r#type == EXTERNAL_NAME);
    let ignored = [
        ("loadBalancerIP", headless && !spec.load_balancer_ip.is_empty(), "for headless services"),
        ("externalIPs", headless && !spec.external_ips.is_empty(), "for headless services"),
        ("sessionAffinity", headless && spec.session_affinity != "None", "for headless services"),
        ("externalIPs", alias && !spec.external_ips.is_empty(), "when spec.type is \"ExternalName\""),
        ("externalName", !alias && !spec.external_name.is_empty(), "when spec.type is not \"ExternalName\""),
    ];
    for (field, _, when) in ignored.into_iter().filter(|(_, applies, _)| *applies) {
        root.warn(format_args!("spec.{field} is ignored {when}"));
    }
}
