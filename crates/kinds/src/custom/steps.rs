//! The steps of a write, for an object of a custom kind.

use std::collections::BTreeSet;

use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::{AnyKind, Custom, DecodeError, Time};
use serde_json::{Value, json};

use super::columns::Columns;
use super::{Version, as_value, scale};
use crate::check::{Checker, Findings};
use crate::erased::Steps;
use crate::rules::metadata::{keep_metadata, standard_or_prefixed_finalizer};
use crate::schema::Pair;
use crate::strategy::{Context, Ownable, Part, Profile};
use crate::table::{Heading, Row};

const STATUS: &str = "status";
/// The field that upstream's causes name when they concern the whole of a custom object.
const WHOLE: &str = "<nil>";

pub static PROFILE: Profile = Profile { prefixed_finalizers: false, unconditional_update: false, ..Profile::USUAL };

impl Version {
    fn has_status(&self) -> bool {
        self.outline.subresources.as_ref().is_some_and(|it| it.status.is_some())
    }

    fn printer(&self) -> &Columns {
        self.columns.get_or_init(|| Columns::new(&self.outline.additional_printer_columns))
    }

    fn validate(&self, object: &Custom, old: Option<&Custom>, part: Part, at: &Checker) {
        let (schema, new, old) = (self.schema(), document(object), old.map(document));
        let (pair, whole) = (Pair { new: &new, old: old.as_ref() }, at.field(WHOLE));
        if part == Part::Main {
            schema.check_values(pair, at, &whole);
            schema.check_embedded(&new, at);
        } else if let (Some(schema), Some(status)) = (schema.property(STATUS), new.get(STATUS)) {
            let at = at.field(STATUS);
            schema.check_values(Pair { new: status, old: pair.old.and_then(|old| old.get(STATUS)) }, &at, &at);
        }
        if let Some(paths) = scale::paths(self) {
            scale::check(paths, &object.content, part, at);
        }
        let has_repeats = |value| !Findings::of(|at| schema.check_lists(value, at)).causes.is_empty();
        if has_repeats(&new) && !pair.old.is_some_and(has_repeats) {
            schema.check_lists(&new, at);
        }
        schema.check_rules(pair, at, &whole);
    }
}

/// The object with as much of its envelope as a schema can speak of.
fn document(object: &Custom) -> Value {
    let (meta, mut document) = (&object.metadata, object.content.clone());
    let names = [("name", &meta.name), ("generateName", &meta.generate_name)];
    let names = names.into_iter().filter(|(_, name)| !name.is_empty()).map(|(key, name)| (key, json!(name)));
    document.insert("metadata".into(), names.collect());
    document.insert("apiVersion".into(), object.r#type.api_version.into());
    document.insert("kind".into(), object.r#type.kind.into());
    document.into()
}

fn copy_status(into: &mut Custom, status: Option<Value>) {
    match status {
        Some(status) => into.content.insert(STATUS.into(), status),
        None => into.content.remove(STATUS),
    };
}

impl Steps for Version {
    fn conform(&self, object: &mut dyn AnyKind) -> Result<Vec<String>, DecodeError> {
        let mut complaints = Vec::new();
        let found = object.downcast_mut().map(|it: &mut Custom| self.prune_noting(&mut it.content, &mut complaints));
        found
            .unwrap_or_default()
            .causes
            .first()
            .map_or(Ok(complaints), |cause| Err(DecodeError::new(cause.to_string())))
    }

    fn set_defaults(&self, object: &mut dyn AnyKind) {
        let Some(Custom { content, .. }) = object.downcast_mut() else { return };
        as_value(content, |value| self.schema().fill_defaults(value));
    }

    fn prepare_create(&self, object: &mut dyn AnyKind, _: Context) {
        object.metadata_mut().generation = 1;
        if let Some(object) = object.downcast_mut().filter(|_| self.has_status()) {
            copy_status(object, None);
        }
    }

    fn prepare_update(&self, object: &mut dyn AnyKind, old: &dyn AnyKind, part: Part, _: Context) {
        let (Some(object), Some(old)) = (object.downcast_mut::<Custom>(), old.downcast_ref::<Custom>()) else { return };
        if part == Part::Status {
            let status = object.content.remove(STATUS);
            object.content.clone_from(&old.content);
            copy_status(object, status);
            return keep_metadata(&mut object.metadata, &old.metadata);
        }
        if self.has_status() {
            copy_status(object, old.content.get(STATUS).cloned());
        }
        if object.content != old.content {
            object.metadata.generation = old.metadata.generation.saturating_add(1);
        }
    }

    fn validate_create(&self, object: &dyn AnyKind, at: &Checker) {
        object.downcast_ref().inspect(|object| self.validate(object, None, Part::Main, at));
    }

    fn validate_update(&self, object: &dyn AnyKind, old: &dyn AnyKind, part: Part, at: &Checker) {
        object.downcast_ref().inspect(|object| self.validate(object, old.downcast_ref(), part, at));
    }

    fn warn(&self, object: &dyn AnyKind, old: Option<&dyn AnyKind>, at: &Checker) {
        let unprefixed = object.metadata().finalizers.iter().filter(|it| standard_or_prefixed_finalizer(it).is_err());
        let known = BTreeSet::from_iter(old.iter().flat_map(|old| &old.metadata().finalizers));
        for name in unprefixed.filter(|name| !known.contains(name)) {
            let advice = "prefer a domain-qualified finalizer name, as in 'example.com/name'";
            at.field("metadata.finalizers").warn(format_args!("{name:?}: {advice}"));
        }
    }

    fn ownable(&self, part: Part) -> Ownable {
        Ownable::AllBut(match part {
            Part::Status => &["spec"],
            _ if self.has_status() => &[STATUS],
            _ => &[],
        })
    }

    fn merge_schema(&self) -> Option<&dyn coracle_merge::Schema> {
        Some(self.schema())
    }

    fn deprecation(&self) -> Option<&str> {
        self.deprecation.as_deref()
    }

    fn headings(&self) -> Vec<Heading> {
        self.printer().headings.clone()
    }

    fn row(&self, object: &dyn AnyKind, now: Time) -> Option<Row> {
        self.printer().row(object, now)
    }

    fn replicas_path(&self) -> &str {
        scale::paths(self).map_or("", |paths| paths.spec_replicas_path.trim_start_matches('.'))
    }

    fn scale(&self, object: &dyn AnyKind) -> Option<(ScaleSpec, ScaleStatus)> {
        Some(scale::read(scale::paths(self)?, &object.downcast_ref::<Custom>()?.content))
    }

    fn set_replicas(&self, object: &mut dyn AnyKind, replicas: i32) {
        if let Some(Custom { content, .. }) = object.downcast_mut() {
            scale::write(self.replicas_path(), content, replicas);
        }
    }
}
