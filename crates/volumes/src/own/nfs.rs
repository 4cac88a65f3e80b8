//! NFS shares. The host's `mount.nfs` mounts them, since it negotiates the version and starts the lock daemon.

use async_trait::async_trait;
use tokio::process::Command;

use super::{SOURCE, on_host, run, stats, succeeded, unmount};
use crate::{Abilities, Driver, DriverError, DriverResult, Place, Request, Stats, mounting};

pub(crate) struct Nfs;

impl Nfs {
    pub(crate) fn source(server: &str, path: &str) -> String {
        if server.parse::<std::net::Ipv6Addr>().is_ok() {
            format!("[{server}]:{path}")
        } else {
            format!("{server}:{path}")
        }
    }
}

#[async_trait]
impl Driver for Nfs {
    async fn abilities(&self) -> DriverResult<Abilities> {
        Ok(Abilities::default())
    }

    async fn publish(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let source = request.attributes.get(SOURCE).map_or("", String::as_str);
        if source.starts_with('-') {
            return Err(DriverError::Failed(format!("{source:?} does not begin with the name of a server")));
        }
        let prepare = |target: &_| match mounting::is_mount_point(target) {
            true => Ok(true),
            false => std::fs::create_dir_all(target).map(|()| false),
        };
        if on_host("create", &at.target, prepare).await? {
            return Ok(());
        }
        let options = request.mount_options.iter().map(String::as_str).chain(request.read_only.then_some("ro"));
        let options = Vec::from_iter(options).join(",");
        let mut command = Command::new("mount.nfs");
        command.arg(source).arg(&at.target);
        if !options.is_empty() {
            command.args(["-o", &options]);
        }
        succeeded(run(&mut command, "nfs-common or nfs-utils").await?).map(drop)
    }

    async fn unpublish(&self, at: &Place) -> DriverResult<()> {
        unmount(&at.target).await
    }

    async fn stats(&self, at: &Place) -> DriverResult<Stats> {
        stats(at).await
    }
}
