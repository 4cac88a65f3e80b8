//! From one of a pod's volumes, through its claim, to what a driver is asked for.

use std::path::{Path, PathBuf};

use coracle_api::Quantity;
use coracle_api::core::{
    CSIVolumeSource, HostPathVolumeSource, NFSVolumeSource, PersistentVolume, PersistentVolumeClaim, Pod,
    SecretReference, Volume,
};
use coracle_client::Client;
use coracle_rules::storage::{self, STORAGE};

use super::paths;
use super::state::VolumeId;
use crate::own::{LOCAL, NFS, Nfs, SOURCE};
use crate::{Projection, Properties, Request};

const MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";

/// Whether the [`Manager`](super::Manager) is the one to mount `volume`, or to say why it cannot be.
pub fn is_persistent(volume: &Volume) -> bool {
    let source = &volume.volume_source;
    let is_the_pods_own = source.empty_dir.is_some() || source.git_repo.is_some() || source.image.is_some();
    !is_the_pods_own && source.host_path.is_none() && Projection::of(volume).is_none()
}

/// How one pod uses a volume.
#[derive(Default)]
pub struct Spec {
    pub id: VolumeId,
    /// That of the persistent volume, or of the pod's volume if there is none.
    pub name: String,
    /// What the pod calls it.
    pub name_in_pod: String,
    pub claim: Option<String>,
    /// The driver makes it for this pod, and it is neither attached nor staged.
    pub is_inline: bool,
    /// Only one node at a time writes to it.
    pub is_exclusive: bool,
    pub capacity: Quantity,
    /// Without what has to be fetched for each call.
    pub request: Request,
    pub secrets: Secrets,
    /// Only its identity, its service account and its security context.
    pub pod: Box<Pod>,
    pub staging: PathBuf,
    pub target: PathBuf,
    /// Held while the volume is measured. A file server that hangs then costs one thread, not one for each attempt.
    pub measuring: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Secrets {
    pub stage: Option<Box<SecretReference>>,
    pub publish: Option<Box<SecretReference>>,
    pub expand: Option<Box<SecretReference>>,
}

pub enum Resolved {
    Driven(Box<Spec>),
    HostPath { source: HostPathVolumeSource, read_only: bool },
}

/// A claim and the volume to which it is bound.
pub struct Binding {
    pub claim: PersistentVolumeClaim,
    pub volume: PersistentVolume,
}

impl Binding {
    pub async fn fetch(client: &Client, namespace: &str, name: &str) -> Result<Self, String> {
        let claim = client.api::<PersistentVolumeClaim>(namespace).get(name).await;
        let claim = claim.map_err(|error| format!("failed to fetch PVC {namespace}/{name}: {error}"))?;
        let bound = &claim.spec.volume_name;
        if claim.status.phase != "Bound" || bound.is_empty() {
            return Err(format!("PVC {namespace}/{name} is not bound"));
        }
        let volume = client.api::<PersistentVolume>("").get(bound).await;
        let volume = volume.map_err(|error| format!("failed to fetch PV {bound}: {error}"))?;
        if volume.spec.claim_ref.as_ref().is_none_or(|it| it.uid != claim.metadata.uid) {
            return Err(format!("PV {bound} is not bound to PVC {namespace}/{name}"));
        }
        Ok(Self { claim, volume })
    }

    /// The claim asks for more, and its controller has neither delivered nor given up.
    pub fn is_about_to_grow(&self) -> bool {
        let status = self.claim.status.allocated_resource_statuses.get(STORAGE);
        storage::request(&self.claim) > storage::capacity(&self.volume)
            && status.is_none_or(|status| !status.ends_with("Infeasible"))
    }
}

/// `binding` is that of the volume's claim, if it has one.
pub fn resolve(root: &Path, pod: &Pod, volume: &Volume, binding: Option<Binding>) -> Result<Resolved, String> {
    let source = &volume.volume_source;
    let mut spec = if let Some(Binding { claim, volume: bound }) = binding {
        if source.ephemeral.is_some() {
            storage::check_owner(pod, &claim)?;
        }
        // All volumes of the pod that name one claim share one mount.
        let naming =
            pod.spec.volumes.iter().filter(|it| storage::claim_name(pod, it).as_ref() == Some(&claim.metadata.name));
        let read_only = naming.into_iter().all(is_read_only);
        let bound = storage::to_csi(bound).map_err(|error| error.to_string())?;
        if let Some(host) = &bound.spec.persistent_volume_source.host_path {
            if !mount_options(&bound).is_empty() || storage::is_block(&bound.spec.volume_mode) {
                return Err("a hostPath volume can have neither mount options nor volumeMode Block".into());
            }
            check_mode(pod, &volume.name, false)?;
            return Ok(Resolved::HostPath { source: HostPathVolumeSource::clone(host), read_only });
        }
        Spec { claim: Some(claim.metadata.name), ..persistent(pod, &bound, read_only)? }
    } else if let Some(csi) = &source.csi {
        inline(pod, &volume.name, csi)
    } else if let Some(share) = &source.nfs {
        Spec { name: volume.name.clone(), ..nfs(pod, &volume.name, share) }
    } else {
        let translated = storage::inline_to_csi(volume, &pod.metadata.namespace).map_err(|error| error.to_string())?;
        persistent(pod, &translated.ok_or("this type of volume is not supported")?, false)?
    };
    check_mode(pod, &volume.name, spec.request.is_block)?;
    (spec.staging, spec.target) = paths::of(root, &spec.id, &spec.name, &pod.metadata.uid, spec.request.is_block);
    spec.name_in_pod.clone_from(&volume.name);
    let (own, meta) = (&mut spec.pod, &pod.metadata);
    (own.metadata.namespace, own.metadata.name) = (meta.namespace.clone(), meta.name.clone());
    own.metadata.uid.clone_from(&meta.uid);
    own.spec.service_account_name.clone_from(&pod.spec.service_account_name);
    own.spec.security_context.clone_from(&pod.spec.security_context);
    Ok(Resolved::Driven(Box::new(spec)))
}

/// Whether the pod asks for a claim to be read-only.
pub fn is_read_only(volume: &Volume) -> bool {
    volume.volume_source.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only)
}

fn persistent(pod: &Pod, volume: &PersistentVolume, read_only: bool) -> Result<Spec, String> {
    let (source, name) = (&volume.spec.persistent_volume_source, &volume.metadata.name);
    let mut spec = Spec::default();
    if let Some(csi) = &source.csi {
        spec.id = VolumeId { driver: csi.driver.clone(), handle: csi.volume_handle.clone() };
        (spec.request.fs_type, spec.request.attributes) = (csi.fs_type.clone(), csi.volume_attributes.clone());
        spec.request.read_only = csi.read_only;
        spec.secrets = Secrets {
            stage: csi.node_stage_secret_ref.clone(),
            publish: csi.node_publish_secret_ref.clone(),
            expand: csi.node_expand_secret_ref.clone(),
        };
    } else if let Some(local) = &source.local {
        spec.id = VolumeId { driver: LOCAL.into(), handle: name.clone() };
        spec.request.fs_type = local.fs_type.clone().unwrap_or_default();
        spec.request.attributes = Properties::from([(SOURCE.into(), local.path.clone())]);
    } else if let Some(share) = source.nfs.as_ref().filter(|_| !storage::is_block(&volume.spec.volume_mode)) {
        spec = nfs(pod, name, share);
    } else {
        return Err(format!("PV {name} is of a type that is not supported in its volumeMode"));
    }
    let modes = &volume.spec.access_modes;
    (spec.name, spec.capacity) = (name.clone(), storage::capacity(volume));
    spec.is_exclusive = modes.iter().any(|mode| mode.starts_with("ReadWriteOnce"));
    spec.request = Request {
        is_block: storage::is_block(&volume.spec.volume_mode),
        mount_options: mount_options(volume),
        access_mode: modes.first().cloned().unwrap_or_default(),
        read_only: read_only || spec.request.read_only,
        bytes: spec.capacity.value(),
        ..spec.request
    };
    Ok(spec)
}

fn inline(pod: &Pod, name: &str, csi: &CSIVolumeSource) -> Spec {
    let secret = |name: &String| SecretReference { name: name.clone(), namespace: pod.metadata.namespace.clone() };
    let publish = csi.node_publish_secret_ref.as_ref().map(|it| Box::new(secret(&it.name)));
    Spec {
        id: VolumeId {
            driver: csi.driver.clone(),
            handle: format!("csi-{}", paths::digest(&[&pod.metadata.uid, name])),
        },
        name: name.into(),
        is_inline: true,
        is_exclusive: true,
        request: Request {
            fs_type: csi.fs_type.clone().unwrap_or_default(),
            access_mode: "ReadWriteOnce".into(),
            read_only: csi.read_only == Some(true),
            attributes: csi.volume_attributes.clone(),
            ..Default::default()
        },
        secrets: Secrets { publish, ..Default::default() },
        ..Default::default()
    }
}

/// Each pod mounts a share for itself.
fn nfs(pod: &Pod, name: &str, share: &NFSVolumeSource) -> Spec {
    let attributes = Properties::from([(SOURCE.into(), Nfs::source(&share.server, &share.path))]);
    Spec {
        id: VolumeId { driver: NFS.into(), handle: format!("{}/{name}", pod.metadata.uid) },
        request: Request { read_only: share.read_only, attributes, ..Default::default() },
        ..Default::default()
    }
}

fn mount_options(volume: &PersistentVolume) -> Vec<String> {
    match volume.metadata.annotations.get(MOUNT_OPTIONS).filter(|options| !options.is_empty()) {
        Some(options) => options.split(',').map(String::from).collect(),
        None => volume.spec.mount_options.clone(),
    }
}

fn check_mode(pod: &Pod, name: &str, is_block: bool) -> Result<(), String> {
    let mut containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
    if is_block && containers.clone().flat_map(|it| &it.volume_mounts).any(|mount| mount.name == name) {
        return Err(format!("volume {name} has volumeMode Block, but is specified in volumeMounts"));
    }
    if !is_block && containers.any(|it| it.volume_devices.iter().any(|device| device.name == name)) {
        return Err(format!("volume {name} has volumeMode Filesystem, but is specified in volumeDevices"));
    }
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use coracle_api::{Kind, json, yaml};

    use super::*;

    pub fn parse<K: Kind>(fields: &str) -> K {
        json::from_value(&yaml::parse(format!("{{{fields}}}").as_bytes()).unwrap().0).unwrap()
    }

    /// The driver, whether it is read-only and the options, or the error.
    fn outcome(volumes: &str, bound: Option<&str>) -> String {
        let containers = "containers: [{name: c, volumeMounts: [{name: v}]}]";
        let pod: Pod = parse(&format!("metadata: {{name: p, uid: u}}, spec: {{{containers}, volumes: [{volumes}]}}"));
        let binding = bound.map(|spec| Binding {
            claim: parse("metadata: {name: c}"),
            volume: parse(&format!("metadata: {{name: pv}}, spec: {{{spec}}}")),
        });
        match resolve(Path::new("/"), &pod, &pod.spec.volumes[0], binding) {
            Ok(Resolved::Driven(it)) => {
                format!("{} {} {:?}", it.id.driver, it.request.read_only, it.request.mount_options)
            }
            Ok(Resolved::HostPath { source, read_only }) => format!("{} {read_only}", source.path),
            Err(cause) => cause,
        }
    }

    #[test]
    fn a_volume_finds_its_driver_or_says_why_it_has_none() {
        let reading = "{name: v, persistentVolumeClaim: {claimName: c, readOnly: true}}";
        let both = format!("{reading}, {{name: w, persistentVolumeClaim: {{claimName: c}}}}");
        for (volumes, bound, expected) in [
            (reading, Some("csi: {driver: d}, mountOptions: [noatime]"), r#"d true ["noatime"]"#),
            (&both, Some("local: {path: /l}"), "kubernetes.io/local-volume false []"),
            (&both, Some("nfs: {readOnly: true}"), "kubernetes.io/nfs true []"),
            (reading, Some("hostPath: {path: /h}"), "/h true"),
            (reading, Some("hostPath: {path: /h}, mountOptions: [ro]"), "neither mount options"),
            (reading, Some("local: {path: /l}, volumeMode: Block"), "is specified in volumeMounts"),
            (reading, Some("awsElasticBlockStore: {volumeID: vol-1}"), "ebs.csi.aws.com true"),
            (reading, Some("rbd: {}"), "use the CSI driver rbd.csi.ceph.com"),
            ("{name: v, ephemeral: {}}", Some("csi: {driver: d}"), "pod is not owner"),
            ("{name: v, gcePersistentDisk: {pdName: d}}", None, "pd.csi.storage.gke.io false"),
            ("{name: v, iscsi: {}}", None, "use the CSI driver iscsi.csi.k8s.io"),
        ] {
            let found = outcome(volumes, bound);
            assert!(found.contains(expected), "{volumes} {bound:?}: {found}");
        }
    }
}
