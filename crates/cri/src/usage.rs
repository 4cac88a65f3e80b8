//! What a sandbox uses. Cgroups say more than CRI does, so the runtime is asked only for the rest.

use std::time::Duration;

use coracle_runtime::{
    ContainerId, CpuUsage, Detail, DiskUsage, MemoryUsage, Result, SandboxState, SandboxUsage, Usage,
};

use crate::client::LIST_STATS;
use crate::messages::{ListStats, Number, Stats, StatsFilter};
use crate::sandbox::Sandbox;

/// Evictions wait for this, and can do with what the cgroups say.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn read(sandbox: &Sandbox, detail: Detail) -> Result<SandboxUsage> {
    let (status, cgroup, running) = (sandbox.status.borrow().clone(), sandbox.cgroup.clone(), sandbox.running());
    let counted = running.clone();
    let count = move || {
        let has_links = detail == Detail::Everything && !status.config.host_network;
        let interfaces = counted.iter().filter(|_| has_links).find_map(|id| cgroup.interfaces_of(id));
        Ok(SandboxUsage {
            pod: (status.state == SandboxState::Ready).then(|| cgroup.usage()).flatten(),
            containers: counted.iter().filter_map(|id| Some((id.clone(), cgroup.usage_of(id)?))).collect(),
            interfaces: interfaces.unwrap_or_default(),
            ..Default::default()
        })
    };
    let mut usage = crate::blocking(count).await?;
    // A container in a virtual machine has no cgroup here.
    if detail == Detail::Everything || usage.containers.len() < running.len() {
        let filter = Some(StatsFilter { sandbox: sandbox.id.to_string() });
        let listed = sandbox.node.client.call_within(PATIENCE, &LIST_STATS, ListStats { filter }).await;
        let listed = listed.inspect_err(|error| tracing::debug!(%error, "cannot ask the runtime what a pod uses"));
        for stats in listed.unwrap_or_default().items {
            let id = ContainerId(stats.container.clone().unwrap_or_default().id);
            if running.contains(&id) {
                usage.containers.entry(id.clone()).or_insert_with(|| reported(&stats));
            }
            if let Some(layer) = &stats.writable_layer {
                let layer = DiskUsage { bytes: count_of(&layer.used_bytes), inodes: count_of(&layer.inodes_used) };
                usage.writable_layers.insert(id, layer);
            }
        }
    }
    Ok(usage)
}

fn reported(stats: &Stats) -> Usage {
    let (cpu, memory) = (stats.cpu.clone().unwrap_or_default(), stats.memory.clone().unwrap_or_default());
    let memory = MemoryUsage {
        total_bytes: count_of(&memory.usage_bytes),
        working_set_bytes: count_of(&memory.working_set_bytes),
        anonymous_bytes: count_of(&memory.rss_bytes),
        ..Default::default()
    };
    Usage { cpu: CpuUsage { total_nanos: count_of(&cpu.total_nanos), ..Default::default() }, memory, tasks: 0 }
}

fn count_of(number: &Option<Number>) -> u64 {
    number.as_ref().map_or(0, |number| number.value.cast_unsigned())
}
