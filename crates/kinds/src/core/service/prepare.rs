//! A Service's defaults, and what an update keeps or drops without being told to.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::IntOrString;
use coracle_api::core::{Service, ServiceSpec};

use super::{
    CLUSTER_IP, LOAD_BALANCER, NODE_PORT, has_cluster_ip, has_health_check, is_reachable_from_outside,
    may_have_node_ports,
};
use crate::core::pod_spec::fill;

const AFFINITY_SECONDS: i32 = 3 * 3600;

pub fn set_defaults(Service { spec, status, .. }: &mut Service) {
    fill(&mut spec.r#type, CLUSTER_IP);
    default_affinity(spec);
    for port in &mut spec.ports {
        fill(&mut port.protocol, "TCP");
        if port.target_port == IntOrString::Int(0) || port.target_port == IntOrString::from("") {
            port.target_port = port.port.into();
        }
    }
    if is_reachable_from_outside(spec) && spec.external_traffic_policy.is_empty() {
        spec.external_traffic_policy = "Cluster".into();
    }
    if spec.r#type == CLUSTER_IP || may_have_node_ports(spec) {
        spec.internal_traffic_policy.get_or_insert_with(|| "Cluster".into());
    }
    if spec.r#type == LOAD_BALANCER {
        spec.allocate_load_balancer_node_ports.get_or_insert(true);
        for ingress in status.load_balancer.ingress.iter_mut().filter(|ingress| !ingress.ip.is_empty()) {
            ingress.ip_mode.get_or_insert_with(|| "VIP".into());
        }
    }
}

fn default_affinity(spec: &mut ServiceSpec) {
    match spec.session_affinity.as_str() {
        "" | "None" => (spec.session_affinity, spec.session_affinity_config) = ("None".into(), None),
        "ClientIP" => {
            let config = spec.session_affinity_config.get_or_insert_default().client_ip.get_or_insert_default();
            config.timeout_seconds.get_or_insert(AFFINITY_SECONDS);
        }
        _ => {}
    }
}

/// Lets a client leave out what the server assigned, and leave in what a new type has no use for.
pub fn carry_over(spec: &mut ServiceSpec, old: &ServiceSpec) {
    if has_cluster_ip(old) {
        carry_addresses(spec, old);
    } else if spec.cluster_ips.is_empty() && !spec.cluster_ip.is_empty() {
        spec.cluster_ips = vec![spec.cluster_ip.clone()];
    }
    if is_given_node_ports(old) && is_given_node_ports(spec) {
        keep_node_ports(spec, old);
    }
    if has_health_check(old) && has_health_check(spec) && spec.health_check_node_port == 0 {
        spec.health_check_node_port = old.health_check_node_port;
    }
    drop_leftovers(spec, old);
}

fn carry_addresses(spec: &mut ServiceSpec, old: &ServiceSpec) {
    if has_cluster_ip(spec) && spec.cluster_ip.is_empty() {
        spec.cluster_ip.clone_from(&old.cluster_ip);
    }
    if spec.cluster_ips.is_empty() && (has_cluster_ip(spec) || spec.cluster_ip == old.cluster_ip) {
        spec.cluster_ips.clone_from(&old.cluster_ips);
    }
    // A client that knows only `clusterIP` sends the list back as it was.
    if spec.cluster_ip != old.cluster_ip && spec.cluster_ips == old.cluster_ips {
        spec.cluster_ips = Some(spec.cluster_ip.clone()).into_iter().filter(|ip| !ip.is_empty()).collect();
    }
}

fn is_given_node_ports(spec: &ServiceSpec) -> bool {
    spec.r#type == NODE_PORT || (spec.r#type == LOAD_BALANCER && spec.allocate_load_balancer_node_ports != Some(false))
}

fn node_ports(spec: &ServiceSpec) -> BTreeSet<i32> {
    spec.ports.iter().map(|port| port.node_port).filter(|number| *number != 0).collect()
}

/// A port keeps the node port of its namesake, unless another port asks for that number.
fn keep_node_ports(spec: &mut ServiceSpec, old: &ServiceSpec) {
    let asked_for = node_ports(spec);
    let held: BTreeMap<_, _> = old.ports.iter().map(|port| (&port.name, port.node_port)).collect();
    for port in spec.ports.iter_mut().filter(|port| port.node_port == 0) {
        port.node_port = held.get(&port.name).copied().filter(|number| !asked_for.contains(number)).unwrap_or(0);
    }
}

/// A value that the client changed stays, so that validation refuses it.
fn drop_leftovers(spec: &mut ServiceSpec, old: &ServiceSpec) {
    let lost = |spec: &ServiceSpec, has: fn(&ServiceSpec) -> bool| has(old) && !has(spec);
    if lost(spec, has_cluster_ip) {
        if spec.cluster_ip == old.cluster_ip && spec.cluster_ips == old.cluster_ips {
            spec.cluster_ip.clear();
            spec.cluster_ips.clear();
        }
        drop_unchanged(&mut spec.ip_families, &old.ip_families);
        drop_unchanged(&mut spec.ip_family_policy, &old.ip_family_policy);
    }
    if lost(spec, may_have_node_ports) && node_ports(spec).is_subset(&node_ports(old)) {
        spec.ports.iter_mut().for_each(|port| port.node_port = 0);
    }
    if lost(spec, has_health_check) {
        drop_unchanged(&mut spec.health_check_node_port, &old.health_check_node_port);
    }
    if lost(spec, |spec| spec.r#type == LOAD_BALANCER) {
        drop_unchanged(&mut spec.allocate_load_balancer_node_ports, &old.allocate_load_balancer_node_ports);
        drop_unchanged(&mut spec.load_balancer_class, &old.load_balancer_class);
    }
    if lost(spec, is_reachable_from_outside) {
        drop_unchanged(&mut spec.external_traffic_policy, &old.external_traffic_policy);
    }
}

fn drop_unchanged<T: Default + PartialEq>(value: &mut T, old: &T) {
    if value == old {
        *value = T::default();
    }
}
