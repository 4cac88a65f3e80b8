//! The namespaces, the range and the priority classes that every cluster has.

use coracle_api::{
    Time,
    core::Namespace,
    meta::Condition,
    networking::{ServiceCIDR, ServiceCIDRSpec, ServiceCIDRStatus},
    scheduling::PriorityClass,
};
use ipnet::IpNet;

use super::fixtures::{Fixtures, metadata};

pub fn namespaces() -> Fixtures {
    let namespace = |name| Namespace { metadata: metadata("", name, &[]), ..Namespace::default() };
    Fixtures::new("system-namespaces", ["default", "kube-node-lease", "kube-public", "kube-system"].map(namespace))
}

pub fn service_range(range: IpNet) -> Fixtures {
    let ready = Condition {
        r#type: "Ready".into(),
        status: "True".into(),
        message: "Kubernetes default Service CIDR is ready".into(),
        last_transition_time: Some(Time::now()),
        ..Condition::default()
    };
    let cidr = ServiceCIDR {
        metadata: metadata("", "kubernetes", &[]),
        spec: ServiceCIDRSpec { cidrs: vec![range.to_string()] },
        status: ServiceCIDRStatus { conditions: vec![ready] },
    };
    Fixtures::new("service-range", [cidr])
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
