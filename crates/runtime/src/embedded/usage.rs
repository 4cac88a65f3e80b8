//! Reads what a sandbox uses. It blocks.

use super::footprint::Footprint;
use crate::{Detail, DiskUsage, SandboxState, SandboxStatus, SandboxUsage};

pub fn read(Footprint { cgroup, folder, .. }: &Footprint, status: &SandboxStatus, detail: Detail) -> SandboxUsage {
    let running = || status.containers.iter().filter(|it| it.exit.is_none()).map(|it| (&it.id, cgroup.child(&it.id.0)));
    let mut usage = SandboxUsage {
        // The cgroup of a stopped sandbox may belong to the pod's next one.
        pod: (status.state == SandboxState::Ready).then(|| cgroup.usage()).flatten(),
        containers: running().filter_map(|(id, group)| Some((id.clone(), group.usage()?))).collect(),
        ..SandboxUsage::default()
    };
    if detail == Detail::Everything {
        let layer = |id| DiskUsage::of(&folder.container(id).upper());
        usage.writable_layers =
            status.containers.iter().filter_map(|it| Some((it.id.clone(), layer(&it.id)?))).collect();
        if !status.config.host_network {
            usage.interfaces = running().find_map(|(_, group)| group.interfaces()).unwrap_or_default();
        }
    }
    usage
}
