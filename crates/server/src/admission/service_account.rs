//! Every pod runs as a service account that exists, and gets its token and its pull secrets.

use coracle_api::{
    AnyKind, ApiError, Kind, Object,
    core::{
        ConfigMapProjection, DownwardAPIProjection, DownwardAPIVolumeFile, KeyToPath, LocalObjectReference, Namespace,
        ObjectFieldSelector, Pod, PodSpec, ProjectedVolumeSource, ServiceAccount, ServiceAccountTokenProjection,
        Volume, VolumeMount, VolumeProjection, VolumeSource,
    },
    table::Resource,
};

use super::{Change, Plugin, secret_references};
use crate::{
    access::node::references::MIRROR,
    pipeline::{Call, generate_name},
    tokens::MOUNTED_SECONDS,
};

const DEFAULT: &str = "default";
const ENFORCE_MOUNTABLE_SECRETS: &str = "kubernetes.io/enforce-mountable-secrets";
const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct ServiceAccounts;

impl Plugin for ServiceAccounts {
    /// A pod may follow its namespace closely, as it does when both are in one manifest.
    fn awaits(&self, call: &Call, object: &dyn AnyKind) -> Option<(&'static Resource, &'static str)> {
        let (pod, catalog) = (object.downcast_ref::<Pod>()?, &call.pipeline.catalog);
        let is_due = matches!(&*pod.spec.service_account_name, "" | DEFAULT)
            && !is_mirror(pod)
            && catalog.stored::<ServiceAccount>(call.namespace, DEFAULT).is_none()
            && catalog.stored::<Namespace>("", call.namespace)?.meta().deletion_timestamp().is_none();
        is_due.then_some((ServiceAccount::RESOURCE, DEFAULT))
    }

    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_mut::<Pod>().filter(|_| change.is_create()) else { return Ok(()) };
        if is_mirror(pod) {
            return check_mirror(&pod.spec).map_err(|cause| call.forbid(pod, cause));
        }
        if pod.spec.service_account_name.is_empty() {
            pod.spec.service_account_name = DEFAULT.into();
        }
        let (account, spec) = (account_of(call, pod)?.decode::<ServiceAccount>()?, &mut pod.spec);
        if spec.automount_service_account_token.or(account.automount_service_account_token) != Some(false) {
            mount_token(spec);
        }
        if spec.image_pull_secrets.is_empty() {
            spec.image_pull_secrets = account.image_pull_secrets;
        }
        Ok(())
    }

    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_ref::<Pod>() else { return Ok(()) };
        let check = match change {
            Change::Create if !is_mirror(pod) => secret_references::check_listed,
            Change::Update(_) if call.endpoint.subresource_name() == "ephemeralcontainers" => {
                secret_references::check_ephemeral_listed
            }
            _ => return Ok(()),
        };
        let account = account_of(call, pod)?;
        match account.meta().annotation(ENFORCE_MOUNTABLE_SECRETS) {
            Some("1" | "t" | "T" | "true" | "True" | "TRUE") => {
                check(&pod.spec, &account.decode()?).map_err(|cause| call.forbid(pod, cause))
            }
            _ => Ok(()),
        }
    }
}

fn account_of(call: &Call, pod: &Pod) -> Result<Object, ApiError> {
    let (namespace, name) = (call.namespace, &pod.spec.service_account_name);
    call.pipeline.catalog.stored::<ServiceAccount>(namespace, name).ok_or_else(|| {
        let cause = format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found");
        call.forbid(pod, cause)
    })
}

fn is_mirror(pod: &Pod) -> bool {
    pod.metadata.annotations.contains_key(MIRROR)
}

/// A node writes mirror pods, and must not gain access to anything by them.
fn check_mirror(spec: &PodSpec) -> Result<(), &'static str> {
    let projected = spec.volumes.iter().filter_map(|volume| volume.volume_source.projected.as_ref());
    if !spec.service_account_name.is_empty() {
        Err("a mirror pod may not reference service accounts")
    } else if secret_references::all(spec).next().is_some() {
        Err("a mirror pod may not reference secrets")
    } else if projected.flat_map(|volume| &volume.sources).any(|source| source.service_account_token.is_some()) {
        Err("a mirror pod may not use ServiceAccountToken volume projections")
    } else {
        Ok(())
    }
}

/// A pod that is a copy of another has the volume already, and a container may mount something of its own there.
fn mount_token(spec: &mut PodSpec) {
    let existing = spec.volumes.iter().map(|volume| &volume.name).find(|name| name.starts_with(VOLUME_PREFIX));
    let (has_volume, name) = (existing.is_some(), existing.cloned().unwrap_or_else(|| generate_name(VOLUME_PREFIX)));
    let mut is_used = false;
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        if !container.volume_mounts.iter().any(|mount| mount.mount_path == MOUNT_PATH) {
            let (name, mount_path) = (name.clone(), MOUNT_PATH.into());
            container.volume_mounts.push(VolumeMount { name, mount_path, read_only: true, ..VolumeMount::default() });
            is_used = true;
        }
    }
    if is_used && !has_volume {
        let volume_source = VolumeSource { projected: Some(credentials().into()), ..VolumeSource::default() };
        spec.volumes.push(Volume { name, volume_source });
    }
}

fn credentials() -> ProjectedVolumeSource {
    let token = ServiceAccountTokenProjection {
        path: "token".into(),
        expiration_seconds: Some(MOUNTED_SECONDS),
        audience: String::new(),
    };
    let authority = ConfigMapProjection {
        local_object_reference: LocalObjectReference { name: "kube-root-ca.crt".into() },
        items: vec![KeyToPath { key: "ca.crt".into(), path: "ca.crt".into(), mode: None }],
        optional: None,
    };
    let field = ObjectFieldSelector { api_version: "v1".into(), field_path: "metadata.namespace".into() };
    let file = DownwardAPIVolumeFile { path: "namespace".into(), field_ref: Some(field.into()), ..Default::default() };
    let sources = vec![
        VolumeProjection { service_account_token: Some(token.into()), ..Default::default() },
        VolumeProjection { config_map: Some(authority.into()), ..Default::default() },
        VolumeProjection {
            downward_api: Some(DownwardAPIProjection { items: vec![file] }.into()),
            ..Default::default()
        },
    ];
    ProjectedVolumeSource { sources, default_mode: Some(0o644) }
}
