//! AppArmor and SELinux. The main process settles a container's label, and each of its processes takes it on.

pub mod app_armor;
pub mod se_linux;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{AppArmor, ContainerConfig, Features, Security};

/// Leaves in `config` only what the host has ready, and labels the container's volumes. It blocks.
pub fn settle(config: &mut ContainerConfig, pod_uid: &str, shared_memory: Option<&Path>) -> Result<()> {
    let security = &mut config.security;
    security.app_armor = app_armor::ready_profile(security)?.map_or(AppArmor::Unconfined, AppArmor::Localhost);
    security.se_linux.take_if(|_| security.privileged);
    let Some(label) = &mut security.se_linux else { return Ok(()) };
    ensure!(Features::of_host().se_linux, "SELinux is not enabled on this node");
    se_linux::complete(label, pod_uid)?;
    let own = config.mounts.iter().filter(|mount| mount.relabel).map(|mount| mount.source.as_path());
    let for_files = se_linux::for_files(label);
    own.chain(shared_memory).try_for_each(|path| se_linux::relabel(path, &for_files))
}

/// What a process runs under.
#[derive(Default, Serialize, Deserialize)]
pub struct Labels {
    pub app_armor: Option<String>,
    pub se_linux: Option<String>,
}

impl Labels {
    /// `security` must be settled.
    pub fn of(security: &Security) -> Self {
        let app_armor = match &security.app_armor {
            AppArmor::Localhost(name) => Some(name.clone()),
            _ => None,
        };
        Self { app_armor, se_linux: security.se_linux.as_ref().map(se_linux::for_processes) }
    }

    /// Must run while `/proc` is the host's, since a container could put a file there that takes any label and does nothing.
    pub fn prepare(&self) -> Result<Transition> {
        let open = |name: &str| File::options().write(true).open(Path::new("/proc/thread-self/attr").join(name));
        let mut orders = Vec::new();
        if let Some(profile) = &self.app_armor {
            orders.push((open("apparmor/exec").context("cannot reach AppArmor")?, format!("exec {profile}")));
        }
        if let Some(label) = &self.se_linux {
            orders.push((open("exec").context("cannot reach SELinux")?, label.clone()));
        }
        Ok(Transition(orders))
    }
}

pub struct Transition(Vec<(File, String)>);

impl Transition {
    /// The labels bind the next program that this process runs.
    pub fn arm(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(mut file, order)| {
            file.write_all(order.as_bytes()).with_context(|| format!("the kernel refuses the label {order:?}"))
        })
    }
}
