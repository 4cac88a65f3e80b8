//! One sandbox as the main process sees it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::{RwLock, watch};

use super::footprint::{Footprint, unseen_exit};
use super::gate::Gate;
use super::launcher::Launcher;
use super::link::{Link, gone, unexpected};
use super::random_id;
use crate::channel::pack;
use crate::protocol::{Reply, Request, Supervision};
use crate::{
    ContainerConfig, ContainerId, ContainerStatus, Error, Exit, ExitReason, Resize, Result, RunAs, SandboxState,
    SandboxStatus, signal,
};

/// How long killed processes get to end before the caller is told that they have not.
const KILL_PATIENCE: Duration = Duration::from_secs(30);
/// The pause after a failure that says nothing about the supervisor, such as a lack of descriptors.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Sandbox {
    pub footprint: Footprint,
    pub status: watch::Sender<SandboxStatus>,
    /// Containers that enter the status when their start is confirmed or their end reported, whichever is first.
    starting: Mutex<BTreeMap<ContainerId, ContainerStatus>>,
    /// Shared by calls that add or remove a container's files, and exclusive to whoever goes through all of them.
    files: RwLock<()>,
}

impl Sandbox {
    pub fn new(footprint: Footprint, status: SandboxStatus) -> Self {
        Self { footprint, status: watch::Sender::new(status), starting: Mutex::default(), files: RwLock::default() }
    }

    /// Runs blocking work on the sandbox's files and cgroups.
    async fn on_host<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Footprint) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let footprint = self.footprint.clone();
        Ok(tokio::task::spawn_blocking(move || work(&footprint)).await.context("the work was cut short")??)
    }

    pub async fn request(&self, request: Request, parcel: Option<OwnedFd>) -> Result<Link> {
        Link::request(&self.footprint, request, parcel.as_ref().map(AsFd::as_fd).as_slice()).await
    }

    pub async fn descriptor(&self, request: Request) -> Result<OwnedFd> {
        let (reply, mut descriptors) = self.request(request, None).await?.reply().await?;
        descriptors.pop().ok_or_else(|| unexpected(&reply))
    }

    /// Sends a request to stop something, which has succeeded if that is not running.
    async fn request_stop(&self, request: Request) -> Result<()> {
        match async { self.request(request, None).await?.reply().await }.await {
            Ok(_) | Err(Error::NotRunning(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Starts the supervisor, and gives the subscription to it.
    pub async fn launch(&self, launcher: &Launcher) -> Result<Link> {
        let status = self.status.borrow().clone();
        let listener = self.on_host(move |footprint| footprint.create(&status)).await?;
        let subscription = self.request(Request::Subscribe, None).await?;
        launcher.launch(&self.footprint.folder, listener).await?;
        match subscription.reply().await {
            Err(Error::NotRunning(_)) => Err(Error::Failed("the pod's supervisor ended as it started".into())),
            outcome => outcome.map(|_| subscription),
        }
    }

    /// Brings the status up to date, and gives a subscription unless the supervisor is gone.
    pub async fn catch_up(&self) -> Result<Option<Link>> {
        let _exclusive = self.files.write().await;
        let (subscription, running) = match self.subscribe().await {
            Ok((link, running)) => (Some(link), running),
            Err(Error::NotRunning(_)) => (None, Vec::new()),
            Err(error) => return Err(error),
        };
        if subscription.is_none()
            && let Err(error) = self.on_host(Footprint::release).await
        {
            tracing::warn!(sandbox = %self.footprint.id, %error, "cannot free a stopped sandbox");
        }
        let mut containers = self.on_host(move |footprint| footprint.recover_containers(&running)).await?;
        self.status.send_modify(|status| {
            // An exit that was heard of counts for more than a file that could not be written.
            for container in &mut containers {
                let heard = status.container(&container.id).and_then(|known| known.exit.clone());
                container.exit = heard.or(container.exit.take());
            }
            status.containers = containers;
            status.state = if subscription.is_some() { SandboxState::Ready } else { SandboxState::Stopped };
        });
        Ok(subscription)
    }

    /// Takes every started container with no recorded exit to be running, so that none is started a second time
    /// while the supervisor cannot be asked.
    pub async fn assume_recorded_state(&self) {
        match self.on_host(Footprint::recorded_containers).await {
            Ok(containers) => self.status.send_modify(|status| status.containers = containers),
            Err(error) => tracing::warn!(sandbox = %self.footprint.id, %error, "cannot read a sandbox's containers"),
        }
    }

    async fn subscribe(&self) -> Result<(Link, Vec<ContainerId>)> {
        let link = self.request(Request::Subscribe, None).await?;
        match link.reply().await? {
            (Reply::Running(running), _) => Ok((link, running)),
            (other, _) => Err(unexpected(&other)),
        }
    }

    /// Keeps the status true until the sandbox has stopped.
    pub async fn follow(self: Arc<Self>, mut subscription: Option<Link>) {
        while self.status.borrow().state == SandboxState::Ready {
            if let Some(link) = subscription.take() {
                while let Ok((Reply::Ended(id, exit), _)) = link.reply().await {
                    self.publish(&id, Some(exit), None);
                }
            }
            match self.catch_up().await {
                Ok(next) => subscription = next,
                Err(error) => {
                    tracing::warn!(sandbox = %self.footprint.id, %error, "cannot learn the state of a sandbox");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    fn publish(&self, id: &ContainerId, exit: Option<Exit>, user: Option<RunAs>) {
        self.status.send_modify(|status| {
            status.containers.extend(self.starting.lock().remove(id));
            status.containers.sort_by_key(|container| container.started_at);
            if let Some(container) = status.containers.iter_mut().find(|container| container.id == *id) {
                container.exit = container.exit.take().or(exit);
                container.user = container.user.take().or(user);
            }
        });
    }

    pub async fn stop(&self) -> Result<()> {
        let stopped = async {
            self.request_stop(Request::Shutdown).await?;
            let mut status = self.status.subscribe();
            status.wait_for(|status| status.state == SandboxState::Stopped).await.map(drop).map_err(|_| gone())
        };
        tokio::time::timeout(KILL_PATIENCE, stopped).await.context("the pod's processes do not end when killed")??;
        let _exclusive = self.files.write().await;
        self.on_host(Footprint::release).await
    }

    /// The supervisor must be gone.
    pub async fn remove(&self) -> Result<()> {
        let _exclusive = self.files.write().await;
        self.on_host(Footprint::remove).await
    }

    pub async fn run_container(&self, config: ContainerConfig) -> Result<ContainerId> {
        let _shared = self.files.read().await;
        if self.status.borrow().state == SandboxState::Stopped {
            return Err(gone());
        }
        let id = ContainerId(random_id());
        let (exit, user) = match self.start_container(&id, config).await {
            Ok(outcome) => outcome,
            Err(error) => {
                self.starting.lock().remove(&id);
                self.on_host(move |footprint| footprint.remove_container(&id)).await?;
                return Err(error);
            }
        };
        self.publish(&id, exit.clone(), user);
        match exit {
            Some(Exit { reason: ExitReason::StartError, message, .. }) => Err(Error::Start(message)),
            _ => Ok(id),
        }
    }

    /// Gives the exit of a container that ended before its start was confirmed, or else whom it runs as.
    async fn start_container(
        &self,
        id: &ContainerId,
        mut config: ContainerConfig,
    ) -> Result<(Option<Exit>, Option<RunAs>)> {
        let supervision = Supervision {
            id: id.clone(),
            stop_signal: signal::parse(&config.stop_signal)?,
            stdin: config.stdin,
            stdin_once: config.stdin_once,
            tty: config.tty,
            log: config.log.clone(),
            beside: config.beside.clone(),
        };
        let status = ContainerStatus {
            id: id.clone(),
            name: config.name.clone(),
            attempt: config.attempt,
            labels: config.labels.clone(),
            image: config.image.clone(),
            image_id: config.image_id.clone(),
            log_path: config.log.path.clone(),
            started_at: SystemTime::now(),
            user: None,
            exit: None,
        };
        self.starting.lock().insert(id.clone(), status.clone());
        let sandbox = self.status.borrow().config.clone();
        let prepare = move |footprint: &Footprint| {
            let hooks = footprint.create_container(&sandbox, &status, &mut config)?;
            Ok((pack(&config)?, hooks.map(Gate::new).transpose()?.unzip()))
        };
        let (parcel, (gate, far_side)) = self.on_host(prepare).await?;
        let descriptors: Vec<_> = std::iter::once(&parcel).chain(&far_side).map(AsFd::as_fd).collect();
        let link = Link::request(&self.footprint, Request::Start(supervision), &descriptors).await?;
        // The gate learns of a container that gives up from the closing of its side.
        drop(far_side);
        let after_start = match gate {
            Some(gate) => self.on_host(|_| Ok(gate.keep())).await?,
            None => None,
        };
        match link.reply().await {
            Ok((Reply::Ended(_, exit), _)) => Ok((Some(exit), None)),
            Ok((Reply::Started(user), _)) => {
                if let Some(run_hooks) = after_start {
                    // They cannot fail the start.
                    let _ = tokio::task::spawn_blocking(run_hooks).await;
                }
                Ok((None, user))
            }
            Ok(_) => Ok((None, None)),
            // The program may have run, so the attempt must not be forgotten.
            Err(Error::NotRunning(_)) if self.footprint.folder.container(id).started().exists() => {
                Ok((Some(unseen_exit()), None))
            }
            Err(error) => Err(error),
        }
    }

    pub async fn resize(&self, mut resize: Resize) -> Result<()> {
        let _exclusive = self.files.write().await;
        let old = {
            let status = self.status.borrow();
            if status.state == SandboxState::Stopped {
                return Err(gone());
            }
            // One that has ended has no limits any more.
            resize.containers.retain(|it| status.container(&it.id).is_some_and(|it| it.exit.is_none()));
            status.config.resources
        };
        resize.pod.pids_limit = old.pids_limit;
        let resize = self.on_host(move |footprint| footprint.resize(&old, &resize).map(|()| resize)).await?;
        self.status.send_modify(|status| status.apply(resize));
        Ok(())
    }

    /// Gives the container's exit code once it has one, or `None` if it is removed first.
    pub fn exit_of(&self, id: &ContainerId) -> impl Future<Output = Option<i32>> + Send + use<> {
        let (mut status, id) = (self.status.subscribe(), id.clone());
        async move {
            let status =
                status.wait_for(|status| status.container(&id).is_none_or(|one| one.exit.is_some())).await.ok()?;
            Some(status.container(&id)?.exit.as_ref()?.code)
        }
    }

    pub async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<()> {
        let stop = |force| async move {
            self.request_stop(Request::Stop { id: id.clone(), force }).await?;
            self.exit_of(id).await;
            Ok(())
        };
        if !grace.is_zero()
            && let Ok(outcome) = tokio::time::timeout(grace, stop(false)).await
        {
            return outcome;
        }
        tokio::time::timeout(KILL_PATIENCE, stop(true)).await.context("the container does not end when killed")?
    }

    pub async fn remove_container(&self, id: ContainerId) -> Result<()> {
        self.stop_container(&id, Duration::ZERO).await?;
        let _shared = self.files.read().await;
        let removed = id.clone();
        self.on_host(move |footprint| footprint.remove_container(&removed)).await?;
        self.status.send_modify(|status| status.containers.retain(|container| container.id != id));
        Ok(())
    }
}
