//! How a container uses the pod's volumes: as mounts and as block devices.

use std::collections::BTreeSet;

use coracle_api::core::{Container, VolumeMount};

use super::volumes::Volumes;
use crate::check::{Checker, must};
use crate::rules::paths::{descending, no_backsteps};

pub(super) fn check_mounts_and_devices(container: &Container, volumes: &Volumes, at: &Checker) {
    let privileged = container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true));
    let mut paths = BTreeSet::new();
    let list = at.field("volumeMounts");
    list.each(&container.volume_mounts, |mount, at| {
        check_volume_name(&mount.name, volumes, &at.field("name"));
        at.field("mountPath").present(&mount.mount_path);
        at.field("mountPath").check(&mount.mount_path, |path| must(paths.insert(path), "must be unique"));
        if !mount.sub_path.is_empty() {
            at.field("subPathExpr")
                .optional(&mount.sub_path_expr, |_| must(false, "may not be given together with subPath"));
        }
        // Upstream names these fields without the index of their mount.
        check_mount_options(mount, privileged, &list);
    });
    if !container.volume_devices.is_empty() {
        check_devices(container, volumes, at);
    }
}

fn check_volume_name(name: &str, volumes: &Volumes, at: &Checker) {
    at.present(name);
    if !volumes.contains_key(name) {
        at.not_found(name);
    }
}

fn check_mount_options(mount: &VolumeMount, privileged: bool, at: &Checker) {
    at.field("subPath").optional(&mount.sub_path, descending);
    at.field("subPathExpr").optional(&mount.sub_path_expr, descending);

    let propagation = mount.mount_propagation.as_deref().unwrap_or("None");
    at.field("mountPropagation").one_of(propagation, &["Bidirectional", "HostToContainer", "None"]);
    at.field("mountPropagation")
        .forbid_if(propagation == "Bidirectional" && !privileged, "only a privileged container may use Bidirectional");

    let (at, recursive) = (at.field("recursiveReadOnly"), mount.recursive_read_only.as_deref().unwrap_or("Disabled"));
    if at.one_of(recursive, &["Disabled", "Enabled", "IfPossible"]) && recursive != "Disabled" {
        at.forbid_if(!mount.read_only, "needs readOnly to be true");
        at.forbid_if(propagation != "None", "needs mountPropagation to be None");
    }
}

fn check_devices(container: &Container, volumes: &Volumes, at: &Checker) {
    const SHARED: &str = "must not be in both volumeMounts and volumeDevices";
    let (mut names, mut paths) = (BTreeSet::new(), BTreeSet::new());
    let mounted: BTreeSet<_> = container.volume_mounts.iter().map(|mount| mount.name.as_str()).collect();
    let mount_paths: BTreeSet<_> = container.volume_mounts.iter().map(|mount| mount.mount_path.as_str()).collect();
    at.field("volumeDevices").each(&container.volume_devices, |device, at| {
        check_volume_name(&device.name, volumes, &at.field("name"));
        at.field("name").optional(&device.name, |name| {
            let is_claim =
                volumes.get(name).is_none_or(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some());
            must(names.insert(name), "must be unique")?;
            must(is_claim, "only a persistentVolumeClaim or an ephemeral volume can be a block device")?;
            must(!mounted.contains(name), SHARED)
        });
        at.field("devicePath").present(&device.device_path);
        at.field("devicePath").check(&device.device_path, |path| {
            must(paths.insert(path), "must be unique")?;
            must(!mount_paths.contains(path), SHARED)?;
            no_backsteps(path)
        });
    });
    at.field("volumeMounts").each(&container.volume_mounts, |mount, at| {
        at.field("name").check(&mount.name, |name| must(!names.contains(name), SHARED));
        at.field("mountPath").check(&mount.mount_path, |path| must(!paths.contains(path), SHARED));
    });
}
