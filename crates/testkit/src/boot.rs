//! Takes a private machine back to how it booted, as a reboot does. Only what is on its disks stays.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal, getpid, getppid, kill_process};

use crate::cgroups;

/// What the machine has before a test starts anything on it. It needs `ip` and `nft`.
pub struct Boot {
    mounts: Vec<(String, PathBuf)>,
    links: BTreeSet<String>,
    cgroups: BTreeSet<PathBuf>,
    run: BTreeSet<PathBuf>,
}

impl Boot {
    pub fn record() -> Self {
        assert_private();
        Self { mounts: mounts(), links: links(), cgroups: top_cgroups(), run: entries(Path::new("/run")) }
    }

    /// Kills every process that the test has started, and removes their mounts, links, rules, cgroups and `/run`.
    pub fn reboot(&self) {
        while let running @ [_, ..] = &started_processes()[..] {
            // All are stopped first, so that none sees another end.
            for signal in [Signal::STOP, Signal::KILL] {
                running.iter().for_each(|pid| _ = kill_process(*pid, signal));
            }
            thread::sleep(Duration::from_millis(10));
        }
        for (_, place) in mounts().iter().rev().filter(|mount| !self.mounts.contains(mount)) {
            // One that had propagated has gone with its peer.
            _ = unmount(place, UnmountFlags::DETACH);
        }
        assert_eq!(mounts(), self.mounts);
        for link in &links() - &self.links {
            // It may be going with the namespace of its other end.
            _ = Command::new("ip").args(["link", "delete", &link]).output();
        }
        assert_eq!(links(), self.links);
        assert!(Command::new("nft").args(["flush", "ruleset"]).status().expect("running nft").success());
        for link in self.links.iter().map(String::as_str).chain(["all"]) {
            fs::write(format!("/proc/sys/net/ipv4/conf/{link}/forwarding"), "0").expect("turning forwarding off");
        }
        for group in &top_cgroups() - &self.cgroups {
            assert!(cgroups::remove_when_empty(&group), "{} could not be removed", group.display());
        }
        for path in &entries(Path::new("/run")) - &self.run {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.expect("emptying /run");
        }
    }
}

/// The processes of a private machine, but for the first and the test itself.
pub fn started_processes() -> Vec<Pid> {
    assert_private();
    let lives = |pid: &Pid| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty());
    let all = entries(Path::new("/proc")).into_iter();
    let all = all.filter_map(|path| Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?));
    all.filter(|pid| ![Pid::INIT, getpid()].contains(pid) && lives(pid)).collect()
}

fn assert_private() {
    assert!(getppid() == Some(Pid::INIT) && crate::isolation::is_in_body(), "this needs a private machine");
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The id and the place of each, the oldest first.
fn mounts() -> Vec<(String, PathBuf)> {
    let table = fs::read_to_string("/proc/self/mountinfo").expect("reading the mount table");
    let columns = table.lines().map(|line| Vec::from_iter(line.split(' ')));
    columns.map(|columns| (columns[0].into(), columns[4].into())).collect()
}

fn links() -> BTreeSet<String> {
    let table = fs::read_to_string("/proc/self/net/dev").expect("listing the links");
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().into())).collect()
}

fn top_cgroups() -> BTreeSet<PathBuf> {
    let roots = mounts().into_iter().map(|(_, place)| place).filter(|place| place.starts_with("/sys/fs/cgroup"));
    roots.flat_map(|root| entries(&root)).filter(|path| path.is_dir()).collect()
}
