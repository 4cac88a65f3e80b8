//! From the counters of a group, in either version's files and units, to its usage.

use std::fs;

use super::{Cgroup, Hierarchy, processes};
use crate::{CpuUsage, InterfaceUsage, MemoryUsage, Usage};

/// Version 1 shows the lack of a limit as a number near the largest.
const NO_LIMIT: u64 = 1 << 62;

/// Gives the text of a control file, or nothing if the group lacks it.
type Files<'a> = &'a dyn Fn(&str) -> String;

impl Cgroup {
    /// `None` if the group does not exist.
    pub fn usage(&self) -> Option<Usage> {
        let files = |name: &str| fs::read_to_string(self.file(name)).unwrap_or_default();
        if self.hierarchy == Hierarchy::V2 { version_2(&files) } else { version_1(&files) }
    }

    /// The links that the group's processes see. `None` if it has no process.
    pub fn interfaces(&self) -> Option<Vec<InterfaceUsage>> {
        let members = processes(&self.file("pids.max").with_file_name("")).ok()?;
        let table =
            members.iter().find_map(|pid| fs::read_to_string(format!("/proc/{}/net/dev", pid.as_raw_nonzero())).ok());
        table.as_deref().map(InterfaceUsage::parse)
    }
}

fn number(files: Files, name: &str) -> Option<u64> {
    files(name).trim().parse().ok()
}

/// Looks values up in a file of `key value` lines.
fn table(files: Files, name: &str) -> impl Fn(&str) -> u64 + use<> {
    let text = files(name);
    move |key| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
}

fn version_1(files: Files) -> Option<Usage> {
    let (cpu, memory) = (table(files, "cpu.stat"), table(files, "memory.stat"));
    let (times, tick_nanos) = (table(files, "cpuacct.stat"), 1_000_000_000 / rustix::param::clock_ticks_per_second());
    let total_bytes = number(files, "memory.usage_in_bytes")?;
    Some(Usage {
        cpu: CpuUsage {
            total_nanos: number(files, "cpuacct.usage")?,
            user_nanos: times("user").saturating_mul(tick_nanos),
            system_nanos: times("system").saturating_mul(tick_nanos),
            periods: cpu("nr_periods"),
            throttled_periods: cpu("nr_throttled"),
            throttled_nanos: cpu("throttled_time"),
        },
        memory: MemoryUsage {
            total_bytes,
            working_set_bytes: total_bytes.saturating_sub(memory("total_inactive_file")),
            anonymous_bytes: memory("total_rss"),
            cache_bytes: memory("total_cache"),
            swap_bytes: memory("total_swap"),
            limit_bytes: number(files, "memory.limit_in_bytes").filter(|limit| *limit < NO_LIMIT),
            page_faults: memory("total_pgfault"),
            major_page_faults: memory("total_pgmajfault"),
            oom_kills: table(files, "memory.oom_control")("oom_kill"),
        },
        tasks: number(files, "pids.current")?,
    })
}

fn version_2(files: Files) -> Option<Usage> {
    let (cpu, memory) = (table(files, "cpu.stat"), table(files, "memory.stat"));
    let nanos = |key| cpu(key).saturating_mul(1000);
    let total_bytes = number(files, "memory.current")?;
    Some(Usage {
        cpu: CpuUsage {
            total_nanos: nanos("usage_usec"),
            user_nanos: nanos("user_usec"),
            system_nanos: nanos("system_usec"),
            periods: cpu("nr_periods"),
            throttled_periods: cpu("nr_throttled"),
            throttled_nanos: nanos("throttled_usec"),
        },
        memory: MemoryUsage {
            total_bytes,
            working_set_bytes: total_bytes.saturating_sub(memory("inactive_file")),
            anonymous_bytes: memory("anon"),
            cache_bytes: memory("file"),
            swap_bytes: number(files, "memory.swap.current").unwrap_or(0),
            limit_bytes: number(files, "memory.max"),
            page_faults: memory("pgfault"),
            major_page_faults: memory("pgmajfault"),
            oom_kills: table(files, "memory.events")("oom_kill"),
        },
        tasks: number(files, "pids.current")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_give_the_same_usage() {
        let first = version_1(&|name| {
            String::from(match name {
                "cpuacct.usage" => "5000\n",
                "cpu.stat" => "nr_periods 9\nnr_throttled 2\nthrottled_time 3000\n",
                "memory.usage_in_bytes" => "1000\n",
                "memory.limit_in_bytes" => "9223372036854771712\n",
                "memory.stat" => "rss 1\ntotal_rss_huge 2\ntotal_rss 600\ntotal_cache 400\ntotal_inactive_file 300\n",
                "memory.oom_control" => "oom_kill_disable 0\noom_kill 1\n",
                "pids.current" => "3\n",
                _ => "",
            })
        });
        let second = version_2(&|name| {
            String::from(match name {
                "cpu.stat" => "usage_usec 5\nnr_periods 9\nnr_throttled 2\nthrottled_usec 3\n",
                "memory.current" => "1000\n",
                "memory.max" => "max\n",
                "memory.stat" => "anon_thp 2\nanon 600\nfile_mapped 7\nfile 400\ninactive_file 300\n",
                "memory.events" => "oom 4\noom_kill 1\n",
                "pids.current" => "3\n",
                _ => "",
            })
        });
        assert_eq!(first, second);
        let Usage { cpu, memory, tasks } = first.unwrap();
        assert_eq!((cpu.total_nanos, memory.working_set_bytes, memory.limit_bytes, tasks), (5000, 700, None, 3));
        assert_eq!(version_2(&|_| String::new()), None);
    }
}
