//! ValidatingWebhookConfiguration and MutatingWebhookConfiguration, which differ in one field.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::admissionregistration::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};

use super::expressions::check_match_conditions;
use super::matching::{MATCH_POLICIES, check_rule, default_scope};
use super::{FAILURE_POLICIES, PROFILE};
use crate::check::Checker;
use crate::rules::labels::check_selector;
use crate::rules::names::{dns_1035_label, fully_qualified_name};
use crate::rules::numbers::between;
use crate::rules::webhook::{DEFAULT_PORT, WebhookService, check_client_config};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

macro_rules! configuration {
    ($kind:ty $(, $reinvocation:ident)?) => {
        impl Strategy for $kind {
            const PROFILE: Profile = Profile { columns: &[NAME, Column::integer("Webhooks"), AGE], ..PROFILE };

            fn set_defaults(&mut self) {
                for hook in &mut self.webhooks {
                    hook.failure_policy.get_or_insert_with(|| "Fail".into());
                    hook.match_policy.get_or_insert_with(|| "Equivalent".into());
                    hook.namespace_selector.get_or_insert_default();
                    hook.object_selector.get_or_insert_default();
                    hook.timeout_seconds.get_or_insert(10);
                    hook.rules.iter_mut().for_each(default_scope);
                    if let Some(service) = &mut hook.client_config.service {
                        service.port.get_or_insert(DEFAULT_PORT);
                    }
                    $(hook.$reinvocation.get_or_insert_with(|| "Never".into());)?
                }
            }

            fn same_spec(&self, old: &Self) -> bool {
                self.webhooks == old.webhooks
            }

            fn validate(&self, at: &Checker) {
                let mut names = BTreeSet::new();
                at.field("webhooks").each(&self.webhooks, |hook, at| {
                    check_name(&hook.name, &mut names, &at.field("name"));
                    check_client(&hook.client_config, &at.field("clientConfig"));
                    at.field("rules").each(&hook.rules, check_rule);
                    at.field("failurePolicy").one_of(&hook.failure_policy, FAILURE_POLICIES);
                    at.field("matchPolicy").one_of(&hook.match_policy, MATCH_POLICIES);
                    at.field("namespaceSelector").nested(&hook.namespace_selector, check_selector);
                    at.field("objectSelector").nested(&hook.object_selector, check_selector);
                    at.field("sideEffects").present(&hook.side_effects);
                    at.field("sideEffects").one_of(&hook.side_effects, &["None", "NoneOnDryRun"]);
                    at.field("timeoutSeconds").check(hook.timeout_seconds, between(1, 30));
                    check_review_versions(&hook.admission_review_versions, &at.field("admissionReviewVersions"));
                    check_match_conditions(&hook.match_conditions, false, &at.field("matchConditions"));
                    $(at.field("reinvocationPolicy").one_of(&hook.$reinvocation, &["IfNeeded", "Never"]);)?
                });
            }

            fn row(&self, now: Time) -> Row {
                row![self.metadata.name, self.webhooks.len(), age(&self.metadata, now)]
            }
        }
    };
}

configuration!(ValidatingWebhookConfiguration);
configuration!(MutatingWebhookConfiguration, reinvocation_policy);

fn check_name<'a>(name: &'a str, taken: &mut BTreeSet<&'a str>, at: &Checker) {
    if at.present(name) {
        at.check(name, fully_qualified_name);
        at.unique(taken, name);
    }
}

fn check_client(config: &WebhookClientConfig, at: &Checker) {
    let service = config.service.as_ref().map(|it| WebhookService {
        namespace: &it.namespace,
        name: &it.name,
        port: it.port,
        path: it.path.as_deref(),
    });
    check_client_config(config.url.as_deref(), service, at);
}

fn check_review_versions(versions: &[String], at: &Checker) {
    let mut seen = BTreeSet::new();
    at.each(versions, |version, at| {
        if seen.insert(version.as_str()) {
            at.check(version, dns_1035_label);
        } else {
            at.invalid(version, "duplicate version");
        }
    });
    if at.present(versions) && !seen.contains("v1") && !seen.contains("v1beta1") {
        at.invalid(versions, "must include v1 or v1beta1");
    }
}
