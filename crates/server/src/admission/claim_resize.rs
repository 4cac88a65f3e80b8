//! A claim may grow only if it is bound and its class allows that.

use coracle_api::{AnyKind, ApiError, core::PersistentVolumeClaim, storage::StorageClass};
use coracle_rules::storage::{STORAGE, class_of_claim};

use super::{Change, Plugin};
use crate::pipeline::Call;

pub struct PersistentVolumeClaimResize;

impl Plugin for PersistentVolumeClaimResize {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let (Some(claim), Some(old)) = (object.downcast_ref(), change.old()) else { return Ok(()) };
        let size = |claim: &PersistentVolumeClaim| claim.spec.resources.requests.get(STORAGE).copied();
        if size(claim) <= size(old) {
            return Ok(());
        }
        if old.status.phase != "Bound" {
            return Err(call.forbid(claim, "Only bound persistent volume claims can be expanded"));
        }
        let class = call.pipeline.catalog.get::<StorageClass>("", class_of_claim(old))?;
        if class_of_claim(claim) == class_of_claim(old)
            && class.is_some_and(|it| it.allow_volume_expansion == Some(true))
        {
            return Ok(());
        }
        let cause = "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must \
                     support resize";
        Err(call.forbid(claim, cause))
    }
}
