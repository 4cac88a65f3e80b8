//! Mounts disks for pods: once on the node, and from there into each pod's folder.

use std::fs;
use std::path::Path;

use async_trait::async_trait;
use coracle_rules::storage::disks::Handle;
use coracle_volumes::{Abilities, Amounts, Driver, DriverError, DriverResult, Place, Request, Stats, mounting};

use crate::Disks;
use crate::error::{Doing, blocking};
use crate::store::{if_there, remove};

#[async_trait]
impl Driver for Disks {
    async fn abilities(&self) -> DriverResult<Abilities> {
        Ok(Abilities { stages: true, expands: true, ..Default::default() })
    }

    async fn stage(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let request = request.clone();
        self.in_turn(at, move |disks, disk, at| disks.mount(disk, &at.staging, &request)).await
    }

    async fn unstage(&self, at: &Place) -> DriverResult<()> {
        self.in_turn(at, |disks, disk, at| unmount_all(&at.staging).and_then(|()| disks.detach(disk))).await
    }

    async fn publish(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let request = request.clone();
        self.in_turn(at, move |disks, disk, at| disks.bind(disk, at, &request)).await
    }

    async fn unpublish(&self, at: &Place) -> DriverResult<()> {
        let target = at.target.clone();
        blocking(move || {
            unmount_all(&target)?;
            if target.is_dir() {
                if_there(fs::remove_dir(&target)).doing("remove the mount point")
            } else {
                remove(&target)
            }
        })
        .await
    }

    async fn expand(&self, at: &Place, _: &Request) -> DriverResult<()> {
        self.in_turn(at, |disks, disk, _| disks.finish_growing(disk)).await
    }

    async fn stats(&self, at: &Place) -> DriverResult<Stats> {
        let (disks, disk, target) = (self.shared()?, disk_of(at)?, at.target.clone());
        blocking(move || match target.is_dir() {
            true => Stats::of_file_system(&target).doing("measure the volume"),
            false => {
                Ok(Stats { bytes: Amounts { total: disks.size(&disk)?, ..Default::default() }, ..Default::default() })
            }
        })
        .await
    }
}

impl Disks {
    fn shared(&self) -> DriverResult<std::sync::Arc<Self>> {
        self.this.upgrade().ok_or_else(|| DriverError::failed("the node is stopping"))
    }

    async fn in_turn(
        &self,
        at: &Place,
        work: impl FnOnce(&Self, &str, &Place) -> DriverResult<()> + Send + 'static,
    ) -> DriverResult<()> {
        let (disks, disk, at) = (self.shared()?, disk_of(at)?, at.clone());
        blocking(move || {
            let _turn = disks.turn(vec![&disk]);
            work(&disks, &disk, &at)
        })
        .await
    }

    fn mount(&self, disk: &str, staging: &Path, request: &Request) -> DriverResult<()> {
        if !matches!(request.fs_type.as_str(), "" | "ext4") {
            return Err(DriverError::Infeasible(format!("the built-in class has only ext4, not {}", request.fs_type)));
        }
        let device = self.attach(disk, request.is_block)?;
        if request.is_block || mounting::is_mount_point(staging) {
            return Ok(());
        }
        // The pod gets its data even if it cannot get more room. `expand` then says why.
        if let Err(error) = self.finish_growing(disk) {
            tracing::warn!(disk, %error, "cannot grow a volume's file system");
        }
        // With `discard`, deleted data leaves the host's disk too.
        let options = [&["discard".to_owned()], &request.mount_options[..]].concat();
        let mounted = mounting::mount(&device.path, staging, "ext4", &options);
        mounted.doing(format_args!("mount the disk with the options {}", options.join(",")))
    }

    fn bind(&self, disk: &str, at: &Place, request: &Request) -> DriverResult<()> {
        // Binding a folder where nothing is mounted would let the pod write to the host's disk, and lose that later.
        self.mount(disk, &at.staging, request)?;
        let source = if request.is_block { self.attach(disk, true)?.path } else { at.staging.clone() };
        mounting::bind(&source, &at.target, request.read_only, &[]).doing("mount the volume for the pod")
    }
}

fn disk_of(at: &Place) -> DriverResult<String> {
    let malformed = || DriverError::Infeasible(format!("the volume handle {:?} is not like NODE/DISK", at.handle));
    Handle::parse(&at.handle).map(|handle| handle.disk).ok_or_else(malformed)
}

fn unmount_all(path: &Path) -> DriverResult<()> {
    mounting::unmount(path).doing(format_args!("unmount {}", path.display()))
}
