//! Admission: the plugins that may change or refuse a write. They read the store and never write to it.

mod namespace_lifecycle;

use coracle_api::{AnyKind, ApiError};

use crate::pipeline::Call;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Create,
    /// With the object that is replaced.
    Update(&'a dyn AnyKind),
    Delete,
}

/// A plugin sees every write, and picks those that concern it by the object's type and the call's endpoint.
trait Plugin: Sync {
    /// Runs on creates and updates, before validation.
    fn mutate(&self, _call: &Call, _change: Change, _object: &mut dyn AnyKind) -> Result<(), ApiError> {
        Ok(())
    }

    /// Runs on a valid object just before it is stored, or on the stored one before it is deleted.
    fn approve(&self, _call: &Call, _change: Change, _object: &dyn AnyKind) -> Result<(), ApiError> {
        Ok(())
    }
}

/// In upstream's order.
static PLUGINS: &[&dyn Plugin] = &[&namespace_lifecycle::NamespaceLifecycle];

impl Call<'_> {
    pub fn mutate(&self, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        PLUGINS.iter().try_for_each(|plugin| plugin.mutate(self, change, object))
    }

    pub fn approve(&self, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        PLUGINS.iter().try_for_each(|plugin| plugin.approve(self, change, object))
    }
}
