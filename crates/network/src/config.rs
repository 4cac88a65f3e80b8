//! The settings of a node's network.

use std::net::Ipv4Addr;

use hickory_proto::rr::Name;
use ipnet::Ipv4Net;

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Config {
    pub node_name: String,
    /// The addresses of this node's pods, from a /16 to a /30. The first is their gateway.
    pub pod_range: Ipv4Net,
    /// The addresses of all pods in the cluster.
    pub cluster_pod_range: Ipv4Net,
    pub service_range: Ipv4Net,
    /// The address of the Service `kube-system/kube-dns`.
    pub dns_address: Ipv4Addr,
    pub cluster_domain: String,
}

impl Config {
    /// The host's own address on the pod network.
    pub(crate) fn gateway(&self) -> Ipv4Addr {
        self.pod_range.hosts().next().unwrap_or(self.pod_range.network())
    }

    pub(crate) fn pod_addresses(&self) -> impl Iterator<Item = Ipv4Addr> + use<> {
        self.pod_range.hosts().skip(1)
    }

    /// The ranges that mean nothing outside the cluster.
    pub(crate) fn cluster_ranges(&self) -> [Ipv4Net; 2] {
        [self.cluster_pod_range, self.service_range]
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

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { pod_range, cluster_pod_range, service_range, dns_address, .. } = self;
        let problem = if !(16..=30).contains(&pod_range.prefix_len()) {
            format!("the node's pod range {pod_range} must be between a /16 and a /30")
        } else if !cluster_pod_range.contains(pod_range) {
            format!("the node's pod range {pod_range} is outside the cluster's, {cluster_pod_range}")
        } else if cluster_pod_range.contains(service_range) || service_range.contains(cluster_pod_range) {
            format!("the pod range {cluster_pod_range} overlaps the service range {service_range}")
        } else if !service_range.contains(dns_address) {
            format!("the DNS address {dns_address} is outside the service range {service_range}")
        } else {
            return self.zone().map(drop);
        };
        Err(Error::InvalidConfig(problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::config;

    #[test]
    fn settings_that_cannot_work_are_refused_with_the_reason() {
        let range = |text: &str| text.parse().unwrap();
        let cases = [
            (Config { pod_range: range("10.244.0.0/31"), ..config() }, "between a /16 and a /30"),
            (Config { pod_range: range("10.1.0.0/24"), ..config() }, "outside the cluster's"),
            (Config { service_range: range("10.0.0.0/8"), ..config() }, "overlaps the service range"),
            (Config { dns_address: Ipv4Addr::new(10, 1, 0, 10), ..config() }, "outside the service range"),
            (Config { cluster_domain: String::new(), ..config() }, "not a DNS name"),
        ];
        assert!(config().validate().is_ok());
        for (config, reason) in cases {
            let error = config.validate().unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
