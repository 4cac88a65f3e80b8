//! The names by which machines, the server and the controllers know who belongs to a cluster.

use std::net::SocketAddr;

use coracle_api::core::Node;
use coracle_api::discovery::EndpointSlice;
use ipnet::IpNet;

pub const NODES_GROUP: &str = "system:nodes";
pub const NODE_USER_PREFIX: &str = "system:node:";
/// Whom a node acts as for its service proxy, DNS, network policy and ingress.
pub const NETWORK_USER: &str = "system:coracle:network";

/// Where a node answers for logs, exec and metrics.
pub const NODE_API_PORT: u16 = 10250;

pub const NODE_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const NODE_SERVER_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// The annotation of a Node that holds the fingerprint of its machine's key.
pub const KEY_ANNOTATION: &str = "coracle.dev/key";

/// The label of the nodes that take part in the overlay, and the annotation with the address at which each does.
pub const OVERLAY_LABEL: &str = "coracle.dev/overlay";
pub const OVERLAY_ADDRESS: &str = "coracle.dev/overlay-address";

/// The ConfigMap that anyone may read, and from which a machine learns how to join.
pub mod cluster_info {
    pub const NAMESPACE: &str = "kube-public";
    pub const NAME: &str = "cluster-info";
    /// The key of a kubeconfig with the server's URL and the authority's certificate.
    pub const KUBECONFIG: &str = "kubeconfig";
    /// The key of the flags that every machine must share, in the form of a `--config` file.
    pub const SETTINGS: &str = "coracle-settings";
}

/// The parts of a cluster's pod range that are given to nodes. A range too small to split goes to one node whole.
pub fn node_ranges(cluster: IpNet) -> impl Iterator<Item = IpNet> {
    let length = if cluster.addr().is_ipv4() { 24 } else { 64 };
    cluster.subnets(cluster.prefix_len().max(length)).into_iter().flatten()
}

/// The API servers that the `kubernetes` EndpointSlice names.
pub fn servers(slice: &EndpointSlice) -> Vec<SocketAddr> {
    let port = slice.ports.first().and_then(|port| u16::try_from(port.port?).ok());
    let addresses = slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
    addresses.filter_map(|address| Some(SocketAddr::new(address.parse().ok()?, port?))).collect()
}

/// The node's part of each of the cluster's ranges, if it has any. A Node's ranges cannot change, so one from before
/// the cluster had two families has, in the other, the part at the same place.
pub fn ranges_of_node(node: &Node, cluster: &[IpNet]) -> Option<Vec<IpNet>> {
    let given = Vec::from_iter(node.spec.pod_cidrs.iter().filter_map(|range| range.parse::<IpNet>().ok()));
    let given_in = |whole: &IpNet| given.iter().copied().find(|it| it.addr().is_ipv4() == whole.addr().is_ipv4());
    let place = || {
        let (whole, own) = cluster.iter().find_map(|whole| Some((*whole, given_in(whole)?)))?;
        node_ranges(whole).position(|part| part.contains(&own.addr()))
    };
    cluster.iter().map(|whole| given_in(whole).or_else(|| node_ranges(*whole).nth(place()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_with_one_family_has_the_same_place_in_the_other() {
        let (mut node, cluster) = (Node::default(), ["10.0.0.0/16", "fd00::/56"].map(|it| it.parse().unwrap()));
        assert_eq!(ranges_of_node(&node, &cluster), None);
        node.spec.pod_cidrs = vec!["10.0.3.0/24".into()];
        assert_eq!(format!("{:?}", ranges_of_node(&node, &cluster)), "Some([10.0.3.0/24, fd00:0:0:3::/64])");
    }
}
