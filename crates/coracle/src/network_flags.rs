//! The flags of the cluster's network, and of one node's part in it.

use std::{
    net::{IpAddr, UdpSocket},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use coracle_node::network::{CniConfig, Family, Stack};
use ipnet::IpNet;

/// Of pods and of Services.
const IPV4_RANGES: [&str; 2] = ["10.244.0.0/16", "10.96.0.0/16"];
const IPV6_RANGES: [&str; 2] = ["fd00:10:244::/56", "fd00:10:96::/112"];

/// What every node of a cluster must agree on.
#[derive(Debug, Args)]
pub struct ClusterFlags {
    /// The addresses of pods: one range, or one of each family [default: 10.244.0.0/16, fd00:10:244::/56]
    #[arg(long, alias = "cluster-cidr", env = "CORACLE_POD_CIDR", value_name = "RANGE,...")]
    #[arg(value_delimiter = ',', value_parser = parse_range)]
    pod_cidr: Vec<IpNet>,
    /// The addresses of Services, likewise. The first family is their default [default: 10.96.0.0/16, fd00:10:96::/112]
    #[arg(long, alias = "service-cluster-ip-range", env = "CORACLE_SERVICE_CIDR", value_name = "RANGE,...")]
    #[arg(value_delimiter = ',', value_parser = parse_range)]
    service_cidr: Vec<IpNet>,
    /// The DNS domain of Services and pods
    #[arg(long, env = "CORACLE_CLUSTER_DOMAIN", default_value = "cluster.local", value_name = "DOMAIN")]
    pub cluster_domain: String,
}

#[derive(Debug, Args)]
pub struct NetworkFlags {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// This node's address, or one of each family [default: the one towards the default route]
    #[arg(long, env = "CORACLE_NODE_IP", value_delimiter = ',', value_name = "ADDRESS,...")]
    node_ip: Vec<IpAddr>,
    /// Let CNI plugins connect the pods
    #[arg(long, env = "CORACLE_CNI")]
    cni: bool,
    /// The folder whose first file configures them
    #[arg(long, env = "CORACLE_CNI_CONF_DIR", default_value = "/etc/cni/net.d", value_name = "DIR")]
    cni_conf_dir: PathBuf,
    /// The folders that they are in
    #[arg(long, env = "CORACLE_CNI_BIN_DIR", value_delimiter = ',', value_name = "DIR,...")]
    #[arg(default_value = "/opt/cni/bin,/usr/lib/cni,/usr/libexec/cni")]
    cni_bin_dir: Vec<PathBuf>,
}

fn parse_range(text: &str) -> Result<IpNet, String> {
    let range: IpNet = text.trim().parse().map_err(|_| "it must be a range such as 10.96.0.0/16 or fd00::/112")?;
    if range == range.trunc() { Ok(range) } else { Err(format!("the range starts at {}", range.trunc())) }
}

impl ClusterFlags {
    /// The ranges of the first node. A family that only one flag names has its usual range for the other.
    pub fn stacks(&self) -> Result<Vec<Stack>> {
        let mut families = Vec::new();
        for (flag, ranges) in [("--service-cidr", &self.service_cidr), ("--pod-cidr", &self.pod_cidr)] {
            let named = Vec::from_iter(ranges.iter().map(|&range| Family::of_range(range)));
            ensure!(differ(&named), "{flag} takes one range, or one for IPv4 and one for IPv6");
            families.extend(Vec::from_iter(named.into_iter().filter(|family| !families.contains(family))));
        }
        families.extend(families.is_empty().then_some(Family::V4));
        let stack = |family| {
            let [pods, services] = if family == Family::V4 { IPV4_RANGES } else { IPV6_RANGES };
            let choose = |given: &[IpNet], usual: &str| {
                given.iter().copied().find(|&range| Family::of_range(range) == family).map_or_else(|| usual.parse(), Ok)
            };
            Ok(Stack::of_first_node(choose(&self.pod_cidr, pods)?, choose(&self.service_cidr, services)?))
        };
        families.into_iter().map(stack).collect()
    }
}

impl NetworkFlags {
    /// The node's address in the first family, and in the second if there is one.
    pub fn addresses(&self, stacks: &[Stack]) -> Result<(IpAddr, Option<IpAddr>)> {
        let families = Vec::from_iter(self.node_ip.iter().map(|&address| Family::of(address)));
        ensure!(differ(&families), "--node-ip takes one address, or one for IPv4 and one for IPv6");
        for (&address, family) in self.node_ip.iter().zip(families) {
            ensure!(
                stacks.iter().any(|stack| stack.family() == family),
                "--node-ip {address}: the cluster has no {family}"
            );
            ensure!(
                !address.is_unspecified() && !address.is_multicast(),
                "--node-ip {address} is no machine's address"
            );
            UdpSocket::bind((address, 0)).with_context(|| format!("--node-ip {address} is not this machine's"))?;
        }
        let address_in = |stack: &Stack| {
            let chosen = self.node_ip.iter().copied().find(|&address| Family::of(address) == stack.family());
            chosen.or_else(|| match stack.family() {
                Family::V4 => Some(coracle_node::host_address().into()),
                Family::V6 => coracle_node::host_ipv6_address().map(Into::into),
            })
        };
        // Pods reach the API over the first family, so a machine without IPv6 goes by their gateway's address.
        let first = address_in(&stacks[0]).or_else(|| (!self.cni).then(|| stacks[0].gateway()));
        let first = first.context("this machine has no IPv6 address; name one with --node-ip")?;
        Ok((first, stacks.get(1).and_then(address_in).filter(|address| !address.is_loopback())))
    }

    /// Whether the node's address is one that may change under it.
    pub fn follows(&self, address: IpAddr) -> bool {
        address.is_ipv4() && !self.node_ip.contains(&address)
    }

    pub fn has_chosen_address(&self) -> bool {
        !self.node_ip.is_empty()
    }

    pub fn cni(&self, data_dir: &Path) -> Result<Option<CniConfig>> {
        let config = CniConfig {
            config_folder: path::absolute(&self.cni_conf_dir)?,
            plugin_folders: self.cni_bin_dir.iter().map(path::absolute).collect::<Result<_, _>>()?,
            state_folder: coracle_node::cni_folder(data_dir),
        };
        Ok(self.cni.then_some(config))
    }
}

fn differ(families: &[Family]) -> bool {
    matches!(families, [] | [_] | [Family::V4, Family::V6] | [Family::V6, Family::V4])
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: ClusterFlags,
    }

    fn ranges(flags: &str) -> Result<String> {
        let stacks = Line::try_parse_from(["up"].into_iter().chain(flags.split_whitespace()))?.flags.stacks()?;
        Ok(Vec::from_iter(stacks.iter().map(|it| format!("{} {}", it.pod_range, it.service_range))).join(", "))
    }

    #[test]
    fn the_ranges_choose_the_families() {
        for (flags, expected) in [
            ("", "10.244.0.0/24 10.96.0.0/16"),
            ("--service-cidr fd01::/112", "fd00:10:244::/64 fd01::/112"),
            ("--pod-cidr 10.1.0.0/26,fd02::/48", "10.1.0.0/26 10.96.0.0/16, fd02::/64 fd00:10:96::/112"),
            ("--pod-cidr 10.1.0.0/16,10.2.0.0/16", "one for IPv4 and one for IPv6"),
            ("--service-cidr 10.96.0.1/16", "starts at 10.96.0.0/16"),
        ] {
            let outcome = ranges(flags).unwrap_or_else(|error| error.to_string());
            assert!(outcome.contains(expected), "{flags}: {outcome}");
        }
    }
}
