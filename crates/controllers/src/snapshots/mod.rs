//! Binds VolumeSnapshots to VolumeSnapshotContents, for any driver. The driver's own sidecar takes the snapshot.
//!
//! It leaves the same finalizers and annotations as the external snapshot controller, and rests while that one runs.

mod definitions;
mod plan;
mod record;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use coracle_api::core::{PersistentVolumeClaim, Pod};
use coracle_api::rbac::ClusterRoleBinding;
use coracle_api::request::ResourceName;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Entry, Index, Informers, Key, Selection, WorkQueue};
use coracle_rules::storage::disks::{SNAPSHOT_GROUP, Source, source_of};
use jiff::Timestamp;

pub use self::definitions::{is_served, missing_definitions};
use self::plan::{SOURCE_CLAIM, Surroundings, content_name, is_bound_to};
pub use self::record::{Record, create};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};
use crate::storage::decoded;

const API_VERSION: &str = "snapshot.storage.k8s.io/v1";
pub const SNAPSHOTS: ResourceName = resource("volumesnapshots");
pub const CONTENTS: ResourceName = resource("volumesnapshotcontents");
pub const CLASSES: ResourceName = resource("volumesnapshotclasses");

/// The name of the built-in StorageClass, and of the VolumeSnapshotClass that goes with it.
pub const BUILT_IN_CLASS: &str = "coracle";
pub const DEFAULT_CLASS: &str = "snapshot.storage.kubernetes.io/is-default-class";
pub const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";
pub const CONTENT_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
const CLAIM_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

const fn resource(plural: &'static str) -> ResourceName {
    ResourceName { group: Cow::Borrowed(SNAPSHOT_GROUP), version: Cow::Borrowed("v1"), plural: Cow::Borrowed(plural) }
}

#[derive(Clone)]
pub struct Snapshots {
    pub snapshots: Cache<()>,
    pub contents: Cache<()>,
    protected_claims: Cache<()>,
}

impl Snapshots {
    pub fn new(informers: &Informers) -> Self {
        let [snapshots, contents] =
            [SNAPSHOTS, CONTENTS].map(|it| informers.cache_objects(it, Selection::all(), |_| Some(())));
        let is_protected = |claim: &Object| claim.meta().finalizers().any(|it| it == CLAIM_FINALIZER).then_some(());
        let protected_claims = informers.cache_objects(PersistentVolumeClaim::RESOURCE, Selection::all(), is_protected);
        Self { snapshots, contents, protected_claims }
    }

    pub async fn first_use(&self) {
        tokio::select! {
            () = crate::first_entry(&self.snapshots) => {}
            () = crate::first_entry(&self.contents) => {}
            () = crate::first_entry(&self.protected_claims) => {}
        }
    }
}

/// The content of a snapshot that is ready, or why a claim cannot be filled from it.
pub async fn content_to_restore(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Result<Record, String>, ApiError> {
    let Some(snapshot) = client.collection(SNAPSHOTS, namespace).get_opt(name).await?.as_ref().map(Record::of) else {
        return Ok(Err(format!("the snapshot {name:?} does not exist")));
    };
    let content = client.collection(CONTENTS, "").get_opt(&content_name(&snapshot)).await?.as_ref().map(Record::of);
    let content = content.filter(|content| is_bound_to(content, &snapshot) && content.is_ready());
    Ok(content.ok_or_else(|| format!("the snapshot {name:?} is not ready")))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Snapshot(Key),
    Content(Key),
    /// The source of snapshots.
    Claim(Key),
}

/// The claim that a snapshot has yet to be taken of.
fn awaited_claim(snapshot: &Entry<()>) -> Option<Key> {
    let record = Some(Record::of(&snapshot.object)).filter(|it| !it.is_ready() && !it.is_deleted())?;
    Some(Key::new(snapshot.key.namespace(), record.text(SOURCE_CLAIM)?))
}

/// The snapshot that a claim has yet to be filled from.
fn awaited_snapshot(claim: &PersistentVolumeClaim) -> Option<Key> {
    let Some(Source::Snapshot(name)) = source_of(claim) else { return None };
    claim.spec.volume_name.is_empty().then(|| Key::new(&claim.metadata.namespace, name))
}

/// The account of a pod that runs the external controller.
fn external_controller(pod: &Pod) -> Option<Key> {
    let mut images = pod.spec.containers.iter().map(|it| it.image.rsplit('/').next().unwrap_or_default());
    let is_it =
        images.any(|image| image.split([':', '@']).next().is_some_and(|it| it.ends_with("snapshot-controller")));
    (is_it && pod.status.phase == "Running").then(|| Key::new(&pod.metadata.namespace, &pod.spec.service_account_name))
}

pub async fn run(executor: Executor, all: Snapshots) {
    let (informers, queue) = (&executor.informers, WorkQueue::default());
    let classes = informers.cache_objects(CLASSES, Selection::all(), |_| Some(()));
    let claims = informers.cache(Selection::all(), |claim| Some(awaited_snapshot(claim)));
    let rivals = informers.cache(Selection::all(), external_controller);
    let bindings = informers.cache(Selection::all(), |binding: &ClusterRoleBinding| {
        let accounts = binding.subjects.iter().filter(|it| it.kind == "ServiceAccount");
        Some(Vec::from_iter(accounts.map(|it| Key::new(&it.namespace, &it.name))))
    });
    let (by_claim, restorers) = (all.snapshots.index(awaited_claim), claims.index(|claim| claim.summary.clone()));
    let by_content = all.snapshots.index(|it| [Key::new("", &content_name(&Record::of(&it.object)))]);

    let woken = queue.clone();
    all.snapshots.on_change(move |old, new| {
        for snapshot in old.into_iter().chain(new) {
            woken.add(Item::Snapshot(snapshot.key.clone()));
            woken.add(Item::Content(Key::new("", &content_name(&Record::of(&snapshot.object)))));
            awaited_claim(snapshot).into_iter().for_each(|claim| woken.add(Item::Claim(claim)));
        }
    });
    let woken = queue.clone();
    all.contents.on_change(move |old, new| {
        let Some(content) = new.or(old) else { return };
        woken.add(Item::Content(content.key.clone()));
        by_content.get(&content.key).iter().for_each(|it| woken.add(Item::Snapshot(it.key.clone())));
    });
    let (woken, waiting) = (queue.clone(), by_claim.clone());
    claims.on_change(move |old, new| {
        let Some(claim) = new.or(old) else { return };
        let restored = old.and_then(|old| old.summary.clone());
        let taken = waiting.get(&claim.key).into_iter().map(|it| it.key.clone());
        taken.chain(restored).for_each(|snapshot| woken.add(Item::Snapshot(snapshot)));
    });
    let woken = queue.clone();
    all.protected_claims.on_change(move |_, new| new.iter().for_each(|it| woken.add(Item::Claim(it.key.clone()))));
    let everything = [
        (all.snapshots.index(|_| [()]), Item::Snapshot as fn(Key) -> Item),
        (all.contents.index(|_| [()]), Item::Content),
        (all.protected_claims.index(|_| [()]), Item::Claim),
    ];
    let woken = queue.clone();
    let wake_all = move || {
        for (index, item) in &everything {
            index.get(&()).iter().for_each(|entry| woken.add(item(entry.key.clone())));
        }
    };
    let wake = wake_all.clone();
    classes.on_change(move |_, _| wake());
    let wake = wake_all.clone();
    bindings.on_change(move |old, _| old.iter().for_each(|_| wake()));
    rivals.on_change(move |_, new| new.map_or_else(&wake_all, drop));

    tokio::join!(all.snapshots.synced(), all.contents.synced(), classes.synced());
    tokio::join!(claims.synced(), rivals.synced(), bindings.synced());
    let client = executor.client.clone();
    executor.run(Binder { client, all, classes, claims, rivals, bindings, by_claim, restorers }, queue).await;
}

struct Binder {
    client: Client,
    all: Snapshots,
    classes: Cache<()>,
    claims: Cache<Option<Key>>,
    rivals: Cache<Key>,
    bindings: Cache<Vec<Key>>,
    by_claim: Index<(), Key>,
    restorers: Index<Option<Key>, Key>,
}

impl Controller for Binder {
    type Key = Item;

    async fn plan(&self, item: &Item) -> Result<Plan, ApiError> {
        match item {
            _ if self.is_replaced() => Ok(Plan::default()),
            Item::Snapshot(key) => self.plan_snapshot(key).await,
            Item::Content(key) => self.plan_content(key).await,
            Item::Claim(key) => {
                let idle = self.all.protected_claims.get(key).filter(|_| self.by_claim.count(key) == 0);
                let let_go =
                    |claim: &Object| Action::remove_finalizer(PersistentVolumeClaim::RESOURCE, claim, CLAIM_FINALIZER);
                Ok(Plan::default().then(idle.map(|claim| let_go(&claim.object))))
            }
        }
    }
}

impl Binder {
    /// A pod counts only if an administrator has given it rights, or any user could stop everyone's snapshots.
    fn is_replaced(&self) -> bool {
        let has_rights = |account| self.bindings.list().iter().any(|binding| binding.summary.contains(account));
        self.rivals.list().iter().any(|pod| has_rights(&pod.summary))
    }

    async fn plan_snapshot(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(snapshot) = self.all.snapshots.get(key).map(|it| Record::of(&it.object)) else {
            return Ok(Plan::default());
        };
        let claim = snapshot.text(SOURCE_CLAIM).and_then(|name| self.claims.get(&Key::new(key.namespace(), name)));
        let name =
            decoded::<PersistentVolumeClaim, _>(claim.clone())?.map(|it| it.spec.volume_name).unwrap_or_default();
        let content = self.all.contents.get(&Key::new("", &content_name(&snapshot))).map(|it| Record::of(&it.object));
        let volume =
            if content.is_none() && !name.is_empty() { self.client.api("").get_opt(&name).await? } else { None };
        let around = Surroundings {
            content,
            claim: claim.map(|claim| claim.object.clone()),
            volume,
            classes: self.classes.list().iter().map(|class| Record::of(&class.object)).collect(),
            is_being_restored: self.restorers.count(key) > 0,
        };
        Ok(plan::for_snapshot(&snapshot, &around, Timestamp::now()))
    }

    async fn plan_content(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(content) = self.all.contents.get(key).map(|it| Record::of(&it.object)) else {
            return Ok(Plan::default());
        };
        let part = |part| content.text(&format!("/spec/volumeSnapshotRef/{part}")).unwrap_or_default();
        let (namespace, name, uid) = (part("namespace"), part("name"), part("uid"));
        let is_it = |snapshot: &Object| snapshot.meta().uid() == uid;
        let is_cached = self.all.snapshots.get(&Key::new(namespace, name)).is_some_and(|it| is_it(&it.object));
        let is_orphan = !uid.is_empty()
            && !is_cached
            && !self.client.collection(SNAPSHOTS, namespace).get_opt(name).await?.is_some_and(|it| is_it(&it));
        Ok(plan::for_content(&content, is_orphan))
    }
}
