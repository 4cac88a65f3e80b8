//! The namespaces, the range and the priority classes that every cluster has.

use coracle_api::{
    ApiError, Time,
    core::Namespace,
    meta::Condition,
    networking::{ServiceCIDR, ServiceCIDRSpec, ServiceCIDRStatus},
    scheduling::PriorityClass,
};
use ipnet::IpNet;

use super::fixtures::{Fixtures, metadata};

pub const DEFAULT_RANGE: &str = "kubernetes";

pub fn namespaces() -> Fixtures {
    let namespace = |name| Namespace { metadata: metadata("", name, &[]), ..Namespace::default() };
    Fixtures::new("system-namespaces", ["default", "kube-node-lease", "kube-public", "kube-system"].map(namespace))
}

/// Services keep their addresses, so a cluster can gain a family but cannot move to other ranges.
pub fn check_service_ranges(stored: Option<ServiceCIDR>, ranges: &[IpNet]) -> Result<(), ApiError> {
    let stored = stored.map(|it| it.spec.cidrs).unwrap_or_default();
    let flag = format!("--service-cidr {}", stored.join(","));
    if stored.iter().zip(ranges).any(|(stored, range)| stored.parse() != Ok(*range)) {
        return Err(ApiError::bad_request(format!(
            "this cluster's Services have other addresses; start it with {flag}"
        )));
    } else if stored.len() > ranges.len() {
        tracing::warn!("Services of the cluster's second family will not work unless it is started with {flag}");
    }
    Ok(())
}

pub fn service_range(ranges: &[IpNet]) -> Fixtures {
    let ready = Condition {
        r#type: "Ready".into(),
        status: "True".into(),
        message: "Kubernetes default Service CIDR is ready".into(),
        last_transition_time: Some(Time::now()),
        ..Condition::default()
    };
    let cidr = ServiceCIDR {
        metadata: metadata("", DEFAULT_RANGE, &[]),
        spec: ServiceCIDRSpec { cidrs: ranges.iter().map(IpNet::to_string).collect() },
        status: ServiceCIDRStatus { conditions: vec![ready] },
    };
    Fixtures::mended("service-range", cidr, |stored, wanted| {
        if wanted.spec.cidrs.starts_with(&stored.spec.cidrs) {
            stored.spec.cidrs.clone_from(&wanted.spec.cidrs);
        }
    })
}

pub fn priority_classes() -> Fixtures {
    let class = |name, value, description: &str| PriorityClass {
        metadata: metadata("", name, &[]),
        value,
        description: description.into(),
        ..PriorityClass::default()
    };
    let classes = [
        class("system-cluster-critical", 2_000_000_000, "For pods that the cluster needs, on whichever node."),
        class("system-node-critical", 2_000_001_000, "For pods that a node needs, and that must stay on it."),
    ];
    Fixtures::new("priority-classes", classes)
}
