//! User namespaces: which ids of the host a pod gets, and how a process comes to act under them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::process::{Gid, Pid, Uid};
use rustix::thread::{self, ThreadNameSpaceType};
use serde::{Deserialize, Serialize};

use crate::{folder, sys};

/// How many users and groups a pod has.
pub const IDS: u32 = 1 << 16;
/// Above what `useradd` and systemd hand out, and below where some programs read an id as negative.
const POOL: std::ops::Range<u32> = 0x7000_0000..0x7ffe_0000;

/// The ids of the host that stand for one pod's, by the first of them.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdRange(pub u32);

impl IdRange {
    pub fn other_than(taken: &[Self]) -> Result<Self> {
        let mut all = POOL.step_by(IDS as usize).map(Self);
        all.find(|range| !taken.contains(range)).context("every range of user ids is taken")
    }

    pub fn on_host(self, id: u32) -> Result<u32> {
        ensure!(id < IDS, "the id {id} is outside the pod's user namespace, which ends at {}", IDS - 1);
        Ok(self.0 + id)
    }
}

pub struct UserNamespace {
    pub range: IdRange,
    namespace: OwnedFd,
}

impl UserNamespace {
    /// Gives the new namespace of a process its ids.
    pub fn map(pid: Pid, range: IdRange) -> Result<Self> {
        let process = Path::new("/proc").join(pid.as_raw_nonzero().to_string());
        for map in ["uid_map", "gid_map"] {
            folder::write(&process.join(map), format!("0 {} {IDS}", range.0))?;
        }
        Ok(Self { range, namespace: std::fs::File::open(process.join("ns/user"))?.into() })
    }

    /// Makes a mount that is not attached yet show the host's root as the pod's, and so on for each id.
    pub fn shift(&self, mount: BorrowedFd<'_>) -> Result<()> {
        sys::map_ids(mount, self.namespace.as_fd())
            .context("its file system cannot map ids, which a user namespace needs (tmpfs can from Linux 6.3)")
    }

    /// Until [`act_as_host`], new files belong to the pod's root. This process keeps its powers over the host.
    pub fn act_as_root(&self) -> Result<()> {
        act_as(self.range.0)
    }
}

impl AsFd for UserNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.namespace.as_fd()
    }
}

pub fn act_as_host() -> Result<()> {
    act_as(0)
}

fn act_as(id: u32) -> Result<()> {
    thread::set_thread_res_gid(Gid::ROOT, Gid::from_raw(id), Gid::ROOT)?;
    thread::set_thread_res_uid(Uid::ROOT, Uid::from_raw(id), Uid::ROOT)?;
    let mut sets = thread::capabilities(None)?;
    sets.effective = sets.permitted;
    thread::set_capabilities(None, sets)?;
    sys::stay_untraceable()
}

/// Becomes the root of a user namespace, given as such or by the pidfd of a member, and nobody on the host.
pub fn enter(namespace: BorrowedFd<'_>) -> Result<()> {
    thread::move_into_thread_name_spaces(namespace, ThreadNameSpaceType::USER)
        .context("cannot enter the user namespace")?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT)?;
    thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT)?;
    sys::stay_untraceable()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_do_not_overlap_and_a_freed_one_is_used_again() {
        let first = IdRange::other_than(&[]).unwrap();
        let second = IdRange::other_than(&[first]).unwrap();
        assert_eq!(first.on_host(IDS - 1).unwrap() + 1, second.on_host(0).unwrap());
        assert!(first.on_host(IDS).is_err());
        assert!(IdRange::other_than(&[second]).unwrap() == first);
    }
}
