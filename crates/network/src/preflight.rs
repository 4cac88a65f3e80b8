//! Checks that this host can carry the cluster's network, without changing anything on it.

use std::io;

use crate::config::Config;
use crate::error::{Error, Result, failed_to};
use crate::netlink::route::Routing;
use crate::netlink::{Socket, conntrack};
use crate::nftables::{self, Batch, Field, Hook, Rule};
use crate::{forwarding, links, namespace};

/// Tries each kernel feature in a scratch namespace, and looks for routes that the cluster would hide.
pub fn preflight(config: &Config) -> Result<()> {
    config.validate()?;
    forwarding::check_writable().map_err(Error::NotPermitted)?;
    namespace::run_in_scratch(check_features).map_err(Error::NotPermitted)??;
    match find_overlap(config).map_err(failed_to("read the host's routes"))? {
        Some(overlap) => Err(overlap),
        None => Ok(()),
    }
}

fn check_features() -> Result<()> {
    let lacks = |feature, modules| move |cause| Error::MissingFeature { feature, modules, cause };
    Routing::open().and_then(|host| links::create_anchor(&host)).map_err(lacks("veth links", "veth"))?;
    let socket = Socket::netfilter().map_err(lacks("nftables", "nfnetlink nf_tables"))?;
    nftables::table_exists(&socket).map_err(lacks("nftables", "nf_tables"))?;

    let any = |field| Rule::new().has_any(field, 1);
    let probes = [
        ("connection tracking for nftables", "nft_ct", Hook::FILTER_INPUT, any(Field::ConnectionState)),
        ("route lookups for nftables", "nft_fib_ipv4", Hook::RAW_PREROUTING, any(Field::ReversePath)),
        ("random numbers for nftables", "nft_numgen", Hook::FILTER_INPUT, any(Field::Random(2))),
        ("rejection for nftables", "nft_reject_ipv4", Hook::FILTER_INPUT, Rule::new().reject_with_reset()),
        ("NAT for nftables", "nft_chain_nat nft_nat", Hook::NAT_POSTROUTING, Rule::new().snat_to([10, 0, 0, 1].into())),
        ("masquerading for nftables", "nft_masq", Hook::NAT_POSTROUTING, Rule::new().masquerade()),
    ];
    for (feature, modules, hook, rule) in probes {
        let mut batch = Batch::default();
        batch.add_table();
        batch.add_base_chain(modules, hook, [rule]);
        batch.commit(&socket).map_err(lacks(feature, modules))?;
    }
    conntrack::delete_udp_flows(&socket, |_| false)
        .map_err(lacks("netlink access to tracked connections", "nf_conntrack_netlink"))
}

/// A route that is wider than a cluster range, such as a VPN's 10.0.0.0/8, is no obstacle.
fn find_overlap(config: &Config) -> io::Result<Option<Error>> {
    let host = Routing::open()?;
    let host_links = host.links()?;
    Ok(host.routes()?.into_iter().find_map(|route| {
        let range = config.cluster_ranges().into_iter().find(|range| range.contains(&route.destination))?;
        let link = host_links.iter().find(|link| link.index == route.link && !link.name.starts_with(links::PREFIX))?;
        Some(Error::RangeInUse { range, route: route.destination, link: link.name.clone() })
    }))
}
