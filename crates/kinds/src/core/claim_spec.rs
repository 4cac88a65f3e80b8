//! The spec of a PersistentVolumeClaim, which ephemeral volumes and StatefulSets hold as well.

use coracle_api::core::PersistentVolumeClaimSpec;

use crate::check::Checker;
use crate::rules::labels::check_selector;
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::resources::{positive_amount, round_to_millis, warn_of_fractional_bytes};

pub(crate) const VOLUME_MODES: &[&str] = &["Block", "Filesystem"];
const ACCESS_MODES: &[&str] = &["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", SINGLE_POD];
const SINGLE_POD: &str = "ReadWriteOncePod";

pub(crate) fn default_claim_spec(spec: &mut PersistentVolumeClaimSpec) {
    spec.volume_mode.get_or_insert_with(|| "Filesystem".into());
    round_to_millis(&mut spec.resources.limits);
    round_to_millis(&mut spec.resources.requests);
}

pub(crate) fn check_access_modes(modes: &[String], at: &Checker) {
    at.present(modes);
    let known: Vec<_> = modes.iter().filter(|mode| at.one_of(*mode, ACCESS_MODES)).collect();
    let mixed = known.iter().any(|mode| *mode == SINGLE_POD) && known.iter().any(|mode| *mode != SINGLE_POD);
    at.forbid_if(mixed, "may not use ReadWriteOncePod with other access modes");
}

pub(crate) fn check_claim_spec(spec: &PersistentVolumeClaimSpec, at: &Checker) {
    check_all_but_groups(spec, at);
    for (field, group) in source_groups(spec) {
        at.field(field).optional(group, dns_subdomain);
    }
}

/// The API groups that the data sources state, with their fields.
pub(super) fn source_groups(spec: &PersistentVolumeClaimSpec) -> impl Iterator<Item = (&'static str, &String)> {
    let source = spec.data_source.as_ref().and_then(|it| Some(("dataSource.apiGroup", it.api_group.as_ref()?)));
    let reference =
        spec.data_source_ref.as_ref().and_then(|it| Some(("dataSourceRef.apiGroup", it.api_group.as_ref()?)));
    source.into_iter().chain(reference)
}

pub(super) fn check_all_but_groups(spec: &PersistentVolumeClaimSpec, at: &Checker) {
    check_access_modes(&spec.access_modes, &at.field("accessModes"));
    at.field("selector").nested(&spec.selector, check_selector);
    at.field("resources").key("storage").required(&spec.resources.requests.get("storage").copied(), positive_amount);
    at.field("storageClassName").optional(text(&spec.storage_class_name), dns_subdomain);
    at.field("volumeAttributesClassName").optional(text(&spec.volume_attributes_class_name), dns_subdomain);
    at.field("volumeMode").one_of(&spec.volume_mode, VOLUME_MODES);

    let source = spec.data_source.as_ref().map(|it| (&it.api_group, &it.kind, &it.name));
    let reference = spec.data_source_ref.as_ref().map(|it| (&it.api_group, &it.kind, &it.name));
    let namespace = spec.data_source_ref.as_ref().map_or("", |it| text(&it.namespace));
    for (field, (group, kind, name)) in [("dataSource", source), ("dataSourceRef", reference)]
        .into_iter()
        .filter_map(|(field, target)| Some((field, target?)))
    {
        check_data_source(text(group), kind, name, &at.field(field));
    }
    at.field("dataSourceRef.namespace").optional(namespace, dns_label);
    if source.is_some() && reference.is_some() && (source != reference || !namespace.is_empty()) {
        at.invalid("dataSource", "must match dataSourceRef, which must then name no namespace");
    }
}

fn check_data_source(group: &str, kind: &str, name: &str, at: &Checker) {
    at.field("name").present(name);
    at.field("kind").present(kind);
    if group.is_empty() && kind != "PersistentVolumeClaim" {
        at.invalid(kind, "must be PersistentVolumeClaim when there is no apiGroup");
    }
}

pub(crate) fn warn_of_claim_spec(spec: &PersistentVolumeClaimSpec, at: &Checker) {
    warn_of_fractional_bytes(&spec.resources.requests, &at.field("resources.requests"));
    warn_of_fractional_bytes(&spec.resources.limits, &at.field("resources.limits"));
}

fn text(optional: &Option<String>) -> &str {
    optional.as_deref().unwrap_or_default()
}
