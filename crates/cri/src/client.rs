//! The calls of CRI v1.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coracle_grpc::{Channel, Code, Message, Method};
use coracle_runtime::{Error, Result};

use crate::messages::*;

/// For any call that is not meant to wait.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// For one that has no limit of its own. gRPC cannot name much more.
pub const ENDLESS: Duration = Duration::from_hours(24 * 365);

macro_rules! methods {
    ($service:literal: $($name:ident = $path:literal($request:ty) -> $response:ty;)*) => {
        $(pub const $name: Method<$request, $response> = Method::new(concat!("/runtime.v1.", $service, "/", $path));)*
    };
}

methods!("RuntimeService":
    VERSION = "Version"(()) -> Version;
    STATUS = "Status"(StatusRequest) -> RuntimeStatus;
    SETTINGS = "RuntimeConfig"(()) -> RuntimeSettings;
    CONFIGURE = "UpdateRuntimeConfig"(UpdateRuntimeConfig) -> ();
    RUN_SANDBOX = "RunPodSandbox"(RunSandbox) -> Id;
    STOP_SANDBOX = "StopPodSandbox"(Id) -> ();
    REMOVE_SANDBOX = "RemovePodSandbox"(Id) -> ();
    SANDBOX_STATUS = "PodSandboxStatus"(Id) -> SandboxReport;
    LIST_SANDBOXES = "ListPodSandbox"(ListSandboxes) -> Sandboxes;
    CREATE_CONTAINER = "CreateContainer"(CreateContainer) -> Id;
    START_CONTAINER = "StartContainer"(Id) -> ();
    STOP_CONTAINER = "StopContainer"(StopContainer) -> ();
    REMOVE_CONTAINER = "RemoveContainer"(Id) -> ();
    CONTAINER_STATUS = "ContainerStatus"(Id) -> ContainerReport;
    LIST_CONTAINERS = "ListContainers"(ListContainers) -> Containers;
    UPDATE_RESOURCES = "UpdateContainerResources"(UpdateResources) -> ();
    REOPEN_LOG = "ReopenContainerLog"(Id) -> ();
    LIST_STATS = "ListContainerStats"(ListStats) -> StatsList;
    EXEC_SYNC = "ExecSync"(ExecSync) -> ExecResult;
    EXEC = "Exec"(Exec) -> Url;
    ATTACH = "Attach"(Attach) -> Url;
    PORT_FORWARD = "PortForward"(PortForward) -> Url;
);

methods!("ImageService":
    LIST_IMAGES = "ListImages"(()) -> StoredImages;
    IMAGE_STATUS = "ImageStatus"(ImageRequest) -> ImageReport;
    PULL_IMAGE = "PullImage"(ImageRequest) -> Id;
    REMOVE_IMAGE = "RemoveImage"(ImageRequest) -> ();
    IMAGE_DISKS = "ImageFsInfo"(()) -> ImageDisks;
);

#[derive(Clone)]
pub struct Client {
    channel: Channel,
    socket: Arc<Path>,
}

impl Client {
    pub fn new(socket: &Path) -> Self {
        Self { channel: Channel::unix(socket), socket: socket.into() }
    }

    pub async fn call<Q: Message, R: Message>(&self, method: &Method<Q, R>, request: Q) -> Result<R> {
        self.call_within(PATIENCE, method, request).await
    }

    pub async fn call_within<Q: Message, R: Message>(
        &self,
        limit: Duration,
        method: &Method<Q, R>,
        request: Q,
    ) -> Result<R> {
        self.channel
            .call(method, request, limit.min(ENDLESS))
            .await
            .map_err(|status| self.explain(method.name(), &status))
    }

    /// Gives nothing if the runtime does not have what the call names.
    pub async fn find<Q: Message, R: Message>(&self, method: &Method<Q, R>, request: Q) -> Result<Option<R>> {
        self.call_unless(Code::NotFound, PATIENCE, method, request).await
    }

    /// Gives nothing if the call fails with `code`.
    pub async fn call_unless<Q: Message, R: Message>(
        &self,
        code: Code,
        limit: Duration,
        method: &Method<Q, R>,
        request: Q,
    ) -> Result<Option<R>> {
        match self.channel.call(method, request, limit.min(ENDLESS)).await {
            Err(status) if status.code() == code => Ok(None),
            outcome => outcome.map(Some).map_err(|status| self.explain(method.name(), &status)),
        }
    }

    fn explain(&self, method: &str, status: &coracle_grpc::Status) -> Error {
        let (socket, cause) = (self.socket.display(), status.message());
        Error::Failed(match status.code() {
            Code::Unavailable => format!("cannot reach the container runtime at {socket}: {cause}"),
            Code::Unimplemented => format!("{socket} does not serve {method} of CRI v1; is CRI enabled there? {cause}"),
            _ => cause.into(),
        })
    }
}

impl Id {
    pub fn of(id: &impl ToString) -> Self {
        Self { id: id.to_string(), verbose: false }
    }

    pub fn verbose(id: &impl ToString) -> Self {
        Self { verbose: true, ..Self::of(id) }
    }
}

/// CRI counts whole seconds, and nobody may get less time than was promised.
pub fn seconds(time: Duration) -> i64 {
    time.min(ENDLESS).as_secs_f64().ceil() as i64
}
