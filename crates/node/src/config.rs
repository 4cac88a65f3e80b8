//! What a node is told at its start.

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use ipnet::Ipv4Net;

/// Fixed, because CSI drivers and device plugins assume it.
pub const KUBELET_FOLDER: &str = "/var/lib/kubelet";

/// The settings of a node.
#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub data_dir: PathBuf,
    /// Where the rest of the cluster reaches this machine.
    pub address: IpAddr,
    /// This node's part of `cluster_pod_range`.
    pub pod_range: Ipv4Net,
    pub cluster_pod_range: Ipv4Net,
    pub service_range: Ipv4Net,
    pub dns_address: Ipv4Addr,
    pub cluster_domain: String,
    /// The port for logs, exec and port-forward.
    pub api_port: u16,
    pub settings: crate::Settings,
}

impl Config {
    pub(crate) fn network(&self) -> coracle_network::Config {
        coracle_network::Config {
            node_name: self.name.clone(),
            pod_range: self.pod_range,
            cluster_pod_range: self.cluster_pod_range,
            service_range: self.service_range,
            dns_address: self.dns_address,
            cluster_domain: self.cluster_domain.clone(),
        }
    }
}

/// Where the node with this data folder keeps its images.
pub fn images_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("images")
}

pub fn runtime_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("runtime")
}
