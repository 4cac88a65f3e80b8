//! The Secrets that a pod names, which its service account may restrict and its node may read.

use std::collections::BTreeSet;

use coracle_api::core::{EnvFromSource, EnvVar, PodSpec, ServiceAccount, VolumeSource};

pub fn all(spec: &PodSpec) -> impl Iterator<Item = &String> {
    let mounted = spec.volumes.iter().flat_map(|volume| of_volume(&volume.volume_source));
    let for_pulling = spec.image_pull_secrets.iter().map(|secret| &secret.name);
    for_pulling.chain(mounted).chain(of_containers(spec)).chain(of_ephemeral_containers(spec))
}

/// Refuses a Secret that the account does not list.
pub fn check_listed(spec: &PodSpec, account: &ServiceAccount) -> Result<(), String> {
    let mounted = spec.volumes.iter().filter_map(|volume| Some(&volume.volume_source.secret.as_ref()?.secret_name));
    check_among_secrets(mounted.chain(of_containers(spec)), account)?;
    let listed = BTreeSet::from_iter(account.image_pull_secrets.iter().map(|secret| &secret.name));
    let unlisted = spec.image_pull_secrets.iter().find(|secret| !listed.contains(&secret.name));
    unlisted.map_or(Ok(()), |secret| Err(refusal("imagePullSecret", &secret.name, account)))
}

pub fn check_ephemeral_listed(spec: &PodSpec, account: &ServiceAccount) -> Result<(), String> {
    check_among_secrets(of_ephemeral_containers(spec), account)
}

fn check_among_secrets<'a>(
    mut names: impl Iterator<Item = &'a String>,
    account: &ServiceAccount,
) -> Result<(), String> {
    let listed = BTreeSet::from_iter(account.secrets.iter().map(|secret| &secret.name));
    let unlisted = names.find(|name| !listed.contains(name));
    unlisted.map_or(Ok(()), |name| Err(refusal("secret", name, account)))
}

fn refusal(what: &str, name: &str, account: &ServiceAccount) -> String {
    let account = &account.metadata.name;
    format!("{what} {name:?} is not allowed because service account {account} does not reference that {what}")
}

fn of_containers(spec: &PodSpec) -> impl Iterator<Item = &String> {
    spec.init_containers.iter().chain(&spec.containers).flat_map(|it| of_environment(&it.env, &it.env_from))
}

fn of_ephemeral_containers(spec: &PodSpec) -> impl Iterator<Item = &String> {
    let containers = spec.ephemeral_containers.iter().map(|container| &container.ephemeral_container_common);
    containers.flat_map(|it| of_environment(&it.env, &it.env_from))
}

fn of_environment<'a>(variables: &'a [EnvVar], sources: &'a [EnvFromSource]) -> impl Iterator<Item = &'a String> {
    let keys = variables.iter().filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
    let wholes = sources.iter().filter_map(|source| source.secret_ref.as_ref());
    keys.map(|key| &key.local_object_reference.name).chain(wholes.map(|whole| &whole.local_object_reference.name))
}

fn of_volume(volume: &VolumeSource) -> impl Iterator<Item = &String> {
    macro_rules! secret_refs {
        ($($driver:ident),*) => { [$(volume.$driver.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name))),*] };
    }
    let projected = volume.projected.iter().flat_map(|projected| &projected.sources);
    let direct = [
        volume.secret.as_ref().map(|it| &it.secret_name),
        volume.azure_file.as_ref().map(|it| &it.secret_name),
        volume.csi.as_ref().and_then(|it| Some(&it.node_publish_secret_ref.as_ref()?.name)),
    ];
    let of_drivers = secret_refs!(cephfs, cinder, flex_volume, iscsi, rbd, scale_io, storageos);
    let projected = projected.filter_map(|source| Some(&source.secret.as_ref()?.local_object_reference.name));
    direct.into_iter().chain(of_drivers).flatten().chain(projected)
}
