//! What an authorizer says.

use std::sync::Arc;

use coracle_api::{ApiError, authentication::UserInfo, authorization::SubjectAccessReviewStatus};

use super::Attributes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// Refuses, whatever the later authorizers would say.
    Deny,
    /// Leaves it to the later authorizers. If all do, the request is refused.
    #[default]
    NoOpinion,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub verdict: Verdict,
    /// May be empty.
    pub reason: Arc<str>,
    /// What kept an authorizer from deciding.
    pub error: Option<Arc<str>>,
}

impl Decision {
    pub fn allow(reason: impl Into<Arc<str>>) -> Self {
        Self { verdict: Verdict::Allow, reason: reason.into(), error: None }
    }

    pub fn pass(reason: impl Into<Arc<str>>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    /// Keeps what a later authorizer without an opinion had to say.
    pub fn add(&mut self, later: Self) {
        if !later.reason.is_empty() {
            self.reason = format!("{}\n{}", self.reason, later.reason).trim_start().into();
        }
        self.error = self.error.take().or(later.error);
    }

    pub fn allows(&self) -> bool {
        self.verdict == Verdict::Allow
    }

    /// Where an authorizer failed, the caller may well have the right, and is told to blame the server.
    pub fn enforce(&self, user: &UserInfo, wanted: &Attributes) -> Result<(), ApiError> {
        match &self.error {
            _ if self.allows() => Ok(()),
            Some(error) => Err(ApiError::internal(error)),
            None => Err(wanted.refusal(user, self)),
        }
    }
}

impl From<Decision> for SubjectAccessReviewStatus {
    fn from(Decision { verdict, reason, error }: Decision) -> Self {
        Self {
            allowed: verdict == Verdict::Allow,
            denied: verdict == Verdict::Deny,
            reason: reason.to_string(),
            evaluation_error: error.unwrap_or_default().to_string(),
        }
    }
}
