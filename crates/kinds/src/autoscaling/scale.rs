//! Scale, the body of the `scale` subresource.

use coracle_api::Time;
use coracle_api::autoscaling_v1::Scale;

use crate::check::Checker;
use crate::rules::numbers::non_negative;
use crate::strategy::{Ownable, Part, Profile, Strategy};
use crate::table::{AGE, Column, Row, age, row};

impl Strategy for Scale {
    const PROFILE: Profile = Profile {
        columns: &[Column::text("Name"), Column::integer("Desired"), Column::integer("Available"), AGE],
        ..Profile::USUAL
    };

    fn validate(&self, at: &Checker) {
        at.field("spec.replicas").check(self.spec.replicas, non_negative);
    }

    fn ownable(_: Part) -> Ownable {
        Ownable::Only(&["spec.replicas"])
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.spec.replicas, self.status.replicas, age(&self.metadata, now)]
    }
}
