//! DeviceClass.

use coracle_api::Time;
use coracle_api::resource::DeviceClass;

use super::devices::{MAX_ITEMS, check_configuration, check_list, check_selectors};
use crate::check::Checker;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, NAME, Row, age, row};

impl Strategy for DeviceClass {
    const PROFILE: Profile =
        Profile { counts_generations: true, delete_returns_object: true, columns: &[NAME, AGE], ..Profile::USUAL };

    fn same_spec(&self, old: &Self) -> bool {
        self.spec == old.spec
    }

    fn drop_disabled(&mut self) {
        self.spec.extended_resource_name = None;
    }

    fn validate(&self, at: &Checker) {
        check_selectors(&self.spec.selectors, &at.field("spec.selectors"));
        check_list(&self.spec.config, MAX_ITEMS, &at.field("spec.config"), |config, at| {
            check_configuration(&config.device_configuration, at);
        });
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, age(&self.metadata, now)]
    }
}
