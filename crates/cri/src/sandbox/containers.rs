//! The containers of a sandbox.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use coracle_grpc::Code;
use coracle_runtime::{ContainerConfig, ContainerId, Error, Exit, ExitReason, LogConfig, Result};

use super::Sandbox;
use crate::client::{
    CONTAINER_STATUS, CREATE_CONTAINER, LIST_CONTAINERS, PATIENCE, REMOVE_CONTAINER, START_CONTAINER, STOP_CONTAINER,
    seconds,
};
use crate::exits::Waiter;
use crate::messages::{
    CREATED, ContainerFilter, CreateContainer, EXITED, Id, Labels, ListContainers, ListedContainer, RUNNING,
    StopContainer,
};
use crate::records::{self, ContainerRecord};
use crate::{blocking, logs, requests, staging};

const UNKNOWN_EXIT_CODE: i32 = 255;

impl Sandbox {
    pub fn record(&self, id: &ContainerId) -> Result<ContainerRecord> {
        self.records.lock().get(id).cloned().ok_or_else(|| Error::NotFound(format!("container {id}")))
    }

    pub fn holds(&self, id: &ContainerId) -> bool {
        self.records.lock().contains_key(id)
    }

    pub(super) async fn adopt_containers(self: &Arc<Self>) -> Result<()> {
        for container in self.list().await? {
            self.adopt(ContainerId(container.id)).await?;
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<ListedContainer>> {
        let filter = Some(ContainerFilter { sandbox: self.id.to_string() });
        Ok(self.node.client.call(&LIST_CONTAINERS, ListContainers { filter }).await?.items)
    }

    /// Lists and follows a container if it was started, and says so. Otherwise it is removed, to free its name.
    async fn adopt(self: &Arc<Self>, id: ContainerId) -> Result<bool> {
        let report = self.node.client.find(&CONTAINER_STATUS, Id::of(&id)).await?;
        let Some(state) = report.and_then(|report| report.status) else { return Ok(false) };
        let Some(record) = records::from_annotations::<ContainerRecord>(&state.annotations) else { return Ok(false) };
        if state.state == CREATED {
            return self.node.client.find(&REMOVE_CONTAINER, Id::of(&id)).await.map(|_| false);
        }
        let (container, log) = (record.status(id.clone(), &state), record.log.clone());
        self.records.lock().insert(id.clone(), record);
        self.status.send_modify(|status| {
            status.containers.push(container);
            status.containers.sort_by_key(|container| container.started_at);
        });
        if state.state != EXITED {
            tokio::spawn(self.stopped.clone().run_until_cancelled_owned(self.clone().follow_container(id, log)));
        }
        Ok(true)
    }

    pub async fn run_container(self: &Arc<Self>, config: ContainerConfig) -> Result<ContainerId> {
        let _turn = self.turn.read().await;
        if !self.is_ready() {
            return Err(Error::NotRunning(format!("sandbox {}", self.id)));
        }
        // An earlier try may have got further than it could tell, if the runtime was restarted in the middle of it.
        for found in self.list().await? {
            let (id, named) = (ContainerId(found.id), found.metadata.unwrap_or_default());
            let is_this_run = (&named.name, named.attempt) == (&config.name, config.attempt);
            if is_this_run && !self.holds(&id) && self.adopt(id.clone()).await? {
                return Ok(id);
            }
        }
        let folder = self.node.folder.staging().join(format!("{}.{}", self.id, config.name));
        let started = self.create_and_start(config, &folder).await;
        blocking(move || {
            staging::clear(&folder);
            Ok(())
        })
        .await?;
        started
    }

    async fn create_and_start(self: &Arc<Self>, mut config: ContainerConfig, folder: &Path) -> Result<ContainerId> {
        let (this, folder, client) = (self.clone(), folder.to_owned(), &self.node.client);
        let prepare = move || {
            let logs = config.log.path.parent().context("the container has no path for its log")?;
            std::fs::create_dir_all(logs).with_context(|| format!("cannot make {}", logs.display()))?;
            let devices = staging::prepare(&folder, &mut config)?;
            requests::container(&config, devices, &this.request, &this.node.facts)
        };
        let (config, sandbox_config) = (Some(blocking(prepare).await?), self.request.config.clone());
        let request = CreateContainer { sandbox: self.id.to_string(), config, sandbox_config };
        let id = ContainerId(client.call(&CREATE_CONTAINER, request).await?.id);
        let started = client.call(&START_CONTAINER, Id::of(&id)).await;
        match (started, self.adopt(id.clone()).await?) {
            (Ok(()), true) => Ok(id),
            (Ok(()), false) => Err(Error::NotFound(format!("container {id}"))),
            (Err(_), true) if self.running().contains(&id) => Ok(id),
            (Err(error), true) => Err(Error::Start(error.to_string())),
            (Err(error), false) => Err(error),
        }
    }

    async fn follow_container(self: Arc<Self>, id: ContainerId, log: LogConfig) {
        let until_ended = async {
            let mut waiter = Waiter::new(&id.0);
            loop {
                match self.refresh(&id).await {
                    Ok(None) => return,
                    Ok(Some(info)) => waiter.wait(info).await,
                    Err(error) => {
                        tracing::debug!(%error, "cannot follow a container");
                        waiter.wait(Labels::new()).await;
                    }
                }
            }
        };
        tokio::select! {
            () = until_ended => {}
            never = logs::keep_rotated(&self.node.client, &id, &log) => match never {},
        }
    }

    /// Shows the container's end if it has ended, and otherwise gives what the runtime says of its process.
    async fn refresh(&self, id: &ContainerId) -> Result<Option<Labels>> {
        let report = self.node.client.find(&CONTAINER_STATUS, Id::verbose(id)).await?.unwrap_or_default();
        let exit = match report.status {
            Some(state) if state.state == RUNNING => return Ok(Some(report.info)),
            Some(state) if state.state == EXITED => records::exit(&state),
            // The runtime has lost track of it, and only a stop settles that.
            Some(_) => return self.signal(id, Duration::ZERO).await.map(|()| Some(Labels::new())),
            None => Some(Exit {
                code: UNKNOWN_EXIT_CODE,
                reason: ExitReason::Unknown,
                message: "the runtime no longer has the container".into(),
                finished_at: SystemTime::now(),
            }),
        };
        self.status.send_if_modified(|status| {
            let running = status.containers.iter_mut().find(|it| it.id == *id && it.exit.is_none());
            running.map(|container| container.exit = exit).is_some()
        });
        Ok(None)
    }

    pub(super) async fn expect_end(&self, id: &ContainerId) -> Result<()> {
        self.refresh(id).await?.map_or(Ok(()), |_| Err(Error::Failed(format!("container {id} has not stopped"))))
    }

    async fn signal(&self, id: &ContainerId, grace: Duration) -> Result<()> {
        let request = StopContainer { id: id.to_string(), seconds: seconds(grace) };
        let limit = grace.saturating_add(PATIENCE);
        self.node.client.call_unless(Code::NotFound, limit, &STOP_CONTAINER, request).await.map(drop)
    }

    pub async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<()> {
        if !self.running().contains(id) {
            return Ok(());
        }
        self.signal(id, grace).await?;
        self.expect_end(id).await
    }

    pub async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        self.stop_container(id, Duration::ZERO).await?;
        self.node.client.find(&REMOVE_CONTAINER, Id::of(id)).await?;
        self.records.lock().remove(id);
        self.status.send_modify(|status| status.containers.retain(|container| container.id != *id));
        Ok(())
    }
}
