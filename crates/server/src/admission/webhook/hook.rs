//! One webhook: when it is asked, and what becomes of its failures.

use std::{sync::Arc, time::Duration};

use coracle_api::{
    ApiError,
    admissionregistration::{MutatingWebhook, RuleWithOperations, ValidatingWebhook},
};
use coracle_cel::admission::{Conditions, Input, settle};

use crate::{
    access::Attributes,
    admission::{Attempt, Selectors, View},
    audit,
    catalog::Served,
    pipeline::Call,
    remote::Remote,
    services::{ServicePort, Services},
};

const DEFAULT_TIMEOUT_SECONDS: i32 = 10;

pub struct Hook {
    pub name: String,
    pub configuration: String,
    pub remote: Remote,
    pub timeout: Duration,
    /// Whether it knows only AdmissionReview v1beta1, or prefers that.
    pub wants_beta: bool,
    pub is_reinvocable: bool,
    fails_open: bool,
    rules: Vec<RuleWithOperations>,
    match_policy: Option<String>,
    selectors: Selectors,
    conditions: Conditions,
}

impl Hook {
    pub fn new(configuration: &str, webhook: ValidatingWebhook, services: &Services) -> Self {
        let client = &webhook.client_config;
        let service = client.service.as_ref();
        let service = service.map(|it| (ServicePort::numbered(&it.namespace, &it.name, it.port), it.path.as_deref()));
        let version = webhook.admission_review_versions.iter().find(|it| matches!(it.as_str(), "v1" | "v1beta1"));
        let seconds = webhook.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Self {
            configuration: configuration.into(),
            remote: Remote::new(services, client.url.as_deref(), service, &client.ca_bundle),
            timeout: Duration::from_secs(seconds.unsigned_abs().into()),
            wants_beta: version.is_some_and(|version| version != "v1"),
            is_reinvocable: false,
            fails_open: webhook.failure_policy.as_deref() == Some("Ignore"),
            selectors: Selectors::new(webhook.namespace_selector.as_deref(), webhook.object_selector.as_deref()),
            conditions: Conditions::compile(&webhook.match_conditions),
            name: webhook.name,
            rules: webhook.rules,
            match_policy: webhook.match_policy,
        }
    }

    pub fn mutating(configuration: &str, webhook: MutatingWebhook, services: &Services) -> Self {
        let common = ValidatingWebhook {
            name: webhook.name,
            client_config: webhook.client_config,
            rules: webhook.rules,
            failure_policy: webhook.failure_policy,
            match_policy: webhook.match_policy,
            namespace_selector: webhook.namespace_selector,
            object_selector: webhook.object_selector,
            side_effects: webhook.side_effects,
            timeout_seconds: webhook.timeout_seconds,
            admission_review_versions: webhook.admission_review_versions,
            match_conditions: webhook.match_conditions,
        };
        let is_reinvocable = webhook.reinvocation_policy.as_deref() == Some("IfNeeded");
        Self { is_reinvocable, ..Self::new(configuration, common, services) }
    }

    /// What the webhook is to be shown, and in which version, if the attempt concerns it.
    pub async fn concern(&self, attempt: &Attempt<'_>) -> Result<Option<(Arc<Served>, View)>, ApiError> {
        let Some(at) = attempt.matching(self.rules.iter(), self.match_policy.as_deref()) else { return Ok(None) };
        if !attempt.selects(&self.selectors)? {
            return Ok(None);
        }
        let view = attempt.view(&at).await?;
        let input = Input { object: &view.object, old_object: &view.old_object, request: &view.request };
        let pipeline = attempt.call.pipeline;
        let ask = |question| async move { pipeline.review_access(&question).await };
        match settle(|decisions| self.conditions.matches(&input, decisions), ask).await {
            Ok(matches) => Ok(matches.then_some((at, view))),
            Err(_) if self.fails_open => Ok(None),
            Err(cause) => Err(ApiError::forbidden(attempt.call.resource(), attempt.name(), cause)),
        }
    }

    /// Applies the failure policy to a call that gave no usable answer. `place` names the call in the audit log.
    pub fn fail(&self, call: &Call, cause: &str, place: &str) -> Result<(), ApiError> {
        let failure = format!("failed calling webhook {:?}", self.name);
        if !self.fails_open {
            return Err(ApiError::internal(format_args!("{failure}: {cause}")));
        }
        // The cause may quote the webhook's answer, and that may quote what it was sent.
        let sent =
            Attributes { subresource: call.endpoint.subresource_name(), ..Attributes::on("", call.resource(), "", "") };
        let cause = if audit::holds_secrets(&sent) { "the cause is left out, as it may show a secret" } else { cause };
        tracing::warn!("{failure}: {cause}; its failure policy lets the request pass");
        audit::annotate(&format!("failed-open.{place}"), &self.name);
        Ok(())
    }
}
