//! Sets up a pod's volumes, and keeps those that come from the API up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::Object;
use coracle_api::core::{Pod, Volume};
use coracle_client::{Backoff, restarting};
use coracle_volumes::{Contents, Downward, Files, Projection, Source, Tokens, is_persistent};
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{PodContext, persistent};
use crate::lifecycle::Outcome;
use crate::sources::{Followed, fetch};
use crate::spec::{fs_group, memory_for_volume, mounted_volumes, with_page_size};
use crate::time::sleep_until;
use crate::usage::machine;

const RETRY: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(120) };
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Projector {
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Projector {
    /// Sends [`Outcome::VolumesMounted`] once all volumes are in place.
    pub fn start(
        context: Arc<PodContext>,
        pod: &Pod,
        updates: watch::Receiver<Object>,
        findings: mpsc::Sender<Box<Outcome>>,
    ) -> Self {
        let (stop, has_persistent) = (CancellationToken::new(), pod.spec.volumes.iter().any(is_persistent));
        let its_stop = stop.clone();
        let work = move || {
            Box::pin(Self::keep(context.clone(), has_persistent, updates.clone(), findings.clone(), its_stop.clone()))
        };
        Self { stop, task: AbortOnDropHandle::new(tokio::spawn(restarting("the keeper of a pod's volumes", work))) }
    }

    async fn keep(
        context: Arc<PodContext>,
        has_persistent: bool,
        updates: watch::Receiver<Object>,
        findings: mpsc::Sender<Box<Outcome>>,
        stop: CancellationToken,
    ) {
        let mounted = CancellationToken::new();
        let mount = || persistent::mount(context.clone(), updates.clone(), mounted.clone());
        let persistent = has_persistent.then(|| Box::pin(stop.clone().run_until_cancelled_owned(mount())));
        if persistent.is_none() {
            mounted.cancel();
        }
        let state = State {
            follows_sources: context.node.storage.keeps_files(),
            context,
            updates,
            stop: stop.clone(),
            source_changed: watch::Sender::new(()),
            sources: BTreeMap::new(),
            tokens: Tokens::default(),
            prepared: BTreeSet::new(),
            follows_metadata: false,
            generation: 0,
        };
        tokio::join!(OptionFuture::from(persistent), state.run(findings, mounted));
    }

    /// Afterwards nothing writes to the volumes any more.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

struct State {
    context: Arc<PodContext>,
    updates: watch::Receiver<Object>,
    stop: CancellationToken,
    source_changed: watch::Sender<()>,
    sources: BTreeMap<Source, Followed>,
    tokens: Tokens,
    /// The volumes that are set up once and then left alone.
    prepared: BTreeSet<String>,
    /// Without files, that is worth a watch only once a source has been found wanting.
    follows_sources: bool,
    follows_metadata: bool,
    generation: i64,
}

/// What to do to each volume: write these files, or with `None` just prepare it.
type Work = Vec<(Volume, Result<Option<Files>, String>)>;

impl State {
    /// `mounted` is cancelled once the persistent volumes are in place.
    async fn run(mut self, findings: mpsc::Sender<Box<Outcome>>, mounted: CancellationToken) {
        let (stop, mut source_changed) = (self.stop.clone(), self.source_changed.subscribe());
        let mut findings = Some(findings);
        let (mut failures, mut jumps) = (0, coracle_client::clock::jumps());
        // Boxed, so that a pod at rest does not hold the room for it.
        while let Some(is_complete) = Box::pin(self.refresh(&mut source_changed)).await {
            let retry_at = (!is_complete).then(|| SystemTime::now() + RETRY.delay(failures));
            failures = if is_complete { 0 } else { failures.saturating_add(1) };
            if let Some(findings) = findings.take_if(|_| is_complete) {
                stop.run_until_cancelled(mounted.cancelled()).await;
                stop.run_until_cancelled(findings.send(Outcome::VolumesMounted.into())).await;
                if !self.context.node.storage.keeps_files() {
                    return;
                }
            }
            let renew_at = self.tokens.renew_at().filter(|at| is_complete || *at > SystemTime::now());
            tokio::select! {
                () = stop.cancelled() => return,
                () = sleep_until(retry_at.into_iter().chain(renew_at).min()) => {}
                _ = source_changed.changed() => {}
                _ = jumps.changed() => {}
                Ok(()) = self.relevant_update() => {}
            }
        }
    }

    async fn relevant_update(&mut self) -> Result<(), watch::error::RecvError> {
        loop {
            self.updates.changed().await?;
            if self.follows_metadata || self.updates.borrow().meta().generation() != self.generation {
                return Ok(());
            }
        }
    }

    /// Whether every volume is in place, or `None` if it is time to stop. A volume that fails holds up no other.
    async fn refresh(&mut self, source_changed: &mut watch::Receiver<()>) -> Option<bool> {
        let pod: Pod = self.updates.borrow_and_update().decode().ok()?;
        self.generation = pod.metadata.generation;
        let work = self.stop.clone().run_until_cancelled(self.gather(&pod, source_changed)).await?;
        let context = self.context.clone();
        let results = self.context.node.with_files(move || apply(&context, &pod, work)).await;
        let mut is_complete = true;
        for (name, result) in results {
            match result {
                Ok(()) => drop(self.prepared.insert(name)),
                Err(cause) => {
                    let message = format!("MountVolume.SetUp failed for volume {name:?} : {cause}");
                    self.context.events().warning("FailedMount", message);
                    is_complete = false;
                }
            }
        }
        self.follows_sources |= !is_complete;
        Some(is_complete)
    }

    async fn gather(&mut self, pod: &Pod, source_changed: &mut watch::Receiver<()>) -> Work {
        for projection in mounted_volumes(pod).filter_map(Projection::of) {
            self.follows_metadata |= projection.follows_metadata();
            for source in projection.sources().filter(|_| self.follows_sources) {
                let (informers, namespace) = (&self.context.node.informers, self.context.namespace());
                let follow = || Followed::new(informers, namespace, source, self.source_changed.clone());
                self.sources.entry(source.clone()).or_insert_with(follow);
            }
        }
        let _ = tokio::time::timeout(SYNC_TIMEOUT, join_all(self.sources.values().map(Followed::synced))).await;
        source_changed.mark_unchanged();
        let mut work = Work::new();
        for volume in mounted_volumes(pod) {
            match Projection::of(volume) {
                Some(projection) => work.push((volume.clone(), self.files(pod, &projection).await.map(Some))),
                None if self.prepared.contains(&volume.name) || is_persistent(volume) => {}
                None => work.push(
                    with_page_size(pod, volume)
                        .map_or_else(|cause| (volume.clone(), Err(cause)), |sized| (sized, Ok(None))),
                ),
            }
        }
        work
    }

    async fn files(&mut self, pod: &Pod, projection: &Projection<'_>) -> Result<Files, String> {
        let node = &self.context.node;
        let mut contents = Contents::default();
        for spec in projection.tokens() {
            let token = self.tokens.get(&node.client, pod, spec).await;
            contents.tokens.insert(spec.clone(), token.map_err(|error| format!("failed to fetch token: {error}"))?);
        }
        for source in projection.sources() {
            let data = match self.sources.get(source) {
                Some(followed) => followed.data(),
                None => fetch(&node.client, self.context.namespace(), source).await,
            };
            let data = data.map_err(|error| error.to_string())?;
            contents.data.extend(data.map(|data| (source.clone(), data)));
        }
        projection.files(Downward { pod, allocatable: &node.allocatable }, &contents).map_err(|error| error.to_string())
    }
}

/// Blocks.
fn apply(context: &PodContext, pod: &Pod, work: Work) -> Vec<(String, Result<(), String>)> {
    let allocatable = context.node.memory_bytes();
    // The kernel's figures cannot be read while descriptors have run out.
    let available =
        || Some(machine::memory()).filter(|it| it.total > 0).map_or(allocatable.unsigned_abs(), |it| it.available);
    let memory = |volume: &Volume| memory_for_volume(pod, volume, available).min(allocatable);
    let write = |volume: &Volume, files| match files {
        Some(files) => context.storage.project(volume, &files, fs_group(pod)),
        None => context.storage.prepare(volume, fs_group(pod), memory(volume)),
    };
    let finish = |(volume, files): (Volume, Result<_, String>)| {
        let result = files.and_then(|files| write(&volume, files).map_err(|error| error.to_string()));
        (volume.name, result)
    };
    work.into_iter().map(finish).collect()
}
