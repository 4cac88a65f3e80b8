//! The settings of a node's network.

use std::net::IpAddr;
use std::ops::Range;
use std::path::PathBuf;

use hickory_proto::rr::Name;
use ipnet::IpNet;

use crate::error::{Error, Result};
use crate::family::{self, Family, host_bits, nth};

/// The place of the DNS address in the first service range, where kubeadm has it too.
const DNS_OFFSET: u32 = 10;
/// Of an IPv6 range only the start is used, since the free addresses are kept in a list.
const IPV6_POOL_BITS: u8 = 12;

#[derive(Clone, Debug)]
pub struct Config {
    pub node_name: String,
    /// Where other machines reach this one. There is at most one of each family.
    pub node_addresses: Vec<IpAddr>,
    /// One for each family, that of a pod's first address first.
    pub stacks: Vec<Stack>,
    /// The address of the Service `kube-system/kube-dns`.
    pub dns_address: IpAddr,
    pub cluster_domain: String,
    pub options: Options,
}

/// The ranges of one family.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stack {
    /// The addresses of this node's pods. The first is their gateway.
    pub pod_range: IpNet,
    /// The addresses of all pods in the cluster.
    pub cluster_pod_range: IpNet,
    /// That of the default ServiceCIDR.
    pub service_range: IpNet,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub without: Vec<Part>,
    /// With this, plugins connect the pods.
    pub cni: Option<CniConfig>,
}

impl Options {
    /// Whether pods are on Coracle's own network, and not on that of plugins.
    pub fn connects_pods(&self) -> bool {
        self.cni.is_none() && !self.without.contains(&Part::PodNetwork)
    }
}

/// What can be left to another program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The container runtime calls the plugins, and the node [adopts](crate::Network::adopt) what they have made.
    PodNetwork,
    ServiceProxy,
    Dns,
    NetworkPolicy,
    LoadBalancer,
}

#[derive(Clone, Debug)]
pub struct CniConfig {
    pub config_folder: PathBuf,
    pub plugin_folders: Vec<PathBuf>,
    /// Where each pod's attachment is recorded. It must outlast a reboot, as the plugins' leases do.
    pub state_folder: PathBuf,
}

impl Stack {
    /// The ranges of a cluster's first node, whose pods get the first /24, or /64, of theirs.
    pub fn of_first_node(cluster_pod_range: IpNet, service_range: IpNet) -> Self {
        let usual = if cluster_pod_range.addr().is_ipv4() { 24 } else { 64 };
        let pod_range = IpNet::new_assert(cluster_pod_range.network(), cluster_pod_range.prefix_len().max(usual));
        Self { pod_range, cluster_pod_range, service_range }
    }

    pub fn family(&self) -> Family {
        Family::of_range(self.pod_range)
    }

    pub fn gateway(&self) -> IpAddr {
        nth(self.pod_range, 1)
    }

    pub fn dns_address(&self) -> IpAddr {
        nth(self.service_range, DNS_OFFSET)
    }

    fn problem(&self) -> Option<String> {
        let Self { pod_range, cluster_pod_range, service_range } = *self;
        let (sizes, named) = match self.family() {
            Family::V4 => (2..=16, "a /16 and a /30"),
            Family::V6 => (2..=80, "a /48 and a /126"),
        };
        if !sizes.contains(&host_bits(pod_range)) {
            Some(format!("the node's pod range {pod_range} must be between {named}"))
        } else if !cluster_pod_range.contains(&pod_range) {
            Some(format!("the node's pod range {pod_range} is outside the cluster's, {cluster_pod_range}"))
        } else if Family::of_range(service_range) != self.family() {
            Some(format!("the pod range {cluster_pod_range} and the service range {service_range} differ in family"))
        } else if family::overlap(cluster_pod_range, service_range) {
            Some(format!("the pod range {cluster_pod_range} overlaps the service range {service_range}"))
        } else if host_bits(service_range) < 4 {
            Some(format!("the service range {service_range} must have at least 16 addresses"))
        } else {
            None
        }
    }
}

impl Config {
    /// Policy needs Coracle's own links, so with CNI it is the plugin's to enforce.
    pub fn runs(&self, part: Part) -> bool {
        !self.options.without.contains(&part) && (part != Part::NetworkPolicy || self.connects_pods())
    }

    pub(crate) fn connects_pods(&self) -> bool {
        self.options.connects_pods()
    }

    pub(crate) fn families(&self) -> impl Iterator<Item = Family> + '_ {
        self.stacks.iter().map(Stack::family)
    }

    pub(crate) fn stack(&self, family: Family) -> Option<&Stack> {
        self.stacks.iter().find(|stack| stack.family() == family)
    }

    /// The host's own address as pods see it. A CNI plugin's range is not ours to take one from.
    pub(crate) fn gateway(&self, family: Family) -> IpAddr {
        let in_range = self.stack(family).filter(|_| self.connects_pods()).map(Stack::gateway);
        let of_node = || self.node_addresses.iter().copied().find(|&address| Family::of(address) == family);
        in_range.or_else(of_node).unwrap_or(family.unspecified())
    }

    /// The places in the pod ranges that pods can have. A pod has the same one in each family.
    pub(crate) fn pod_offsets(&self) -> Range<u32> {
        let bits = self.stacks.iter().map(|stack| match stack.family() {
            Family::V4 => host_bits(stack.pod_range),
            Family::V6 => host_bits(stack.pod_range).min(IPV6_POOL_BITS),
        });
        2..(1 << bits.min().unwrap_or_default()) - 1
    }

    /// The ranges that mean nothing outside the cluster.
    pub(crate) fn cluster_ranges(&self) -> Vec<IpNet> {
        self.stacks.iter().flat_map(|stack| [stack.cluster_pod_range, stack.service_range]).collect()
    }

    /// Whether it is the address of a pod, or the one from which this host talks to Services.
    pub(crate) fn is_in_cluster(&self, address: IpAddr) -> bool {
        self.stacks.iter().any(|stack| stack.cluster_pod_range.contains(&address))
            || address == self.gateway(Family::of(address))
    }

    pub(crate) fn zone(&self) -> Result<Name> {
        let domain = &self.cluster_domain;
        let mut zone = Name::from_ascii(domain.to_ascii_lowercase())
            .ok()
            .filter(|zone| zone.num_labels() > 0)
            .ok_or_else(|| Error::InvalidConfig(format!("the cluster domain {domain:?} is not a DNS name")))?;
        zone.set_fqdn(true);
        Ok(zone)
    }

    pub fn validate(&self) -> Result<()> {
        let dns_address = self.dns_address;
        let problem = if !matches!(
            Vec::from_iter(self.families())[..],
            [_] | [Family::V4, Family::V6] | [Family::V6, Family::V4]
        ) {
            "there must be one pod range, or one for IPv4 and one for IPv6".into()
        } else if let Some(problem) = self.stacks.iter().find_map(Stack::problem) {
            problem
        } else if !self.stacks.iter().any(|stack| stack.service_range.contains(&dns_address)) {
            format!("the DNS address {dns_address} is outside the service range {}", self.stacks[0].service_range)
        } else if let Some(family) = self.families().find(|&family| self.gateway(family).is_unspecified()) {
            format!("with CNI plugins the node needs an {family} address of its own; name one with --node-ip")
        } else {
            return self.zone().map(drop);
        };
        Err(Error::InvalidConfig(problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{config, dual_stack};

    #[test]
    fn settings_that_cannot_work_are_refused_with_the_reason() {
        let range = |text: &str| text.parse().unwrap();
        let (stack, with) = (config().stacks[0], |stack| Config { stacks: vec![stack], ..config() });
        let cases = [
            (with(Stack { pod_range: range("10.244.0.0/31"), ..stack }), "between a /16 and a /30"),
            (with(Stack { pod_range: range("10.1.0.0/24"), ..stack }), "outside the cluster's"),
            (with(Stack { service_range: range("10.0.0.0/8"), ..stack }), "overlaps the service range"),
            (with(Stack { service_range: range("fd00::/112"), ..stack }), "differ in family"),
            (with(Stack { service_range: range("10.96.0.8/29"), ..stack }), "at least 16 addresses"),
            (Config { stacks: vec![stack; 2], ..config() }, "one for IPv4 and one for IPv6"),
            (Config { dns_address: [10, 1, 0, 10].into(), ..config() }, "outside the service range"),
            (Config { cluster_domain: String::new(), ..config() }, "not a DNS name"),
        ];
        assert!(config().validate().is_ok() && dual_stack().validate().is_ok());
        for (config, reason) in cases {
            let error = config.validate().unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
