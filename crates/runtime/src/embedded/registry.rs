//! The sandboxes of one folder.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio_util::task::AbortOnDropHandle;

use super::footprint::{Footprint, remove_folder};
use super::launcher::Launcher;
use super::link::Link;
use super::random_id;
use super::sandbox::Sandbox;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::folder::{self, SandboxFolder};
use crate::oci_runtime::OciRuntime;
use crate::protocol::{OLDEST_VERSION, VERSION, Versioned};
use crate::users::IdRange;
use crate::{ContainerId, Error, Result, SandboxConfig, SandboxId, SandboxState, SandboxStatus, preflight};

/// How long a supervisor that does not answer may hold up the start. It is still followed afterwards.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(10);

pub struct Registry {
    folder: PathBuf,
    hierarchy: Hierarchy,
    launcher: Launcher,
    sandboxes: Mutex<BTreeMap<SandboxId, Entry>>,
    /// Held from the choice of a range of ids until its sandbox is listed.
    choosing_ids: tokio::sync::Mutex<()>,
    lock: File,
}

struct Entry {
    sandbox: Arc<Sandbox>,
    _follower: AbortOnDropHandle<()>,
}

impl Registry {
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        folder::create(folder)?;
        // Containers can leave set-user-id programs in their layers.
        fs::set_permissions(folder, Permissions::from_mode(0o700))
            .with_context(|| format!("cannot make {} private", folder.display()))?;
        preflight::check_folder(folder)?;
        let (hierarchy, launcher, lock) = (Hierarchy::detect()?, Launcher::new()?, File::open(folder)?);
        lock.try_lock().with_context(|| format!("another process runs the pods of {}", folder.display()))?;
        let (sandboxes, choosing_ids) = Default::default();
        let registry = Self { folder: folder.canonicalize()?, hierarchy, launcher, sandboxes, choosing_ids, lock };
        let mut recorded = Vec::new();
        for name in folder::names_in(folder)? {
            recorded.extend(registry.load(&SandboxFolder(registry.folder.join(name)))?);
        }
        join_all(recorded.into_iter().map(|sandbox| registry.adopt(sandbox))).await;
        Ok(registry)
    }

    fn load(&self, folder: &SandboxFolder) -> anyhow::Result<Option<Sandbox>> {
        let Some(Versioned::<IgnoredAny> { version, .. }) = folder::load(&folder.record())? else {
            return remove_folder(folder).map(|()| None);
        };
        let path = folder.0.display();
        let is_known = (OLDEST_VERSION..=VERSION).contains(&version);
        ensure!(is_known, "the pod in {path} was started by another release: stop it with that one");
        let record: Option<Versioned<SandboxStatus>> = folder::load(&folder.record())?;
        let status = record.with_context(|| format!("the record in {path} is damaged"))?.body;
        self.describe(status, version, folder::load(&folder.users())?).map(Some)
    }

    fn describe(&self, status: SandboxStatus, version: u32, ids: Option<IdRange>) -> anyhow::Result<Sandbox> {
        let cgroup = Cgroup::new(self.hierarchy.clone(), &status.config.cgroup)?;
        let folder = SandboxFolder(self.folder.join(&status.id.0));
        let oci_runtime = OciRuntime::of(&status.id, &status.config);
        Ok(Sandbox::new(Footprint { id: status.id.clone(), folder, cgroup, version, ids, oci_runtime }, status))
    }

    async fn adopt(&self, sandbox: Sandbox) {
        let subscription = match tokio::time::timeout(ADOPTION_PATIENCE, sandbox.catch_up()).await {
            Ok(Ok(subscription)) => subscription,
            _ => {
                sandbox.assume_recorded_state().await;
                None
            }
        };
        self.insert(sandbox, subscription);
    }

    fn insert(&self, sandbox: Sandbox, subscription: Option<Link>) {
        let sandbox = Arc::new(sandbox);
        let follower = AbortOnDropHandle::new(tokio::spawn(sandbox.clone().follow(subscription)));
        self.sandboxes.lock().insert(sandbox.footprint.id.clone(), Entry { sandbox, _follower: follower });
    }

    pub async fn add(&self, config: SandboxConfig) -> Result<SandboxId> {
        let id = SandboxId(random_id());
        let (created_at, state) = (SystemTime::now(), SandboxState::Ready);
        let turn = if config.user_namespace { Some(self.choosing_ids.lock().await) } else { None };
        let ids = turn.as_ref().map(|_| IdRange::other_than(&self.taken_ids())).transpose()?;
        let status = SandboxStatus { id: id.clone(), config, created_at, state, containers: Vec::new() };
        let sandbox = self.describe(status, VERSION, ids)?;
        match sandbox.launch(&self.launcher).await {
            Ok(subscription) => self.insert(sandbox, Some(subscription)),
            Err(error) => {
                if let Err(error) = sandbox.remove().await {
                    tracing::warn!(sandbox = %id, %error, "cannot remove a sandbox that failed to start");
                }
                return Err(error);
            }
        }
        Ok(id)
    }

    fn taken_ids(&self) -> Vec<IdRange> {
        self.sandboxes.lock().values().filter_map(|entry| entry.sandbox.footprint.ids).collect()
    }

    pub async fn remove(&self, id: &SandboxId) -> Result<()> {
        let Ok(sandbox) = self.get(id) else { return Ok(()) };
        sandbox.stop().await?;
        sandbox.remove().await?;
        self.sandboxes.lock().remove(id);
        Ok(())
    }

    pub fn statuses(&self) -> Vec<SandboxStatus> {
        self.sandboxes.lock().values().map(|entry| entry.sandbox.status.borrow().clone()).collect()
    }

    pub fn get(&self, id: &SandboxId) -> Result<Arc<Sandbox>> {
        let sandbox = self.sandboxes.lock().get(id).map(|entry| entry.sandbox.clone());
        sandbox.ok_or_else(|| Error::NotFound(format!("sandbox {id}")))
    }

    pub fn holding(&self, id: &ContainerId) -> Result<Arc<Sandbox>> {
        let sandboxes = self.sandboxes.lock();
        let entry = sandboxes.values().find(|entry| entry.sandbox.status.borrow().container(id).is_some());
        entry.map(|entry| entry.sandbox.clone()).ok_or_else(|| Error::NotFound(format!("container {id}")))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Closing would not do while a child that is being spawned holds a copy of the descriptor.
        let _ = self.lock.unlock();
    }
}
