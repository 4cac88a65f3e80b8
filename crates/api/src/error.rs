//! Failures, in the form in which clients expect them.

use std::fmt::Display;

use crate::{
    json::MAX_DEPTH,
    meta::{Status, StatusCause, StatusDetails},
    table::{MessageType, Resource},
};

/// Input that is not what it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(Box<str>);

impl DecodeError {
    pub fn new(cause: impl Into<Box<str>>) -> Self {
        Self(cause.into())
    }

    pub(crate) fn too_deep() -> Self {
        Self::new(format!("nesting exceeds the limit of {MAX_DEPTH} levels"))
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(cause: serde_json::Error) -> Self {
        match cause.to_string() {
            text if text.starts_with("recursion limit") => Self::too_deep(),
            text => Self::new(text),
        }
    }
}

/// A `Status` that reports a failure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct ApiError(pub Box<Status>);

impl ApiError {
    pub fn new(code: u16, reason: &str, message: impl Display) -> Self {
        let (reason, message) = (reason.into(), message.to_string());
        Status { status: "Failure".into(), code: code.into(), reason, message, ..Status::default() }.into()
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn unauthorized() -> Self {
        Self::new(401, "Unauthorized", "Unauthorized")
    }

    pub fn forbidden(resource: &Resource, name: &str, cause: impl Display) -> Self {
        let subject = if name.is_empty() { resource.to_string() } else { format!("{resource} {name:?}") };
        Self::new(403, "Forbidden", format_args!("{subject} is forbidden: {cause}")).about(resource, name)
    }

    pub fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format_args!("{resource} {name:?} not found")).about(resource, name)
    }

    pub fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub fn method_not_allowed(message: impl Display) -> Self {
        Self::new(405, "MethodNotAllowed", message)
    }

    pub fn already_exists(resource: &Resource, name: &str) -> Self {
        Self::new(409, "AlreadyExists", format_args!("{resource} {name:?} already exists")).about(resource, name)
    }

    pub fn conflict(resource: &Resource, name: &str, cause: impl Display) -> Self {
        let message = format_args!("Operation cannot be fulfilled on {resource} {name:?}: {cause}");
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub fn expired(message: impl Display) -> Self {
        Self::new(410, "Expired", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(413, "RequestEntityTooLarge", format_args!("Request entity too large: {message}"))
    }

    pub fn invalid(r#type: &MessageType, name: &str, causes: Vec<StatusCause>) -> Self {
        let (kind, group) = (r#type.kind, r#type.group());
        let dot = if group.is_empty() { "" } else { "." };
        let mut listed: Vec<_> = causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
        listed.dedup();
        let listed = if let [only] = &listed[..] { only.clone() } else { format!("[{}]", listed.join(", ")) };
        let mut error = Self::new(422, "Invalid", format_args!("{kind}{dot}{group} {name:?} is invalid: {listed}"));
        *error.details_mut() = StatusDetails {
            name: name.into(),
            group: group.into(),
            kind: kind.into(),
            causes,
            ..StatusDetails::default()
        };
        error
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(500, "InternalError", format_args!("Internal error occurred: {cause}"))
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(503, "ServiceUnavailable", message)
    }

    /// Names the object that the failure concerns.
    pub fn about(mut self, resource: &Resource, name: &str) -> Self {
        let details = self.details_mut();
        (details.group, details.kind, details.name) = (resource.group.into(), resource.name.into(), name.into());
        self
    }

    pub fn with_cause(mut self, reason: &str, field: &str, message: impl Display) -> Self {
        let cause = StatusCause { reason: reason.into(), field: field.into(), message: message.to_string() };
        self.details_mut().causes.push(cause);
        self
    }

    pub fn retry_after(mut self, seconds: i32) -> Self {
        self.details_mut().retry_after_seconds = seconds;
        self
    }

    pub fn details_mut(&mut self) -> &mut StatusDetails {
        self.0.details.get_or_insert_default()
    }

    pub fn code(&self) -> u16 {
        self.0.code.try_into().unwrap_or(500)
    }

    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    pub fn causes(&self) -> &[StatusCause] {
        self.0.details.as_ref().map_or(&[], |details| &details.causes)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == 404
    }

    pub fn is_conflict(&self) -> bool {
        self.reason() == "Conflict"
    }

    pub fn is_already_exists(&self) -> bool {
        self.reason() == "AlreadyExists"
    }

    /// The revision that a watch or a list asked for is no longer kept.
    pub fn is_expired(&self) -> bool {
        self.code() == 410
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        Self(Box::new(status))
    }
}

/// For bytes that should have been good. A request's own bad bytes are a [`ApiError::bad_request`].
impl From<DecodeError> for ApiError {
    fn from(cause: DecodeError) -> Self {
        Self::internal(cause)
    }
}
