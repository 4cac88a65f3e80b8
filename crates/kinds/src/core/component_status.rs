//! ComponentStatus, which is computed for each read and never stored.

use coracle_api::Time;
use coracle_api::core::ComponentStatus;

use crate::strategy::{Profile, Strategy};
use crate::table::{Column, NAME, Row, row};

impl Strategy for ComponentStatus {
    const PROFILE: Profile = Profile {
        deprecation: Some("v1 ComponentStatus is deprecated in v1.19+"),
        columns: &[NAME, Column::text("Status"), Column::text("Message"), Column::text("Error")],
        ..Profile::USUAL
    };

    fn row(&self, _now: Time) -> Row {
        let Some(health) = self.conditions.iter().find(|condition| condition.r#type == "Healthy") else {
            return row![self.metadata.name, "Unknown", "", ""];
        };
        let status = if health.status == "True" { "Healthy" } else { "Unhealthy" };
        row![self.metadata.name, status, health.message, health.error]
    }
}
