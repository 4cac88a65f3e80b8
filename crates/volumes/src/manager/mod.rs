//! The volume manager: it brings the persistent volumes of a node to where its pods want them.
//!
//! Pods state their wishes (`pods`), which `spec` has resolved. `state` compares them with what has been done and names
//! the next step, which `steps` or `growth` carries out through one of the `drivers`, one at a time for each volume.
//! `records` outlast a restart. `attachment` and `csi_node` keep the API informed.

mod attachment;
mod csi_node;
mod drivers;
mod growth;
mod paths;
mod pods;
mod records;
mod spec;
mod state;
mod steps;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Kind;
use coracle_api::core::Node;
use coracle_client::{Backoff, Cache, Client, Informers, Recorder, Selection, Work, WorkQueue, reference_to};
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::attachment::InUse;
pub use self::drivers::OwnDrivers;
use self::drivers::Registered;
pub use self::pods::{Mounted, VolumeStats};
use self::records::Records;
use self::spec::Spec;
pub use self::spec::is_persistent;
use self::state::{Progress, Step, Use, Volume, VolumeId, Wish};
use crate::error::Doing;
use crate::{DriverError, Error, mounting};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(120) };

/// What the manager has of its machine.
pub struct Site {
    /// The kubelet's folder.
    pub root: PathBuf,
    /// The folder in which the manager notes what it has asked of drivers.
    pub records: PathBuf,
    pub drivers: OwnDrivers,
}

/// It is also the handler with which CSI drivers register.
pub struct Manager {
    root: PathBuf,
    node_name: String,
    client: Client,
    informers: Informers,
    recorder: Recorder,
    records: Records,
    own: OwnDrivers,
    csi: watch::Sender<Vec<Registered>>,
    advertising: Mutex<()>,
    /// A CSI driver has gone.
    departure: Notify,
    volumes: watch::Sender<BTreeMap<VolumeId, Volume>>,
    queue: WorkQueue<VolumeId>,
    node: Cache<()>,
    in_use: watch::Sender<InUse>,
    /// The Node has changed, or a driver has come.
    news: watch::Sender<()>,
}

impl Manager {
    /// Reads what earlier runs have left. Nothing is undone until its pod is known to be gone.
    pub fn open(site: Site, node_name: &str, client: Client, informers: Informers) -> Arc<Self> {
        let node = informers.cache_objects(Node::RESOURCE, Selection::named(node_name), |_| Some(()));
        let news = watch::Sender::new(());
        let node_changed = news.clone();
        node.on_change(move |_, _| node_changed.send_replace(()));
        let manager = Self {
            root: site.root,
            node_name: node_name.into(),
            recorder: Recorder::new(client.clone(), "kubelet", node_name),
            records: Records(site.records),
            own: site.drivers,
            csi: watch::Sender::default(),
            advertising: Mutex::default(),
            departure: Notify::new(),
            volumes: watch::Sender::default(),
            queue: WorkQueue::default(),
            in_use: watch::Sender::default(),
            client,
            informers,
            node,
            news,
        };
        for mut volume in manager.records.load() {
            volume.doubt();
            manager.set_in_use(&volume.id, volume.needs_attachment);
            manager.queue.add(volume.id.clone());
            manager.volumes.send_modify(|all| drop(all.insert(volume.id.clone(), volume)));
        }
        Arc::new(manager)
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>) {
        let dispatch = async {
            let mut tasks = JoinSet::new();
            loop {
                tokio::select! {
                    work = self.queue.next() => drop(tasks.spawn(self.clone().reconcile(work))),
                    // The queue brings back a volume whose task has panicked.
                    Some(_) = tasks.join_next() => {}
                }
            }
        };
        tokio::join!(dispatch, self.report_in_use(), self.follow_node(), self.withdraw_departed());
    }

    async fn reconcile(self: Arc<Self>, work: Work<VolumeId>) {
        let id = work.key();
        while let Some(step) = self.next_step(id) {
            let spec = |target: &Path| self.change_use(id, target, |it| it.spec.clone()).unwrap_or_default();
            match step {
                Step::SetUp(target) => self.settle(id, &target, Wish::SetUp, self.set_up(&spec(&target)).await),
                Step::TearDown(target) => self.settle(id, &target, Wish::TearDown, self.tear_down(id, &target).await),
                Step::Expand(target) => self.expand(&spec(&target)).await,
                Step::Republish(target) => {
                    let spec = spec(&target);
                    if let Err(failure) = self.republish(&spec).await {
                        self.warn(&spec, "FailedMount", failure.about(&spec.name, "MountVolume"));
                    }
                }
                Step::Unstage => {
                    if let Err(Failure { message, .. }) = self.unstage(id).await {
                        tracing::warn!(error = message, volume = id.handle, "cannot unstage a volume");
                        self.change(id, |volume| volume.unstaging.back_off());
                        self.volumes.send_modify(|_| ());
                    }
                }
                Step::Rest(Some(until)) => return self.queue.add_after(id.clone(), until - Instant::now()),
                Step::Rest(None) | Step::Forget => return,
            }
        }
    }

    /// A volume is forgotten under the lock under which that is planned, so that no wish comes between the two.
    fn next_step(&self, id: &VolumeId) -> Option<Step> {
        let (mut step, mut forgotten) = (None, None);
        self.volumes.send_if_modified(|all| {
            step = all.get(id).map(|volume| volume.plan(Instant::now()));
            forgotten = (step == Some(Step::Forget)).then(|| all.remove(id));
            forgotten.is_some()
        });
        if forgotten.is_some() {
            self.set_in_use(id, false);
        }
        step
    }

    /// Tells whoever wished how the attempt ended. Another wish that has come meanwhile stands.
    fn settle(&self, id: &VolumeId, target: &Path, wish: Wish, result: Result<(), Failure>) {
        self.volumes.send_modify(|all| {
            let Some(volume) = all.get_mut(id) else { return };
            if wish == Wish::TearDown && result.is_ok() {
                volume.uses.remove(target);
                if volume.uses.is_empty() {
                    volume.growth = Default::default();
                }
            } else if let Some(it) = volume.uses.get_mut(target).filter(|it| it.wish == wish) {
                (it.wish, it.failure) = (Wish::None, result.err());
            }
        });
    }

    /// Wakes nobody. Only a volume's own task removes it, so that task always finds it.
    fn change<T>(&self, id: &VolumeId, change: impl FnOnce(&mut Volume) -> T) -> T {
        let mut result = None;
        self.volumes.send_if_modified(|all| {
            result = Some(change(all.get_mut(id).unwrap_or(&mut Volume::default())));
            false
        });
        result.expect("the closure has run")
    }

    fn change_use<T>(&self, id: &VolumeId, target: &Path, change: impl FnOnce(&mut Use) -> T) -> T {
        self.change(id, |volume| change(volume.uses.get_mut(target).unwrap_or(&mut Use::default())))
    }

    fn warn(&self, spec: &Spec, reason: &str, message: String) {
        self.recorder.warning(reference_to(&*spec.pod), reason, message);
    }
}

impl Site {
    /// Unmounts every volume of a node whose pods have all been stopped.
    ///
    /// CSI drivers were among those pods. Their records stay, so that the next node has them finish the work.
    pub async fn unmount_all(&self) -> crate::Result<()> {
        let (records, mut outcome) = (Records(self.records.clone()), Ok(()));
        for volume in records.load() {
            // One that fails does not keep the others mounted.
            outcome = outcome.and(self.unmount(volume, &records).await);
        }
        outcome
    }

    /// A mount that something else on the host keeps busy goes from sight now, and for good once it is let go.
    async fn unmount(&self, mut volume: Volume, records: &Records) -> crate::Result<()> {
        volume.doubt();
        volume.uses.values_mut().for_each(|it| it.is_cut_off = it.published != Progress::Absent);
        // A full disk must not keep the node up.
        let _ = records.save(&volume.id, Records::content(&volume));
        let (driver, is_staged) = (self.drivers.get(&volume.id.driver), volume.staged != Progress::Absent);
        let failed = |error: DriverError| Error::Persistent(format!("cannot unmount {}: {error}", volume.id.handle));
        for (target, _) in volume.uses.iter().filter(|(_, it)| it.published != Progress::Absent) {
            mounting::detach(target).doing("unmount", target)?;
            if let Some(driver) = &driver {
                driver.unpublish(&volume.place(target.clone())).await.map_err(failed)?;
            }
            paths::clear(target)?;
        }
        if is_staged {
            mounting::detach(&volume.staging).doing("unmount", &volume.staging)?;
        }
        let Some(driver) = driver else { return Ok(()) };
        if is_staged {
            driver.unstage(&volume.place(PathBuf::new())).await.map_err(failed)?;
            paths::clear(&volume.staging)?;
        }
        records.save(&volume.id, None)
    }
}

/// Why a step failed.
#[derive(Clone)]
struct Failure {
    message: String,
    /// What upstream's events call the part that failed, where that is not the obvious one.
    operation: &'static str,
    /// Set if news may mend it: how long that may take before it is worth an event.
    patience: Option<Duration>,
}

impl Failure {
    fn awaiting(message: String, patience: Duration) -> Self {
        Self { patience: Some(patience), ..message.into() }
    }

    fn about(&self, volume: &str, work: &str) -> String {
        let operation = match (work, self.operation) {
            ("MountVolume", "") => ".SetUp".into(),
            ("UnmountVolume", "") => ".TearDown".into(),
            (_, "") => String::new(),
            (_, part) => format!(".{part}"),
        };
        format!("{work}{operation} failed for volume {volume:?} : {}", self.message)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, operation: "", patience: None }
    }
}

impl From<DriverError> for Failure {
    fn from(error: DriverError) -> Self {
        error.to_string().into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}
