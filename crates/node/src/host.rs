//! Facts about this machine.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::path::Path;

use coracle_api::Quantity;
use coracle_api::core::NodeSystemInfo;
use coracle_api::table::KUBERNETES_VERSION;
use rustix::system::uname;

const MOST_PODS: i64 = 110;
/// Kept back from pods, and the level under which the node reports memory pressure.
const RESERVED_MEMORY: i64 = 100 << 20;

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
        ("memory".into(), Quantity::from_bytes(memory_bytes("MemTotal:"))),
        ("ephemeral-storage".into(), Quantity::from_bytes(disk.try_into().unwrap_or(i64::MAX))),
        ("pods".into(), Quantity::from_units(MOST_PODS)),
    ])
}

pub fn allocatable(capacity: &BTreeMap<String, Quantity>) -> BTreeMap<String, Quantity> {
    let mut allocatable = capacity.clone();
    if let Some(memory) = allocatable.get_mut("memory") {
        *memory = Quantity::from_bytes((memory.value() - RESERVED_MEMORY).max(0));
    }
    allocatable
}

/// What the machine is running out of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressure {
    pub memory: bool,
    pub disk: bool,
    pub pids: bool,
}

impl Pressure {
    pub fn measure(data_dir: &Path) -> Self {
        let tasks = text("/proc/loadavg").split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok());
        let most_tasks = text("/proc/sys/kernel/threads-max").parse::<u64>().ok();
        Self {
            memory: memory_bytes("MemAvailable:") < RESERVED_MEMORY,
            disk: rustix::fs::statvfs(data_dir).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 28),
            pids: tasks.zip(most_tasks).is_some_and(|(tasks, most)| tasks > most / 10 * 9),
        }
    }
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
        architecture: architecture().into(),
        ..Default::default()
    }
}

/// As Go names it.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        other => other,
    }
}

fn memory_bytes(label: &str) -> i64 {
    let table = text("/proc/meminfo");
    let kibibytes = table.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0_i64).saturating_mul(1024)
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
