//! What a node is told at its start.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use coracle_network::{Options, Stack};

/// Fixed, because CSI drivers and device plugins assume it.
pub const KUBELET_FOLDER: &str = "/var/lib/kubelet";

/// The settings of a node.
#[derive(Clone, Debug)]
pub struct Config {
    pub name: String,
    pub data_dir: PathBuf,
    /// Where the rest of the cluster reaches this machine.
    pub address: IpAddr,
    /// Its address in the cluster's other family.
    pub second_address: Option<IpAddr>,
    /// The ranges of each family, the first family first.
    pub stacks: Vec<Stack>,
    pub network_options: Options,
    pub dns_address: IpAddr,
    pub cluster_domain: String,
    /// The port for logs, exec and port-forward.
    pub api_port: u16,
    pub settings: crate::Settings,
}

impl Config {
    pub fn addresses(&self) -> Vec<IpAddr> {
        [self.address].into_iter().chain(self.second_address).collect()
    }

    pub fn network(&self) -> coracle_network::Config {
        coracle_network::Config {
            node_name: self.name.clone(),
            node_addresses: self.addresses(),
            stacks: self.stacks.clone(),
            options: self.network_options.clone(),
            dns_address: self.dns_address,
            cluster_domain: self.cluster_domain.clone(),
        }
    }
}

/// Where the node with this data folder keeps its images.
pub fn images_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("images")
}

/// Where it finds its mirrors, private authorities and proxies.
pub fn registries_file(data_dir: &Path) -> PathBuf {
    data_dir.join("registries.yaml")
}

/// Where it records what CNI plugins have done.
pub fn cni_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("cni")
}

/// Where it records what a CRI runtime cannot keep.
pub fn cri_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("cri")
}

/// The socket of the CRI runtime that it has used since it was last taken down.
pub fn cri_socket(data_dir: &Path) -> Option<PathBuf> {
    coracle_cri::socket_in_use(&cri_folder(data_dir))
}

pub fn runtime_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("runtime")
}
