//! Seccomp and AppArmor profiles, which are set by fields and, in older manifests, by annotations.

use std::collections::BTreeSet;

use coracle_api::core::{AppArmorProfile, Container, PodSpec, SeccompProfile};

use super::windows::is_windows;
use super::{change_containers, container_names, each_container};
use crate::check::{Checker, Findings, Verdict, must};
use crate::rules::labels::Labels;
use crate::rules::paths::descending;

pub(in crate::core) const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
const SECCOMP_POD: &str = "seccomp.security.alpha.kubernetes.io/pod";
const TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];
const ONLY_LOCAL: &str = "can only be set when the type is Localhost";

/// A type and, for `Localhost`, a name.
type Profile<'a> = (&'a str, Option<&'a str>);

fn app_armor_annotation(value: &str) -> Option<Profile<'_>> {
    match value {
        "unconfined" => Some(("Unconfined", None)),
        "runtime/default" => Some(("RuntimeDefault", None)),
        _ => Some(("Localhost", Some(value.strip_prefix("localhost/")?))),
    }
}

fn seccomp_annotation(value: &str) -> Option<Profile<'_>> {
    app_armor_annotation(if value == "docker/default" { "runtime/default" } else { value })
}

fn seccomp_field(field: &Option<Box<SeccompProfile>>) -> Option<Profile<'_>> {
    field.as_ref().map(|it| (it.r#type.as_str(), it.localhost_profile.as_deref()))
}

fn app_armor_field(field: &Option<Box<AppArmorProfile>>) -> Option<Profile<'_>> {
    field.as_ref().map(|it| (it.r#type.as_str(), it.localhost_profile.as_deref()))
}

/// The fields of a pod or a container for seccomp and for AppArmor.
macro_rules! fields_of {
    ($holder:expr) => {
        match &$holder.security_context {
            Some(context) => (seccomp_field(&context.seccomp_profile), app_armor_field(&context.app_armor_profile)),
            None => (None, None),
        }
    };
}

fn annotation<'a>(annotations: &'a Labels, prefix: &str, container: &Container) -> Option<&'a str> {
    annotations.get(&format!("{prefix}{}", container.name)).map(String::as_str)
}

fn has_profile_annotations(annotations: &Labels) -> bool {
    annotations
        .keys()
        .any(|key| key == SECCOMP_POD || key.starts_with(SECCOMP_PREFIX) || key.starts_with(APP_ARMOR_PREFIX))
}

pub(super) fn check_seccomp(profile: &SeccompProfile, at: &Checker) {
    at.field("type").required_one_of(&profile.r#type, TYPES);
    if profile.r#type == "Localhost" {
        at.field("localhostProfile").required(&profile.localhost_profile, descending);
    } else {
        at.field("localhostProfile").check(&profile.localhost_profile, |_| must(false, ONLY_LOCAL));
    }
}

pub(super) fn check_app_armor(profile: &AppArmorProfile, at: &Checker) {
    let (at_name, name) = (at.field("localhostProfile"), profile.localhost_profile.as_deref());
    if profile.r#type == "Localhost" {
        let name = name.unwrap_or_default();
        at_name.required(name, |name| must(name.trim() == name, "must not be padded with whitespace"));
        at_name.max_bytes(name.len(), 4095);
    } else if at.field("type").required_one_of(&profile.r#type, TYPES) {
        at_name.check(name, |_| must(false, ONLY_LOCAL));
    }
}

fn known_profile(profile: Option<Profile>) -> Verdict {
    must(profile.is_some(), "must be runtime/default, unconfined or localhost/NAME")
}

pub(super) fn check_profile_annotations(annotations: &Labels, spec: &PodSpec, at: &Checker) {
    if !has_profile_annotations(annotations) {
        return;
    }
    let containers: BTreeSet<_> = container_names(spec).collect();
    for (key, value) in annotations {
        if key == SECCOMP_POD || key.starts_with(SECCOMP_PREFIX) {
            at.field(key).check(value, |value| known_profile(seccomp_annotation(value)));
            at.field(key).check(value.strip_prefix("localhost/"), descending);
        } else if let Some(container) = key.strip_prefix(APP_ARMOR_PREFIX) {
            at.key(key).check(container, |name| must(containers.contains(name), "container not found"));
            at.key(key).optional(value, |value| known_profile(app_armor_annotation(value)));
        }
    }
}

pub(in crate::core) fn check_annotations_match_fields(annotations: &Labels, spec: &PodSpec, at: &Checker) {
    if !has_profile_annotations(annotations) {
        return;
    }
    let (pod_seccomp, pod_app_armor) = fields_of!(spec);
    let at_seccomp = "securityContext.seccompProfile";
    check_match(
        pod_seccomp,
        annotations.get(SECCOMP_POD).map(|value| seccomp_annotation(value)),
        &at.field(at_seccomp),
    );
    each_container(spec, at, |container, at| {
        let (seccomp, app_armor) = fields_of!(container);
        check_match(
            seccomp,
            annotation(annotations, SECCOMP_PREFIX, container).map(seccomp_annotation),
            &at.field(at_seccomp),
        );
        if !is_windows(spec) {
            let annotated = annotation(annotations, APP_ARMOR_PREFIX, container).map(app_armor_annotation);
            check_match(app_armor.or(pod_app_armor), annotated, &at.field("securityContext.appArmorProfile"));
        }
    });
}

/// `annotated` is `Some(None)` for an annotation that names no profile.
fn check_match(field: Option<Profile>, annotated: Option<Option<Profile>>, at: &Checker) {
    let (Some((r#type, name)), Some(annotated)) = (field.filter(|field| TYPES.contains(&field.0)), annotated) else {
        return;
    };
    let why = "must match the annotation for the same profile";
    match annotated.filter(|annotated| annotated.0 == r#type) {
        None => at.field("type").forbidden(why),
        Some((_, annotated)) => at.field("localhostProfile").forbid_if(annotated.is_some() && annotated != name, why),
    }
}

/// Gives a container the field that its AppArmor annotation stands for, since nodes read only the field.
pub(in crate::core) fn adopt_app_armor_annotations(annotations: &Labels, spec: &mut PodSpec) {
    if is_windows(spec) || !has_profile_annotations(annotations) {
        return;
    }
    let inherited = spec.security_context.as_ref().and_then(|context| context.app_armor_profile.clone());
    let mut names = BTreeSet::new();
    change_containers(spec, |container| {
        // A repeated name is refused later, and must not copy its annotation again.
        if !names.insert(container.name.clone()) {
            return;
        }
        let Some((r#type, name)) = annotation(annotations, APP_ARMOR_PREFIX, container).and_then(app_armor_annotation)
        else {
            return;
        };
        let profile = AppArmorProfile { r#type: r#type.into(), localhost_profile: name.map(Into::into) };
        if inherited.as_deref() != Some(&profile) && Findings::of(|at| check_app_armor(&profile, at)).causes.is_empty()
        {
            container.security_context.get_or_insert_default().app_armor_profile.get_or_insert(profile.into());
        }
    });
}

/// Warns of each annotation that no field backs. `at` stands at the annotations.
pub(super) fn warn_of_profile_annotations(annotations: &Labels, spec: &PodSpec, at: &Checker) {
    if !has_profile_annotations(annotations) {
        return;
    }
    let no_effect = r#"non-functional in v1.27+; use the "seccompProfile" field instead"#;
    let (pod_seccomp, pod_app_armor) = fields_of!(spec);
    if pod_seccomp.is_none() && annotations.contains_key(SECCOMP_POD) {
        at.key(SECCOMP_POD).warn(no_effect);
    }
    each_container(spec, at, |container, _| {
        let (seccomp, app_armor) = fields_of!(container);
        if seccomp.is_none() && annotation(annotations, SECCOMP_PREFIX, container).is_some() {
            at.key(&format!("{SECCOMP_PREFIX}{}", container.name)).warn(no_effect);
        }
        let annotated = annotation(annotations, APP_ARMOR_PREFIX, container).map(app_armor_annotation);
        if app_armor.is_none() && annotated.is_some_and(|profile| profile.is_none() || profile != pod_app_armor) {
            let key = format!("{APP_ARMOR_PREFIX}{}", container.name);
            at.key(&key).warn(r#"deprecated since v1.30; use the "appArmorProfile" field instead"#);
        }
    });
}
