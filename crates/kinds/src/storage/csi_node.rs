//! CSINode.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Time;
use coracle_api::storage::{CSINode, CSINodeDriver};

use crate::check::Checker;
use crate::core::volume_drivers::check_csi_driver_name;
use crate::rules::names::{at_most, qualified_name};
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

impl Strategy for CSINode {
    const PROFILE: Profile = Profile {
        unconditional_update: false,
        delete_returns_object: true,
        columns: &[NAME, Column::integer("Drivers"), AGE],
        ..Profile::USUAL
    };

    fn validate(&self, at: &Checker) {
        let mut names = BTreeSet::new();
        at.field("spec.drivers").each(&self.spec.drivers, |driver, at| {
            at.field("name").unique(&mut names, &driver.name);
            check_driver(driver, at);
        });
    }

    /// Drivers come and go, but none changes.
    fn validate_update(&self, old: &Self, at: &Checker) {
        let known: BTreeMap<_, _> = old.spec.drivers.iter().map(|driver| (&driver.name, driver)).collect();
        for driver in &self.spec.drivers {
            at.field("spec.drivers").immutable(driver, known.get(&driver.name).unwrap_or(&driver));
        }
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.spec.drivers.len(), age(&self.metadata, now)]
    }
}

fn check_driver(driver: &CSINodeDriver, at: &Checker) {
    check_csi_driver_name(&driver.name, &at.field("name"));
    at.field("nodeID").required(&driver.node_id, |id| at_most(id, 256));
    at.field("allocatable.count").check(driver.allocatable.as_ref().and_then(|it| it.count), non_negative);
    let mut keys = BTreeSet::new();
    for key in &driver.topology_keys {
        at.present(key);
        at.unique(&mut keys, key);
        at.check(key, qualified_name);
    }
}
