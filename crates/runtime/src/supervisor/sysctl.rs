//! A pod's kernel parameters.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{SandboxConfig, users};

const OF_IPC: [&str; 4] = ["kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"];

/// Must run in the pod's namespaces.
pub fn apply(config: &SandboxConfig) -> Result<()> {
    // Any user may listen on a low port and send pings, as images have come to expect.
    let all_groups = format!("0 {}", if config.user_namespace { users::IDS - 1 } else { i32::MAX as u32 });
    for (name, value) in [("net.ipv4.ip_unprivileged_port_start", "0"), ("net.ipv4.ping_group_range", &all_groups)] {
        if let Ok(file) = file_of(name, config) {
            // In a user namespace that maps fewer groups the range is refused, and pods can do without.
            let _ = std::fs::write(file, value);
        }
    }
    for (name, value) in &config.sysctls {
        std::fs::write(file_of(name, config)?, value).with_context(|| format!("cannot set the sysctl {name}"))?;
    }
    Ok(())
}

/// The file of a sysctl, unless setting it would reach beyond the pod's own namespaces.
fn file_of(name: &str, config: &SandboxConfig) -> Result<PathBuf> {
    // Where dots separate the parts, a slash stands for a dot within a part.
    let path = match name.chars().find(|letter| matches!(letter, '.' | '/')) {
        Some('.') => name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/"),
        _ => name.into(),
    };
    let own_network = !config.host_network && path.starts_with("net/");
    let own_ipc = !config.host_ipc && OF_IPC.iter().any(|prefix| path.starts_with(prefix));
    ensure!(
        (own_network || own_ipc) && !path.split('/').any(|part| part == ".."),
        "the sysctl {name} does not belong to a namespace of the pod's own"
    );
    Ok(Path::new("/proc/sys").join(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_separator_names_the_same_file() {
        for name in ["net.ipv4.conf.eth0/7.rp_filter", "net/ipv4/conf/eth0.7/rp_filter"] {
            let file = file_of(name, &SandboxConfig::default()).unwrap();
            assert_eq!(file, Path::new("/proc/sys/net/ipv4/conf/eth0.7/rp_filter"));
        }
    }

    #[test]
    fn nothing_of_the_host_can_be_named() {
        for name in
            ["vm.swappiness", "kernel.core_pattern", "net/../vm/swappiness", "net.//.vm.swappiness", "/etc/passwd"]
        {
            assert!(file_of(name, &SandboxConfig::default()).is_err(), "{name}");
        }
        let shared = SandboxConfig { host_network: true, host_ipc: true, ..SandboxConfig::default() };
        for name in ["net.ipv4.ip_forward", "kernel.shmmax", "fs.mqueue.msg_max"] {
            assert!(file_of(name, &SandboxConfig::default()).is_ok() && file_of(name, &shared).is_err(), "{name}");
        }
    }
}
