//! Lease.

use coracle_api::Time;
use coracle_api::coordination::Lease;

use crate::check::Checker;
use crate::rules::numbers::{non_negative, positive};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

impl Strategy for Lease {
    const PROFILE: Profile = Profile {
        prefixed_finalizers: false,
        put_creates: true,
        unconditional_update: false,
        columns: &[NAME, Column::text("Holder"), AGE],
        ..Profile::USUAL
    };

    /// The fields of coordinated leader election.
    fn drop_disabled(&mut self) {
        self.spec.strategy = None;
        self.spec.preferred_holder = None;
    }

    fn validate(&self, at: &Checker) {
        at.field("spec.leaseDurationSeconds").check(self.spec.lease_duration_seconds, positive);
        at.field("spec.leaseTransitions").check(self.spec.lease_transitions, non_negative);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.spec.holder_identity.as_deref().unwrap_or_default(), age(&self.metadata, now)]
    }
}
