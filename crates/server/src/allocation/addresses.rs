//! Cluster IPs, which come from the ServiceCIDRs that are ready.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use coracle_api::{
    ApiError, Kind,
    core::Service,
    networking::{IPAddress, ServiceCIDR},
};
use coracle_kinds::rules::net::{parse_cidr, parse_ip};
use ipnet::IpNet;

use super::{Asset, EXTERNAL_NAME, HEADLESS, Reservation, candidates, families, refusal};
use crate::catalog::Catalog;

/// Claims the address that the Service asks for in its family at `position`, or else gives it one.
pub fn assign(
    service: &mut Service,
    position: usize,
    catalog: &Catalog,
    reservation: &mut Reservation,
) -> Result<(), ApiError> {
    let spec = &service.spec;
    if spec.r#type == EXTERNAL_NAME || spec.cluster_ip == HEADLESS || spec.cluster_ips.len() < position {
        return Ok(());
    }
    let ranges = open_ranges(catalog, &spec.ip_families[position])?;
    let (records, is_dry) = (&catalog.of(IPAddress::RESOURCE).collection, reservation.is_dry);
    let mut claim = |address: &IpAddr| {
        records.get("", &address.to_string()).is_none() && reservation.claim(Asset::Address(*address))
    };

    let Some(chosen) = spec.cluster_ips.get(position).and_then(|it| parse_ip(it)) else {
        // A dry run shows an address that is never given out, as upstream does.
        let found = if is_dry { ranges.first().map(IpNet::network) } else { ranges.iter().flat_map(hosts).find(claim) };
        let found = found.ok_or_else(|| ApiError::internal("failed to allocate a serviceIP: range is full"))?;
        let addresses = &mut service.spec.cluster_ips;
        addresses.splice(position..addresses.len().min(position + 1), [found.to_string()]);
        service.spec.cluster_ip = addresses[0].clone();
        return Ok(());
    };
    let cause = if !ranges.iter().any(|range| is_host(range, chosen)) {
        let listed = Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(", ");
        format!("the provided IP ({chosen}) is not in the valid range. The range of valid IPs is {listed}")
    } else if is_dry || claim(&chosen) {
        return Ok(());
    } else {
        "provided IP is already allocated".into()
    };
    Err(refusal(service, |at| {
        at.field("spec.clusterIPs").invalid(&spec.cluster_ips, format_args!("failed to allocate IP {chosen}: {cause}"));
    }))
}

fn open_ranges(catalog: &Catalog, family: &str) -> Result<Vec<IpNet>, ApiError> {
    let is_open = |cidr: &&ServiceCIDR| {
        cidr.metadata.deletion_timestamp.is_none()
            && cidr.status.conditions.iter().all(|it| it.r#type != "Ready" || it.status == "True")
    };
    let cidrs = catalog.list::<ServiceCIDR>("")?;
    let ranges = cidrs.iter().filter(is_open).flat_map(|cidr| &cidr.spec.cidrs).filter_map(|text| parse_cidr(text));
    Ok(ranges.filter(|range| families::name(range.addr()) == family).collect())
}

fn is_host(range: &IpNet, address: IpAddr) -> bool {
    range.contains(&address) && address != range.network() && (address.is_ipv6() || address != range.broadcast())
}

/// In the order in which to try them.
fn hosts(range: &IpNet) -> impl Iterator<Item = IpAddr> {
    let number = |address| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let (network, last) = (number(range.network()), number(range.broadcast()));
    let size = (last - network).saturating_add(1);
    let reserved = if size <= 16 { 0 } else { (size / 16).clamp(16, 256) };
    let address = move |number: u128| match range {
        IpNet::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(number).into(),
    };
    candidates(network.saturating_add(1), last, reserved).map(address).filter(|address| is_host(range, *address))
}
