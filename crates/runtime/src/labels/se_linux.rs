//! SELinux labels for a container's processes and files.

use std::ffi::CStr;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Dev, Dir, FileType, Mode, OFlags, XattrFlags, fstat, getxattr, openat, setxattr};
use rustix::io::Errno;

use crate::SeLinux;
use crate::folder::unless_missing;

const ATTRIBUTE: &str = "security.selinux";
const CATEGORIES: u64 = 1024;
/// Each level of folders takes two descriptors.
const MOST_DEPTH: usize = 256;

pub fn is_enabled() -> bool {
    // Until a policy is loaded every process has this label.
    let has_policy = || fs::read("/proc/self/attr/current").is_ok_and(|label| !label.starts_with(b"kernel"));
    Path::new("/sys/fs/selinux/enforce").exists() && has_policy()
}

/// Fills in the parts that the pod left out.
pub fn complete(label: &mut SeLinux, pod_uid: &str) -> Result<()> {
    let [user, role, kind] = of_policy("process", "system_u:system_r:container_t");
    let parts = [&mut label.user, &mut label.role, &mut label.kind, &mut label.level];
    for (part, default) in parts.into_iter().zip([user, role, kind, own_level(pod_uid)]) {
        // A label becomes a mount option, in which a quote would begin the next.
        let is_plain = part.chars().all(|it| it.is_ascii_alphanumeric() || "_-.,:".contains(it));
        ensure!(is_plain, "{part:?} cannot be part of an SELinux label");
        if part.is_empty() {
            *part = default;
        }
    }
    Ok(())
}

pub fn for_processes(SeLinux { user, role, kind, level }: &SeLinux) -> String {
    format!("{user}:{role}:{kind}:{level}")
}

/// The host's files must be in reach.
pub fn for_files(label: &SeLinux) -> String {
    let [_, role, kind] = of_policy("file", "system_u:object_r:container_file_t");
    format!("{}:{role}:{kind}:{}", label.user, label.level)
}

/// The user, role and type that the host's policy gives to containers.
fn of_policy(key: &str, fallback: &str) -> [String; 3] {
    let setting = |path: &str, key: &str| {
        let text = fs::read_to_string(path).ok()?;
        let (_, value) = text.lines().filter_map(|line| line.split_once('=')).find(|(name, _)| name.trim() == key)?;
        Some(value.trim().trim_matches('"').to_owned())
    };
    let policy = setting("/etc/selinux/config", "SELINUXTYPE");
    let label = policy.and_then(|policy| setting(&format!("/etc/selinux/{policy}/contexts/lxc_contexts"), key));
    let mut parts = label.as_deref().unwrap_or(fallback).split(':');
    std::array::from_fn(|_| parts.next().unwrap_or_default().into())
}

/// Two categories, which keep the pod from other pods' files. They must be the same at each start.
fn own_level(pod_uid: &str) -> String {
    let number = pod_uid.bytes().fold(0u64, |number, byte| (number ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let one = (number >> 16) % CATEGORIES;
    let other = (one + 1 + (number >> 32) % (CATEGORIES - 1)) % CATEGORIES;
    format!("s0:c{},c{}", one.min(other), one.max(other))
}

/// Labels all that is at and below `path` on its file system. A running container may be changing it, so links are
/// never followed.
pub fn relabel(path: &Path, label: &str) -> Result<()> {
    let top = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(anyhow::Error::from);
    top.and_then(|top| relabel_tree(&top, fstat(&top)?.st_dev, label, MOST_DEPTH))
        .with_context(|| format!("cannot give {} the SELinux label {label}", path.display()))
}

fn relabel_tree(file: &OwnedFd, device: Dev, label: &str, depth_left: usize) -> Result<()> {
    let (status, path, mut current) = (fstat(file)?, format!("/proc/self/fd/{}", file.as_raw_fd()), [0; 256]);
    if status.st_dev != device {
        return Ok(());
    }
    let length = getxattr(&path, ATTRIBUTE, &mut current).unwrap_or(0);
    if current[..length].split(|byte| *byte == 0).next() != Some(label.as_bytes()) {
        match setxattr(&path, ATTRIBUTE, label.as_bytes(), XattrFlags::empty()) {
            // Such a volume has the one label that it was mounted with.
            Err(Errno::NOTSUP | Errno::ROFS) => return Ok(()),
            outcome => outcome?,
        }
    }
    if FileType::from_raw_mode(status.st_mode) != FileType::Directory {
        return Ok(());
    }
    ensure!(depth_left > 0, "its folders are more than {MOST_DEPTH} deep");
    let open = |name: &CStr, flags| openat(file, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    for entry in Dir::new(open(c".", OFlags::RDONLY)?)? {
        let entry = entry?;
        if ![c".", c".."].contains(&entry.file_name())
            && let Some(inner) = unless_missing(open(entry.file_name(), OFlags::PATH))?
        {
            relabel_tree(&inner, device, label, depth_left - 1)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_keeps_what_it_chose_and_gets_a_level_of_its_own() {
        let completed = |mut label: SeLinux, uid| complete(&mut label, uid).map(|()| label);
        let chosen = SeLinux { user: "u".into(), role: "r".into(), kind: "t".into(), level: "s0:c1,c2".into() };
        assert_eq!(for_processes(&completed(chosen, "a").unwrap()), "u:r:t:s0:c1,c2");
        let levels = ["a", "a", "b"].map(|uid| completed(SeLinux::default(), uid).unwrap().level);
        assert!(levels[0] == levels[1] && levels[0] != levels[2], "{levels:?}");
        assert!(completed(SeLinux { level: "s0\",upperdir=/".into(), ..SeLinux::default() }, "a").is_err());
    }
}
