//! New CPU and memory limits for groups that are in use.

use anyhow::{Result, ensure};

use super::{Cgroup, limits};
use crate::{Resize, Resources};

impl Cgroup {
    /// Takes a pod's group from `old` to the new limits, with its containers' groups.
    pub fn resize_pod(&self, old: &Resources, Resize { pod, containers }: &Resize) -> Result<()> {
        let containers: Vec<_> = containers.iter().map(|it| (self.child(&it.id.0), &it.resources)).collect();
        self.begin_resize(old, pod, &containers)?;
        containers.iter().try_for_each(|(group, new)| group.change(new))?;
        self.change(pod)
    }

    pub(super) fn begin_resize(
        &self,
        old: &Resources,
        pod: &Resources,
        containers: &[(Self, &Resources)],
    ) -> Result<()> {
        self.check_room(pod, "the pod")?;
        containers.iter().try_for_each(|(group, new)| group.check_room(new, "a container"))?;
        // Version 1 refuses a quota above the parent's, so the pod grows before its containers and shrinks after them.
        let larger = |old: Option<u64>, new| old.zip(new).map(|(old, new)| old.max(new));
        self.change(&Resources {
            cpu_limit_millis: larger(old.cpu_limit_millis, pod.cpu_limit_millis),
            memory_limit_bytes: larger(old.memory_limit_bytes, pod.memory_limit_bytes),
            ..*pod
        })
    }

    /// Version 2 would take the limit, and kill to meet it.
    fn check_room(&self, new: &Resources, whose: &str) -> Result<()> {
        let Some((limit, usage)) = new.memory_limit_bytes.zip(self.usage()) else { return Ok(()) };
        let (used, old) = (usage.memory.working_set_bytes, usage.memory.limit_bytes);
        ensure!(
            used < limit || old.is_some_and(|old| old <= limit),
            "attempting to set the memory limit of {whose} ({limit}) below current usage ({used})"
        );
        Ok(())
    }

    pub(super) fn change(&self, new: &Resources) -> Result<()> {
        let mut settings = limits::settings(&self.hierarchy, &Resources { pids_limit: None, ..*new });
        // On version 1 the limit with swap must never be below the one without.
        let old = self.usage().and_then(|usage| usage.memory.limit_bytes);
        if old.zip(new.memory_limit_bytes).is_some_and(|(old, new)| old < new) {
            settings.reverse();
        }
        self.write_settings(settings)
    }
}
