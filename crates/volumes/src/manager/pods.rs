//! What the workers of pods ask of the manager.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{Pod, Volume};
use coracle_client::reference_to;
use coracle_rules::storage;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::spec::{self, Binding, Resolved, Spec};
use super::state::{Progress, VolumeId, Wish};
use super::{Failure, Manager, RETRY};
use crate::own::{LOCAL, NFS};
use crate::{Error, Result, Stats, blocking, host_path};

/// How often a mount stands back for an expansion that is under way. Some volumes grow only as they are mounted.
const YIELDS_TO_GROWTH: u32 = 3;
const STATS_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a pod finds one of its persistent volumes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mounted {
    /// A folder, or the device of a block volume.
    pub path: PathBuf,
    pub read_only: bool,
    /// It may be given the pod's SELinux label, since neither the host nor other nodes use it.
    pub is_private: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeStats {
    /// What the pod calls the volume.
    pub name: String,
    pub claim: Option<String>,
    pub stats: Stats,
}

impl Manager {
    /// Tries until the volume is ready for the pod, and tells of failures in events. It can be dropped at any moment,
    /// and [`unmount`](Self::unmount) must follow either way.
    pub async fn mount(&self, pod: &Pod, volume: &Volume) -> Mounted {
        let (mut news, since, mut failures) = (self.news.subscribe(), Instant::now(), 0);
        loop {
            news.mark_unchanged();
            let mut name = volume.name.clone();
            let failure = match Box::pin(self.try_mount(pod, volume, failures, &mut name)).await {
                Ok(mounted) => {
                    return Mounted { read_only: mounted.read_only || spec::is_read_only(volume), ..mounted };
                }
                Err(failure) => failure,
            };
            if failure.patience.is_none_or(|patience| since.elapsed() >= patience) {
                self.recorder.warning(reference_to(pod), "FailedMount", failure.about(&name, "MountVolume"));
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY.delay(failures)) => failures = failures.saturating_add(1),
                _ = news.changed(), if failure.patience.is_some() => {}
            }
        }
    }

    /// `name` becomes that of the persistent volume once it is known.
    async fn try_mount(
        &self,
        pod: &Pod,
        volume: &Volume,
        failures: u32,
        name: &mut String,
    ) -> Result<Mounted, Failure> {
        let mut binding = None;
        if let Some(claim) = storage::claim_name(pod, volume) {
            let found = Binding::fetch(&self.client, &pod.metadata.namespace, &claim).await?;
            name.clone_from(&found.volume.metadata.name);
            // A pod that has started keeps what it has, also after a restart of the node.
            if !has_started(pod) {
                self.check_usable(&found, failures).await?;
            }
            binding = Some(found);
        }
        match spec::resolve(&self.root, pod, volume, binding)? {
            Resolved::Driven(spec) => self.wish_for(spec.into()).await,
            Resolved::HostPath { source, read_only } => {
                let path = PathBuf::from(&source.path);
                blocking(move || host_path::prepare(&source.path, source.r#type.as_deref().unwrap_or_default()))
                    .await?;
                Ok(Mounted { path, read_only, is_private: false })
            }
        }
    }

    async fn check_usable(&self, binding: &Binding, failures: u32) -> Result<(), Failure> {
        if binding.claim.metadata.deletion_timestamp.is_some() {
            return Err(format!("PVC {} is being deleted", binding.claim.metadata.name).into());
        }
        if failures < YIELDS_TO_GROWTH && binding.is_about_to_grow() {
            return Err(Failure::awaiting("the volume is being expanded".into(), Duration::MAX));
        }
        self.node_exists().await;
        let labels = self.own_node().unwrap_or_default().metadata.labels;
        if !storage::is_reachable(&binding.volume, &self.node_name, &labels) {
            let cause = "no matching NodeSelectorTerms".into();
            return Err(Failure { operation: "NodeAffinity check", ..Failure::awaiting(cause, Duration::ZERO) });
        }
        Ok(())
    }

    async fn wish_for(&self, spec: Arc<Spec>) -> Result<Mounted, Failure> {
        let (id, target) = (&spec.id, &spec.target);
        let mut conflict = Ok(());
        self.volumes.send_modify(|all| {
            let is_taken = all.iter().any(|(other, volume)| other != id && volume.uses.contains_key(target));
            let volume = all.entry(id.clone()).or_default();
            volume.id.clone_from(id);
            let is_of_other_pod = |it: &&super::state::Use| it.pod_uid != spec.pod.metadata.uid;
            let is_held = volume.uses.values().filter(is_of_other_pod).any(|it| it.published != Progress::Absent);
            if is_taken {
                conflict = Err(format!("the pod has another volume that is called {}", spec.name));
            } else if is_held && spec.request.access_mode == "ReadWriteOncePod" {
                conflict =
                    Err("volume uses the ReadWriteOncePod access mode and is already in use by another pod".into());
            } else {
                let wanted = volume.uses.entry(target.clone()).or_default();
                if wanted.published != Progress::Done {
                    (wanted.pod_uid, wanted.wish) = (spec.pod.metadata.uid.clone(), Wish::SetUp);
                    wanted.spec = Some(spec.clone());
                }
            }
        });
        self.queue.add(id.clone());
        conflict?;
        self.outcome(id, target).await?;
        let read_only = spec.request.read_only;
        Ok(Mounted { path: target.clone(), read_only, is_private: spec.is_exclusive && !read_only && id.driver != NFS })
    }

    /// Waits until the wish for a use has had its attempt.
    async fn outcome(&self, id: &VolumeId, target: &PathBuf) -> Result<(), Failure> {
        let mut changes = self.volumes.subscribe();
        let mut failure = None;
        let attempted = changes.wait_for(|all| {
            let found = all.get(id).and_then(|volume| volume.uses.get(target));
            failure = found.and_then(|it| it.failure.clone());
            found.is_none_or(|it| it.wish == Wish::None)
        });
        drop(attempted.await);
        failure.map_or(Ok(()), Err)
    }

    /// Makes one attempt to take all its volumes from a pod, and to unstage those that no other pod has.
    ///
    /// Unstaging that fails is tried again without the pod.
    pub async fn unmount(&self, pod_uid: &str) -> Result<()> {
        let mut held = Vec::new();
        self.each_use_of(pod_uid, |volume, target| {
            volume.uses.entry(target.clone()).and_modify(|it| it.wish = Wish::TearDown);
            held.push((volume.id.clone(), target.clone()));
        });
        for (id, target) in held {
            let failed = |failure: Failure| Error::Persistent(failure.about(&id.handle, "UnmountVolume"));
            self.outcome(&id, &target).await.map_err(failed)?;
            let is_settled = |volume: &super::state::Volume| !volume.uses.is_empty() || volume.unstaging.failures > 0;
            drop(self.volumes.subscribe().wait_for(|all| all.get(&id).is_none_or(is_settled)).await);
        }
        Ok(())
    }

    /// The pod has changed. As upstream, that brings forward what would otherwise wait for a timer.
    pub fn refresh(&self, pod_uid: &str) {
        self.each_use_of(pod_uid, |volume, target| {
            volume
                .uses
                .entry(target.clone())
                .and_modify(|it| it.republish_at = it.republish_at.map(|_| Instant::now()));
            if volume.growth.timer.at.is_some() {
                volume.growth.timer.wake();
            }
        });
    }

    fn each_use_of(&self, pod_uid: &str, mut change: impl FnMut(&mut super::state::Volume, &PathBuf)) {
        self.volumes.send_if_modified(|all| {
            for volume in all.values_mut() {
                let own = volume.uses.iter().filter(|(_, it)| it.pod_uid == pod_uid).map(|(target, _)| target.clone());
                for target in Vec::from_iter(own) {
                    change(volume, &target);
                    self.queue.add(volume.id.clone());
                }
            }
            false
        });
    }

    /// The pods that have, or may have, a volume.
    pub fn pod_uids(&self) -> BTreeSet<String> {
        self.volumes.borrow().values().flat_map(|volume| volume.uses.values()).map(|it| it.pod_uid.clone()).collect()
    }

    /// Measures a pod's volumes. Those that their drivers cannot measure promptly are left out.
    pub async fn stats(&self, pod_uid: &str) -> Vec<VolumeStats> {
        let mut published = Vec::new();
        for volume in self.volumes.borrow().values() {
            let own = volume.uses.values().filter(|it| it.pod_uid == pod_uid && it.published == Progress::Done);
            published
                .extend(own.filter_map(|it| it.spec.clone()).map(|spec| (volume.place(spec.target.clone()), spec)));
        }
        // What the kernel says of a device's path concerns `/dev`.
        published.retain(|(_, spec)| !spec.request.is_block || spec.id.driver != LOCAL);
        let measure = |(at, spec): (crate::Place, Arc<Spec>)| async move {
            let driver = self.driver_now(&spec.id.driver)?;
            let measuring = tokio::spawn(async move {
                let _alone = tokio::time::timeout(STATS_TIMEOUT, spec.measuring.lock()).await.ok()?;
                let stats = driver.stats(&at).await.ok()?;
                Some(VolumeStats { name: spec.name_in_pod.clone(), claim: spec.claim.clone(), stats })
            });
            tokio::time::timeout(STATS_TIMEOUT, measuring).await.ok()?.ok()?
        };
        join_all(published.into_iter().map(measure)).await.into_iter().flatten().collect()
    }
}

fn has_started(pod: &Pod) -> bool {
    let mut all = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
    all.any(|status| !status.container_id.is_empty())
}
