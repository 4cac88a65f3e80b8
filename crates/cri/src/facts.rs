//! What a runtime says of itself. It passes over fields that it does not know, so these decide what may be asked.

use std::collections::BTreeMap;

use coracle_grpc::Code;
use coracle_runtime::{Error, Result};
use serde_json::Value;

use crate::client::{Client, PATIENCE, SETTINGS, STATUS, VERSION};
use crate::messages::{RuntimeSettings, RuntimeStatus, SYSTEMD_DRIVER, StatusRequest, Version};

#[derive(Debug, Default)]
pub struct Facts {
    pub name: String,
    pub version: String,
    /// Whether each handler can make mounts read-only recursively. Older runtimes list none.
    pub handlers: BTreeMap<String, bool>,
    pub has_strict_groups: bool,
    /// Each is false only if the runtime is known to pass over such settings.
    pub has_se_linux: bool,
    pub has_app_armor: bool,
}

impl Facts {
    pub(crate) async fn ask(client: &Client) -> Result<Self> {
        let version = client.call(&VERSION, ()).await?;
        let status = client.call(&STATUS, StatusRequest { verbose: true }).await?;
        Self::read(version, status, client.call_unless(Code::Unimplemented, PATIENCE, &SETTINGS, ()).await?)
    }

    fn read(version: Version, status: RuntimeStatus, settings: Option<RuntimeSettings>) -> Result<Self> {
        // containerd shows its settings here, and before version 2 nowhere else.
        let config: Value = status.info.get("config").and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let uses_systemd = match settings.and_then(|settings| settings.linux) {
            Some(linux) => linux.cgroup_driver == SYSTEMD_DRIVER,
            None => {
                let default = config["containerd"]["defaultRuntimeName"].as_str().unwrap_or_default();
                config["containerd"]["runtimes"][default]["options"]["SystemdCgroup"] == true
            }
        };
        if uses_systemd {
            return Err(Error::Failed(format!(
                "{} has systemd make its cgroups, and Coracle needs the cgroupfs driver. Set SystemdCgroup = false \
                 for containerd, or cgroup_manager = \"cgroupfs\" for CRI-O",
                version.runtime_name
            )));
        }
        let handlers = status.handlers.into_iter();
        Ok(Self {
            name: version.runtime_name,
            version: version.runtime_version.trim_start_matches('v').into(),
            handlers: handlers
                .map(|it| (it.name, it.features.is_some_and(|it| it.recursive_read_only_mounts)))
                .collect(),
            has_strict_groups: status.features.is_some_and(|features| features.supplemental_groups_policy),
            has_se_linux: config["enableSelinux"] != false,
            has_app_armor: config["disableApparmor"] != true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::LinuxSettings;

    #[test]
    fn the_systemd_driver_is_refused_wherever_the_runtime_shows_it() {
        for (option, driver, is_accepted) in
            [(false, None, true), (true, None, false), (false, Some(0), false), (true, Some(1), true)]
        {
            let runtimes = serde_json::json!({"a": {"options": {"SystemdCgroup": option}}});
            let config = serde_json::json!({"containerd": {"defaultRuntimeName": "a", "runtimes": runtimes}});
            let status = RuntimeStatus { info: [("config".into(), config.to_string())].into(), ..Default::default() };
            let settings = driver.map(|cgroup_driver| RuntimeSettings { linux: Some(LinuxSettings { cgroup_driver }) });
            assert_eq!(Facts::read(Version::default(), status, settings).is_ok(), is_accepted, "{option} {driver:?}");
        }
    }
}
