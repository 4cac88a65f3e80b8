//! What comes of the verdicts on one attempt: warnings, annotations for the audit log, and perhaps a denial.

use std::collections::BTreeMap;

use coracle_api::ApiError;
use coracle_cel::admission::{Failure, Verdict};
use serde_json::{Value, json};

use super::{Binding, Policy};
use crate::{admission::Attempt, audit};

const FAILURES_KEY: &str = "validation.policy.admission.k8s.io/validation_failure";
/// Of the failures, and of the values of one annotation.
const MAX_AUDITED: usize = 50;

pub struct Rulings<'a> {
    attempt: Attempt<'a>,
    /// The first.
    denial: Option<ApiError>,
    audited: Vec<Value>,
    annotations: BTreeMap<String, Vec<String>>,
}

impl<'a> Rulings<'a> {
    pub fn new(attempt: Attempt<'a>) -> Self {
        Self { attempt, denial: None, audited: Vec::new(), annotations: BTreeMap::new() }
    }

    pub(super) fn misconfigured(&mut self, policy: &Policy, binding: Option<&Binding>, cause: &ApiError) {
        if !policy.expressions.ignores_errors() {
            let what = if binding.is_some() { "binding" } else { "policy" };
            self.deny(policy, binding, &format!("failed to configure {what}: {}", cause.0.message), None);
        }
    }

    pub(super) fn add(&mut self, policy: &Policy, binding: &Binding, verdict: Verdict) {
        for failure in &verdict.failures {
            binding.actions.iter().for_each(|action| self.act(action, policy, binding, failure));
        }
        for (key, value) in verdict.annotations {
            let values = self.annotations.entry(format!("{}/{key}", policy.name)).or_default();
            if values.len() < MAX_AUDITED && !values.contains(&value) {
                values.push(value);
            }
        }
        if let Some(cause) = verdict.annotation_error {
            self.deny(policy, Some(binding), &cause, None);
        }
    }

    fn act(&mut self, action: &str, policy: &Policy, binding: &Binding, Failure { index, message, reason }: &Failure) {
        match action {
            "Warn" => self.attempt.call.warnings.extend([format!(
                "Validation failed for ValidatingAdmissionPolicy '{}' with binding '{}': {message}",
                policy.name, binding.name
            )]),
            "Audit" if self.audited.len() == MAX_AUDITED => {}
            "Audit" => self.audited.push(json!({
                "message": message,
                "policy": policy.name,
                "binding": binding.name,
                "expressionIndex": index,
                "validationActions": binding.actions,
            })),
            _ => self.deny(policy, Some(binding), message, reason.as_deref()),
        }
    }

    fn deny(&mut self, policy: &Policy, binding: Option<&Binding>, message: &str, reason: Option<&str>) {
        self.denial.get_or_insert_with(|| {
            let bound = binding.map(|binding| format!(" with binding '{}'", binding.name)).unwrap_or_default();
            let message = format!("ValidatingAdmissionPolicy '{}'{bound} denied request: {message}", policy.name);
            let mut denial = ApiError::forbidden(self.attempt.call.resource(), self.attempt.name(), &message);
            (denial.0.code, denial.0.reason) = match reason {
                Some(reason @ "Forbidden") => (403, reason.into()),
                Some(reason @ "RequestEntityTooLarge") => (413, reason.into()),
                _ => (422, "Invalid".into()),
            };
            denial.with_cause("", "", message)
        });
    }

    pub fn conclude(self) -> Result<(), ApiError> {
        for (key, values) in &self.annotations {
            audit::annotate(key, values.join(", "));
        }
        if !self.audited.is_empty() {
            audit::annotate(FAILURES_KEY, Value::from(self.audited));
        }
        self.denial.map_or(Ok(()), Err)
    }
}
