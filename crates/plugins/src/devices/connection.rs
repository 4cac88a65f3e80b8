//! The calls to one device plugin.

use std::path::Path;
use std::time::Duration;

use coracle_grpc::{Channel, Status, Streaming};
use tokio::sync::Mutex;

use super::Setup;
use super::protocol::{self, Allocation, Choice, Choices, DeviceList, IdLists, Ids, Options};
use crate::edits::{DeviceNode, Edits, Mount};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Some plugins register a moment before they listen. These pauses add up to ten seconds.
const PAUSES_MS: [u64; 8] = [40, 80, 160, 320, 640, 1280, 2560, 5120];
const CDI_ANNOTATION: &str = "cdi.k8s.io/";

pub struct Connection {
    channel: Channel,
    pub options: Options,
    /// Held from the choice of devices until they are in the ledger.
    pub turn: Mutex<()>,
}

impl Connection {
    pub async fn open(socket: &Path) -> Result<(Self, Streaming<DeviceList>), Status> {
        let (channel, mut pauses) = (Channel::unix(socket), PAUSES_MS.into_iter());
        let options = loop {
            match channel.call(&protocol::OPTIONS, (), TIMEOUT).await {
                Ok(options) => break options,
                Err(status) => tokio::time::sleep(Duration::from_millis(pauses.next().ok_or(status)?)).await,
            }
        };
        let lists = channel.stream(&protocol::LIST_AND_WATCH, futures_util::stream::iter([()])).await?;
        Ok((Self { channel, options, turn: Mutex::default() }, lists))
    }

    pub async fn choose(&self, choice: Choice) -> Result<Vec<String>, String> {
        if !self.options.has_preferences || choice.must_include.len() == choice.size.unsigned_abs() as usize {
            return Ok(choice.decide(&[]));
        }
        let answer = self.channel.call(&protocol::PREFER, Choices { containers: vec![choice.clone()] }, TIMEOUT).await;
        let preferred = answer.map_err(failed("GetPreferredAllocation"))?.containers.pop().unwrap_or_default();
        Ok(choice.decide(&preferred.ids))
    }

    pub async fn allocate(&self, ids: Vec<String>) -> Result<Setup, String> {
        let answer = self.channel.call(&protocol::ALLOCATE, IdLists { containers: vec![Ids { ids }] }, TIMEOUT).await;
        let allocation = answer.map_err(failed("Allocate"))?.containers.pop();
        allocation.map(setup).ok_or_else(|| "the device plugin's answer to Allocate is empty".into())
    }

    pub async fn pre_start(&self, ids: Vec<String>) -> Result<(), String> {
        self.channel.call(&protocol::PRE_START, Ids { ids }, TIMEOUT).await.map_err(failed("PreStartContainer"))
    }
}

fn failed(call: &str) -> impl FnOnce(Status) -> String {
    move |status| format!("the device plugin failed in {call}: {}", status.message())
}

fn setup(Allocation { env, mounts, devices, annotations, cdi_devices }: Allocation) -> Setup {
    let mount = |mount: protocol::Mount| Mount {
        host_path: mount.host_path.into(),
        container_path: mount.container_path.into(),
        options: Vec::from_iter(mount.read_only.then(|| "ro".into())),
        ..Default::default()
    };
    let node = |file: protocol::DeviceFile| DeviceNode {
        path: file.container_path.into(),
        host_path: file.host_path.into(),
        permissions: file.permissions,
        ..Default::default()
    };
    let annotated = annotations.iter().filter(|(key, _)| key.starts_with(CDI_ANNOTATION));
    let annotated = annotated.flat_map(|(_, names)| names.split(',')).map(String::from);
    Setup {
        edits: Edits {
            env: env.iter().map(|(name, value)| format!("{name}={value}")).collect(),
            mounts: mounts.into_iter().map(mount).collect(),
            device_nodes: devices.into_iter().map(node).collect(),
            ..Default::default()
        },
        cdi_names: cdi_devices.into_iter().map(|device| device.name).chain(annotated).collect(),
    }
}
