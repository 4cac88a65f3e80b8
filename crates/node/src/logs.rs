//! Where containers' logs are kept, which is where logging agents look for them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use coracle_api::meta::ObjectMeta;

const FOLDER: &str = "/var/log/pods";
const LONGEST_FILE_NAME: usize = 255;

pub fn path(pod: &ObjectMeta, container: &str, attempt: u32) -> PathBuf {
    let room = LONGEST_FILE_NAME.saturating_sub(pod.namespace.len() + pod.uid.len() + 2);
    let name = &pod.name[..pod.name.floor_char_boundary(room)];
    Path::new(FOLDER)
        .join(format!("{}_{name}_{}", pod.namespace, pod.uid))
        .join(container)
        .join(format!("{attempt}.log"))
}

/// Removes a log with the parts that were rotated out of it.
pub fn remove(log: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (log.parent(), log.file_name()) else { return Ok(()) };
    entries(folder, |found| found.starts_with(&*name.to_string_lossy())).try_for_each(fs::remove_file)
}

pub fn remove_pod(uid: &str) -> io::Result<()> {
    let suffix = format!("_{uid}");
    entries(Path::new(FOLDER), |found| found.ends_with(&suffix)).try_for_each(fs::remove_dir_all)
}

fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}
