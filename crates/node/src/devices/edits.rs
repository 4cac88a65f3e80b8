//! From what plugins and CDI files say to what the runtime is asked for.

use std::time::Duration;

use coracle_plugins::devices::Setup;
use coracle_plugins::edits::{self, DeviceNode};
use coracle_plugins::{Edits, cdi};
use coracle_runtime::{ContainerConfig, Device, DeviceKind, Hook, Mount, Propagation};

pub fn variables(edits: &Edits) -> impl Iterator<Item = (String, String)> {
    edits.env.iter().filter_map(|entry| entry.split_once('=')).map(|(name, value)| (name.into(), value.into()))
}

/// Adds all but the plugins' own [`variables`], which those of the container's spec may use and override. Blocks.
pub fn apply(setup: &Setup, config: &mut ContainerConfig) -> Result<(), String> {
    let mut from_files = cdi::resolve(&setup.cdi_names, &cdi::FOLDERS)?;
    config.env.extend(variables(&from_files));
    for node in &mut from_files.device_nodes {
        (node.uid, node.gid) = (node.uid.or(config.user.uid), node.gid.or(config.user.gid));
    }
    for edits in [&setup.edits, &from_files] {
        for node in &edits.device_nodes {
            config.devices.extend(devices(node)?);
        }
        for given in &edits.mounts {
            if config.mounts.iter().all(|chosen| chosen.destination != given.container_path) {
                config.mounts.push(mount(given)?);
            }
        }
        config.hooks.extend(edits.hooks.iter().map(hook).collect::<Result<Vec<_>, _>>()?);
        config.user.supplemental_groups.extend(edits.additional_gids.iter().filter(|gid| **gid != 0));
    }
    Ok(())
}

fn devices(node: &DeviceNode) -> Result<Vec<Device>, String> {
    let kind = match &*node.r#type {
        "" => None,
        "c" | "u" => Some(DeviceKind::Character),
        "b" => Some(DeviceKind::Block),
        "p" => Some(DeviceKind::Fifo),
        other => return Err(format!("the device {} has the unknown type {other:?}", node.path.display())),
    };
    let DeviceNode { path, major, minor, permissions, .. } = node.clone();
    let host_path = if node.host_path.as_os_str().is_empty() { &path } else { &node.host_path };
    let found = match kind.filter(|kind| major != 0 || *kind == DeviceKind::Fifo) {
        Some(kind) => vec![Device { path, kind, major, minor, access: permissions, mode: 0o666, ..Default::default() }],
        None => Device::of_host(host_path, &path, &permissions).map_err(|error| error.to_string())?,
    };
    let adjusted = |device: Device| Device {
        mode: node.file_mode.map_or(device.mode, |mode| mode & 0o777),
        uid: node.uid.unwrap_or(device.uid),
        gid: node.gid.unwrap_or(device.gid),
        ..device
    };
    Ok(found.into_iter().map(adjusted).collect())
}

fn mount(given: &edits::Mount) -> Result<Mount, String> {
    let refuse =
        |what| Err(format!("a device's mount at {} has the unsupported {what}", given.container_path.display()));
    if !matches!(&*given.r#type, "" | "bind" | "none") {
        return refuse(format!("type {:?}", given.r#type));
    }
    let mut mount =
        Mount { source: given.host_path.clone(), destination: given.container_path.clone(), ..Default::default() };
    for option in &given.options {
        match &**option {
            "ro" => mount.read_only = true,
            "rro" => (mount.read_only, mount.recursive_read_only) = (true, true),
            "nodev" => mount.no_devices = true,
            "noexec" => mount.no_programs = true,
            "nosuid" => mount.no_set_id = true,
            "slave" | "rslave" => mount.propagation = Propagation::HostToContainer,
            "shared" | "rshared" => mount.propagation = Propagation::Bidirectional,
            "bind" | "rbind" | "rw" | "private" | "rprivate" | "dev" | "exec" | "suid" | "relatime" => {}
            _ => return refuse(format!("option {option:?}")),
        }
    }
    Ok(mount)
}

fn hook(given: &edits::Hook) -> Result<Hook, String> {
    let edits::Hook { hook_name, path, args, env, timeout } = given.clone();
    let stage = serde_json::from_value(hook_name.into()).map_err(|error| format!("a device's hook has an {error}"))?;
    Ok(Hook { stage, path, args, env, timeout: timeout.map(Duration::from_secs) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(edits: serde_json::Value) -> Result<ContainerConfig, String> {
        let own = Mount { source: "/own".into(), destination: "/taken".into(), ..Default::default() };
        let mut config = ContainerConfig { mounts: vec![own], ..Default::default() };
        apply(&Setup { edits: serde_json::from_value(edits).unwrap(), cdi_names: Vec::new() }, &mut config)?;
        Ok(config)
    }

    #[test]
    fn a_devices_mount_keeps_its_options_and_gives_way_to_the_containers_own() {
        let at = |path| json!({"hostPath": "/lib", "containerPath": path, "options": ["ro", "nosuid", "rbind"]});
        let mounts = applied(json!({"mounts": [at("/taken"), at("/free")]})).unwrap().mounts;
        let mounts: Vec<_> =
            mounts.iter().map(|it| (it.source.to_str().unwrap(), it.read_only, it.no_set_id)).collect();
        assert_eq!(mounts, [("/own", false, false), ("/lib", true, true)]);
    }

    #[test]
    fn an_edit_that_cannot_be_made_is_named() {
        for (edits, expected) in [
            (json!({"mounts": [{"containerPath": "/a", "type": "tmpfs"}]}), "at /a has the unsupported type \"tmpfs\""),
            (json!({"mounts": [{"containerPath": "/a", "options": ["idmap"]}]}), "option \"idmap\""),
            (json!({"deviceNodes": [{"path": "/dev/no-such-gpu"}]}), "cannot find the device /dev/no-such-gpu"),
            (json!({"deviceNodes": [{"path": "/dev/a", "type": "x"}]}), "unknown type \"x\""),
            (json!({"hooks": [{"hookName": "someday"}]}), "unknown variant `someday`"),
        ] {
            let error = applied(edits).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
