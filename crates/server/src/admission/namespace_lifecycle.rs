//! Nothing is created in a namespace that is missing or ending, and the system's own namespaces stay.

use coracle_api::{AnyKind, ApiError, Kind, authorization::LocalSubjectAccessReview, core::Namespace};

use super::{Change, Plugin};
use crate::pipeline::Call;

const PERMANENT: [&str; 3] = ["default", "kube-system", "kube-public"];

pub struct NamespaceLifecycle;

impl Plugin for NamespaceLifecycle {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        if !change.is_create() || call.resource() == LocalSubjectAccessReview::RESOURCE {
            return Ok(());
        }
        call.require_open_namespace(&object.metadata().name)
    }

    fn approve(&self, call: &Call, change: Change, _: &dyn AnyKind) -> Result<(), ApiError> {
        if matches!(change, Change::Delete(_))
            && call.resource() == Namespace::RESOURCE
            && PERMANENT.contains(&call.name)
        {
            return Err(ApiError::forbidden(Namespace::RESOURCE, call.name, "this namespace may not be deleted"));
        }
        Ok(())
    }
}

impl Call<'_> {
    /// Refuses an object of this name if the call's namespace takes no new ones.
    pub fn require_open_namespace(&self, object: &str) -> Result<(), ApiError> {
        let name = self.namespace;
        if name.is_empty() {
            return Ok(());
        }
        let namespace = self.pipeline.catalog.stored::<Namespace>("", name);
        if namespace
            .ok_or_else(|| ApiError::not_found(Namespace::RESOURCE, name))?
            .meta()
            .deletion_timestamp()
            .is_none()
        {
            return Ok(());
        }
        let cause = format!("unable to create new content in namespace {name} because it is being terminated");
        Err(ApiError::forbidden(self.resource(), object, cause).with_cause(
            "NamespaceTerminating",
            "metadata.namespace",
            format!("namespace {name} is being terminated"),
        ))
    }
}
