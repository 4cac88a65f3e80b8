//! A small ext4 whose power can be cut.

use std::{
    collections::HashMap,
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use rand::{RngExt, rngs::StdRng};
use rustix::mount::{UnmountFlags, unmount};

use super::{run, tree};

const IMAGE: &str = "/run/disk";
const IMAGE_AT_CUT: &str = "/run/disk-at-cut";
const SECTOR: usize = 512;
/// Nothing is written out unasked, not even for a program that renames a file without syncing it.
const OPTIONS: &str = "loop,noauto_da_alloc,commit=3600,noinit_itable,noatime";

pub struct Disk(PathBuf);

impl Disk {
    pub fn mount(folder: &Path) -> Self {
        fs::create_dir_all(folder).expect("a mount point");
        run(Command::new("mkfs.ext4").args(["-q", "-b4096", "-N4000", IMAGE, "48m"]));
        let disk = Self(folder.into());
        disk.attach();
        disk
    }

    fn attach(&self) {
        run(Command::new("mount").args(["-t", "ext4", "-o", OPTIONS, IMAGE]).arg(&self.0));
    }

    /// Loses what only the kernel's cache holds, but for a part that `random` chooses. No process may use the disk.
    pub fn cut_power(&self, random: &mut StdRng) {
        let cached: HashMap<_, _> = tree(&self.0).into_iter().map(|(path, bytes)| (self.id(&path), bytes)).collect();
        if random.random() {
            // Any sync commits the journal, and so the names of all files but not what they hold.
            let other = self.0.join("other");
            fs::write(&other, "x").and_then(|()| File::open(other)?.sync_all()).expect("room for a file");
        }
        // The image has just what has reached the device. A `sync` elsewhere on the host could add to that meanwhile.
        let last_write = || fs::metadata(IMAGE).and_then(|image| image.modified()).expect("the image");
        while last_write() != fs::copy(IMAGE, IMAGE_AT_CUT).map(|_| last_write()).expect("a copy") {}
        unmount(&self.0, UnmountFlags::empty()).expect("an unused disk");
        fs::rename(IMAGE_AT_CUT, IMAGE).expect("the copy");
        self.attach();

        let share = [0.0, 0.5, 0.98][random.random_range(0..3)];
        for (path, stored) in tree(&self.0) {
            let Some(cached) = cached.get(&self.id(&path)).filter(|cached| **cached != stored) else { continue };
            let file = File::options().write(true).open(self.0.join(path)).expect("a file");
            for (sector, at) in cached.chunks(SECTOR).zip((0..).step_by(SECTOR)) {
                if stored.get(at..at + sector.len()) != Some(sector) && random.random_bool(share) {
                    file.write_all_at(sector, at as u64).expect("room for a sector");
                }
            }
            file.sync_all().expect("a sync");
        }
    }

    /// The same whatever the file is called. The number of an inode alone is soon used again.
    fn id(&self, path: &Path) -> (u64, SystemTime) {
        let file = fs::metadata(self.0.join(path)).expect("a file");
        (file.ino(), file.created().expect("ext4 notes when a file was made"))
    }
}
