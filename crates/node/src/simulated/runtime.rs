//! A runtime whose containers are only their status.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use coracle_api::core::Pod;
use coracle_api::{Excerpt, Object};
use coracle_client::Key;
use coracle_rules::is_sidecar;
use coracle_runtime::{
    Connection, ContainerConfig, ContainerId, ContainerStatus, Detail, Error, ExecConfig, Exit, ExitReason, Resize,
    Result, Runtime, SandboxConfig, SandboxId, SandboxState, SandboxStatus, SandboxUsage, Session, Streams,
};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::pods::PodCache;
use crate::time::between;

/// With these variables a container says how long it runs and how it ends.
const SECONDS: &str = "CORACLE_SIMULATE_SECONDS";
const EXIT_CODE: &str = "CORACLE_SIMULATE_EXIT_CODE";
const KILLED: i32 = 137;
const RANDOM_DIGITS: usize = 32;
/// What follows them in the id of a container that has no [`Fate`].
const ENDLESS: &str = "0";

type Sandbox = watch::Sender<SandboxStatus>;

pub struct Simulated {
    pods: PodCache,
    sandboxes: Mutex<HashMap<SandboxId, Sandbox>>,
}

/// When and how a container ends by itself. It is the end of the container's id, and so survives a restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fate {
    seconds: u16,
    code: u16,
}

impl Fate {
    /// Unless they say otherwise, init containers and those of a Job succeed at once, and the others never end.
    fn of(pod: &Object, container: &ContainerConfig) -> Result<Option<Self>> {
        static PURPOSE: LazyLock<Excerpt<Pod>> =
            LazyLock::new(|| Excerpt::of(&["metadata.ownerReferences", "spec.initContainers"]));
        let pod = PURPOSE.read(pod).map_err(|error| Error::Failed(error.to_string()))?;
        let number = |name: &str| {
            let given = container.env.iter().rfind(|(key, _)| key == name);
            let parsed = given.map(|(_, value)| value.parse::<u16>()).transpose();
            parsed.map_err(|_| Error::Failed(format!("{name} must be a number from 0 to {}", u16::MAX)))
        };
        let (seconds, code) = (number(SECONDS)?, number(EXIT_CODE)?);
        let is_task = match pod.spec.init_containers.iter().find(|it| it.name == container.name) {
            Some(init) => !is_sidecar(init),
            None => pod.metadata.owner_references.iter().any(|owner| owner.kind == "Job"),
        };
        let fate = Self { seconds: seconds.unwrap_or(0), code: code.unwrap_or(0) };
        Ok((is_task || seconds.or(code).is_some()).then_some(fate))
    }

    fn new_id(fate: Option<Self>) -> ContainerId {
        let end = fate.map_or(ENDLESS.into(), |Self { seconds, code }| format!("{seconds:04x}{code:04x}"));
        ContainerId(new_id() + &end)
    }

    /// The ids of earlier versions say nothing.
    pub fn is_told_by(id: &ContainerId) -> bool {
        id.0.len() > RANDOM_DIGITS
    }

    fn told_by(id: &ContainerId) -> Option<Self> {
        let (seconds, code) = id.0.get(RANDOM_DIGITS..)?.split_at_checked(4)?;
        Some(Self { seconds: u16::from_str_radix(seconds, 16).ok()?, code: u16::from_str_radix(code, 16).ok()? })
    }
}

impl Simulated {
    pub fn new(pods: PodCache) -> Self {
        Self { pods, sandboxes: Mutex::default() }
    }

    /// Takes on a sandbox from before a restart.
    pub fn adopt(&self, status: SandboxStatus) {
        let (id, sandbox) = (status.id.clone(), Sandbox::new(status));
        sandbox.borrow().containers.iter().for_each(|container| await_fate(&sandbox, container));
        self.sandboxes.lock().insert(id, sandbox);
    }

    fn sandbox(&self, id: &SandboxId) -> Result<Sandbox> {
        self.sandboxes.lock().get(id).cloned().ok_or_else(|| Error::NotFound(format!("sandbox {id}")))
    }

    fn holder(&self, container: &ContainerId) -> Option<Sandbox> {
        self.sandboxes.lock().values().find(|sandbox| sandbox.borrow().container(container).is_some()).cloned()
    }
}

pub fn new_id() -> String {
    format!("{:0RANDOM_DIGITS$x}", rand::random::<u128>())
}

/// Ends a running container when its time has come, if it has one.
fn await_fate(sandbox: &Sandbox, container: &ContainerStatus) {
    let Some(Fate { seconds, code }) = Fate::told_by(&container.id).filter(|_| container.exit.is_none()) else {
        return;
    };
    let left = between(SystemTime::now(), container.started_at + Duration::from_secs(seconds.into()));
    let (sandbox, id, mut status) = (sandbox.clone(), container.id.clone(), sandbox.subscribe());
    tokio::spawn(async move {
        let stopped = async { drop(status.wait_for(|it| it.container(&id).is_none_or(|it| it.exit.is_some())).await) };
        if tokio::time::timeout(left, stopped).await.is_err() {
            end_in(&sandbox, &id, code.into());
        }
    });
}

fn end(container: &mut ContainerStatus, code: i32) {
    let reason = if code == 0 { ExitReason::Completed } else { ExitReason::Error };
    container.exit.get_or_insert(Exit { code, reason, message: String::new(), finished_at: SystemTime::now() });
}

fn end_in(sandbox: &Sandbox, id: &ContainerId, code: i32) {
    sandbox.send_modify(|status| status.containers.iter_mut().filter(|it| it.id == *id).for_each(|it| end(it, code)));
}

fn nothing_runs<T>() -> Result<T> {
    Err(Error::Failed("nothing runs on a simulated node".into()))
}

#[async_trait]
impl Runtime for Simulated {
    fn name(&self) -> &str {
        "simulated"
    }

    fn sandboxes(&self) -> Vec<SandboxStatus> {
        self.sandboxes.lock().values().map(|sandbox| sandbox.borrow().clone()).collect()
    }

    fn sandboxes_of(&self, pod_uid: &str) -> Vec<SandboxStatus> {
        let sandboxes = self.sandboxes.lock();
        let own = sandboxes.values().map(Sandbox::borrow).filter(|sandbox| sandbox.config.uid == pod_uid);
        own.map(|sandbox| sandbox.clone()).collect()
    }

    fn watch(&self, sandbox: &SandboxId) -> Result<watch::Receiver<SandboxStatus>> {
        Ok(self.sandbox(sandbox)?.subscribe())
    }

    async fn run_sandbox(&self, config: SandboxConfig) -> Result<SandboxId> {
        let (id, created_at) = (SandboxId(new_id()), SystemTime::now());
        let status =
            SandboxStatus { id: id.clone(), config, created_at, state: SandboxState::Ready, containers: Vec::new() };
        self.sandboxes.lock().insert(id.clone(), Sandbox::new(status));
        Ok(id)
    }

    async fn network_namespace(&self, _: &SandboxId) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    async fn stop_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        if let Ok(sandbox) = self.sandbox(sandbox) {
            sandbox.send_modify(|status| {
                status.state = SandboxState::Stopped;
                status.containers.iter_mut().for_each(|container| end(container, KILLED));
            });
        }
        Ok(())
    }

    async fn remove_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        self.stop_sandbox(sandbox).await?;
        self.sandboxes.lock().remove(sandbox);
        Ok(())
    }

    async fn run_container(&self, sandbox: &SandboxId, config: ContainerConfig) -> Result<ContainerId> {
        let sandbox = self.sandbox(sandbox)?;
        let pod = {
            let status = sandbox.borrow();
            let pod = self.pods.entry(&Key::new(&status.config.namespace, &status.config.name));
            pod.filter(|_| status.state == SandboxState::Ready)
                .ok_or_else(|| Error::NotRunning(format!("sandbox {}", status.id)))?
        };
        let id = Fate::new_id(Fate::of(&pod.object, &config)?);
        let ContainerConfig { name, attempt, labels, image, image_id, .. } = config;
        let (log_path, started_at) = (PathBuf::new(), SystemTime::now());
        let container = ContainerStatus {
            id: id.clone(),
            name,
            attempt,
            labels,
            image,
            image_id,
            log_path,
            started_at,
            user: None,
            exit: None,
        };
        sandbox.send_modify(|status| {
            // Most pods have one container, and a first push would make room for four.
            status.containers.reserve_exact(1);
            status.containers.push(container.clone());
        });
        await_fate(&sandbox, &container);
        Ok(id)
    }

    async fn resize(&self, sandbox: &SandboxId, resize: Resize) -> Result<()> {
        self.sandbox(sandbox)?.send_modify(|status| status.apply(resize));
        Ok(())
    }

    async fn stop_container(&self, container: &ContainerId, _: Duration) -> Result<()> {
        self.holder(container).inspect(|sandbox| end_in(sandbox, container, 0));
        Ok(())
    }

    async fn remove_container(&self, container: &ContainerId) -> Result<()> {
        self.holder(container)
            .inspect(|it| it.send_modify(|status| status.containers.retain(|it| it.id != *container)));
        Ok(())
    }

    async fn usage(&self, _: &SandboxId, _: Detail) -> Result<SandboxUsage> {
        Ok(SandboxUsage::default())
    }

    /// Every command succeeds but `false`, with which a probe or a hook can be made to fail.
    async fn exec(&self, _: &ContainerId, config: ExecConfig) -> Result<Session> {
        let exit = Box::pin(std::future::ready(Ok((config.command == ["false"]).into())));
        Ok(Session { stdin: None, stdout: None, stderr: None, terminal: None, exit })
    }

    async fn attach(&self, _: &ContainerId, _: Streams) -> Result<Session> {
        nothing_runs()
    }

    async fn connect(&self, _: &SandboxId, _: u16) -> Result<Box<dyn Connection>> {
        nothing_runs()
    }
}
