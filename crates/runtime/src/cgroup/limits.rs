//! From a pod's resources to the values of control files.

use super::Hierarchy;
use crate::Resources;

/// These exist only where the kernel accounts for swap.
pub const SWAP_FILES: [&str; 2] = ["memory.memsw.limit_in_bytes", "memory.swap.max"];

const SHARES: (u64, u64) = (2, 262_144);
const MOST_WEIGHT: u64 = 10_000;
/// The kernel's default period.
pub const PERIOD_MICROS: u64 = 100_000;
const QUOTA_MICROS: (u64, u64) = (1000, (1 << 44) - 1);
const MOST_PIDS: u64 = 1 << 22;

pub fn cpu_shares(millis: u64) -> u64 {
    (millis.saturating_mul(1024) / 1000).clamp(SHARES.0, SHARES.1)
}

/// In microseconds of each [`PERIOD_MICROS`].
pub fn cpu_quota(millis: u64) -> u64 {
    millis.saturating_mul(PERIOD_MICROS / 1000).clamp(QUOTA_MICROS.0, QUOTA_MICROS.1)
}

/// What to write to a new group, in order.
pub fn settings(hierarchy: &Hierarchy, resources: &Resources) -> Vec<(&'static str, String)> {
    let (shares, quota) = (cpu_shares(resources.cpu_request_millis), resources.cpu_limit_millis.map(cpu_quota));
    let memory = resources.memory_limit_bytes;
    let pids = ("pids.max", resources.pids_limit.map(|limit| limit.min(MOST_PIDS)));
    let values = match hierarchy {
        Hierarchy::V1(_) => [
            ("cpu.shares", Some(shares)),
            ("cpu.cfs_quota_us", quota),
            ("memory.limit_in_bytes", memory),
            ("memory.memsw.limit_in_bytes", memory),
            pids,
        ],
        Hierarchy::V2 => [
            ("cpu.weight", Some(1 + (shares - SHARES.0) * (MOST_WEIGHT - 1) / (SHARES.1 - SHARES.0))),
            ("cpu.max", quota),
            ("memory.max", memory),
            ("memory.swap.max", Some(0)),
            pids,
        ],
    };
    values.into_iter().filter_map(|(name, value)| Some((name, value?.to_string()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(hierarchy: &Hierarchy, resources: Resources) -> String {
        let lines: Vec<_> =
            settings(hierarchy, &resources).iter().map(|(name, value)| format!("{name}={value}")).collect();
        lines.join(" ")
    }

    #[test]
    fn each_version_gets_its_own_files_and_units() {
        let resources = Resources {
            cpu_request_millis: 1000,
            cpu_limit_millis: Some(1500),
            memory_limit_bytes: Some(4096),
            pids_limit: Some(7),
        };
        assert_eq!(
            written(&Hierarchy::V1(Vec::new()), resources),
            "cpu.shares=1024 cpu.cfs_quota_us=150000 memory.limit_in_bytes=4096 memory.memsw.limit_in_bytes=4096 \
             pids.max=7"
        );
        assert_eq!(
            written(&Hierarchy::V2, resources),
            "cpu.weight=39 cpu.max=150000 memory.max=4096 memory.swap.max=0 pids.max=7"
        );
    }

    #[test]
    fn cpu_values_stay_within_what_the_kernel_takes() {
        let cpu =
            |millis| Resources { cpu_request_millis: millis, cpu_limit_millis: Some(millis), ..Resources::default() };
        assert_eq!(written(&Hierarchy::V2, cpu(1)), "cpu.weight=1 cpu.max=1000 memory.swap.max=0");
        assert_eq!(written(&Hierarchy::V2, cpu(u64::MAX)), "cpu.weight=10000 cpu.max=17592186044415 memory.swap.max=0");
    }
}
