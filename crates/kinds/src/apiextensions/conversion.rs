//! The rules for `spec.conversion`. Upstream's causes have the paths of its internal form, without `webhook`.

use std::collections::BTreeSet;

use coracle_api::apiextensions::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionSpec, WebhookClientConfig,
    WebhookConversion,
};
use x509_parser::pem::Pem;

use super::conditions::is_established;
use crate::check::{Checker, Omitted, must};
use crate::rules::names::dns_1035_label;
use crate::rules::webhook::{DEFAULT_PORT, WebhookService, check_client_config};

pub fn set_defaults(conversion: &mut CustomResourceConversion) {
    conversion.webhook.take_if(|webhook| **webhook == WebhookConversion::default());
    let client = conversion.webhook.as_mut().and_then(|webhook| webhook.client_config.as_mut());
    if let Some(service) = client.and_then(|client| client.service.as_mut()) {
        service.port.get_or_insert(DEFAULT_PORT);
    }
}

pub fn check_conversion(spec: &CustomResourceDefinitionSpec, old: Option<&CustomResourceDefinition>, at: &Checker) {
    let Some(conversion) = &spec.conversion else { return };
    at.field("strategy").required_one_of(&conversion.strategy, &["None", "Webhook"]);
    if spec.preserve_unknown_fields && conversion.strategy != "None" {
        at.field("strategy").invalid(&conversion.strategy, "must be None if spec.preserveUnknownFields is true");
    }
    let client = client_of(spec);
    let versions = conversion.webhook.as_ref().map_or(&[][..], |webhook| &webhook.conversion_review_versions);
    let (at_client, at_versions) = (at.field("webhookClientConfig"), at.field("conversionReviewVersions"));
    if conversion.strategy != "Webhook" {
        at_client.absent(client, "should not be set when strategy is not set to Webhook");
        return at_versions.absent(versions, "should not be set when strategy is not set to Webhook");
    }
    match client {
        Some(client) => check_client(client, old, &at_client),
        None => at_client.missing("required when strategy is set to Webhook"),
    }
    check_review_versions(versions, &at_versions);
}

fn client_of(spec: &CustomResourceDefinitionSpec) -> Option<&WebhookClientConfig> {
    spec.conversion.as_ref()?.webhook.as_ref()?.client_config.as_deref()
}

fn check_client(client: &WebhookClientConfig, old: Option<&CustomResourceDefinition>, at: &Checker) {
    let service = client.service.as_ref().map(|it| WebhookService {
        namespace: &it.namespace,
        name: &it.name,
        port: it.port,
        path: it.path.as_deref(),
    });
    check_client_config(client.url.as_deref(), service, at);
    // Charts install a placeholder for an injector to replace, so only a bundle that works must go on working.
    let worked = old.is_some_and(|old| is_established(old) && client_of(&old.spec).is_none_or(has_usable_bundle));
    if worked && !has_usable_bundle(client) {
        at.field("caBundle").invalid(Omitted, "unable to load root certificates: must hold a certificate in PEM");
    }
}

fn has_usable_bundle(client: &WebhookClientConfig) -> bool {
    let mut blocks = Pem::iter_from_buffer(&client.ca_bundle).map_while(Result::ok);
    client.ca_bundle.is_empty() || blocks.any(|block| block.parse_x509().is_ok())
}

fn check_review_versions(versions: &[String], at: &Checker) {
    let mut seen = BTreeSet::new();
    at.each(versions, |version, at| {
        at.check(version, |version| must(seen.insert(version), "duplicate version").and(dns_1035_label(version)));
    });
    if at.present(versions) && !seen.contains("v1") && !seen.contains("v1beta1") {
        at.invalid(versions, "must include at least one of v1, v1beta1");
    }
}
