//! The options in a request's query.

use std::borrow::Cow;

use coracle_api::{
    ApiError, Described,
    meta::{DeleteOptions, ListOptions, Preconditions},
    request::{FieldValidation, PatchType, WriteOptions},
    table::MessageType,
};

use crate::pipeline::options::{self, invalid_option};

pub const MAX_MANAGER_BYTES: usize = 128;

pub struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub fn parse(query: Option<&'a str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).collect())
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(found, _)| found == key).map(|(_, value)| &**value)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn text(&self, key: &str) -> &str {
        self.get(key).unwrap_or_default()
    }

    /// Anything but `0` and `false` counts as true, an empty value too.
    pub fn optional_flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn flag(&self, key: &str) -> bool {
        self.optional_flag(key) == Some(true)
    }

    pub fn integer(&self, key: &str) -> Result<Option<i64>, ApiError> {
        let parse = |value: &str| {
            value.parse().map_err(|_| ApiError::bad_request(format!("{key}: {value:?} is not an integer")))
        };
        self.get(key).map(parse).transpose()
    }

    pub fn list_options(&self) -> Result<ListOptions, ApiError> {
        Ok(ListOptions {
            label_selector: self.text("labelSelector").into(),
            field_selector: self.text("fieldSelector").into(),
            watch: self.flag("watch"),
            allow_watch_bookmarks: self.flag("allowWatchBookmarks"),
            resource_version: self.text("resourceVersion").into(),
            resource_version_match: self.text("resourceVersionMatch").into(),
            timeout_seconds: self.integer("timeoutSeconds")?,
            limit: self.integer("limit")?.unwrap_or_default(),
            r#continue: self.text("continue").into(),
            send_initial_events: self.optional_flag("sendInitialEvents"),
        })
    }

    pub fn delete_options(&self) -> Result<DeleteOptions, ApiError> {
        let owned = |key| self.get(key).map(str::to_owned);
        let preconditions = Preconditions { uid: owned("uid"), resource_version: owned("resourceVersion") };
        Ok(DeleteOptions {
            grace_period_seconds: self.integer("gracePeriodSeconds")?,
            preconditions: (preconditions != Preconditions::default()).then(|| preconditions.into()),
            orphan_dependents: self.optional_flag("orphanDependents"),
            propagation_policy: owned("propagationPolicy"),
            dry_run: self.all("dryRun").map(str::to_owned).collect(),
            ..DeleteOptions::default()
        })
    }

    /// `Options` is the kind that an error names. `patch` is given for a patch.
    pub fn write_options<Options: Described>(&self, patch: Option<PatchType>) -> Result<WriteOptions, ApiError> {
        self.write_options_of(Options::TYPE, patch)
    }

    fn write_options_of(&self, kind: &MessageType, patch: Option<PatchType>) -> Result<WriteOptions, ApiError> {
        let refuse = |reason, field, message: &str| Err(invalid_option(kind, reason, field, message));
        let (manager, force) = (self.text("fieldManager"), self.optional_flag("force"));
        match patch {
            Some(PatchType::Apply) if manager.is_empty() => {
                return refuse("FieldValueRequired", "fieldManager", "Required value: is required for apply patch");
            }
            Some(other) if other != PatchType::Apply && force.is_some() => {
                return refuse("FieldValueForbidden", "force", "Forbidden: may not be specified for non-apply patch");
            }
            _ if manager.len() > MAX_MANAGER_BYTES => {
                return refuse("FieldValueTooLong", "fieldManager", "Too long: may not be more than 128 bytes");
            }
            _ if manager.contains(char::is_control) => {
                return refuse("FieldValueInvalid", "fieldManager", "Invalid value: must be printable");
            }
            _ => {}
        }
        let field_validation = match self.text("fieldValidation") {
            "" | "Warn" => FieldValidation::Warn,
            "Ignore" => FieldValidation::Ignore,
            "Strict" => FieldValidation::Strict,
            other => {
                let message =
                    format!(r#"Unsupported value: {other:?}: supported values: "", "Ignore", "Strict", "Warn""#);
                return refuse("FieldValueNotSupported", "fieldValidation", &message);
            }
        };
        let dry_run = options::is_dry_run(kind, self.all("dryRun"))?;
        Ok(WriteOptions { dry_run, field_manager: manager.into(), field_validation, force: force == Some(true) })
    }
}
