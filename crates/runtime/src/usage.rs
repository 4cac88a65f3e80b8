//! What sandboxes and containers use. Counters start at zero with what they count.

use std::collections::{BTreeMap, HashSet};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat};

use crate::ContainerId;

/// Each level of folders takes a descriptor while it is walked.
const DEEPEST: usize = 512;
const BLOCK_BYTES: u64 = 512;

/// How much [`Runtime::usage`](crate::Runtime::usage) finds out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Only what cgroups count, which is cheap.
    Counters,
    /// Also the network and the writable layers, for which every file is looked at.
    Everything,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SandboxUsage {
    /// The whole pod. `None` once the sandbox has stopped.
    pub pod: Option<Usage>,
    /// The containers that run.
    pub containers: BTreeMap<ContainerId, Usage>,
    /// Those of ended containers too.
    pub writable_layers: BTreeMap<ContainerId, DiskUsage>,
    /// Without the loopback, and none on the host's network.
    pub interfaces: Vec<InterfaceUsage>,
}

/// What a cgroup and those below it use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu: CpuUsage,
    pub memory: MemoryUsage,
    /// Processes and threads.
    pub tasks: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CpuUsage {
    pub total_nanos: u64,
    pub user_nanos: u64,
    pub system_nanos: u64,
    /// The periods in which a limit applied, and those in which it was reached.
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_nanos: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemoryUsage {
    pub total_bytes: u64,
    /// All but the cached files that have not been used of late.
    pub working_set_bytes: u64,
    pub anonymous_bytes: u64,
    pub cache_bytes: u64,
    pub swap_bytes: u64,
    pub limit_bytes: Option<u64>,
    pub page_faults: u64,
    pub major_page_faults: u64,
    pub oom_kills: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InterfaceUsage {
    pub name: String,
    pub received: Traffic,
    pub sent: Traffic,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    pub bytes: u64,
    pub packets: u64,
    pub errors: u64,
    pub dropped: u64,
}

impl InterfaceUsage {
    /// From the text of `/proc/net/dev`, without the loopback.
    pub fn parse(table: &str) -> Vec<Self> {
        let interface = |line: &str| {
            let (name, counts) = line.rsplit_once(':').filter(|(name, _)| name.trim() != "lo")?;
            let counts: Vec<u64> = counts.split_whitespace().map_while(|count| count.parse().ok()).collect();
            let traffic = |from: usize| {
                let &[bytes, packets, errors, dropped] = counts.get(from..)?.first_chunk()?;
                Some(Traffic { bytes, packets, errors, dropped })
            };
            Some(Self { name: name.trim().into(), received: traffic(0)?, sent: traffic(8)? })
        };
        table.lines().filter_map(interface).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DiskUsage {
    pub bytes: u64,
    pub inodes: u64,
}

impl DiskUsage {
    /// What a folder takes of its file system. It blocks. A container may be changing the folder, so no link is
    /// followed, no mount is entered, and what vanishes is passed over.
    pub fn of(folder: &Path) -> Option<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let top = openat(CWD, folder, flags, Mode::empty()).ok()?;
        let root = fstat(top.as_fd()).ok()?;
        let bytes = |blocks| u64::try_from(blocks).unwrap_or(0).saturating_mul(BLOCK_BYTES);
        let mut total = Self { bytes: bytes(root.st_blocks), inodes: 1 };
        let (mut open, mut linked) = (vec![Dir::new(top).ok()?], HashSet::new());
        while let Some(current) = open.last_mut() {
            let (Some(Ok(entry)), Ok(parent)) = (current.read(), current.fd()) else {
                open.pop();
                continue;
            };
            let name = entry.file_name();
            let Ok(found) = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            let is_folder = FileType::from_raw_mode(found.st_mode) == FileType::Directory;
            let is_foreign = found.st_dev != root.st_dev || [c".", c".."].contains(&name);
            if is_foreign || !is_folder && found.st_nlink > 1 && !linked.insert(found.st_ino) {
                continue;
            }
            total = Self { bytes: total.bytes.saturating_add(bytes(found.st_blocks)), inodes: total.inodes + 1 };
            let inner = is_folder.then(|| openat(parent, name, flags, Mode::empty()).and_then(Dir::new).ok());
            if open.len() < DEEPEST {
                open.extend(inner.flatten());
            }
        }
        Some(total)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_folder_counts_each_file_once_and_follows_no_link() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path| folder.path().join(path);
        fs::create_dir_all(at("top/inner")).unwrap();
        for file in ["top/inner/file", "outside"] {
            fs::write(at(file), Vec::from_iter((0..1 << 20).map(|_| rand::random::<u8>()))).unwrap();
        }
        fs::hard_link(at("top/inner/file"), at("top/again")).unwrap();
        std::os::unix::fs::symlink(folder.path(), at("top/link")).unwrap();
        fs::File::open(at("top/again")).unwrap().sync_all().unwrap();
        let DiskUsage { bytes, inodes } = DiskUsage::of(&at("top")).unwrap();
        assert_eq!((bytes >> 20, inodes), (1, 4));
        assert_eq!(DiskUsage::of(&at("top/link")), None);
    }

    #[test]
    fn interfaces_are_read_without_the_loopback() {
        let table = "Inter-| Receive\n face |bytes\n    lo: 1 1 0 0 0 0 0 0 1 1 0 0 0 0 0 0\n\
                     eth0:10 2 3 4 0 0 0 0 50 6 7 8 0 0 0 0\n";
        let received = Traffic { bytes: 10, packets: 2, errors: 3, dropped: 4 };
        let sent = Traffic { bytes: 50, packets: 6, errors: 7, dropped: 8 };
        assert_eq!(InterfaceUsage::parse(table), [InterfaceUsage { name: "eth0".into(), received, sent }]);
    }
}
