//! A container's `config.json`, which asks for what this crate would set up itself.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cgroup::DeviceRule;
use crate::container::process::Process;
use crate::container::system_mounts::{MASKED, READ_ONLY, host_devices};
use crate::container::{Site, seccomp};
use crate::hooks::OCI_VERSION;
use crate::labels::se_linux;
use crate::{ContainerConfig, Device, Hook, Mount, Propagation, folder};

/// `mounts` are staged in the bundle. The limits are left out, since the cgroup has them already.
pub fn describe(
    site: &Site<'_>,
    config: &ContainerConfig,
    process: &Process,
    mounts: &[Mount],
    beside: Option<BorrowedFd<'_>>,
) -> Result<Value> {
    let security = &config.security;
    let is_masked = !security.privileged && !security.unmasked_proc;
    let mut rules = vec![json!({"allow": security.privileged, "access": "rwm"})];
    let devices = if security.privileged {
        host_devices()?
    } else {
        rules.extend(DeviceRule::all(&config.devices)?.iter().map(|rule| json!(rule)));
        Vec::new()
    };
    let devices: BTreeMap<_, _> = devices.iter().chain(&config.devices).map(|it| (&it.path, device(it))).collect();
    let is_shared = mounts.iter().any(|mount| mount.propagation == Propagation::Bidirectional);
    Ok(json!({
        "ociVersion": OCI_VERSION,
        "root": {"path": "rootfs", "readonly": security.read_only_root},
        "process": process.describe(&config.command, config.tty),
        "mounts": system_mounts(site, security.privileged).into_iter().chain(mounts.iter().map(bind)).collect::<Value>(),
        "hooks": hooks(&config.hooks),
        "linux": {
            "namespaces": namespaces(beside, security.privileged)?,
            "cgroupsPath": Path::new("/").join(site.cgroup.path()),
            "resources": {"devices": rules},
            "devices": devices.into_values().collect::<Value>(),
            "maskedPaths": is_masked.then_some(MASKED),
            "readonlyPaths": is_masked.then_some(READ_ONLY),
            "seccomp": seccomp::description(security, process.capabilities())?,
            "mountLabel": security.se_linux.as_ref().map(se_linux::for_files),
            "rootfsPropagation": if is_shared { "rshared" } else { "rslave" },
        },
    }))
}

fn namespaces(beside: Option<BorrowedFd<'_>>, privileged: bool) -> Result<Vec<Value>> {
    let joined = |kind, pid: &str, name| json!({"type": kind, "path": format!("/proc/{pid}/ns/{name}")});
    let own = std::process::id().to_string();
    let mut all = vec![joined("network", &own, "net"), joined("ipc", &own, "ipc"), joined("uts", &own, "uts")];
    all.push(json!({"type": "mount"}));
    all.extend((!privileged).then(|| json!({"type": "cgroup"})));
    all.push(match beside {
        Some(pidfd) => {
            let facts = folder::read(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()).as_ref())?;
            let pid = facts.lines().find_map(|line| line.strip_prefix("Pid:"));
            joined("pid", pid.context("cannot find the PID namespace")?.trim(), "pid")
        }
        None => json!({"type": "pid"}),
    });
    Ok(all)
}

fn system_mounts(site: &Site<'_>, privileged: bool) -> Vec<Value> {
    let kernel = if privileged { "nosuid,noexec,nodev" } else { "nosuid,noexec,nodev,ro" };
    let fresh = [
        ("/proc", "proc", "nosuid,noexec,nodev"),
        ("/dev", "tmpfs", "nosuid,mode=755,size=65536k"),
        ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
        ("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
        ("/sys", "sysfs", kernel),
        ("/sys/fs/cgroup", "cgroup", kernel),
    ];
    let fresh = fresh.into_iter().map(|(path, kind, options)| {
        json!({"destination": path, "type": kind, "source": kind, "options": options.split(',').collect::<Value>()})
    });
    let shared = Mount { source: site.shared_memory.into(), destination: "/dev/shm".into(), ..Mount::default() };
    fresh.chain([bind(&shared)]).collect()
}

fn bind(mount: &Mount) -> Value {
    let propagation = match mount.propagation {
        Propagation::None => "rprivate",
        Propagation::HostToContainer => "rslave",
        Propagation::Bidirectional => "rshared",
    };
    let flags = [
        (mount.read_only, "ro"),
        (mount.no_devices, "nodev"),
        (mount.no_programs, "noexec"),
        (mount.no_set_id, "nosuid"),
    ];
    let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag));
    let options: Value = ["rbind", propagation].into_iter().chain(flags).collect();
    let destination = Path::new("/").join(&mount.destination);
    json!({"destination": destination, "type": "bind", "source": mount.source, "options": options})
}

fn device(Device { path, kind, major, minor, mode, uid, gid, .. }: &Device) -> Value {
    let (path, kind) = (Path::new("/").join(path), kind.letter());
    json!({"path": path, "type": kind, "major": major, "minor": minor, "fileMode": mode, "uid": uid, "gid": gid})
}

fn hooks(all: &[Hook]) -> BTreeMap<String, Vec<Value>> {
    let mut by_stage = BTreeMap::<_, Vec<_>>::new();
    for Hook { stage, path, args, env, timeout } in all {
        let timeout = timeout.map(|timeout| timeout.as_secs().max(1));
        by_stage
            .entry(stage.name())
            .or_default()
            .push(json!({"path": path, "args": args, "env": env, "timeout": timeout}));
    }
    by_stage
}
