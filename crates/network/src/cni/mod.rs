//! Connects pods with CNI plugins.
//!
//! Each attachment is written down before the first plugin runs, so that whatever a crash or a reboot
//! leaves is deleted later, with the configuration that made it.

mod attachment;
mod config;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use coracle_pki::files;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use serde_json::{Map, json};

use self::attachment::Attachment;
use self::config::NetworkList;
use crate::config::{CniConfig, Stack};
use crate::error::{Error, Result, failed_to};
use crate::family::Family;
use crate::netlink::route::{LinkIndex, Routing};
use crate::netlink::tolerate;
use crate::{PodName, blocking, namespace};

pub struct Plugins {
    config: CniConfig,
    stacks: Vec<Stack>,
    /// By the pod's uid.
    attachments: Mutex<BTreeMap<String, Attachment>>,
}

impl Plugins {
    pub fn open(config: &CniConfig, stacks: &[Stack]) -> io::Result<Self> {
        files::make_folder(&config.state_folder)?;
        let attachments = recorded_in(&config.state_folder).map(|it| (it.pod.uid.clone(), it)).collect();
        Ok(Self { config: config.clone(), stacks: stacks.into(), attachments: Mutex::new(attachments) })
    }

    pub fn attached(&self) -> Vec<(String, Vec<IpAddr>)> {
        self.attachments.lock().iter().map(|(uid, attachment)| (uid.clone(), self.addresses_of(attachment))).collect()
    }

    pub async fn attach(&self, pod: &PodName, namespace: OwnedFd) -> Result<Vec<IpAddr>> {
        let mut attachment = self.prepare(pod).map_err(Error::Cni)?;
        self.detach(&pod.uid).await?;
        self.record(&attachment).await?;
        let path = attachment.namespace_path();
        blocking(move || expose(&namespace, &path)).await.map_err(failed_to("mount the pod's network namespace"))?;
        let added = attachment.add().await.and_then(|()| {
            let addresses = Some(self.addresses_of(&attachment)).filter(|addresses| !addresses.is_empty());
            addresses.ok_or_else(|| "the CNI plugins gave the pod no address".into())
        });
        self.record(&attachment).await?;
        if added.is_err() {
            // If this fails too, the record stays and the next attempt begins with it.
            drop(self.detach(&pod.uid).await);
        }
        added.map_err(Error::Cni)
    }

    pub async fn detach(&self, uid: &str) -> Result<()> {
        let Some(attachment) = self.attachments.lock().get(uid).cloned() else { return Ok(()) };
        let deleted = attachment.delete().await;
        // A configuration that never worked may not be able to delete either, and must not stand in the way of a mended one.
        deleted.or_else(|error| if attachment.result.is_some() { Err(Error::Cni(error)) } else { Ok(()) })?;
        forget(&self.config.state_folder, &attachment)?;
        self.attachments.lock().remove(uid);
        Ok(())
    }

    fn prepare(&self, pod: &PodName) -> Result<Attachment, String> {
        if pod.uid.is_empty() || !pod.uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("{:?} cannot name a pod to CNI plugins", pod.uid));
        }
        let ranges = Vec::from_iter(self.stacks.iter().map(|stack| json!([{"subnet": stack.pod_range.to_string()}])));
        let attachment = Attachment {
            pod: pod.clone(),
            network: NetworkList::first_in(&self.config.config_folder)?,
            plugin_folders: self.config.plugin_folders.clone(),
            capabilities: Map::from_iter([("ipRanges".into(), ranges.into())]),
            result: None,
        };
        attachment.network.plugins.iter().try_for_each(|plugin| attachment.program_of(plugin).map(drop))?;
        Ok(attachment)
    }

    fn addresses_of(&self, attachment: &Attachment) -> Vec<IpAddr> {
        let mut addresses = attachment.addresses();
        addresses.sort_by_key(|&address| Family::of(address) != self.stacks[0].family());
        addresses
    }

    async fn record(&self, attachment: &Attachment) -> Result<()> {
        self.attachments.lock().insert(attachment.pod.uid.clone(), attachment.clone());
        let (path, attachment) = (record_path(&self.config.state_folder, attachment), attachment.clone());
        let write = move || files::replace(&path, &serde_json::to_vec(&attachment)?);
        blocking(write).await.map_err(failed_to("record the pod's network"))
    }
}

/// Takes every pod that is recorded in `state_folder` out of its CNI network.
pub async fn detach_all(state_folder: &Path) -> Result<()> {
    for attachment in recorded_in(state_folder) {
        // A plugin whose daemon ran in a pod cannot answer any more.
        if let Err(error) = attachment.delete().await {
            tracing::warn!("{error}");
        }
        forget(state_folder, &attachment)?;
    }
    Ok(())
}

fn record_path(folder: &Path, attachment: &Attachment) -> PathBuf {
    folder.join(format!("{}.json", attachment.pod.uid))
}

fn recorded_in(folder: &Path) -> impl Iterator<Item = Attachment> + use<> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let records = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
    records.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
}

/// Brings up the namespace's loopback link, which is the runtime's job, and mounts the namespace at `path`.
fn expose(namespace: &OwnedFd, path: &Path) -> io::Result<()> {
    namespace::run_in(namespace.as_fd(), Routing::open)?.set_up(LinkIndex::LOOPBACK)?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, "")?;
    Ok(rustix::mount::mount_bind(format!("/proc/self/fd/{}", namespace.as_raw_fd()), path)?)
}

fn forget(state_folder: &Path, attachment: &Attachment) -> Result<()> {
    let namespace = attachment.namespace_path();
    // If it is mounted all the same, removing it says so.
    let _ = rustix::mount::unmount(&namespace, UnmountFlags::DETACH);
    let mut files = [namespace, record_path(state_folder, attachment)].into_iter();
    files
        .try_for_each(|path| tolerate(Errno::NOENT, fs::remove_file(path)))
        .map_err(failed_to("forget the pod's network"))
}
