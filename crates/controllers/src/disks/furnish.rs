//! The built-in StorageClass, its CSIDriver, the snapshot API and the default snapshot class.
//!
//! What is missing is made once after each start, so that users can replace any of it. The StorageClass is the default
//! only while no other is.

use std::sync::atomic::{AtomicBool, Ordering};

use coracle_api::meta::ObjectMeta;
use coracle_api::storage::{CSIDriver, CSIDriverSpec, StorageClass};
use coracle_api::{ApiError, Kind};
use coracle_client::{Cache, Client, Key, Selection, WorkQueue};
use coracle_rules::storage::{DISK_DRIVER, annotation, default_class};
use serde_json::json;

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};
use crate::snapshots::{self, BUILT_IN_CLASS as CLASS};
use crate::storage::all_decoded;

/// Tells a class that has made way for another from one that a user has unmarked.
const STOOD_BACK: &str = "disk.coracle.dev/stood-back";

pub async fn run(executor: Executor, definitions: Cache<bool>) {
    let classes = executor.informers.cache_objects(StorageClass::RESOURCE, Selection::all(), |_| Some(true));
    let drivers = executor.informers.cache_objects(CSIDriver::RESOURCE, Selection::all(), |_| Some(true));
    let queue = WorkQueue::default();
    for cache in [&classes, &drivers, &definitions] {
        cache.synced().await;
        let queue = queue.clone();
        cache.on_change(move |_, _| queue.add(()));
    }
    queue.add(());
    let (client, is_furnished) = (executor.client.clone(), AtomicBool::new(false));
    executor.run(Furnisher { client, classes, drivers, definitions, is_furnished }, queue).await;
}

struct Furnisher {
    client: Client,
    classes: Cache<bool>,
    drivers: Cache<bool>,
    definitions: Cache<bool>,
    is_furnished: AtomicBool,
}

impl Controller for Furnisher {
    type Key = ();

    async fn plan(&self, (): &()) -> Result<Plan, ApiError> {
        let classes: Vec<StorageClass> = all_decoded(self.classes.list())?;
        let mut actions = Vec::from_iter(settle_default(&classes).map(Action::update));
        if self.is_furnished.load(Ordering::Relaxed) {
            return Ok(Plan::default().then(actions));
        }
        let lacks = |cache: &Cache<bool>, name: &str| cache.get(&Key::new("", name)).is_none();
        actions.extend(lacks(&self.drivers, DISK_DRIVER).then(|| Action::create(driver())));
        actions.extend(lacks(&self.classes, CLASS).then(|| Action::create(class(&classes))));
        actions.extend(snapshots::missing_definitions(&self.definitions)?.into_iter().map(Action::create));
        if snapshots::is_served(&self.definitions) {
            let lacks_class = self.client.collection(snapshots::CLASSES, "").get_opt(CLASS).await?.is_none();
            actions.extend(lacks_class.then(snapshot_class));
            self.is_furnished.store(actions.is_empty(), Ordering::Relaxed);
            // No cache here follows snapshot classes, so nothing else would bring the plan that finds all in place.
            return Ok(Plan::default()
                .wake_at(lacks_class.then(|| coracle_api::Time::now().plus_seconds(1)))
                .then(actions));
        }
        Ok(Plan::default().then(actions))
    }
}

fn driver() -> CSIDriver {
    let spec =
        CSIDriverSpec { attach_required: Some(false), fs_group_policy: Some("File".into()), ..Default::default() };
    CSIDriver { metadata: ObjectMeta { name: DISK_DRIVER.into(), ..Default::default() }, spec }
}

pub fn class(others: &[StorageClass]) -> StorageClass {
    let mut class = StorageClass {
        metadata: ObjectMeta { name: CLASS.into(), ..Default::default() },
        provisioner: DISK_DRIVER.into(),
        allow_volume_expansion: Some(true),
        volume_binding_mode: Some("WaitForFirstConsumer".into()),
        ..Default::default()
    };
    mark(&mut class, default_class(others).is_none());
    class
}

/// The built-in class, if its mark must change.
pub fn settle_default(classes: &[StorageClass]) -> Option<StorageClass> {
    let own = classes.iter().find(|class| class.metadata.name == CLASS && class.provisioner == DISK_DRIVER)?;
    let wants = default_class([own]).is_some() || own.metadata.annotations.contains_key(STOOD_BACK);
    let mut marked = own.clone();
    mark(&mut marked, default_class(classes.iter().filter(|class| class.metadata.name != CLASS)).is_none());
    (wants && marked != *own).then_some(marked)
}

fn mark(class: &mut StorageClass, is_default: bool) {
    let annotations = &mut class.metadata.annotations;
    annotations.insert(annotation::DEFAULT_CLASS.into(), is_default.to_string());
    annotations.remove(STOOD_BACK);
    annotations.extend((!is_default).then(|| (STOOD_BACK.into(), "true".into())));
}

fn snapshot_class() -> Action {
    let metadata = json!({"name": CLASS, "annotations": {snapshots::DEFAULT_CLASS: "true"}});
    let fields = json!({"metadata": metadata, "driver": DISK_DRIVER, "deletionPolicy": "Delete"});
    snapshots::create(snapshots::CLASSES, "VolumeSnapshotClass", fields)
}
