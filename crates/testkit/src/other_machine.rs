//! Further machines for a test that runs on a private one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rustix::thread::{UnshareFlags, move_into_link_name_space};

use crate::cgroups::{self, TestCgroups};
use crate::isolation::{on_new_thread, unshare};
use crate::{NetworkNamespace, mounts};

/// It has its own network, mounts, cgroups and host name, and shares the processes and the scratch folder of the
/// test's machine, with which it ends. Its only link is the loopback, which is down.
pub struct OtherMachine {
    pub name: String,
    pub network: NetworkNamespace,
    /// What it has at `/var/lib` and `/var/log` is in here, as `lib` and `log`.
    pub folder: PathBuf,
    /// The files through which a process joins its cgroups, and its namespaces.
    entrances: Arc<(Vec<File>, [File; 4])>,
}

impl OtherMachine {
    pub fn boot(name: &str) -> Self {
        assert_eq!(rustix::process::getppid(), Some(rustix::process::Pid::INIT), "this needs a private machine");
        let folder = std::env::temp_dir().join(name);
        fs::create_dir(&folder).expect("making the machine's folder");
        let cgroups = cgroup_namespace(name);
        let (entrances, network) = on_new_thread(|| {
            move_into_link_name_space(cgroups.as_fd(), None).expect("entering a cgroup namespace");
            use UnshareFlags as Flag;
            unshare(Flag::FS | Flag::NEWNS | Flag::NEWNET | Flag::NEWUTS).expect("making namespaces");
            rustix::system::sethostname(name.as_bytes()).expect("setting the host name");
            mounts::detach_from_host();
            mounts::replace_system_folders(&folder);
            let member_lists = cgroups::mount_private_view();
            mounts::share_all();
            let own = |kind: &str| format!("/proc/thread-self/ns/{kind}");
            let namespaces =
                ["cgroup", "net", "uts", "mnt"].map(|it| File::open(own(it)).expect("opening a namespace"));
            ((member_lists, namespaces), NetworkNamespace::open(&own("net")))
        });
        Self { name: name.into(), network, folder, entrances: entrances.into() }
    }

    /// A command that runs on it, in its root folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, entrances) = (Command::new(program), self.entrances.clone());
        let enter = move || {
            cgroups::join(&entrances.0)?;
            Ok(entrances.1.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?)
        };
        // SAFETY: `enter` only makes system calls. It neither allocates nor takes a lock.
        #[expect(unsafe_code)]
        unsafe {
            command.pre_exec(enter)
        };
        command
    }
}

/// Only a process that is in a group can make a namespace whose root that is.
fn cgroup_namespace(name: &str) -> File {
    let groups = TestCgroups::create(name.as_ref());
    let (mut command, member_lists) = (Command::new("sleep"), groups.member_lists());
    // They go with the groups of the test's own machine.
    std::mem::forget(groups);
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
    #[expect(unsafe_code)]
    unsafe {
        command.arg("60").pre_exec(move || cgroups::join(&member_lists).and_then(|()| unshare(UnshareFlags::NEWCGROUP)))
    };
    let mut holder = command.spawn().expect("making a cgroup namespace");
    let namespace = File::open(Path::new("/proc").join(holder.id().to_string()).join("ns/cgroup"));
    holder.kill().and_then(|()| holder.wait()).and(namespace).expect("keeping a cgroup namespace")
}
