//! Admission: the plugins and webhooks that may change or refuse a write. They read the store, and write
//! nothing to it but the usage of quotas.

mod attempt;
mod certificates;
mod claim_resize;
mod default_class;
mod default_tolerations;
mod device_admin;
mod disk_orders;
mod limit_ranger;
mod matching;
mod namespace_lifecycle;
mod network_restriction;
mod node_restriction;
mod node_taint;
mod pod_security;
mod policy;
mod priority;
mod quota;
mod runtime_class;
pub mod secret_references;
mod service_account;
mod storage_protection;
mod webhook;

use std::{fmt::Display, time::Duration};

use coracle_api::{AnyKind, ApiError, Message, meta::DeleteOptions, table::Resource};
use coracle_store::{Delivery, Filter, Start};
use tokio::time::timeout;

pub use self::{
    attempt::{Attempt, View},
    matching::Selectors,
    policy::Policies,
    quota::{Accounts, Share},
    webhook::Webhooks,
};
use crate::pipeline::Call;

/// How long a create waits for something that a controller is about to make.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Create,
    /// With the object that is replaced.
    Update(&'a dyn AnyKind),
    Delete(&'a DeleteOptions),
}

impl<'a> Change<'a> {
    fn is_create(self) -> bool {
        matches!(self, Self::Create)
    }

    /// The object that an update replaces, if it is a `K`.
    fn old<K: AnyKind>(self) -> Option<&'a K> {
        if let Self::Update(old) = self { old.downcast_ref() } else { None }
    }
}

/// A plugin sees every write, and picks those that concern it by the object's type and the call's endpoint.
trait Plugin: Sync {
    /// An object of the call's namespace that a new object needs, that is missing, and that a controller will make.
    fn awaits(&self, _call: &Call, _object: &dyn AnyKind) -> Option<(&'static Resource, &'static str)> {
        None
    }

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
static PLUGINS: &[&dyn Plugin] = &[
    &namespace_lifecycle::NamespaceLifecycle,
    &limit_ranger::LimitRanger,
    &service_account::ServiceAccounts,
    &node_restriction::NodeRestriction,
    &network_restriction::NetworkRestriction,
    &node_taint::TaintNodesByCondition,
    &pod_security::PodSecurity,
    &priority::Priority,
    &default_tolerations::DefaultTolerationSeconds,
    &default_class::DefaultStorageClass,
    &storage_protection::StorageObjectInUseProtection,
    &claim_resize::PersistentVolumeClaimResize,
    &runtime_class::RuntimeClasses,
    &device_admin::DeviceAdminAccess,
    &certificates::CertificateSubjectRestriction,
    &default_class::DefaultIngressClass,
];

impl Call<'_> {
    pub async fn await_prerequisites(&self, object: &dyn AnyKind) {
        let Some((resource, name)) = PLUGINS.iter().find_map(|plugin| plugin.awaits(self, object)) else { return };
        let filter = Filter::all().namespace(self.namespace).name(name);
        if let Ok(mut watch) = self.pipeline.catalog.of(resource).collection.watch(Start::WithInitialEvents, filter) {
            _ = timeout(PATIENCE, async { while let Ok(Delivery::InitialEventsEnd(_)) = watch.next().await {} }).await;
        }
    }

    pub async fn mutate(&self, change: Change<'_>, object: &mut Box<dyn AnyKind>) -> Result<(), ApiError> {
        self.mutate_built_in(change, &mut **object)?;
        self.ask_mutating_webhooks(change, object).await
    }

    fn mutate_built_in(&self, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        PLUGINS.iter().try_for_each(|plugin| plugin.mutate(self, change, object))
    }

    pub async fn approve(&self, change: Change<'_>, object: &dyn AnyKind) -> Result<(), ApiError> {
        PLUGINS.iter().try_for_each(|plugin| plugin.approve(self, change, object))?;
        self.require_right_over_signer(change, object).await?;
        self.require_right_over_disks(change, object).await?;
        let attempt = Attempt::write(*self, change, object);
        if attempt.is_exempt() {
            self.authorize_params(change, object).await?;
            return attempt.obey_policies().await;
        }
        if let Change::Delete(_) = change {
            attempt.ask_mutating_webhooks_on_delete().await?;
        }
        attempt.judge().await
    }

    /// Admits an exec, an attach, a port-forward or a proxy. Webhooks may change its options.
    pub async fn admit_connect(&self, options: &mut dyn Message) -> Result<(), ApiError> {
        self.ask_mutating_webhooks_on(options).await?;
        Attempt::connect(*self, options).judge().await
    }

    /// A stale copy differs by what others have changed, and its sender must be told to read again.
    fn forbid_unless_stale(&self, change: Change, object: &dyn AnyKind, cause: impl Display) -> ApiError {
        let sent = &object.metadata().resource_version;
        match change {
            Change::Update(old) if !matches!(&**sent, "" | "0") && *sent != old.metadata().resource_version => {
                ApiError::conflict(self.resource(), self.name, "the object has been modified")
            }
            _ => self.forbid(object, cause),
        }
    }

    fn forbid(&self, object: &dyn AnyKind, cause: impl Display) -> ApiError {
        let meta = object.metadata();
        ApiError::forbidden(self.resource(), if meta.name.is_empty() { &meta.generate_name } else { &meta.name }, cause)
    }
}

impl Attempt<'_> {
    /// Has the rules that users have set up accept or refuse it.
    async fn judge(&self) -> Result<(), ApiError> {
        self.obey_policies().await?;
        self.ask_validating_webhooks().await
    }
}
