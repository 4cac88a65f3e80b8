//! The names by which machines, the server and the controllers know who belongs to a cluster.

use std::net::SocketAddr;

use coracle_api::discovery::EndpointSlice;
use ipnet::IpNet;

pub const NODES_GROUP: &str = "system:nodes";
pub const NODE_USER_PREFIX: &str = "system:node:";
/// Whom a node acts as for its service proxy, DNS, network policy and ingress.
pub const NETWORK_USER: &str = "system:coracle:network";

pub const NODE_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const NODE_SERVER_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// The annotation of a Node that holds the fingerprint of its machine's key.
pub const KEY_ANNOTATION: &str = "coracle.dev/key";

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
