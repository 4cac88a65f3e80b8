//! Event, in the form in which it is stored. The `events.k8s.io` group shows the same objects under stricter rules.

use coracle_api::core::Event;
use coracle_api::{MicroTime, Time};

use crate::check::{Checker, Omitted};
use crate::rules::metadata::NameRule;
use crate::rules::names::qualified_name;
use crate::strategy::{Profile, Selectable, Strategy};
use crate::table::{Column, NAME, Row, row, since};

const MAX_WORD: usize = 128;
const MAX_MESSAGE: usize = 1024;

impl Strategy for Event {
    const PROFILE: Profile = Profile {
        names: NameRule::PathSegment,
        prefixed_finalizers: false,
        put_creates: true,
        collects_dependents: false,
        selectable: &[
            Selectable::at("involvedObject.kind"),
            Selectable::at("involvedObject.namespace"),
            Selectable::at("involvedObject.name"),
            Selectable::at("involvedObject.uid"),
            Selectable::at("involvedObject.apiVersion"),
            Selectable::at("involvedObject.resourceVersion"),
            Selectable::at("involvedObject.fieldPath"),
            Selectable::at("reason"),
            Selectable::at("reportingComponent"),
            Selectable { fallback: Some("reportingComponent"), ..Selectable::named("source", "source.component") },
            Selectable::at("type"),
        ],
        columns: &[
            Column::text("Last Seen"),
            Column::text("Type"),
            Column::text("Reason"),
            Column::text("Object"),
            Column::text("Subobject").wide(),
            Column::text("Source").wide(),
            Column::text("Message"),
            Column::text("First Seen").wide(),
            Column::text("Count").wide(),
            NAME.wide(),
        ],
        ..Profile::USUAL
    };

    fn validate(&self, at: &Checker) {
        check_event(self, "reportingComponent", at);
    }

    fn row(&self, now: Time) -> Row {
        let whole_seconds = |time: Option<MicroTime>| time.map(Time::from);
        let first = self.first_timestamp.or(whole_seconds(self.event_time));
        let (last, count) = match &self.series {
            Some(series) => (whole_seconds(series.last_observed_time), series.count),
            None => (self.last_timestamp.or(first), if self.count == 0 { 1 } else { self.count }),
        };
        let object = &self.involved_object;
        let component = either(&self.source.component, &self.reporting_component);
        row![
            since(last, now),
            self.r#type,
            self.reason,
            qualified(&object.kind.to_lowercase(), "/", &object.name),
            object.field_path,
            qualified(component, ", ", either(&self.source.host, &self.reporting_instance)),
            self.message.trim(),
            since(first, now),
            count,
            self.metadata.name,
        ]
    }
}

fn either<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

fn qualified(head: &str, separator: &str, tail: &str) -> String {
    if tail.is_empty() { head.into() } else { format!("{head}{separator}{tail}") }
}

/// The rules of both groups, which differ in what they call the field that names the reporter.
pub(crate) fn check_event(event: &Event, reporter_field: &str, at: &Checker) {
    let (home, subject) = (event.metadata.namespace.as_str(), event.involved_object.namespace.as_str());
    let is_timed = event.event_time.is_some();
    let well_placed = match subject {
        "" => home == "default" || (is_timed && home == "kube-system"),
        _ => is_timed || home == subject,
    };
    if !well_placed {
        at.field("involvedObject.namespace").invalid(subject, "does not match event.namespace");
    }
    // Only clients that set `eventTime` know the other fields that came with it.
    if is_timed {
        at.field(reporter_field).present(&event.reporting_component);
        at.field(reporter_field).check(&event.reporting_component, qualified_name);
        let words =
            [("reportingInstance", &event.reporting_instance), ("action", &event.action), ("reason", &event.reason)];
        for (field, word) in words {
            at.field(field).present(word);
            check_length(word, MAX_WORD, &at.field(field));
        }
        check_length(&event.message, MAX_MESSAGE, &at.field("message"));
    }
}

fn check_length(text: &str, most: usize, at: &Checker) {
    if text.len() > most {
        at.invalid(Omitted, format_args!("can have at most {most} characters"));
    }
}
