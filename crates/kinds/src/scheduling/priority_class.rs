//! PriorityClass.

use coracle_api::Time;
use coracle_api::scheduling::PriorityClass;

use crate::check::Checker;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_USER_VALUE: i32 = 1_000_000_000;

/// The only classes whose names may start with `system-`, and their values.
const SYSTEM_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Strategy for PriorityClass {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: &[
            NAME,
            Column::integer("Value"),
            Column::new("Global-Default", "boolean"),
            AGE,
            Column::text("PreemptionPolicy"),
        ],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        self.preemption_policy.get_or_insert_with(|| "PreemptLowerPriority".into());
    }

    fn validate(&self, at: &Checker) {
        let name = self.metadata.name.as_str();
        if name.starts_with("system-") {
            let is_known = SYSTEM_CLASSES.contains(&(name, self.value)) && !self.global_default;
            at.field("metadata.name").forbid_if(!is_known, "names that start with 'system-' are reserved");
        } else {
            at.field("value").forbid_if(self.value > MAX_USER_VALUE, format_args!("may be at most {MAX_USER_VALUE}"));
        }
        at.field("preemptionPolicy").required_one_of(&self.preemption_policy, &["PreemptLowerPriority", "Never"]);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("value").forbid_if(self.value != old.value, "may not be changed in an update");
        at.field("preemptionPolicy").immutable(&self.preemption_policy, &old.preemption_policy);
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.value, self.global_default, age(&self.metadata, now), self.preemption_policy]
    }
}
