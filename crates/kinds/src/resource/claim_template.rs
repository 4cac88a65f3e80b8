//! ResourceClaimTemplate.

use coracle_api::Time;
use coracle_api::resource::ResourceClaimTemplate;

use super::claim_spec::{check_claim, default_claim, drop_capacity_requests};
use crate::check::Checker;
use crate::rules::metadata::check_template_metadata;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, NAME, Row, age, row};

impl Strategy for ResourceClaimTemplate {
    const PROFILE: Profile = Profile { delete_returns_object: true, columns: &[NAME, AGE], ..Profile::USUAL };

    fn set_defaults(&mut self) {
        default_claim(&mut self.spec.spec.devices);
    }

    fn drop_disabled(&mut self) {
        drop_capacity_requests(&mut self.spec.spec.devices);
    }

    fn validate(&self, at: &Checker) {
        check_template_metadata(&self.spec.metadata, &at.field("spec.metadata"));
        check_claim(&self.spec.spec.devices, &at.field("spec.spec.devices"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        if self.spec != old.spec {
            self.validate(at);
        }
        at.field("spec").immutable(&self.spec, &old.spec);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, age(&self.metadata, now)]
    }
}
