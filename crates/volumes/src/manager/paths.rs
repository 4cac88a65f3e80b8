//! Where persistent volumes are staged and published. These are upstream's paths, which drivers and backup tools know.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ring::digest::SHA256;

use super::state::VolumeId;
use crate::error::{Doing, Error, Result};
use crate::layout::make_private_folders;
use crate::mounting::is_mount_point;
use crate::own::{LOCAL, NFS};

const STAGING: &str = "globalmount";
const TARGET: &str = "mount";
/// Some drivers read it to find their volumes after a restart.
const DESCRIPTION: &str = "vol_data.json";

pub fn digest(parts: &[&str]) -> String {
    hex::encode(ring::digest::digest(&SHA256, parts.concat().as_bytes()))
}

/// The staging path and the target of a volume that goes by `name`.
pub fn of(root: &Path, id: &VolumeId, name: &str, pod_uid: &str, is_block: bool) -> (PathBuf, PathBuf) {
    let name = name.replace('/', "~");
    let (pod, csi) = (root.join("pods").join(pod_uid), root.join("plugins/kubernetes.io/csi"));
    match (id.driver.as_str(), is_block) {
        (LOCAL | NFS, _) => {
            let kind = pod.join(if is_block { "volumeDevices" } else { "volumes" }).join(id.driver.replace('/', "~"));
            (root.join("plugins").join(&id.driver).join("mounts").join(&name), kind.join(name))
        }
        (_, true) => {
            (csi.join("volumeDevices/staging").join(&name), csi.join("volumeDevices/publish").join(name).join(pod_uid))
        }
        (driver, false) => (
            csi.join(driver).join(digest(&[&id.handle])).join(STAGING),
            pod.join("volumes/kubernetes.io~csi").join(name).join(TARGET),
        ),
    }
}

/// The folder that a CSI volume has around `path`, for that and its description alone.
fn own_folder(path: &Path) -> Option<&Path> {
    let is_csi = path.ancestors().any(|it| it.ends_with("kubernetes.io~csi") || it.ends_with("kubernetes.io/csi"));
    path.parent().filter(|_| is_csi && (path.ends_with(STAGING) || path.ends_with(TARGET)))
}

/// Makes the folder that `path` will be in. Blocks.
pub fn prepare(path: &Path, description: &str) -> Result<()> {
    path.parent().map_or(Ok(()), make_private_folders)?;
    own_folder(path).map_or(Ok(()), |folder| fs::write(folder.join(DESCRIPTION), description).doing("write in", folder))
}

/// Removes a staging path or a target that has been undone. One that still holds anything is an error. Blocks.
pub fn clear(path: &Path) -> Result<()> {
    if is_mount_point(path) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        return Err(Error::StillMounted { folder: path.parent().unwrap_or(path).into(), name });
    }
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir(path),
        _ => fs::remove_file(path),
    }
    .doing("remove", path)?;
    let among_devices = path.parent().filter(|it| it.parent().is_some_and(|it| it.ends_with("volumeDevices/publish")));
    if let Some(folder) = own_folder(path).or(among_devices) {
        // It stays if another pod, or the driver, has something in it.
        let _ = fs::remove_file(folder.join(DESCRIPTION));
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_are_upstreams() {
        let hashed = "plugins/kubernetes.io/csi/d/aaa9402664f1a41f40ebbc52c9993eb66aeb366602958fdfaa283b71e64db123";
        let devices = "plugins/kubernetes.io/csi/volumeDevices";
        let local = "plugins/kubernetes.io/local-volume/mounts/a~b";
        for (driver, is_block, staging, target) in [
            ("d", false, &*format!("{hashed}/globalmount"), "pods/u/volumes/kubernetes.io~csi/a~b/mount"),
            ("d", true, &format!("{devices}/staging/a~b"), &*format!("{devices}/publish/a~b/u")),
            (LOCAL, false, local, "pods/u/volumes/kubernetes.io~local-volume/a~b"),
        ] {
            let id = VolumeId { driver: driver.into(), handle: "h".into() };
            assert_eq!(of(Path::new(""), &id, "a/b", "u", is_block), (staging.into(), target.into()));
        }
    }
}
