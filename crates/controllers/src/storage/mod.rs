//! The controllers of persistent storage that upstream has too.

pub mod attachments;
pub mod binder;
pub mod ephemeral;

use std::sync::Arc;

use coracle_api::core::PersistentVolume;
use coracle_api::{ApiError, Kind};
use coracle_client::{Entry, Key};

pub fn decoded<K: Kind, S>(entry: Option<Arc<Entry<S>>>) -> Result<Option<K>, ApiError> {
    Ok(entry.map(|entry| entry.object.decode()).transpose()?)
}

pub fn all_decoded<K: Kind, S>(entries: Vec<Arc<Entry<S>>>) -> Result<Vec<K>, ApiError> {
    Ok(entries.iter().map(|entry| entry.object.decode()).collect::<Result<_, _>>()?)
}

/// The claim that a volume is bound to or reserved for.
pub fn claim_of(volume: &PersistentVolume) -> Option<Key> {
    volume.spec.claim_ref.as_ref().map(|claim| Key::new(&claim.namespace, &claim.name))
}
