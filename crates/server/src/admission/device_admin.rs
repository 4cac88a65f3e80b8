//! Admin access to devices, which reaches those that others hold, is only for namespaces that are labelled for it.

use coracle_api::resource::{ResourceClaim, ResourceClaimTemplate};
use coracle_api::{AnyKind, ApiError, core::Namespace};
use coracle_kinds::judge;

use super::{Change, Plugin};
use crate::pipeline::Call;

const LABEL: &str = "resource.kubernetes.io/admin-access";

pub struct DeviceAdminAccess;

impl Plugin for DeviceAdminAccess {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let Some(field) = newly_asked(change, object) else { return Ok(()) };
        let namespace = call.pipeline.catalog.stored::<Namespace>("", call.namespace);
        if namespace.is_some_and(|namespace| namespace.meta().label(LABEL) == Some("true")) {
            return Ok(());
        }
        let why = format!("admin access to devices requires the `{LABEL}: true` label on the containing namespace");
        judge(object, |at| at.field(&field).forbidden(why)).map(drop)
    }
}

/// The first field through which this write asks for admin access or grants it.
fn newly_asked(change: Change, object: &dyn AnyKind) -> Option<String> {
    let claim = object.downcast_ref::<ResourceClaim>();
    if let Some(old) = change.old::<ResourceClaim>() {
        let index = granted(claim?).filter(|_| granted(old).is_none())?;
        return Some(format!("status.allocation.devices.results[{index}].adminAccess"));
    }
    let template = || object.downcast_ref::<ResourceClaimTemplate>().map(|template| &template.spec.spec);
    let spec = claim.map(|claim| &claim.spec).or_else(template).filter(|_| change.is_create())?;
    let mut requests = spec.devices.requests.iter();
    let index = requests.position(|it| it.exactly.as_ref().is_some_and(|exact| exact.admin_access == Some(true)))?;
    Some(format!("spec.devices.requests[{index}].adminAccess"))
}

fn granted(claim: &ResourceClaim) -> Option<usize> {
    claim.status.allocation.as_ref()?.devices.results.iter().position(|result| result.admin_access == Some(true))
}
