//! What the whole machine uses and has left. All of it blocks.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_runtime::{Branch, CpuUsage, InterfaceUsage, MemoryUsage, Usage};
use coracle_volumes::{Amounts, Stats};

use crate::config::KUBELET_FOLDER;
use crate::host::text;

const KERNEL_DEFAULT_PIDS: u64 = 1 << 15;

/// The numbers that follow `label` at the start of a line.
fn numbers<'a>(table: &'a str, label: &str) -> impl Iterator<Item = u64> + use<'a> {
    let line = table.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(' ')).unwrap_or_default();
    line.split_whitespace().map_while(|number| number.parse().ok())
}

fn number(table: &str, label: &str) -> u64 {
    numbers(table, label).next().unwrap_or(0)
}

pub fn usage() -> Usage {
    let Amounts { total, used, .. } = memory();
    let (stat, memory, events) = (text("/proc/stat"), text("/proc/meminfo"), text("/proc/vmstat"));
    let tick_nanos = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let ticks = Vec::from_iter(numbers(&stat, "cpu"));
    let nanos = |columns: &[usize]| columns.iter().filter_map(|at| ticks.get(*at)).sum::<u64>() * tick_nanos;
    // The columns are user, nice, system, idle, waiting for I/O, interrupts and soft interrupts.
    let (user_nanos, system_nanos) = (nanos(&[0, 1]), nanos(&[2, 5, 6]));
    let bytes = |label| number(&memory, label) << 10;
    Usage {
        cpu: CpuUsage { total_nanos: user_nanos + system_nanos, user_nanos, system_nanos, ..CpuUsage::default() },
        memory: MemoryUsage {
            total_bytes: bytes("MemTotal:").saturating_sub(bytes("MemFree:")),
            working_set_bytes: used,
            anonymous_bytes: bytes("AnonPages:"),
            cache_bytes: bytes("Cached:"),
            swap_bytes: bytes("SwapTotal:").saturating_sub(bytes("SwapFree:")),
            limit_bytes: Some(total),
            page_faults: number(&events, "pgfault"),
            major_page_faults: number(&events, "pgmajfault"),
            oom_kills: number(&events, "oom_kill"),
        },
        tasks: pids().used,
    }
}

/// The cgroup that is all that this node can see, if that has a limit. The kernel's figures are then the host's.
static ENCLOSURE: LazyLock<Option<Branch>> = LazyLock::new(|| {
    let is_limited = |root: &Branch| root.pids_limit().or_else(|| root.usage()?.memory.limit_bytes).is_some();
    Branch::root().ok().filter(is_limited)
});

/// `enclosed` gives the limit of the enclosure and what is used of it.
fn within_enclosure(host: Amounts, enclosed: impl FnOnce(&Branch) -> Option<(u64, u64)>) -> Amounts {
    let Some((total, used)) = ENCLOSURE.as_ref().and_then(enclosed).filter(|(total, _)| *total < host.total) else {
        return host;
    };
    Amounts { total, used, available: total.saturating_sub(used).min(host.available) }
}

/// Caches that the kernel can drop count as available.
pub fn memory() -> Amounts {
    let table = text("/proc/meminfo");
    let [total, available] = ["MemTotal:", "MemAvailable:"].map(|label| number(&table, label) << 10);
    within_enclosure(Amounts { total, used: total.saturating_sub(available), available }, |root| {
        let memory = root.usage()?.memory;
        Some((memory.limit_bytes?, memory.working_set_bytes))
    })
}

/// Each thread takes one.
pub fn pids() -> Amounts {
    let used = text("/proc/loadavg").split(['/', ' ']).nth(4).and_then(|count| count.parse().ok()).unwrap_or(0);
    let limits = ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"].map(|file| text(file).parse().ok());
    let total: u64 = limits.into_iter().flatten().min().unwrap_or(0);
    within_enclosure(Amounts { total, used, available: total.saturating_sub(used) }, |root| {
        Some((root.pids_limit()?, root.usage()?.tasks))
    })
}

/// As it was when first read. It cannot be read while descriptors have run out.
pub fn most_pids() -> u64 {
    static TOTAL: OnceLock<u64> = OnceLock::new();
    TOTAL.get().copied().unwrap_or_else(|| match pids().total {
        0 => KERNEL_DEFAULT_PIDS,
        total => *TOTAL.get_or_init(|| total),
    })
}

pub fn booted_at() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(number(&text("/proc/stat"), "btime"))
}

/// Without the links of pods.
pub fn interfaces() -> Vec<InterfaceUsage> {
    let mut interfaces = InterfaceUsage::parse(&text("/proc/net/dev"));
    interfaces.retain(|interface| !interface.name.starts_with("coracle"));
    interfaces
}

/// The file systems that pods fill. One that cannot be read has a size of zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disks {
    /// Holds volumes.
    pub node: Stats,
    /// Holds images and writable layers.
    pub images: Stats,
    pub are_one: bool,
}

impl Disks {
    pub fn read(data_dir: &Path) -> Self {
        let folders = [Path::new(KUBELET_FOLDER), data_dir];
        let [node, images] = folders.map(|folder| Stats::of_file_system(folder).unwrap_or_default());
        let devices = folders.map(|folder| fs::metadata(folder).ok().map(|found| found.dev()));
        Self { node, images, are_one: devices[0] == devices[1] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_must_be_the_whole_first_word() {
        let table = "cpu0 9 9\ncpu  1 2 3\nSwapCached: 7 kB\nCached:    5 kB";
        assert_eq!(Vec::from_iter(numbers(table, "cpu")), [1, 2, 3]);
        assert_eq!([number(table, "Cached:"), number(table, "absent")], [5, 0]);
    }
}
