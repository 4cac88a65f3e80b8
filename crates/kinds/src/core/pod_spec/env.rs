//! Environment variables, and the fields of a pod that it can read about itself.

use coracle_api::core::{Container, EnvVarSource, LocalObjectReference, ObjectFieldSelector, ResourceFieldSelector};

use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::metadata::NameRule;
use crate::rules::names::{annotation_key, config_key, dns_subdomain, qualified_name};

const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
pub(super) const FILE_FIELDS: &[&str] =
    &["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
/// Known, but offered neither in variables nor in files.
const WITHHELD_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];
const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const BYTE_DIVISORS: &[&str] = &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub(super) fn check_environment(container: &Container, at: &Checker) {
    at.field("env").each(&container.env, |variable, at| {
        at.field("name").required(&variable.name, variable_name);
        at.field("valueFrom").nested(&variable.value_from, |source, at| check_source(source, &variable.value, at));
    });
    let list = at.field("envFrom");
    list.each(&container.env_from, |source, at| {
        at.field("prefix").optional(&source.prefix, variable_name);
        let check_name = |reference: &LocalObjectReference, at: &Checker| {
            at.field("name").required(&reference.name, |name| NameRule::Subdomain.prefix(name));
        };
        at.field("configMapRef").nested(&source.config_map_ref, |it, at| check_name(&it.local_object_reference, at));
        at.field("secretRef").nested(&source.secret_ref, |it, at| check_name(&it.local_object_reference, at));
        if source.config_map_ref.is_some() == source.secret_ref.is_some() {
            list.invalid(Omitted, "each item must have exactly one of `configMapRef` and `secretRef`");
        }
    });
}

fn variable_name(name: &str) -> Verdict {
    must(name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'='), "must be printable ASCII without '='")
}

fn check_source(source: &EnvVarSource, value: &str, at: &Checker) {
    let EnvVarSource { field_ref, resource_field_ref, config_map_key_ref, secret_key_ref, .. } = source;
    let check_key = |object: &LocalObjectReference, key: &str, at: &Checker| {
        at.field("name").check(&object.name, dns_subdomain);
        at.field("key").required(key, config_key);
    };
    at.field("fieldRef").nested(field_ref, |it, at| check_field_ref(it, VARIABLE_FIELDS, at));
    at.field("resourceFieldRef").nested(resource_field_ref, |it, at| {
        check_resource_name(it, at);
        check_divisor(it, at);
    });
    at.field("configMapKeyRef").nested(config_map_key_ref, |it, at| check_key(&it.local_object_reference, &it.key, at));
    at.field("secretKeyRef").nested(secret_key_ref, |it, at| check_key(&it.local_object_reference, &it.key, at));

    let given =
        [field_ref.is_some(), resource_field_ref.is_some(), config_map_key_ref.is_some(), secret_key_ref.is_some()];
    if given.into_iter().filter(|given| *given).count() != 1 {
        at.invalid(
            Omitted,
            "must have exactly one of `fieldRef`, `resourceFieldRef`, `configMapKeyRef` and `secretKeyRef`",
        );
    } else if !value.is_empty() {
        at.invalid(Omitted, "may not be specified when `value` is not empty");
    }
}

pub(super) fn check_field_ref(reference: &ObjectFieldSelector, offered: &[&str], at: &Checker) {
    let at_path = at.field("fieldPath");
    if !at_path.present(&reference.field_path) {
        return;
    }
    let path = if reference.field_path == "spec.host" { "spec.nodeName" } else { &reference.field_path };
    let is_known = || [VARIABLE_FIELDS, FILE_FIELDS, WITHHELD_FIELDS].iter().any(|fields| fields.contains(&path));
    match path.strip_suffix("']").and_then(|open| open.split_once("['")) {
        _ if reference.api_version != "v1" => at_path.invalid(path, "only fields of apiVersion v1 can be read"),
        Some(("metadata.annotations", key)) => _ = at.check(key, annotation_key),
        Some(("metadata.labels", key)) => _ = at.check(key, qualified_name),
        None if is_known() => _ = at_path.one_of(path, offered),
        _ => at_path.invalid(path, format_args!("field label not supported; the choices are {}", offered.join(", "))),
    }
}

fn is_huge_pages(resource: &str) -> bool {
    resource.starts_with("limits.hugepages-") || resource.starts_with("requests.hugepages-")
}

pub(super) fn check_resource_name(reference: &ResourceFieldSelector, at: &Checker) {
    if !is_huge_pages(&reference.resource) {
        at.field("resource").required_one_of(&reference.resource, RESOURCES);
    }
}

pub(super) fn check_divisor(reference: &ResourceFieldSelector, at: &Checker) {
    let divisors = match reference.resource.as_str() {
        _ if reference.divisor.is_zero() => return,
        "limits.cpu" | "requests.cpu" => &["1m", "1"],
        resource if RESOURCES.contains(&resource) || is_huge_pages(resource) => BYTE_DIVISORS,
        _ => return,
    };
    if !divisors.contains(&reference.divisor.to_string().as_str()) {
        at.field("divisor").invalid(reference.divisor, format_args!("must be one of {}", divisors.join(", ")));
    }
}
