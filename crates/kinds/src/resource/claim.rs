//! ResourceClaim. Whether its namespace allows admin access is for admission to say.

use coracle_api::Time;
use coracle_api::resource::ResourceClaim;

use super::claim_spec::{check_claim, default_claim, default_tolerations, drop_capacity_requests};
use super::claim_status::{check_status, drop_disabled_status, forget_released_devices};
use crate::check::Checker;
use crate::rules::metadata::keep_metadata;
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, joined, row};

impl Strategy for ResourceClaim {
    const PROFILE: Profile =
        Profile { delete_returns_object: true, columns: &[NAME, Column::text("State"), AGE], ..Profile::USUAL };

    spec_and_status!();

    fn set_defaults(&mut self) {
        default_claim(&mut self.spec.devices);
        for result in self.status.allocation.iter_mut().flat_map(|allocation| &mut allocation.devices.results) {
            default_tolerations(&mut result.tolerations);
        }
    }

    fn drop_disabled(&mut self) {
        drop_capacity_requests(&mut self.spec.devices);
        drop_disabled_status(&mut self.status);
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
            forget_released_devices(&mut self.status, &old.status);
        }
    }

    fn validate(&self, at: &Checker) {
        check_claim(&self.spec.devices, &at.field("spec.devices"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        if self.spec != old.spec {
            self.validate(at);
        }
        at.field("spec").immutable(&self.spec, &old.spec);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        check_status(self, &old.status, &at.field("status"));
    }

    fn row(&self, now: Time) -> Row {
        let (deleted, allocated) = (self.metadata.deletion_timestamp.is_some(), self.status.allocation.is_some());
        let states = [
            ("deleted", deleted),
            ("pending", !deleted && !allocated),
            ("allocated", allocated),
            ("reserved", allocated && !self.status.reserved_for.is_empty()),
        ];
        let state = joined(states.into_iter().filter_map(|(name, holds)| holds.then_some(name)));
        row![self.metadata.name, state, age(&self.metadata, now)]
    }
}
