//! ConfigMap.

use coracle_api::Time;
use coracle_api::core::ConfigMap;

use crate::check::{Checker, WHOLE};
use crate::rules::names::config_key;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_BYTES: usize = 1 << 20;

impl Strategy for ConfigMap {
    const PROFILE: Profile = Profile { columns: &[NAME, Column::text("Data"), AGE], ..Profile::USUAL };

    fn validate(&self, at: &Checker) {
        for key in self.data.keys() {
            at.field("data").key(key).check(key, config_key);
            if self.binary_data.contains_key(key) {
                at.field("data").key(key).invalid(key, "is a key of binaryData too");
            }
        }
        for key in self.binary_data.keys() {
            at.field("binaryData").key(key).check(key, config_key);
        }
        let sizes = self.data.values().map(String::len).chain(self.binary_data.values().map(Vec::len));
        at.field(WHOLE).max_bytes(sizes.sum(), MAX_BYTES);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        if old.immutable == Some(true) {
            let why = "field is immutable when `immutable` is set";
            at.field("immutable").forbid_if(self.immutable != old.immutable, why);
            at.field("data").forbid_if(self.data != old.data, why);
            at.field("binaryData").forbid_if(self.binary_data != old.binary_data, why);
        }
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.data.len() + self.binary_data.len(), age(&self.metadata, now)]
    }
}
