//! What the Node should say. Whatever others have put there is kept.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::core::{
    ContainerImage, Node, NodeAddress, NodeCondition, NodeFeatures, NodeRuntimeHandler, NodeSystemInfo, Taint,
};
use coracle_api::{Quantity, Time};

use crate::Config;
use crate::eviction::Pressure;
use crate::host::program_info;
use crate::time::seconds;

/// How often an unchanged status is written. The Lease shows in between that the node is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(300);

pub struct Facts<'a> {
    pub config: &'a Config,
    pub capacity: BTreeMap<String, Quantity>,
    pub info: NodeSystemInfo,
    pub pressure: Pressure,
    /// Why the node is not ready.
    pub outage: Option<String>,
    pub images: Vec<ContainerImage>,
    pub runtime_handlers: Vec<NodeRuntimeHandler>,
    pub has_strict_groups: bool,
    pub devices: BTreeMap<String, coracle_plugins::devices::Amount>,
    pub labels: BTreeMap<String, String>,
    /// A node may set its taints only as it registers.
    pub taints: Vec<Taint>,
}

#[derive(Debug)]
pub enum Write {
    Create(Node),
    Update(Node),
    Status(Node),
    NotBefore(Duration),
}

pub fn plan(current: Option<Node>, facts: &Facts, now: Time) -> Write {
    let mut wanted = current.clone().unwrap_or_default();
    if current.is_none() {
        wanted.spec.taints.clone_from(&facts.taints);
    }
    set_identity(&mut wanted, facts.config, &facts.info);
    wanted.metadata.labels.extend(facts.labels.clone());
    if current.as_ref().is_some_and(|current| *current != wanted) {
        return Write::Update(wanted);
    }
    set_status(&mut wanted, facts, now);
    let ready = wanted.status.conditions.iter().find(|condition| condition.r#type == "Ready");
    let age =
        ready.and_then(|ready| ready.last_heartbeat_time).map(|beat| seconds((now.seconds() - beat.seconds()).abs()));
    if let Some(age) = age.filter(|age| *age < HEARTBEAT && current.as_ref() == Some(&wanted)) {
        return Write::NotBefore(HEARTBEAT - age);
    }
    let own = own_conditions(facts.pressure, facts.outage.as_deref());
    for condition in wanted.status.conditions.iter_mut().filter(|it| own.iter().any(|own| own.r#type == it.r#type)) {
        condition.last_heartbeat_time = Some(now);
    }
    if current.is_some() { Write::Status(wanted) } else { Write::Create(wanted) }
}

/// A Node that says only that it is not ready, which is enough to be given pod ranges.
pub fn newborn(config: &Config, now: Time) -> Node {
    let mut node = Node::default();
    set_identity(&mut node, config, &program_info(""));
    node.status.conditions = own_conditions(Pressure::default(), Some("The node waits for its pod range")).into();
    for condition in &mut node.status.conditions {
        (condition.last_heartbeat_time, condition.last_transition_time) = (Some(now), Some(now));
    }
    node
}

fn set_identity(node: &mut Node, config: &Config, info: &NodeSystemInfo) {
    let (name, labels) = (&config.name, &mut node.metadata.labels);
    labels.entry("kubernetes.io/hostname".into()).or_insert_with(|| name.clone());
    for domain in ["kubernetes.io", "beta.kubernetes.io"] {
        labels.insert(format!("{domain}/os"), info.operating_system.clone());
        labels.insert(format!("{domain}/arch"), info.architecture.clone());
    }
    labels.insert(coracle_rules::storage::disks::NODE_LABEL.into(), name.clone());
    node.metadata.annotations.insert(coracle_rules::storage::annotation::MANAGED_ATTACHMENTS.into(), "true".into());
    super::enrolment::mark(node, config);
}

fn set_status(node: &mut Node, facts: &Facts, now: Time) {
    let status = &mut node.status;
    // Extended resources, which an administrator patches into the capacity, stay and become allocatable.
    status.capacity.extend(facts.capacity.clone());
    status.allocatable = facts.config.settings.resources.allocatable(&status.capacity);
    crate::devices::show_in(status, &facts.devices);
    status.images.clone_from(&facts.images);
    status.node_info = facts.info.clone();
    status.runtime_handlers.clone_from(&facts.runtime_handlers);
    status.features = Some(Box::new(NodeFeatures { supplemental_groups_policy: Some(facts.has_strict_groups) }));
    status.daemon_endpoints.kubelet_endpoint.port = facts.config.api_port.into();
    let internal = facts.config.addresses().into_iter().map(|address| ("InternalIP", address.to_string()));
    let addresses = internal.chain([("Hostname", facts.config.name.clone())]);
    // A cloud replaces them. Until then they let its own pods, which use the host's network, be reached.
    if status.addresses.is_empty() || !facts.config.settings.enrolment.has_cloud {
        status.addresses = addresses.map(|(kind, address)| NodeAddress { r#type: kind.into(), address }).collect();
    }
    for mut condition in own_conditions(facts.pressure, facts.outage.as_deref()) {
        condition.last_transition_time = Some(now);
        match status.conditions.iter_mut().find(|old| old.r#type == condition.r#type) {
            Some(old) if old.status == condition.status => {}
            Some(old) => *old = condition,
            None => status.conditions.push(condition),
        }
    }
}

fn own_conditions(pressure: Pressure, outage: Option<&str>) -> [NodeCondition; 4] {
    let condition = |r#type: &str, holds: bool, reason: &str, message: String| NodeCondition {
        r#type: r#type.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message,
        ..Default::default()
    };
    let shortage = |r#type, holds, [fine, short]: [&str; 2], what| {
        let (reason, amount) = if holds { (short, "too little") } else { (fine, "enough") };
        condition(r#type, holds, reason, format!("The node has {amount} {what}"))
    };
    [
        shortage(
            "MemoryPressure",
            pressure.memory,
            ["KubeletHasSufficientMemory", "KubeletHasInsufficientMemory"],
            "free memory",
        ),
        shortage(
            "DiskPressure",
            pressure.disk,
            ["KubeletHasNoDiskPressure", "KubeletHasDiskPressure"],
            "free disk space",
        ),
        shortage(
            "PIDPressure",
            pressure.pids,
            ["KubeletHasSufficientPID", "KubeletHasInsufficientPID"],
            "room for processes",
        ),
        match outage {
            None => condition("Ready", true, "KubeletReady", "The node is ready to run pods".into()),
            Some(cause) => condition("Ready", false, "KubeletNotReady", cause.into()),
        },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::config;

    fn facts(config: &Config) -> Facts<'_> {
        let capacity = BTreeMap::from([("memory".into(), Quantity::from_bytes(1 << 30))]);
        let (info, pressure, images, labels, taints) = Default::default();
        Facts {
            has_strict_groups: true,
            outage: None,
            config,
            capacity,
            runtime_handlers: Vec::new(),
            info,
            pressure,
            images,
            labels,
            taints,
            devices: Default::default(),
        }
    }

    fn registered(facts: &Facts) -> Node {
        let Write::Create(node) = plan(None, facts, Time::from_seconds(1000)) else { panic!("no registration") };
        node
    }

    #[test]
    fn an_unchanged_status_waits_for_the_heartbeat() {
        let config = config();
        let node = registered(&facts(&config));
        assert_eq!(node.spec.pod_cidrs, ["10.244.0.0/24"]);
        let at = |second| plan(Some(node.clone()), &facts(&config), Time::from_seconds(second));
        assert!(matches!(at(1100), Write::NotBefore(wait) if wait.as_secs() == 200));
        let Write::Status(beaten) = at(1300) else { panic!("no heartbeat") };
        let ready = &beaten.status.conditions[3];
        assert_eq!(
            [ready.last_transition_time, ready.last_heartbeat_time].map(|at| at.unwrap().seconds()),
            [1000, 1300]
        );
    }

    #[test]
    fn a_changed_status_is_repaired_and_extended_resources_become_allocatable() {
        let config = config();
        let mut node = registered(&facts(&config));
        node.status.conditions[3].status = "Unknown".into();
        node.status.capacity.insert("example.com/dongle".into(), Quantity::from_units(2));
        let Write::Status(node) = plan(Some(node), &facts(&config), Time::from_seconds(1001)) else { panic!() };
        assert_eq!(node.status.conditions[3].status, "True");
        assert_eq!(node.status.allocatable["example.com/dongle"].value(), 2);
        assert_eq!(node.status.allocatable["memory"].to_string(), "924Mi");
    }
}
