//! A CSI driver's node service as a [`Driver`].

pub mod protocol;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use coracle_grpc::{Channel, Code, Message, Method, Status};
use parking_lot::Mutex;

use self::protocol::{access, capability, unit, *};
use crate::{Abilities, Amounts, Driver, DriverError, DriverResult, Place, Request, Stats};

const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Csi {
    channel: Channel,
    /// As the driver last told them.
    capabilities: Mutex<Vec<i32>>,
}

impl Csi {
    pub(crate) fn at(socket: &Path) -> Self {
        Self { channel: Channel::unix(socket), capabilities: Mutex::default() }
    }

    pub(crate) async fn node_info(&self) -> DriverResult<NodeInfo> {
        self.call(&GET_INFO, ()).await
    }

    async fn call<Q: Message, R: Message>(&self, method: &Method<Q, R>, message: Q) -> DriverResult<R> {
        self.channel.call(method, message, TIMEOUT).await.map_err(|status| error(method.name(), &status))
    }

    /// Of a volume that the driver does not know there is nothing to undo. The caller checks that no mount is left.
    async fn undo(&self, method: &Method<VolumeAt, ()>, handle: &str, path: &Path) -> DriverResult<()> {
        let message = VolumeAt { volume_id: handle.into(), path: text(path), staging_path: String::new() };
        match self.channel.call(method, message, TIMEOUT).await {
            Err(status) if status.code() != Code::NotFound => Err(error(method.name(), &status)),
            _ => Ok(()),
        }
    }

    fn can(&self, capability: i32) -> bool {
        self.capabilities.lock().contains(&capability)
    }

    fn capability(&self, request: &Request) -> Option<VolumeCapability> {
        let mode = match (request.access_mode.as_str(), self.can(capability::SINGLE_NODE_MULTI_WRITER)) {
            ("ReadOnlyMany", _) => access::MULTI_NODE_READER_ONLY,
            ("ReadWriteMany", _) => access::MULTI_NODE_MULTI_WRITER,
            ("ReadWriteOncePod", true) => access::SINGLE_NODE_SINGLE_WRITER,
            (_, true) => access::SINGLE_NODE_MULTI_WRITER,
            (_, false) => access::SINGLE_NODE_WRITER,
        };
        let mount = (!request.is_block).then(|| MountVolume {
            fs_type: request.fs_type.clone(),
            flags: request.mount_options.clone(),
            group: request.group.map(|group| group.to_string()).unwrap_or_default(),
        });
        Some(VolumeCapability { block: request.is_block.then_some(()), mount, access: Some(AccessMode { mode }) })
    }
}

#[async_trait]
impl Driver for Csi {
    async fn abilities(&self) -> DriverResult<Abilities> {
        match self.channel.call(&PROBE, (), TIMEOUT).await {
            Ok(Readiness { ready: Some(false) }) => return Err(DriverError::failed("the driver is not ready yet")),
            Err(status) if status.code() != Code::Unimplemented => return Err(error(PROBE.name(), &status)),
            _ => {}
        }
        let told = self.call(&GET_CAPABILITIES, ()).await?.all;
        *self.capabilities.lock() = told.into_iter().filter_map(|it| Some(it.rpc?.kind)).collect();
        Ok(Abilities {
            stages: self.can(capability::STAGE_UNSTAGE_VOLUME),
            expands: self.can(capability::EXPAND_VOLUME),
            applies_group: self.can(capability::VOLUME_MOUNT_GROUP),
        })
    }

    async fn stage(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let message = Stage {
            volume_id: at.handle.clone(),
            publish_context: request.attachment.clone(),
            staging_path: text(&at.staging),
            capability: self.capability(request),
            secrets: request.secrets.clone(),
            volume_context: request.attributes.clone(),
        };
        self.call(&STAGE, message).await
    }

    async fn unstage(&self, at: &Place) -> DriverResult<()> {
        self.undo(&UNSTAGE, &at.handle, &at.staging).await
    }

    async fn publish(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let message = Publish {
            volume_id: at.handle.clone(),
            publish_context: request.attachment.clone(),
            staging_path: text(&at.staging),
            target_path: text(&at.target),
            capability: self.capability(request),
            read_only: request.read_only,
            secrets: request.secrets.clone(),
            volume_context: request.attributes.clone(),
        };
        self.call(&PUBLISH, message).await
    }

    async fn unpublish(&self, at: &Place) -> DriverResult<()> {
        self.undo(&UNPUBLISH, &at.handle, &at.target).await
    }

    async fn expand(&self, at: &Place, request: &Request) -> DriverResult<()> {
        let message = Expand {
            volume_id: at.handle.clone(),
            path: text(&at.target),
            range: Some(CapacityRange { required_bytes: request.bytes }),
            staging_path: text(&at.staging),
            capability: self.capability(request),
            secrets: request.secrets.clone(),
        };
        self.call(&EXPAND, message).await
    }

    async fn stats(&self, at: &Place) -> DriverResult<Stats> {
        if self.capabilities.lock().is_empty() {
            self.abilities().await?;
        }
        if !self.can(capability::GET_VOLUME_STATS) {
            return Err(DriverError::failed("the driver does not measure volumes"));
        }
        let message =
            VolumeAt { volume_id: at.handle.clone(), path: text(&at.target), staging_path: text(&at.staging) };
        let usages = self.call(&GET_STATS, message).await?.all;
        let amounts = |unit| {
            let usage = usages.iter().find(|usage| usage.unit == unit).cloned().unwrap_or_default();
            let [total, used, available] =
                [usage.total, usage.used, usage.available].map(|it| it.max(0).unsigned_abs());
            Amounts { total, used, available }
        };
        Ok(Stats { bytes: amounts(unit::BYTES), inodes: amounts(unit::INODES) })
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Worded as Go's gRPC words it, which is what drivers' manuals quote.
fn error(method: &str, status: &Status) -> DriverError {
    let message = format!("{method}: rpc error: code = {:?} desc = {}", status.code(), status.message());
    // Only what the driver itself has answered has no source. A connection can break while the work goes on.
    let is_answer = std::error::Error::source(status).is_none();
    match status.code() {
        _ if !is_answer => DriverError::Unfinished(message),
        Code::Cancelled | Code::DeadlineExceeded | Code::Unavailable | Code::ResourceExhausted | Code::Aborted => {
            DriverError::Unfinished(message)
        }
        Code::FailedPrecondition => DriverError::InUse(message),
        Code::InvalidArgument | Code::OutOfRange | Code::NotFound => DriverError::Infeasible(message),
        _ => DriverError::Failed(message),
    }
}
