//! Real disks, on a private machine.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use coracle_disks::{Disks, Keeper};
use coracle_rules::storage::disks::{Order, Reply};
use coracle_testkit::isolated;
use coracle_volumes::{Driver, DriverResult, Place, Request};

const MIB: u64 = 1 << 20;

struct Node {
    disks: Arc<Disks>,
    folder: PathBuf,
}

fn on_a_node(test: impl FnOnce(&Node)) {
    isolated(|machine| {
        test(&Node { disks: Disks::at(&machine.scratch().join("disks")), folder: machine.scratch().into() })
    });
}

/// Loop devices belong to the real machine, and outlive a private one.
impl Drop for Node {
    fn drop(&mut self) {
        _ = self.disks.detach_all();
    }
}

fn wait<T>(call: impl Future<Output = DriverResult<T>>) -> DriverResult<T> {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime").block_on(call)
}

impl Node {
    fn create(&self, disk: &str, mib: u64, is_block: bool, source: Option<&str>) -> Reply {
        self.disks.carry_out(disk, &Order::Create { bytes: mib * MIB, is_block, source: source.map(Into::into) })
    }

    fn grow(&self, disk: &str, mib: u64, is_block: bool) -> Reply {
        self.disks.carry_out(disk, &Order::Grow { bytes: mib * MIB, is_block })
    }

    fn place(&self, disk: &str) -> Place {
        let [staging, target] = ["staging", "target"].map(|kind| self.folder.join(format!("{disk}-{kind}")));
        fs::create_dir_all(&staging).expect("a folder");
        Place { handle: format!("node/{disk}"), staging, target }
    }

    /// Each call is made twice, as after a crash.
    fn mount(&self, disk: &str, request: Request) -> PathBuf {
        let at = self.place(disk);
        for _ in 0..2 {
            wait(self.disks.stage(&at, &request)).expect("staging");
            wait(self.disks.publish(&at, &request)).expect("publishing");
        }
        at.target
    }

    fn unmount(&self, disk: &str) {
        let at = self.place(disk);
        for _ in 0..2 {
            wait(self.disks.unpublish(&at)).expect("unpublishing");
            wait(self.disks.unstage(&at)).expect("unstaging");
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join("disks").join(name)
    }
}

fn write_mib(folder: &Path, mib: usize) -> std::io::Result<()> {
    File::create(folder.join("big")).and_then(|mut it| it.write_all(&vec![7; mib << 20]).and_then(|()| it.sync_all()))
}

#[test]
fn a_volume_starts_empty_holds_its_size_and_has_more_after_growing_and_a_remount() {
    on_a_node(|node| {
        assert_eq!(node.create("a", 1, false, None), Reply::Done(16 * MIB));
        let volume = node.mount("a", Request::default());
        assert_eq!((fs::read_dir(&volume).unwrap().count(), volume.metadata().unwrap().mode() & 0o777), (0, 0o777));
        fs::write(volume.join("kept"), "kept").unwrap();
        assert_eq!(write_mib(&volume, 17).unwrap_err().kind(), ErrorKind::StorageFull);

        assert!(matches!(node.grow("a", 1 << 40, false), Reply::Infeasible(why) if why.contains("whole disk")));
        let reply = node.grow("a", 48, false);
        assert!([Reply::Done(48 * MIB), Reply::AtNextMount].contains(&reply), "{reply:?}");
        assert_eq!(wait(node.disks.expand(&node.place("a"), &Request::default())).is_ok(), reply != Reply::AtNextMount);
        assert!(matches!(node.disks.carry_out("a", &Order::Delete), Reply::Failed(why) if why.contains("in use")));
        node.unmount("a");
        node.mount("a", Request::default());
        wait(node.disks.expand(&node.place("a"), &Request::default())).unwrap();
        write_mib(&volume, 17).unwrap();
        assert_eq!(fs::read_to_string(volume.join("kept")).unwrap(), "kept");
        assert_eq!(fs::read_dir(&volume).unwrap().count(), 2);
        assert!(wait(node.disks.stats(&node.place("a"))).unwrap().bytes.used >= 17 * MIB);

        node.unmount("a");
        assert_eq!(node.grow("a", 20, false), Reply::Done(48 * MIB), "a disk never shrinks");
    });
}

#[test]
fn a_copy_of_a_volume_that_is_being_written_to_shows_one_moment() {
    on_a_node(|node| {
        node.create("a", 32, false, None);
        let (volume, written, stop) = (node.mount("a", Request::default()), AtomicU64::new(0), AtomicBool::new(false));
        let before = std::thread::scope(|scope| {
            // Nothing is synced. At any moment the first number equals the second or is one ahead.
            scope.spawn(|| {
                let files = ["first", "second"].map(|name| File::create(volume.join(name)).unwrap());
                while !stop.load(Ordering::SeqCst) {
                    let next = written.load(Ordering::SeqCst) + 1;
                    files.iter().for_each(|file| file.write_all_at(&next.to_le_bytes(), 0).unwrap());
                    written.store(next, Ordering::SeqCst);
                }
            });
            let mut counts = std::iter::repeat_with(|| written.load(Ordering::SeqCst));
            let before = counts.find(|count| *count > 0).unwrap();
            let reply = node.create("snapshot", 0, false, Some("a"));
            stop.store(true, Ordering::SeqCst);
            assert_eq!(reply, Reply::Done(32 * MIB));
            before
        });
        assert!(
            Command::new("/sbin/e2fsck").arg("-fp").arg(node.file("snapshot.img")).status().unwrap().code() < Some(2)
        );
        assert!(node.file("snapshot.img").metadata().unwrap().blocks() * 512 < 8 * MIB, "the holes are kept");

        assert!(matches!(node.create("b", 16, false, Some("snapshot")), Reply::Infeasible(_)));
        assert_eq!(node.create("b", 64, false, Some("snapshot")), Reply::Done(64 * MIB));
        let copy = node.mount("b", Request { read_only: true, ..Default::default() });
        let [first, second] =
            ["first", "second"].map(|name| u64::from_le_bytes(fs::read(copy.join(name)).unwrap().try_into().unwrap()));
        assert!(second >= before && first - second <= 1, "{before} {first} {second}");
        assert!(wait(node.disks.stats(&node.place("b"))).unwrap().bytes.total > 48 * MIB);
        assert_eq!(write_mib(&copy, 1).unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    });
}

#[test]
fn a_volume_that_a_crash_left_frozen_is_thawed_at_the_next_start() {
    on_a_node(|node| {
        node.create("a", 16, false, None);
        let volume = node.mount("a", Request::default());
        let fsfreeze = |flag| Command::new("/sbin/fsfreeze").arg(flag).arg(&volume).output().unwrap().status.success();
        fs::write(node.file("a.frozen"), "").unwrap();
        assert!(fsfreeze("--freeze"));
        Disks::at(&node.folder.join("disks")).recover();
        assert!(!fsfreeze("--unfreeze"), "it was still frozen");
    });
}

#[test]
fn a_raw_device_holds_its_size_grows_while_in_use_and_is_cloned() {
    on_a_node(|node| {
        let block = || Request { is_block: true, ..Default::default() };
        let open = |disk| File::options().read(true).write(true).open(node.mount(disk, block())).unwrap();
        assert_eq!(node.create("a", 2, true, None), Reply::Done(2 * MIB));
        let device = open("a");
        assert_eq!(device.write_all_at(b"far", 3 * MIB).unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(node.grow("a", 4, true), Reply::Done(4 * MIB));
        device.write_all_at(b"far", 3 * MIB).unwrap();
        assert_eq!(node.create("b", 4, true, Some("a")), Reply::Done(4 * MIB));
        let mut found = [0; 3];
        open("b").read_exact_at(&mut found, 3 * MIB).unwrap();
        assert_eq!(&found, b"far");

        wait(node.disks.unstage(&node.place("a"))).unwrap();
        let error = wait(node.disks.stage(&node.place("a"), &block())).unwrap_err();
        assert!(error.to_string().contains("still being detached"), "it is open, and goes when it is closed");
    });
}

#[test]
fn what_is_missing_or_wrong_is_named_and_nothing_is_left_behind() {
    on_a_node(|node| {
        let stage = |disk, request| wait(node.disks.stage(&node.place(disk), &request)).unwrap_err().to_string();
        assert!(stage("lost", Request::default()).contains("cannot find the disk"));
        node.create("a", 16, false, None);
        assert!(stage("a", Request { mount_options: vec!["odd".into()], ..Default::default() }).contains("odd"));

        assert_eq!(coracle_disks::missing_programs(), [""; 0]);
        rustix::mount::mount(
            "none",
            fs::canonicalize("/sbin").unwrap(),
            "tmpfs",
            rustix::mount::MountFlags::empty(),
            None,
        )
        .unwrap();
        assert_eq!(coracle_disks::missing_programs(), ["mkfs.ext4", "e2fsck", "resize2fs"]);
        assert!(matches!(node.create("b", 16, false, None), Reply::Failed(why) if why.contains("no mkfs.ext4")));
        assert!(matches!(node.grow("a", 32, false), Reply::Failed(why) if why.contains("e2fsprogs")));
        assert_eq!(fs::read_dir(node.folder.join("disks")).unwrap().count(), 1);
        assert_eq!(node.file("a.img").metadata().unwrap().len(), 16 * MIB);
    });
}
