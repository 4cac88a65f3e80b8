//! Where containers' logs are kept, which is where logging agents look for them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use coracle_api::meta::ObjectMeta;
use coracle_runtime::{ContainerId, ContainerStatus, SandboxConfig, SandboxStatus};

pub const FOLDER: &str = "/var/log/pods";
pub const LINK_FOLDER: &str = "/var/log/containers";
const LONGEST_FILE_NAME: usize = 255;

pub fn path(pod: &ObjectMeta, container: &str, attempt: u32) -> PathBuf {
    folder(pod).join(container).join(format!("{attempt}.log"))
}

pub fn folder(pod: &ObjectMeta) -> PathBuf {
    let room = LONGEST_FILE_NAME.saturating_sub(pod.namespace.len() + pod.uid.len() + 2);
    let name = &pod.name[..pod.name.floor_char_boundary(room)];
    Path::new(FOLDER).join(format!("{}_{name}_{}", pod.namespace, pod.uid))
}

/// The runs of one pod whose logs have been given their links.
#[derive(Default)]
pub struct Links(Vec<ContainerId>);

impl Links {
    /// Links each log once, so that a link which was removed with its log does not come back.
    pub fn update(&mut self, sandboxes: &[SandboxStatus]) {
        let earlier = std::mem::take(&mut self.0);
        for sandbox in sandboxes {
            for run in sandbox.containers.iter().filter(|run| run.log_path.is_absolute()) {
                self.0.push(run.id.clone());
                if !earlier.contains(&run.id)
                    && let Err(error) = link(&sandbox.config, run)
                    && error.kind() != io::ErrorKind::AlreadyExists
                {
                    tracing::warn!(%error, "cannot link a log in {LINK_FOLDER}");
                }
            }
        }
    }
}

/// Agents read the pod, the namespace and the container from the link's name.
fn link(pod: &SandboxConfig, run: &ContainerStatus) -> io::Result<()> {
    let end = format!("_{}_{}-{}.log", pod.namespace, run.name, run.id);
    let name = &pod.name[..pod.name.floor_char_boundary(LONGEST_FILE_NAME.saturating_sub(end.len()))];
    fs::create_dir_all(LINK_FOLDER)?;
    std::os::unix::fs::symlink(&run.log_path, Path::new(LINK_FOLDER).join(format!("{name}{end}")))
}

/// Removes the links to `logs`, or to anything within it.
fn unlink(logs: &Path) -> io::Result<()> {
    let links = entries(Path::new(LINK_FOLDER), |_| true);
    links.filter(|link| link.read_link().is_ok_and(|log| log.starts_with(logs))).try_for_each(fs::remove_file)
}

/// Removes a log with its link and the parts that were rotated out of it.
pub fn remove(log: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (log.parent(), log.file_name()) else { return Ok(()) };
    if log.starts_with(FOLDER) {
        unlink(log)?;
    }
    entries(folder, |found| found.starts_with(&*name.to_string_lossy())).try_for_each(fs::remove_file)
}

pub fn remove_pod(uid: &str) -> io::Result<()> {
    let suffix = format!("_{uid}");
    entries(Path::new(FOLDER), |found| found.ends_with(&suffix))
        .try_for_each(|folder| unlink(&folder).and_then(|()| fs::remove_dir_all(folder)))
}

fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}
