//! The defaults of a pod's spec, and the fields that 1.34 drops from it.

use std::collections::BTreeSet;

use coracle_api::core::{
    Container, DownwardAPIVolumeFile, HTTPGetAction, ObjectFieldSelector, PodSpec, PodTemplateSpec, Probe,
    ResourceRequirements, VolumeSource,
};
use coracle_api::meta::ObjectMeta;

use super::{change_containers, is_sidecar};
use crate::core::claim_spec::default_claim_spec;
use crate::core::volume_drivers::default_azure_disk;
use crate::rules::names::{is_alphanumeric_or, is_lower_word};
use crate::rules::resources::round_to_millis;

const FILE_MODE: i32 = 0o644;
const RETIRED_ANNOTATIONS: [&str; 4] = [
    "pod.alpha.kubernetes.io/init-containers",
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
];

/// Gives an empty field its default.
pub(crate) fn fill(field: &mut String, default: &str) {
    if field.is_empty() {
        field.push_str(default);
    }
}

pub(crate) fn default_template(template: &mut PodTemplateSpec) {
    default_spec(&mut template.metadata, &mut template.spec);
}

pub(in crate::core) fn default_spec(meta: &mut ObjectMeta, spec: &mut PodSpec) {
    meta.annotations.retain(|key, _| !RETIRED_ANNOTATIONS.contains(&key.as_str()));
    fill(&mut spec.dns_policy, "ClusterFirst");
    fill(&mut spec.restart_policy, "Always");
    fill(&mut spec.scheduler_name, "default-scheduler");
    // `serviceAccount` is an older name for the same field.
    fill(&mut spec.service_account_name, &spec.service_account);
    spec.service_account.clone_from(&spec.service_account_name);
    spec.security_context.get_or_insert_default();
    spec.termination_grace_period_seconds.get_or_insert(30);
    round_to_millis(&mut spec.overhead);
    spec.resources.as_deref_mut().map(default_requirements);
    spec.volumes.iter_mut().for_each(|volume| default_volume(&mut volume.volume_source));
    change_containers(spec, default_container);
}

pub(in crate::core) fn default_requirements(resources: &mut ResourceRequirements) {
    round_to_millis(&mut resources.limits);
    round_to_millis(&mut resources.requests);
}

fn default_container(container: &mut Container) {
    if container.image_pull_policy.is_empty() {
        container.image_pull_policy = if means_latest(&container.image) { "Always" } else { "IfNotPresent" }.into();
    }
    fill(&mut container.termination_message_path, "/dev/termination-log");
    fill(&mut container.termination_message_policy, "File");
    container.ports.iter_mut().for_each(|port| fill(&mut port.protocol, "TCP"));
    for source in container.env.iter_mut().flat_map(|variable| &mut variable.value_from) {
        default_field_ref(&mut source.field_ref);
    }
    default_requirements(&mut container.resources);
    for probe in [&mut container.liveness_probe, &mut container.readiness_probe, &mut container.startup_probe] {
        probe.as_deref_mut().map(default_probe);
    }
    let hooks = container.lifecycle.iter_mut().flat_map(|hooks| [&mut hooks.post_start, &mut hooks.pre_stop]);
    hooks.flatten().for_each(|hook| default_http_get(&mut hook.http_get));
}

/// Whether `image` is a well-formed reference whose tag is `latest`, said or implied.
fn means_latest(image: &str) -> bool {
    let (tagged, digest) = image.split_once('@').map_or((image, None), |(tagged, digest)| (tagged, Some(digest)));
    let name = match tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, "latest")) => name,
        None if digest.is_none() => tagged,
        _ => return false,
    };
    let is_hex =
        |text: &str, length| text.len() == length && text.bytes().all(|byte| b"0123456789abcdef".contains(&byte));
    let is_digest = |digest: &str| {
        let forms = [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)];
        forms.iter().any(|(method, length)| digest.strip_prefix(method).is_some_and(|sum| is_hex(sum, *length)))
    };
    let is_host = |host: &str| host.contains(['.', ':']) || host.contains(|letter: char| letter.is_ascii_uppercase());
    let path = match name.split_once('/') {
        Some((host, path)) if is_host(host) && is_alphanumeric_or(host, b".-:[]") => path,
        _ => name,
    };
    path.len() <= 255 && path.split('/').all(is_repository_word) && !is_hex(image, 64) && digest.is_none_or(is_digest)
}

fn is_repository_word(word: &str) -> bool {
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    is_lower_word(word, &['.', '_', '-']) && word.split(|letter: char| letter.is_ascii_alphanumeric()).all(is_separator)
}

fn default_probe(probe: &mut Probe) {
    let Probe { timeout_seconds, period_seconds, success_threshold, failure_threshold, .. } = probe;
    for (field, default) in [(timeout_seconds, 1), (period_seconds, 10), (success_threshold, 1), (failure_threshold, 3)]
    {
        if *field == 0 {
            *field = default;
        }
    }
    default_http_get(&mut probe.probe_handler.http_get);
    if let Some(grpc) = &mut probe.probe_handler.grpc {
        grpc.service.get_or_insert_default();
    }
}

fn default_http_get(action: &mut Option<Box<HTTPGetAction>>) {
    if let Some(action) = action {
        fill(&mut action.path, "/");
        fill(&mut action.scheme, "HTTP");
    }
}

fn default_field_ref(reference: &mut Option<Box<ObjectFieldSelector>>) {
    if let Some(reference) = reference {
        fill(&mut reference.api_version, "v1");
    }
}

fn default_downward_files(files: &mut [DownwardAPIVolumeFile]) {
    files.iter_mut().for_each(|file| default_field_ref(&mut file.field_ref));
}

fn default_volume(source: &mut VolumeSource) {
    if *source == VolumeSource::default() {
        source.empty_dir = Some(Box::default());
    }
    if let Some(host_path) = &mut source.host_path {
        host_path.r#type.get_or_insert_default();
    }
    if let Some(secret) = &mut source.secret {
        secret.default_mode.get_or_insert(FILE_MODE);
    }
    if let Some(config_map) = &mut source.config_map {
        config_map.default_mode.get_or_insert(FILE_MODE);
    }
    if let Some(downward) = &mut source.downward_api {
        downward.default_mode.get_or_insert(FILE_MODE);
        default_downward_files(&mut downward.items);
    }
    if let Some(projected) = &mut source.projected {
        projected.default_mode.get_or_insert(FILE_MODE);
        for projection in &mut projected.sources {
            projection.downward_api.iter_mut().for_each(|downward| default_downward_files(&mut downward.items));
            if let Some(token) = &mut projection.service_account_token {
                token.expiration_seconds.get_or_insert(3600);
            }
        }
    }
    if let Some(template) = source.ephemeral.as_mut().and_then(|volume| volume.volume_claim_template.as_mut()) {
        default_claim_spec(&mut template.spec);
    }
    default_driver(source);
}

fn default_driver(source: &mut VolumeSource) {
    if let Some(iscsi) = &mut source.iscsi {
        fill(&mut iscsi.iscsi_interface, "default");
    }
    if let Some(rbd) = &mut source.rbd {
        fill(&mut rbd.pool, "rbd");
        fill(&mut rbd.user, "admin");
        fill(&mut rbd.keyring, "/etc/ceph/keyring");
    }
    if let Some(scale_io) = &mut source.scale_io {
        fill(&mut scale_io.storage_mode, "ThinProvisioned");
        fill(&mut scale_io.fs_type, "xfs");
    }
    source.azure_disk.as_deref_mut().map(default_azure_disk);
}

/// Drops image volumes, certificate projections, `hostnameOverride`, `fileKeyRef`, stop signals and the restart rules
/// of containers.
pub(crate) fn drop_disabled(spec: &mut PodSpec) {
    spec.hostname_override = None;
    let images = spec.volumes.extract_if(.., |volume| volume.volume_source.image.is_some());
    let images: BTreeSet<_> = images.map(|volume| volume.name).collect();
    for projected in spec.volumes.iter_mut().flat_map(|volume| &mut volume.volume_source.projected) {
        for projection in &mut projected.sources {
            (projection.cluster_trust_bundle, projection.pod_certificate) = (None, None);
        }
    }
    spec.init_containers.iter_mut().filter(|init| !is_sidecar(init)).for_each(|init| init.restart_policy = None);
    spec.containers.iter_mut().for_each(|container| container.restart_policy = None);
    spec.ephemeral_containers.iter_mut().for_each(|each| each.ephemeral_container_common.restart_policy = None);
    change_containers(spec, |container| {
        container.restart_policy_rules.clear();
        container.volume_mounts.retain(|mount| !images.contains(&mount.name));
        container
            .env
            .iter_mut()
            .flat_map(|variable| &mut variable.value_from)
            .for_each(|from| from.file_key_ref = None);
        container.lifecycle.take_if(|hooks| hooks.stop_signal.take().is_some() && **hooks == Default::default());
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_well_formed_reference_to_latest_is_pulled_always() {
        let digest = format!("@sha256:{}", "a".repeat(64));
        for image in ["a", "a:latest", "localhost:5000/a/b__c", "Host/a--b", &format!("a:latest{digest}")] {
            assert!(super::means_latest(image), "{image}");
        }
        for image in ["", "a:1", "A", "a b", "a..b", "a/", "a:latest@x", &format!("a{digest}"), &digest[8..]] {
            assert!(!super::means_latest(image), "{image}");
        }
    }
}
