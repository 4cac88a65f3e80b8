//! Event, as a view of the core group's. Causes name the fields of the stored form, as upstream's do.

use coracle_api::events::{Event, EventSeries};
use coracle_api::{Time, core};

use crate::check::{Checker, Omitted, must};
use crate::core::check_event;
use crate::rules::metadata::NameRule;
use crate::strategy::{Profile, Selectable, Strategy, View};
use crate::table::Row;

impl Strategy for Event {
    const PROFILE: Profile = Profile {
        names: NameRule::Subdomain,
        prefixed_finalizers: true,
        selectable: &[
            Selectable::named("regarding.kind", "involvedObject.kind"),
            Selectable::named("regarding.namespace", "involvedObject.namespace"),
            Selectable::named("regarding.name", "involvedObject.name"),
            Selectable::named("regarding.uid", "involvedObject.uid"),
            Selectable::named("regarding.apiVersion", "involvedObject.apiVersion"),
            Selectable::named("regarding.resourceVersion", "involvedObject.resourceVersion"),
            Selectable::named("regarding.fieldPath", "involvedObject.fieldPath"),
            Selectable::named("reportingController", "reportingComponent"),
            Selectable::at("reason"),
            Selectable::at("type"),
        ],
        ..core::Event::PROFILE
    };

    fn validate(&self, at: &Checker) {
        check_event(&self.clone().into_stored(), "reportingController", at);
        at.field("series").nested(&self.series, check_series);
        at.field("eventTime").present(self.event_time);
        at.field("type")
            .check(&self.r#type, |it| must(matches!(it, "Normal" | "Warning"), "must be Normal or Warning"));
        let deprecated = [
            ("firstTimestamp", self.deprecated_first_timestamp.is_some()),
            ("lastTimestamp", self.deprecated_last_timestamp.is_some()),
            ("count", self.deprecated_count != 0),
            ("source", self.deprecated_source != core::EventSource::default()),
        ];
        for (field, _) in deprecated.into_iter().filter(|(_, is_set)| *is_set) {
            at.field(field).invalid(Omitted, "needs to be unset");
        }
    }

    /// Only the series may change.
    fn validate_update(&self, old: &Self, at: &Checker) {
        check_event(&self.clone().into_stored(), "reportingController", at);
        if self.series != old.series {
            at.field("series").nested(&self.series, check_series);
        }
        at.field("involvedObject").immutable(&self.regarding, &old.regarding);
        at.field("reason").immutable(&self.reason, &old.reason);
        at.field("message").immutable(&self.note, &old.note);
        at.field("source").immutable(&self.deprecated_source, &old.deprecated_source);
        at.field("firstTimestamp").immutable(&self.deprecated_first_timestamp, &old.deprecated_first_timestamp);
        at.field("lastTimestamp").immutable(&self.deprecated_last_timestamp, &old.deprecated_last_timestamp);
        at.field("count").immutable(&self.deprecated_count, &old.deprecated_count);
        at.field("type").immutable(&self.r#type, &old.r#type);
        at.field("eventTime").immutable(&self.event_time, &old.event_time);
        at.field("action").immutable(&self.action, &old.action);
        at.field("related").immutable(&self.related, &old.related);
        at.field("reportingController").immutable(&self.reporting_controller, &old.reporting_controller);
        at.field("reportingInstance").immutable(&self.reporting_instance, &old.reporting_instance);
    }

    fn row(&self, now: Time) -> Row {
        self.clone().into_stored().row(now)
    }
}

fn check_series(series: &EventSeries, at: &Checker) {
    at.field("count").check(series.count, |count| must(count >= 2, "should be at least 2"));
    at.field("lastObservedTime").present(series.last_observed_time);
}

impl View for Event {
    type Stored = core::Event;

    fn from_stored(stored: core::Event) -> Self {
        let series = stored.series.map(|it| EventSeries { count: it.count, last_observed_time: it.last_observed_time });
        Self {
            metadata: stored.metadata,
            event_time: stored.event_time,
            series: series.map(Box::new),
            reporting_controller: stored.reporting_component,
            reporting_instance: stored.reporting_instance,
            action: stored.action,
            reason: stored.reason,
            regarding: stored.involved_object,
            related: stored.related,
            note: stored.message,
            r#type: stored.r#type,
            deprecated_source: stored.source,
            deprecated_first_timestamp: stored.first_timestamp,
            deprecated_last_timestamp: stored.last_timestamp,
            deprecated_count: stored.count,
        }
    }

    fn into_stored(self) -> core::Event {
        let series =
            self.series.map(|it| core::EventSeries { count: it.count, last_observed_time: it.last_observed_time });
        core::Event {
            metadata: self.metadata,
            event_time: self.event_time,
            series: series.map(Box::new),
            reporting_component: self.reporting_controller,
            reporting_instance: self.reporting_instance,
            action: self.action,
            reason: self.reason,
            involved_object: self.regarding,
            related: self.related,
            message: self.note,
            r#type: self.r#type,
            source: self.deprecated_source,
            first_timestamp: self.deprecated_first_timestamp,
            last_timestamp: self.deprecated_last_timestamp,
            count: self.deprecated_count,
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::json;

    use super::*;

    #[test]
    fn the_view_renames_fields_and_loses_none() {
        let stored: core::Event = json::from_value(&serde_json::json!({
            "metadata": {"name": "a"}, "involvedObject": {"name": "b"}, "related": {"name": "c"}, "reason": "d",
            "message": "e", "source": {"host": "f"}, "type": "g", "action": "h", "count": 1,
            "reportingComponent": "i", "reportingInstance": "j", "series": {"count": 2},
            "firstTimestamp": "2025-01-01T00:00:01Z", "lastTimestamp": "2025-01-01T00:00:02Z",
            "eventTime": "2025-01-01T00:00:03.000004Z",
        }))
        .unwrap();
        let view = Event::from_stored(stored.clone());
        assert_eq!((view.regarding.name.as_str(), view.note.as_str(), view.deprecated_count), ("b", "e", 1));
        assert_eq!(view.into_stored(), stored);
    }
}
