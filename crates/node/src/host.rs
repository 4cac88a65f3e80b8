//! Facts about this machine.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::path::Path;

use coracle_api::Quantity;
use coracle_api::core::NodeSystemInfo;
use coracle_api::table::KUBERNETES_VERSION;
use rustix::system::uname;

use crate::usage::machine;

pub const MOST_PODS: i64 = 110;

/// The machine's name as a node's name.
pub fn host_name() -> String {
    uname().nodename().to_string_lossy().trim().to_lowercase()
}

/// The address of the default route, else of any other route, else of the loopback.
pub fn host_address() -> Ipv4Addr {
    let source = |neighbour| {
        // Connecting a datagram socket only picks a route: nothing is sent.
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
        socket.connect((neighbour, 9)).ok()?;
        let IpAddr::V4(address) = socket.local_addr().ok()?.ip() else { return None };
        Some(address).filter(|address| !address.is_link_local() && !address.is_unspecified())
    };
    neighbours(&text("/proc/net/route")).into_iter().find_map(source).unwrap_or(Ipv4Addr::LOCALHOST)
}

/// The first lasting global IPv6 address that is not on a link of Coracle's, those on a link with a default route first.
pub fn host_ipv6_address() -> Option<Ipv6Addr> {
    const TEMPORARY_FAILED_OR_DEPRECATED: u32 = 0x01 | 0x08 | 0x20;
    let routes = text("/proc/net/ipv6_route");
    let is_uplink = |link: &str| {
        let mut to_anywhere = routes.lines().filter(|route| route.split_whitespace().nth(1) == Some("00"));
        to_anywhere.any(|route| route.split_whitespace().last() == Some(link))
    };
    let parse = |line: &str| {
        let [address, _, _, "00", flags, link] = *line.split_whitespace().collect::<Vec<_>>() else { return None };
        let lasts = u32::from_str_radix(flags, 16).ok()? & TEMPORARY_FAILED_OR_DEPRECATED == 0;
        (lasts && !link.starts_with("coracle")).then_some((!is_uplink(link), u128::from_str_radix(address, 16).ok()?))
    };
    text("/proc/net/if_inet6").lines().filter_map(parse).min().map(|(_, address)| address.into())
}

/// An address behind each route that is not Coracle's own, the default routes first.
fn neighbours(routes: &str) -> Vec<Ipv4Addr> {
    let address = |hex: &str| u32::from_str_radix(hex, 16).ok().map(|raw| Ipv4Addr::from(raw.to_ne_bytes()));
    let parse = |line: &str| {
        let [link, to, gateway, _, _, _, metric, mask, ..] = *line.split_whitespace().collect::<Vec<_>>() else {
            return None;
        };
        let (to, gateway, mask) = (address(to)?, address(gateway)?, address(mask)?);
        let neighbour = if gateway.is_unspecified() { to | (!mask & Ipv4Addr::new(192, 0, 2, 1)) } else { gateway };
        (!link.starts_with("coracle")).then_some((!mask.is_unspecified(), metric.parse::<u32>().ok()?, neighbour))
    };
    let mut found: Vec<_> = routes.lines().filter_map(parse).collect();
    found.sort_by_key(|&(is_specific, metric, _)| (is_specific, metric));
    found.into_iter().map(|(_, _, neighbour)| neighbour).collect()
}

pub fn capacity(data_dir: &Path) -> BTreeMap<String, Quantity> {
    let cpus = std::thread::available_parallelism().map_or(1, |count| count.get().try_into().unwrap_or(1));
    let disk = rustix::fs::statvfs(data_dir).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
    BTreeMap::from([
        ("cpu".into(), Quantity::from_units(cpus)),
        ("memory".into(), Quantity::from_bytes(machine::memory().total.cast_signed())),
        ("ephemeral-storage".into(), Quantity::from_bytes(disk.try_into().unwrap_or(i64::MAX))),
        ("pods".into(), Quantity::from_units(MOST_PODS)),
    ])
    .into_iter()
    .chain(coracle_runtime::huge_page_pools().into_iter().map(|(size, count)| {
        let bytes = |count: u64| Quantity::from_bytes(size.saturating_mul(count).try_into().unwrap_or(i64::MAX));
        (format!("hugepages-{}", bytes(1)), bytes(count))
    }))
    .collect()
}

pub fn system_info(runtime: &str) -> NodeSystemInfo {
    let machine_id = text("/etc/machine-id");
    let product = Some(text("/sys/class/dmi/id/product_uuid")).filter(|uuid| !uuid.is_empty());
    let release = text("/etc/os-release");
    let os_image = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux");
    NodeSystemInfo {
        system_uuid: product.unwrap_or_else(|| machine_id.clone()),
        machine_id,
        boot_id: text("/proc/sys/kernel/random/boot_id"),
        kernel_version: uname().release().to_string_lossy().into_owned(),
        os_image: os_image.trim_matches('"').into(),
        ..program_info(runtime)
    }
}

/// The part of that which is the same on every machine.
pub fn program_info(runtime: &str) -> NodeSystemInfo {
    NodeSystemInfo {
        container_runtime_version: format!("{runtime}://{}", env!("CARGO_PKG_VERSION")),
        kubelet_version: format!("{KUBERNETES_VERSION}+coracle.{}", env!("CARGO_PKG_VERSION")),
        operating_system: "linux".into(),
        architecture: coracle_images::architecture().into(),
        ..Default::default()
    }
}

/// The text of a file, or nothing on a machine that lacks it.
pub fn text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_route_comes_first_and_any_other_will_do() {
        let hex = |address: [u8; 4]| format!("{:08X}", u32::from_ne_bytes(address));
        let route =
            |link, to, gateway, mask| format!("{link}\t{}\t{}\t1\t0\t0\t0\t{}\t0\n", hex(to), hex(gateway), hex(mask));
        let routes = [
            "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\n".into(),
            route("coracle0", [10, 96, 0, 0], [0; 4], [255, 255, 0, 0]),
            route("eth1", [172, 16, 5, 0], [0; 4], [255, 255, 255, 0]),
            route("eth0", [0; 4], [10, 0, 0, 254], [0; 4]),
        ];
        assert_eq!(neighbours(&routes.concat()), [Ipv4Addr::new(10, 0, 0, 254), Ipv4Addr::new(172, 16, 5, 1)]);
    }
}
