mod backups;
mod damage;
mod durability;
mod etcd;
mod files;
mod indexes;
mod model;
mod secrets;
mod watches;
mod writes;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use coracle_api::Object;
use coracle_api::meta::{ObjectMeta, PartialObjectMetadata};
use coracle_store::{Collection, Delivery, EventKind, Limits, OpenError, Store, Watch};
use futures_util::FutureExt;
use tempfile::TempDir;

/// The bytes of an object with one label, `value`.
fn bytes(namespace: &str, name: &str, value: &str) -> Bytes {
    let labels = [("value".into(), value.into())].into();
    let metadata = ObjectMeta { namespace: namespace.into(), name: name.into(), labels, ..Default::default() };
    Object::new(&PartialObjectMetadata { metadata }).unstamped().into()
}

fn value(object: &Object) -> &str {
    object.meta().label("value").expect("every object has the label")
}

fn folder() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

fn key_file(folder: &Path) -> PathBuf {
    folder.join("secrets.key")
}

fn reopen(folder: &Path) -> Result<Store, OpenError> {
    Store::open(folder, &key_file(folder))
}

fn open(limits: Limits) -> (Store, TempDir) {
    let folder = folder();
    (Store::open_with(folder.path(), &key_file(folder.path()), limits).expect("a new store opens"), folder)
}

/// Creates or updates an object of the cluster's scope.
async fn put(collection: &Collection, name: &str, value: &str) -> Object {
    let written = match collection.get("", name) {
        Some(old) => collection.update("", name, old.revision(), bytes("", name, value)).await,
        None => collection.create("", name, bytes("", name, value)).await,
    };
    written.expect("nobody else writes this object")
}

/// The events that are ready without waiting.
fn drain(watch: &mut Watch) -> Vec<(EventKind, Object)> {
    let mut seen = Vec::new();
    while let Some(delivery) = tokio::task::unconstrained(watch.next()).now_or_never() {
        if let Delivery::Events(events) = delivery.expect("the watch goes on") {
            seen.extend(events.iter().map(|event| (event.kind, event.object.clone())));
        }
    }
    seen
}
