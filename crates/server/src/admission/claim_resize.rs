//! A claim may grow only if it is bound and its class allows that.

use coracle_api::{AnyKind, ApiError, core::PersistentVolumeClaim, storage::StorageClass};

use super::{Change, Plugin, default_class::STORAGE_CLASS_ANNOTATION};
use crate::pipeline::Call;

pub struct PersistentVolumeClaimResize;

impl Plugin for PersistentVolumeClaimResize {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let (Some(claim), Some(old)) = (object.downcast_ref(), change.old()) else { return Ok(()) };
        let size = |claim: &PersistentVolumeClaim| claim.spec.resources.requests.get("storage").copied();
        if size(claim) <= size(old) {
            return Ok(());
        }
        if old.status.phase != "Bound" {
            return Err(call.forbid(claim, "Only bound persistent volume claims can be expanded"));
        }
        let class = call.pipeline.catalog.get::<StorageClass>("", class_name(old))?;
        if class_name(claim) == class_name(old) && class.is_some_and(|it| it.allow_volume_expansion == Some(true)) {
            return Ok(());
        }
        let cause = "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must \
                     support resize";
        Err(call.forbid(claim, cause))
    }
}

fn class_name(claim: &PersistentVolumeClaim) -> &str {
    let annotated = claim.metadata.annotations.get(STORAGE_CLASS_ANNOTATION);
    annotated.or(claim.spec.storage_class_name.as_ref()).map_or("", String::as_str)
}
