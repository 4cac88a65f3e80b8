//! ServiceAccount.

use std::mem::take;

use coracle_api::Time;
use coracle_api::core::{ObjectReference, ServiceAccount};

use crate::check::Checker;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const ENFORCE_MOUNTABLE: &str = "kubernetes.io/enforce-mountable-secrets";

impl Strategy for ServiceAccount {
    const PROFILE: Profile =
        Profile { delete_returns_object: true, columns: &[NAME, Column::text("Secrets"), AGE], ..Profile::USUAL };

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        let enforces = |account: &Self| account.metadata.annotations.contains_key(ENFORCE_MOUNTABLE);
        if enforces(self) && !old.is_some_and(enforces) {
            let advice = "deprecated in v1.32+; keep secrets apart with separate namespaces";
            at.field("metadata.annotations").key(ENFORCE_MOUNTABLE).warn(advice);
        }
    }

    /// The secrets are always in the account's own namespace, so only their names count.
    fn canonicalize(&mut self) {
        for secret in &mut self.secrets {
            *secret = ObjectReference { name: take(&mut secret.name), ..ObjectReference::default() };
        }
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.secrets.len(), age(&self.metadata, now)]
    }
}
