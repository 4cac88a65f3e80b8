//! A pod's group for runtimes that make only those of its containers, as CRI runtimes do. Everything here blocks.

use super::{Cgroup, Hierarchy};
use crate::{ContainerId, InterfaceUsage, Resize, Resources, Result, SandboxConfig, Usage, folder};

#[derive(Clone)]
pub struct PodCgroup(Cgroup);

impl PodCgroup {
    pub fn of(config: &SandboxConfig) -> Result<Self> {
        Ok(Self(Cgroup::new(Hierarchy::detect()?, &config.cgroup)?))
    }

    pub fn create(&self, config: &SandboxConfig) -> Result<()> {
        Ok(self.0.create_branch(config)?)
    }

    /// Removes it unless another sandbox of the pod uses it.
    pub fn prune(&self) {
        self.0.prune_everywhere();
        self.0.prune();
    }

    /// Checks that the new limits fit what is in use, and makes room for the containers' to change.
    pub fn begin_resize(&self, old: &Resources, resize: &Resize) -> Result<()> {
        let groups = resize.containers.iter().filter_map(|it| Some((self.container(&it.id)?, &it.resources)));
        Ok(self.0.begin_resize(old, &resize.pod, &Vec::from_iter(groups))?)
    }

    pub fn finish_resize(&self, resize: &Resize) -> Result<()> {
        Ok(self.0.change(&resize.pod)?)
    }

    pub fn usage(&self) -> Option<Usage> {
        self.0.usage()
    }

    pub fn usage_of(&self, container: &ContainerId) -> Option<Usage> {
        self.container(container)?.usage()
    }

    pub fn interfaces_of(&self, container: &ContainerId) -> Option<Vec<InterfaceUsage>> {
        self.container(container)?.interfaces()
    }

    /// containerd names a group by its container's id, and CRI-O puts `crio-` before that.
    fn container(&self, id: &ContainerId) -> Option<Cgroup> {
        let names = folder::names_in(&self.0.file("pids.max").with_file_name("")).ok()?;
        names.iter().find(|name| name.trim_start_matches("crio-") == id.0).map(|name| self.0.child(name))
    }
}
