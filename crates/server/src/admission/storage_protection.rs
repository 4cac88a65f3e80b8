//! New storage objects get the finalizer that keeps them while they are in use.

use coracle_api::{
    AnyKind, ApiError, Kind,
    core::{PersistentVolume, PersistentVolumeClaim},
    storage::VolumeAttributesClass,
    table::Resource,
};

use super::{Change, Plugin};
use crate::pipeline::Call;

static FINALIZERS: [(&Resource, &str); 3] = [
    (PersistentVolume::RESOURCE, "kubernetes.io/pv-protection"),
    (PersistentVolumeClaim::RESOURCE, "kubernetes.io/pvc-protection"),
    (VolumeAttributesClass::RESOURCE, "kubernetes.io/vac-protection"),
];

pub struct StorageObjectInUseProtection;

impl Plugin for StorageObjectInUseProtection {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let finalizers = &mut object.metadata_mut().finalizers;
        if let Some(&(_, finalizer)) = FINALIZERS.iter().find(|(resource, _)| *resource == call.resource())
            && change.is_create()
            && !finalizers.iter().any(|it| it == finalizer)
        {
            finalizers.push(finalizer.into());
        }
        Ok(())
    }
}
