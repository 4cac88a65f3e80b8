//! Checks on the options of a request.

use coracle_api::{
    ApiError, Described, Revision,
    meta::{DeleteOptions, ListOptions},
    table::MessageType,
};

pub const EXACT: &str = "Exact";
const NOT_OLDER_THAN: &str = "NotOlderThan";

pub fn invalid_option(options: &MessageType, reason: &str, field: &str, message: &str) -> ApiError {
    let cause = coracle_api::meta::StatusCause { reason: reason.into(), field: field.into(), message: message.into() };
    ApiError::invalid(options, "", vec![cause])
}

fn unsupported(options: &MessageType, field: &str, value: &str, supported: &[&str]) -> ApiError {
    let message = format!("Unsupported value: {value:?}: supported values: \"{}\"", supported.join("\", \""));
    invalid_option(options, "FieldValueNotSupported", field, &message)
}

pub fn is_dry_run<'a>(options: &MessageType, mut values: impl Iterator<Item = &'a str>) -> Result<bool, ApiError> {
    values.try_fold(
        false,
        |_, value| if value == "All" { Ok(true) } else { Err(unsupported(options, "dryRun", value, &["All"])) },
    )
}

/// `None` for the versions that ask for no particular revision.
pub fn revision(resource_version: &str) -> Result<Option<Revision>, ApiError> {
    match resource_version {
        "" | "0" => Ok(None),
        text => {
            text.parse().map(Some).map_err(|_| ApiError::bad_request(format!("invalid resource version: {text:?}")))
        }
    }
}

/// Gives whether the options ask for a dry run.
pub fn check_delete(options: &DeleteOptions) -> Result<bool, ApiError> {
    const POLICIES: [&str; 3] = ["Foreground", "Background", "Orphan"];
    match options.propagation_policy.as_deref() {
        Some(_) if options.orphan_dependents.is_some() => {
            let message = "Invalid value: orphanDependents and deletionPropagation cannot be both set";
            Err(invalid_option(DeleteOptions::TYPE, "FieldValueInvalid", "propagationPolicy", message))
        }
        Some(policy) if !POLICIES.contains(&policy) => {
            Err(unsupported(DeleteOptions::TYPE, "propagationPolicy", policy, &POLICIES))
        }
        _ => is_dry_run(DeleteOptions::TYPE, options.dry_run.iter().map(String::as_str)),
    }
}

pub fn check_list(options: &ListOptions) -> Result<(), ApiError> {
    match (&*options.resource_version_match, &*options.resource_version) {
        _ if options.send_initial_events.is_some() => forbid("sendInitialEvents", "is forbidden for list"),
        ("", "" | "0") => Ok(()),
        ("", _) if options.r#continue.is_empty() => Ok(()),
        ("", _) => Err(ApiError::bad_request("specifying resource version is not allowed when using continue")),
        (_, "") => forbid_match("is forbidden unless resourceVersion is provided"),
        _ if !options.r#continue.is_empty() => forbid_match("is forbidden when continue is provided"),
        (EXACT, "0") => forbid_match(r#""exact" is forbidden for resourceVersion "0""#),
        (EXACT | NOT_OLDER_THAN, _) => Ok(()),
        (other, _) => Err(unsupported(ListOptions::TYPE, "resourceVersionMatch", other, &[EXACT, NOT_OLDER_THAN, ""])),
    }
}

pub fn check_watch(options: &ListOptions) -> Result<(), ApiError> {
    match (&*options.resource_version_match, options.send_initial_events) {
        _ if !options.r#continue.is_empty() => forbid_match("is forbidden when continue is provided"),
        ("", None) => Ok(()),
        (_, None) => forbid_match("is forbidden for watch unless sendInitialEvents is provided"),
        (NOT_OLDER_THAN, _) => Ok(()),
        _ => forbid_match("must be NotOlderThan when sendInitialEvents is provided"),
    }
}

fn forbid_match(why: &str) -> Result<(), ApiError> {
    forbid("resourceVersionMatch", why)
}

fn forbid(field: &str, why: &str) -> Result<(), ApiError> {
    Err(invalid_option(ListOptions::TYPE, "FieldValueForbidden", field, &format!("Forbidden: {field} {why}")))
}
