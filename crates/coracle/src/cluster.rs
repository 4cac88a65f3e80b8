//! What a server's flags mean for the machines that join it.

use clap::ValueEnum;
use coracle_controllers::{Cluster, ServerNames};
use coracle_node::Config;
use coracle_server::Server;
use ipnet::IpNet;
use serde_json::json;

use crate::cli::Up;

pub fn describe(machine: &Config, options: &Up, server: &Server) -> Cluster {
    let pod_ranges = Vec::from_iter(machine.stacks.iter().map(|stack| stack.cluster_pod_range));
    let service_ranges = Vec::from_iter(machine.stacks.iter().map(|stack| stack.service_range));
    let texts = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(IpNet::to_string));
    let without = options.without.iter().filter(|part| part.is_of_network()).filter_map(ValueEnum::to_possible_value);
    let mut shared = json!({
        "pod-cidr": texts(&pod_ranges),
        "service-cidr": texts(&service_ranges),
        "cluster-domain": machine.cluster_domain,
        "without": Vec::from_iter(without.map(|part| part.get_name().to_owned())),
        "cni": !machine.network_options.connects_pods(),
    });
    if machine.settings.enrolment.has_cloud {
        shared["cloud-provider"] = "external".into();
    }
    let (hosts, addresses) = server.names();
    let addresses = addresses.into_iter().map(IpNet::from).chain(service_ranges).collect();
    Cluster { pod_ranges, server_names: ServerNames { hosts, addresses }, shared_settings: shared.to_string() }
}
