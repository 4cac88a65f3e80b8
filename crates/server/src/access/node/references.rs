//! The objects that a node must read to run a pod or to mount a volume.

use std::borrow::Cow;

use coracle_api::core::{EnvFromSource, EnvVar, PersistentVolume, Pod, PodSpec};

use crate::admission::secret_references;

pub const MIRROR: &str = "kubernetes.io/config.mirror";

/// The names by which a pod refers to one kind of object in its namespace.
pub type References = for<'a> fn(&'a Pod) -> Vec<Cow<'a, str>>;

pub fn secrets(pod: &Pod) -> Vec<Cow<'_, str>> {
    secret_references::all(&pod.spec).map(Cow::from).collect()
}

pub fn config_maps(pod: &Pod) -> Vec<Cow<'_, str>> {
    let mut maps = Vec::new();
    for volume in pod.spec.volumes.iter().map(|volume| &volume.volume_source) {
        let projected = volume.projected.iter().flat_map(|projected| &projected.sources);
        maps.extend(projected.filter_map(|source| Some(&source.config_map.as_ref()?.local_object_reference)));
        maps.extend(volume.config_map.as_ref().map(|map| &map.local_object_reference));
    }
    for (variables, sources) in environments(&pod.spec) {
        let keys = variables.iter().filter_map(|it| it.value_from.as_ref()?.config_map_key_ref.as_ref());
        maps.extend(keys.map(|key| &key.local_object_reference));
        maps.extend(sources.iter().filter_map(|it| Some(&it.config_map_ref.as_ref()?.local_object_reference)));
    }
    maps.into_iter().map(|map| Cow::from(&map.name)).collect()
}

fn environments(spec: &PodSpec) -> impl Iterator<Item = (&[EnvVar], &[EnvFromSource])> {
    let ephemeral = spec.ephemeral_containers.iter().map(|container| &container.ephemeral_container_common);
    let ordinary = spec.init_containers.iter().chain(&spec.containers).map(|it| (&it.env[..], &it.env_from[..]));
    ordinary.chain(ephemeral.map(|it| (&it.env[..], &it.env_from[..])))
}

pub fn volume_claims(pod: &Pod) -> Vec<Cow<'_, str>> {
    let claims = pod.spec.volumes.iter().filter_map(|volume| match &volume.volume_source.persistent_volume_claim {
        Some(claim) => Some(Cow::from(&claim.claim_name)),
        None => {
            volume.volume_source.ephemeral.as_ref().map(|_| format!("{}-{}", pod.metadata.name, volume.name).into())
        }
    });
    claims.collect()
}

pub fn resource_claims(pod: &Pod) -> Vec<Cow<'_, str>> {
    let made_for = |name: &String| pod.status.resource_claim_statuses.iter().find(|status| status.name == *name);
    let named = pod.spec.resource_claims.iter().filter_map(|claim| {
        claim.resource_claim_name.as_ref().or_else(|| made_for(&claim.name)?.resource_claim_name.as_ref())
    });
    let extended = pod.status.extended_resource_claim_status.iter().map(|status| &status.resource_claim_name);
    named.chain(extended).map(Cow::from).collect()
}

pub fn service_account(pod: &Pod) -> Vec<Cow<'_, str>> {
    Vec::from_iter(Some(Cow::from(&pod.spec.service_account_name)).filter(|name| !name.is_empty()))
}

/// The namespace and name of each Secret that mounting takes. Those of a CSI driver's controller are not among them.
pub fn volume_secrets<'a>(volume: &'a PersistentVolume, claim_namespace: &'a str) -> Vec<(&'a str, &'a str)> {
    let source = &volume.spec.persistent_volume_source;
    let mut found: Vec<(&str, &str)> = Vec::new();
    macro_rules! secret_refs {
        ($($driver:ident . $field:ident),*) => {$(
            let reference = source.$driver.as_ref().and_then(|driver| driver.$field.as_ref());
            found.extend(reference.map(|it| (&*it.namespace, &*it.name)));
        )*};
    }
    secret_refs!(csi.node_publish_secret_ref, csi.node_stage_secret_ref, csi.node_expand_secret_ref);
    secret_refs!(cephfs.secret_ref, cinder.secret_ref, flex_volume.secret_ref, iscsi.secret_ref);
    secret_refs!(rbd.secret_ref, scale_io.secret_ref, storageos.secret_ref);
    let share = source.azure_file.as_ref();
    found.extend(share.map(|it| (it.secret_namespace.as_deref().unwrap_or_default(), &*it.secret_name)));
    found
        .into_iter()
        .map(|(namespace, name)| (if namespace.is_empty() { claim_namespace } else { namespace }, name))
        .collect()
}
