//! Takes off the machine what a node has left there.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_disks::Disks;
use coracle_images::ImageStore;
use coracle_volumes::Volumes;

use crate::config::{KUBELET_FOLDER, cni_folder, cri_folder, images_folder, runtime_folder};
use crate::startup::{lock_machine, require_root};
use crate::{Error, cleanup, logs, platform};

/// What containers get to end in when the whole node is taken down.
const DOWN_GRACE: Duration = Duration::from_secs(5);

/// What a node makes in the kubelet's folder, beside what belongs to a pod.
const KUBELET_FILES: [&str; 4] =
    ["coracle-claims.json", "coracle-devices.json", "device-plugins/kubelet.sock", "pod-resources/kubelet.sock"];
const KUBELET_FOLDERS: [&str; 5] = ["device-plugins", "plugins", "plugins_registry", "pod-resources", "pods"];

/// Stops every pod and removes its mounts, cgroups, links, rules, volumes and logs. Returns how many pods there were.
///
/// The pods stay in the API, so the next node starts them again.
pub async fn down(data_dir: &Path) -> Result<usize, Error> {
    // Whatever is on the machine then belongs to some other data folder.
    if !runtime_folder(data_dir).exists() {
        return Ok(0);
    }
    require_root()?;
    let _lock = lock_machine()?;
    // A container that writes to a frozen volume cannot be killed.
    let disks = platform::disks(data_dir);
    coracle_disks::Keeper::recover(&*disks);
    let stopped = coracle_runtime::remove_all(&runtime_folder(data_dir), DOWN_GRACE).await?
        + coracle_cri::remove_all(&cri_folder(data_dir), DOWN_GRACE).await?;
    coracle_network::detach_from_cni(&cni_folder(data_dir)).await?;
    coracle_network::tear_down()?;
    let (volumes, images) = (Volumes::at(Path::new(KUBELET_FOLDER)), ImageStore::open(&images_folder(data_dir))?);
    unmount_volumes(data_dir, disks).await?;
    volumes.pod_uids().iter().try_for_each(|uid| cleanup::remove_files(&volumes, &images, uid))?;
    volumes.remove_all()?;
    Ok(stopped)
}

/// Takes the persistent volumes from pods that have all been stopped. It may block.
pub async fn unmount_volumes(data_dir: &Path, disks: Arc<Disks>) -> Result<(), Error> {
    platform::site(data_dir, disks.clone()).unmount_all().await?;
    disks.detach_all().map_err(std::io::Error::other).map_err(Error::io("free the loop devices"))
}

/// Takes the node [`down`], and removes the sockets and folders that it has outside its data folder.
pub async fn reset(data_dir: &Path) -> Result<(), Error> {
    down(data_dir).await?;
    if runtime_folder(data_dir).exists() {
        let kubelet = Path::new(KUBELET_FOLDER);
        // What is missing needs no removing, and a folder stays if others have put something into it.
        KUBELET_FILES.iter().for_each(|file| _ = fs::remove_file(kubelet.join(file)));
        KUBELET_FOLDERS.iter().for_each(|folder| _ = fs::remove_dir(kubelet.join(folder)));
        [KUBELET_FOLDER, logs::FOLDER, logs::LINK_FOLDER].iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
    Ok(())
}
