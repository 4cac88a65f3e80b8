//! AppArmor profiles: whether one is loaded, and the runtime's own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use crate::{AppArmor, Features, Security, folder, program};

const OWN_NAME: &str = "coracle-default";
const OWN_PROFILE: &str = include_str!("coracle-default");
const LOADED: &str = "/sys/kernel/security/apparmor/profiles";

pub fn is_enabled() -> bool {
    let switch = fs::read_to_string("/sys/module/apparmor/parameters/enabled");
    switch.is_ok_and(|switch| switch.starts_with('Y')) && Path::new(LOADED).exists()
}

/// The loaded profile that a container is to run under, if any.
pub fn ready_profile(security: &Security) -> Result<Option<String>> {
    let is_enabled = Features::of_host().app_armor;
    match &security.app_armor {
        AppArmor::Unconfined => Ok(None),
        AppArmor::WhereAvailable | AppArmor::RuntimeDefault if security.privileged => Ok(None),
        AppArmor::WhereAvailable => Ok((is_enabled && *CAN_LOAD).then(ready_own_profile).transpose()?),
        _ if !is_enabled => anyhow::bail!("AppArmor is not enabled on this node"),
        AppArmor::RuntimeDefault => ready_own_profile().map(Some),
        AppArmor::Localhost(name) => {
            ensure!(is_loaded(name)?, "the AppArmor profile {name:?} is not loaded on this node");
            Ok(Some(name.clone()))
        }
    }
}

/// The first load also replaces the profile of an earlier release.
static CAN_LOAD: LazyLock<bool> = LazyLock::new(|| {
    let warn = |error: &anyhow::Error| {
        tracing::warn!(error = format!("{error:#}"), "containers that name no AppArmor profile run without one");
    };
    load_own_profile().inspect_err(warn).is_ok()
});

/// Reloading the host's profiles can remove it at any time.
fn ready_own_profile() -> Result<String> {
    if !*CAN_LOAD || !is_loaded(OWN_NAME)? {
        load_own_profile()?;
    }
    Ok(OWN_NAME.into())
}

fn load_own_profile() -> Result<()> {
    let mut parser = Command::new("apparmor_parser");
    program::run_quietly(parser.args(["--replace", "--skip-cache"]), OWN_PROFILE.as_bytes(), program::PATIENCE)
        .context("cannot load the default AppArmor profile with apparmor_parser")
}

fn is_loaded(name: &str) -> Result<bool> {
    let listing = folder::read(Path::new(LOADED))?;
    Ok(listing.lines().any(|line| line.rsplit_once(" (").is_some_and(|(loaded, _mode)| loaded == name)))
}
