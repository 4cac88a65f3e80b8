//! Volumes whose files the node writes from API objects.

use std::collections::BTreeSet;

use coracle_api::core::{DownwardAPIVolumeFile, KeyToPath, ProjectedVolumeSource, VolumeProjection};

use super::env::{FILE_FIELDS, check_divisor, check_field_ref, check_resource_name};
use super::volumes::check_named;
use crate::check::{Checker, Omitted, must};
use crate::rules::numbers::between;
use crate::rules::paths::unreserved;

pub(super) fn check_mode(mode: Option<i32>, at: &Checker) {
    at.check(mode, |mode| must((0..=0o777).contains(&mode), "must be a file mode between 0 and 0777 (511 in JSON)"));
}

pub(super) fn check_key_files(files: &[KeyToPath], source: &Checker) {
    source.field("items").each(files, |file, at| {
        at.field("key").present(&file.key);
        at.field("path").required(&file.path, unreserved);
        check_mode(file.mode, &at.field("mode"));
    });
}

/// Upstream names the fields of each file as if they were the source's.
pub(super) fn check_downward_files(files: &[DownwardAPIVolumeFile], at: &Checker) {
    for file in files {
        at.field("path").required(&file.path, unreserved);
        check_mode(file.mode, &at.field("mode"));
        at.field("fieldRef").nested(&file.field_ref, |it, at| check_field_ref(it, FILE_FIELDS, at));
        match (&file.field_ref, &file.resource_field_ref) {
            (Some(_), Some(_)) => at.invalid(Omitted, "may not have both fieldRef and resourceFieldRef"),
            (None, None) => at.missing("must have fieldRef or resourceFieldRef"),
            (Some(_), None) => {}
            (None, Some(reference)) => {
                let at = at.field("resourceFieldRef");
                if at.field("containerName").present(&reference.container_name) {
                    check_resource_name(reference, &at);
                }
                check_divisor(reference, &at);
            }
        }
    }
}

pub(super) fn check_projected(projected: &ProjectedVolumeSource, volume: &Checker) {
    check_mode(projected.default_mode, &volume.field("defaultMode"));
    volume.field("sources").each(&projected.sources, |source, at| {
        let VolumeProjection { secret, config_map, downward_api, service_account_token: token, .. } = source;
        at.field("secret").nested(secret, |it, at| {
            check_named(&it.local_object_reference, at);
            check_key_files(&it.items, at);
        });
        at.field("configMap").nested(config_map, |it, at| {
            check_named(&it.local_object_reference, at);
            check_key_files(&it.items, at);
        });
        at.field("downwardAPI").nested(downward_api, |it, at| check_downward_files(&it.items, at));
        at.field("serviceAccountToken").nested(token, |it, at| {
            at.field("expirationSeconds").check(it.expiration_seconds, between(600, 1 << 32));
            volume.field("path").required(&it.path, unreserved);
        });
        let given = [secret.is_some(), config_map.is_some(), downward_api.is_some(), token.is_some()];
        at.forbid_if(given.into_iter().filter(|given| *given).count() > 1, "may not specify more than 1 volume type");
    });
    let mut paths = BTreeSet::new();
    for path in projected.sources.iter().flat_map(item_paths) {
        volume.optional(path, |path| must(paths.insert(path), "conflicting duplicate paths"));
    }
}

pub(super) fn item_paths(source: &VolumeProjection) -> impl Iterator<Item = &str> {
    let keys = source.secret.iter().flat_map(|it| &it.items).chain(source.config_map.iter().flat_map(|it| &it.items));
    let downward = source.downward_api.iter().flat_map(|it| &it.items);
    keys.map(|file| file.path.as_str()).chain(downward.map(|file| file.path.as_str()))
}
