//! Nothing is created in a namespace that is missing or ending, and the system's own namespaces stay.

use coracle_api::{AnyKind, ApiError, Kind, authorization::LocalSubjectAccessReview, core::Namespace};

use super::{Change, Plugin};
use crate::pipeline::Call;

const PERMANENT: [&str; 3] = ["default", "kube-system", "kube-public"];

pub struct NamespaceLifecycle;

impl Plugin for NamespaceLifecycle {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        if call.namespace.is_empty()
            || !matches!(change, Change::Create)
            || call.resource() == LocalSubjectAccessReview::RESOURCE
        {
            return Ok(());
        }
        let namespace = call.pipeline.catalog.stored::<Namespace>("", call.namespace);
        let namespace = namespace.ok_or_else(|| ApiError::not_found(Namespace::RESOURCE, call.namespace))?;
        if namespace.meta().deletion_timestamp().is_none() {
            return Ok(());
        }
        let name = call.namespace;
        let cause = format!("unable to create new content in namespace {name} because it is being terminated");
        Err(ApiError::forbidden(call.resource(), &object.metadata().name, cause).with_cause(
            "NamespaceTerminating",
            "metadata.namespace",
            format!("namespace {name} is being terminated"),
        ))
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
