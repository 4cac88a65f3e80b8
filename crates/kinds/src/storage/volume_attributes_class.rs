//! VolumeAttributesClass.

use coracle_api::Time;
use coracle_api::storage::VolumeAttributesClass;

use super::parameters::{check_parameters, provisioner_name};
use crate::check::Checker;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

impl Strategy for VolumeAttributesClass {
    const PROFILE: Profile =
        Profile { delete_returns_object: true, columns: &[NAME, Column::text("DriverName"), AGE], ..Profile::USUAL };

    fn validate(&self, at: &Checker) {
        at.field("driverName").required(&self.driver_name, provisioner_name);
        at.field("parameters").present(&self.parameters);
        check_parameters(&self.parameters, &at.field("parameters"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("driverName").forbid_if(self.driver_name != old.driver_name, "may not be updated");
        at.field("parameters").forbid_if(self.parameters != old.parameters, "may not be updated");
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.driver_name, age(&self.metadata, now)]
    }
}
