//! Checks that this host can carry the cluster's network, without changing anything on it.

use crate::config::Config;
use crate::error::{Error, Result, failed_to};
use crate::family::Family;
use crate::netlink::route::{Routing, Vxlan};
use crate::netlink::{Socket, conntrack};
use crate::nftables::{self, Batch, Field, Hook, Rule};
use crate::{forwarding, links, namespace, overlay, routes, table};

/// Tries each kernel feature in a scratch namespace, and looks for routes that the cluster would hide.
pub fn preflight(config: &Config) -> Result<()> {
    config.validate()?;
    forwarding::check_writable().map_err(Error::NotPermitted)?;
    if config.stack(Family::V6).is_some() && links::IPV6_DISABLED.read("all").ok().is_none_or(|setting| setting != "0")
    {
        let advice = "IPv6 is turned off on this host; see the sysctl net.ipv6.conf.all.disable_ipv6";
        return Err(Error::InvalidConfig(advice.into()));
    }
    let check_all = || config.families().try_for_each(check_features);
    namespace::run_in_scratch(check_all).map_err(Error::NotPermitted)??;
    match routes::hidden_route(&links::anchored_ranges(config)).map_err(failed_to("read the host's routes"))? {
        Some((range, route, link)) => Err(Error::RangeInUse { range, route, link }),
        None => Ok(()),
    }
}

/// Fails if the kernel cannot carry pods' packets to other machines. Returns whether it does so now.
pub fn check_overlay() -> Result<bool> {
    let (name, local) = (overlay::LINK, Family::V4.unspecified());
    let link = Vxlan { name, mac: links::GATEWAY_MAC, mtu: links::ETHERNET_MTU, id: 1, port: overlay::PORT, local };
    let made = namespace::run_in_scratch(|| Routing::open()?.create_vxlan(&link)).map_err(Error::NotPermitted)?;
    made.map_err(|cause| Error::MissingFeature { feature: "VXLAN links", modules: "vxlan", cause })?;
    Ok(Routing::open().and_then(|host| host.index_of(name)).is_ok())
}

fn check_features(family: Family) -> Result<()> {
    let lacks = |feature, modules| move |cause| Error::MissingFeature { feature, modules, cause };
    Routing::open().and_then(|host| links::create_anchor(&host)).map_err(lacks("veth links", "veth"))?;
    let socket = Socket::netfilter().map_err(lacks("nftables", "nfnetlink nf_tables"))?;
    nftables::table_exists(&socket, table::id(family)).map_err(lacks("nftables", "nf_tables"))?;

    let any = |field| Rule::new().has_any(field, 1);
    let [fib, reject] = match family {
        Family::V4 => ["nft_fib_ipv4", "nft_reject_ipv4"],
        Family::V6 => ["nft_fib_ipv6", "nft_reject_ipv6"],
    };
    let probes = [
        ("connection tracking for nftables", "nft_ct", Hook::FILTER_INPUT, any(Field::ConnectionState)),
        ("route lookups for nftables", fib, Hook::RAW_PREROUTING, any(Field::ReversePath)),
        ("random numbers for nftables", "nft_numgen", Hook::FILTER_INPUT, any(Field::Random(2))),
        ("rejection for nftables", reject, Hook::FILTER_INPUT, Rule::new().reject_with_reset()),
        ("NAT for nftables", "nft_chain_nat nft_nat", Hook::NAT_POSTROUTING, Rule::new().snat_to(family.unspecified())),
        ("masquerading for nftables", "nft_masq", Hook::NAT_POSTROUTING, Rule::new().masquerade()),
    ];
    for (feature, modules, hook, rule) in probes {
        let mut batch = Batch::new(table::id(family));
        batch.add_table();
        batch.add_base_chain(modules, hook, [rule]);
        batch.commit(&socket).map_err(lacks(feature, modules))?;
    }
    conntrack::delete_udp_flows(&socket, family, |_| false)
        .map_err(lacks("netlink access to tracked connections", "nf_conntrack_netlink"))
}
