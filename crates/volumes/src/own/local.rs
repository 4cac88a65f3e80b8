//! `local` volumes: a folder of the host, or a block device that is used raw or through a file system.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tokio::process::Command;

use super::{SOURCE, on_host, run, stats, succeeded, unmount};
use crate::{Abilities, Driver, DriverError, DriverResult, Place, Request, Stats, mounting};

/// How `blkid` ends when it finds no signature.
const NOTHING_FOUND: i32 = 2;

pub(crate) struct Local;

#[async_trait]
impl Driver for Local {
    async fn abilities(&self) -> DriverResult<Abilities> {
        Ok(Abilities { stages: true, ..Default::default() })
    }

    async fn stage(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let Source::FileSystem(device) = source(request).await? else { return Ok(()) };
        let fs_type = ensure_file_system(&device, request).await?;
        let (staging, options) = (at.staging.clone(), request.mount_options.clone());
        on_host("mount", &device, move |device| mounting::mount(device, &staging, &fs_type, &options)).await
    }

    async fn unstage(&self, at: &Place) -> DriverResult<()> {
        unmount(&at.staging).await
    }

    async fn publish(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let source = match source(request).await? {
            Source::AsItIs(path) => path,
            Source::FileSystem(_) => at.staging.clone(),
        };
        let (target, read_only, options) = (at.target.clone(), request.read_only, request.mount_options.clone());
        on_host("mount", &source, move |source| mounting::bind(source, &target, read_only, &options)).await
    }

    async fn unpublish(&self, at: &Place) -> DriverResult<()> {
        unmount(&at.target).await
    }

    async fn stats(&self, at: &Place) -> DriverResult<Stats> {
        stats(at).await
    }
}

enum Source {
    AsItIs(PathBuf),
    /// The one on this device.
    FileSystem(PathBuf),
}

async fn source(request: &Request) -> DriverResult<Source> {
    let path = Path::new("/").join(request.attributes.get(SOURCE).map_or("", String::as_str));
    let kind = on_host("find", &path, |path| std::fs::metadata(path)).await?.file_type();
    let refuse = |wanted| Err(DriverError::Failed(format!("{} is not {wanted}", path.display())));
    match (request.is_block, kind.is_block_device()) {
        (true, true) => Ok(Source::AsItIs(path)),
        (true, false) => refuse("a block device"),
        (false, true) => Ok(Source::FileSystem(path)),
        (false, false) if kind.is_dir() => Ok(Source::AsItIs(path)),
        (false, false) => refuse("a directory or a block device"),
    }
}

/// The type of the device's file system. Only a device without any signature is formatted.
async fn ensure_file_system(device: &Path, request: &Request) -> DriverResult<String> {
    // `blkid` says the same of a device that it cannot read as of a blank one.
    on_host("read", device, |device| std::io::Read::read_exact(&mut std::fs::File::open(device)?, &mut [0; 512]))
        .await?;
    let probed = run(Command::new("blkid").args(["-p", "-o", "export"]).arg(device), "util-linux").await?;
    let refuse = |cause: &str| Err(DriverError::Failed(format!("{} {cause}", device.display())));
    if probed.status.code() != Some(NOTHING_FOUND) {
        let found = String::from_utf8_lossy(&succeeded(probed)?.stdout).into_owned();
        return match found.lines().find_map(|line| line.strip_prefix("TYPE=")) {
            Some(found) if request.fs_type.is_empty() => Ok(found.into()),
            Some(_) => Ok(request.fs_type.clone()),
            None => refuse("holds partitions or other data but no file system, so it is left as it is"),
        };
    }
    let fs_type = if request.fs_type.is_empty() { "ext4" } else { &request.fs_type };
    if request.read_only {
        return refuse("is blank, and a read-only volume is not formatted");
    }
    if !fs_type.chars().all(|letter| letter.is_ascii_alphanumeric()) {
        return refuse(&format!("cannot be formatted as {fs_type:?}"));
    }
    let mut command = Command::new(format!("mkfs.{fs_type}"));
    if fs_type.starts_with("ext") {
        command.args(["-F", "-m0"]);
    }
    succeeded(run(command.arg(device), &format!("the tools for {fs_type}")).await?)?;
    Ok(fs_type.into())
}
