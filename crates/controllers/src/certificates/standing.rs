//! Whether a node may have the names that it asks for.

use std::net::IpAddr;

use coracle_api::core::Node;
use coracle_pki::SigningRequest;
use coracle_rules::membership::{KEY_ANNOTATION, NODE_USER_PREFIX};
use ipnet::IpNet;

/// The names by which clients know the API servers. One authority signs for both, so no node may have them.
#[derive(Clone, Default)]
pub struct ServerNames {
    pub hosts: Vec<String>,
    pub addresses: Vec<IpNet>,
}

/// Whether some machine has run as this node. One that an administrator has only declared is still free.
pub fn is_in_use(node: &Node) -> bool {
    node.metadata.annotations.contains_key(KEY_ANNOTATION) || !node.status.node_info.kubelet_version.is_empty()
}

/// Whether every name in a request for a serving certificate is the node's own and nobody else's.
pub fn may_serve(asked: &SigningRequest, nodes: &[Node], servers: &ServerNames) -> bool {
    let name = asked.common_name.trim_start_matches(NODE_USER_PREFIX);
    let (own, others): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.metadata.name == name);
    let has = |nodes: &[&Node], wanted: &str| {
        let addresses = nodes.iter().flat_map(|node| &node.status.addresses).map(|it| &it.address);
        addresses.chain(nodes.iter().map(|node| &node.metadata.name)).any(|it| it.eq_ignore_ascii_case(wanted))
    };
    let is_own_host = |host: &String| {
        let is_service = host.split('.').any(|label| label.eq_ignore_ascii_case("svc"));
        let is_plain = !host.contains('*') && !host.ends_with('.') && !is_service;
        let is_servers = servers.hosts.iter().any(|it| it.eq_ignore_ascii_case(host));
        is_plain && !is_servers && (host == name || has(&own, host)) && !has(&others, host)
    };
    let is_own_address = |address: &IpAddr| {
        let address = address.to_canonical();
        let is_servers = address.is_loopback() || servers.addresses.iter().any(|range| range.contains(&address));
        !is_servers && !has(&others, &address.to_string())
    };
    asked.names.hosts.iter().all(is_own_host) && asked.names.addresses.iter().all(is_own_address)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_node_serves_only_under_its_own_names() {
        let node = |name: &str, addresses: &[&str]| {
            let addresses = Vec::from_iter(addresses.iter().map(|it| json!({"type": "InternalIP", "address": it})));
            object::<Node>(json!({"metadata": {"name": name}, "status": {"addresses": addresses}})).decode().unwrap()
        };
        let claimed = ["a.internal", "b", "*.internal", "hook.web.svc", "api.example", "10.0.0.2"];
        let nodes = [node("a", &claimed), node("b", &["10.0.0.2"])];
        let servers =
            ServerNames { hosts: vec!["API.example".into()], addresses: vec!["10.96.0.0/16".parse().unwrap()] };
        let allows = |name: &&str| {
            let mut asked = SigningRequest::default();
            asked.common_name = "system:node:a".into();
            match name.parse() {
                Ok(address) => asked.names.addresses.push(address),
                Err(_) => asked.names.hosts.push((*name).into()),
            }
            may_serve(&asked, &nodes, &servers)
        };
        let others = ["a", "10.0.0.1", "elsewhere", "127.0.0.1", "10.96.0.1", "::ffff:10.96.0.1"];
        assert_eq!(Vec::from_iter(claimed.into_iter().chain(others).filter(allows)), ["a.internal", "a", "10.0.0.1"]);
    }
}
