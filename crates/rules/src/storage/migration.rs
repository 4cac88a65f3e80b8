//! The volume types that were built into Kubernetes, as the CSI volumes that have taken their place.
//!
//! The handles must be those that drivers' sidecars work out from the same objects.

use std::collections::BTreeSet;
use std::fmt;

use coracle_api::core::{
    AWSElasticBlockStoreVolumeSource, AzureDiskVolumeSource, AzureFilePersistentVolumeSource,
    CSIPersistentVolumeSource as Csi, CinderPersistentVolumeSource, GCEPersistentDiskVolumeSource, PersistentVolume,
    PersistentVolumeSource, PortworxVolumeSource, SecretReference, Volume, VsphereVirtualDiskVolumeSource,
};

use super::topology::{self, BETA, Keys, STABLE, ZONE_SEPARATOR};

const EBS: &str = "ebs.csi.aws.com";
const AZURE_DISK: &str = "disk.csi.azure.com";
const AZURE_FILE: &str = "file.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";
const GCE: &str = "pd.csi.storage.gke.io";
const PORTWORX: &str = "pxd.portworx.com";
const VSPHERE: &str = "csi.vsphere.vmware.com";

/// The CSI driver that does the work of an in-tree provisioner.
pub fn migrated_driver(provisioner: &str) -> Option<&'static str> {
    match provisioner.strip_prefix("kubernetes.io/")? {
        "aws-ebs" => Some(EBS),
        "azure-disk" => Some(AZURE_DISK),
        "azure-file" => Some(AZURE_FILE),
        "cinder" => Some(CINDER),
        "gce-pd" => Some(GCE),
        "portworx-volume" => Some(PORTWORX),
        "vsphere-volume" => Some(VSPHERE),
        _ => None,
    }
}

/// Why a volume cannot be used, in words for an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untranslatable(String);

impl fmt::Display for Untranslatable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Untranslatable {}

/// Refuses the types that nothing translates. Pods and persistent volumes have them under the same names.
macro_rules! refuse_retired {
    ($source:expr) => {{
        let retired = [
            ($source.cephfs.is_some(), "cephfs", "the CSI driver cephfs.csi.ceph.com"),
            ($source.rbd.is_some(), "rbd", "the CSI driver rbd.csi.ceph.com"),
            ($source.iscsi.is_some(), "iscsi", "the CSI driver iscsi.csi.k8s.io"),
            ($source.glusterfs.is_some(), "glusterfs", "the CSI driver kadalu"),
            ($source.quobyte.is_some(), "quobyte", "the CSI driver csi.quobyte.com"),
            ($source.scale_io.is_some(), "scaleIO", "the CSI driver csi-vxflexos.dellemc.com"),
            ($source.storageos.is_some(), "storageos", "the CSI driver csi.storageos.com"),
            ($source.photon_persistent_disk.is_some(), "photonPersistentDisk", "the CSI driver csi.vsphere.vmware.com"),
            ($source.fc.is_some(), "fc", "the CSI driver of the storage array"),
            ($source.flex_volume.is_some(), "flexVolume", "the CSI driver of the storage's vendor"),
            ($source.flocker.is_some(), "flocker", "the CSI driver of the storage behind it"),
        ];
        if let Some((_, name, replacement)) = retired.into_iter().find(|(is_set, ..)| *is_set) {
            return Err(Untranslatable(format!("{name} volumes are not supported: use {replacement}")));
        }
    }};
}

/// The volume with a `csi`, `local`, `hostPath` or `nfs` source. One that has such a source is returned as it is.
pub fn to_csi(mut volume: PersistentVolume) -> Result<PersistentVolume, Untranslatable> {
    let source = &volume.spec.persistent_volume_source;
    refuse_retired!(source);
    let zonal = |zone| Some(Keys { zone, ..STABLE });
    let (csi, keys) = if let Some(disk) = &source.aws_elastic_block_store {
        (ebs(disk)?, zonal("topology.ebs.csi.aws.com/zone"))
    } else if let Some(disk) = &source.azure_disk {
        (azure_disk(disk)?, None)
    } else if let Some(share) = &source.azure_file {
        (azure_file(share, &volume)?, None)
    } else if let Some(disk) = &source.cinder {
        (csi(CINDER, &disk.volume_id, &disk.fs_type, disk.read_only), zonal("topology.cinder.csi.openstack.org/zone"))
    } else if let Some(disk) = &source.gce_persistent_disk {
        (gce(disk, &volume)?, zonal("topology.gke.io/zone"))
    } else if let Some(disk) = &source.portworx_volume {
        (portworx(disk, &volume), None)
    } else if let Some(disk) = &source.vsphere_volume {
        (vsphere(disk), Some(Keys { zone: "topology.csi.vmware.com/zone", region: "topology.csi.vmware.com/region" }))
    } else {
        return Ok(volume);
    };
    if csi.driver == GCE {
        // The in-tree type accepted modes that such a disk never had.
        let is_read_only = volume.spec.access_modes == ["ReadOnlyMany"];
        volume.spec.access_modes = vec![if is_read_only { "ReadOnlyMany" } else { "ReadWriteOnce" }.into()];
    }
    if let Some(keys) = keys {
        topology::translate(&mut volume, keys);
    }
    volume.spec.persistent_volume_source = PersistentVolumeSource { csi: Some(csi.into()), ..Default::default() };
    Ok(volume)
}

/// The CSI volume that stands for a disk which a pod names directly. There is none for the types that stay as they are.
pub fn inline_to_csi(inline: &Volume, namespace: &str) -> Result<Option<PersistentVolume>, Untranslatable> {
    let pod = &inline.volume_source;
    refuse_retired!(pod);
    let source = PersistentVolumeSource {
        aws_elastic_block_store: pod.aws_elastic_block_store.clone(),
        azure_disk: pod.azure_disk.clone(),
        azure_file: pod.azure_file.as_ref().map(|share| {
            Box::new(AzureFilePersistentVolumeSource {
                secret_name: share.secret_name.clone(),
                secret_namespace: Some(namespace.into()),
                share_name: share.share_name.clone(),
                read_only: share.read_only,
            })
        }),
        cinder: pod.cinder.as_ref().map(|disk| {
            let (volume_id, fs_type) = (disk.volume_id.clone(), disk.fs_type.clone());
            Box::new(CinderPersistentVolumeSource { volume_id, fs_type, read_only: disk.read_only, secret_ref: None })
        }),
        gce_persistent_disk: pod.gce_persistent_disk.clone(),
        portworx_volume: pod.portworx_volume.clone(),
        vsphere_volume: pod.vsphere_volume.clone(),
        ..Default::default()
    };
    if source == PersistentVolumeSource::default() {
        return Ok(None);
    }
    let is_shared_read_only = source.gce_persistent_disk.as_ref().is_some_and(|disk| disk.read_only)
        || source.portworx_volume.as_ref().is_some_and(|disk| disk.read_only);
    let mode = match source.azure_file {
        Some(_) => "ReadWriteMany",
        None if is_shared_read_only => "ReadOnlyMany",
        None => "ReadWriteOnce",
    };
    let mut volume = PersistentVolume::default();
    volume.metadata.name = inline.name.clone();
    volume.spec.persistent_volume_source = source;
    (volume.spec.access_modes, volume.spec.volume_mode) = (vec![mode.into()], Some("Filesystem".into()));
    let mut volume = to_csi(volume)?;
    if let Some(Csi { driver, volume_handle, .. }) = volume.spec.persistent_volume_source.csi.as_deref() {
        volume.metadata.name = match driver.as_str() {
            AZURE_DISK | AZURE_FILE => volume_handle.clone(),
            GCE => format!("{driver}-{}", volume_handle.rsplit('/').next().unwrap_or_default()),
            _ => format!("{driver}-{volume_handle}"),
        };
    }
    Ok(Some(volume))
}

fn csi(driver: &str, handle: &str, fs_type: &str, read_only: bool) -> Csi {
    Csi {
        driver: driver.into(),
        volume_handle: handle.into(),
        fs_type: fs_type.into(),
        read_only,
        ..Default::default()
    }
}

fn with_attribute(mut csi: Csi, key: &str, value: Option<impl Into<String>>) -> Csi {
    csi.volume_attributes.extend(value.map(|value| (key.into(), value.into())));
    csi
}

fn ebs(disk: &AWSElasticBlockStoreVolumeSource) -> Result<Csi, Untranslatable> {
    let id = match disk.volume_id.strip_prefix("aws://") {
        None => &disk.volume_id,
        Some(rest) => {
            let path = rest.split_once('/').map(|(_zone, path)| path.trim_matches('/'));
            let id = path.filter(|id| id.starts_with("vol-") && !id.contains('/'));
            id.ok_or_else(|| Untranslatable(format!("{:?} is not like aws://ZONE/vol-ID", disk.volume_id)))?
        }
    };
    Ok(with_attribute(csi(EBS, id, &disk.fs_type, disk.read_only), "partition", Some(disk.partition.to_string())))
}

fn azure_disk(disk: &AzureDiskVolumeSource) -> Result<Csi, Untranslatable> {
    if let Some(kind) = disk.kind.as_ref().filter(|kind| !kind.eq_ignore_ascii_case("Managed")) {
        return Err(Untranslatable(format!("{AZURE_DISK} serves only managed disks, and this one is {kind}")));
    }
    let fs_type = disk.fs_type.as_deref();
    let csi = csi(AZURE_DISK, &disk.disk_uri, fs_type.unwrap_or_default(), disk.read_only == Some(true));
    let attributes = [("kind", Some("Managed")), ("cachingmode", disk.caching_mode.as_deref()), ("fstype", fs_type)];
    Ok(attributes.into_iter().fold(csi, |csi, (key, value)| with_attribute(csi, key, value)))
}

fn azure_file(share: &AzureFilePersistentVolumeSource, volume: &PersistentVolume) -> Result<Csi, Untranslatable> {
    let namespace = share.secret_namespace.as_ref().or(volume.spec.claim_ref.as_ref().map(|claim| &claim.namespace));
    let namespace = namespace.ok_or_else(|| Untranslatable("an azureFile volume needs a secretNamespace".into()))?;
    let named = share.secret_name.split_once("azure-storage-account-").and_then(|(_, it)| it.rsplit_once("-secret"));
    let account = named.map_or(share.secret_name.as_str(), |(account, _)| account);
    let group = volume.metadata.annotations.get("kubernetes.io/azure-file-resource-group").map_or("", String::as_str);
    let handle = [group, account, &share.share_name, &volume.metadata.name, namespace].join("#");
    let secret = SecretReference { name: share.secret_name.clone(), namespace: namespace.clone() };
    let csi = Csi { node_stage_secret_ref: Some(secret.into()), ..csi(AZURE_FILE, &handle, "", share.read_only) };
    Ok(with_attribute(csi, "sharename", Some(&share.share_name)))
}

fn gce(disk: &GCEPersistentDiskVolumeSource, volume: &PersistentVolume) -> Result<Csi, Untranslatable> {
    let zones = [BETA.zone, STABLE.zone].into_iter().filter_map(|key| volume.metadata.labels.get(key));
    let place = match zones.into_iter().find(|zones| !zones.is_empty()) {
        None => "zones/UNSPECIFIED".into(),
        Some(zone) if !zone.contains(ZONE_SEPARATOR) => format!("zones/{zone}"),
        Some(zones) => {
            let regions = zones.split(ZONE_SEPARATOR).map(|zone| zone.rsplit_once('-').map(|(region, _)| region));
            match Vec::from_iter(BTreeSet::from_iter(regions))[..] {
                [Some(region)] => format!("regions/{region}"),
                _ => return Err(Untranslatable(format!("the zones {zones} are not those of one region"))),
            }
        }
    };
    let handle = format!("projects/UNSPECIFIED/{place}/disks/{}", disk.pd_name);
    let partition = if disk.partition == 0 { String::new() } else { disk.partition.to_string() };
    Ok(with_attribute(csi(GCE, &handle, &disk.fs_type, disk.read_only), "partition", Some(partition)))
}

fn portworx(disk: &PortworxVolumeSource, volume: &PersistentVolume) -> Csi {
    let part = |part| volume.metadata.annotations.get(&format!("openstorage.io/auth-secret-{part}")).cloned();
    let secret =
        part("name").zip(part("namespace")).map(|(name, namespace)| Box::new(SecretReference { name, namespace }));
    Csi {
        controller_publish_secret_ref: secret.clone(),
        controller_expand_secret_ref: secret.clone(),
        node_stage_secret_ref: secret.clone(),
        node_publish_secret_ref: secret.clone(),
        node_expand_secret_ref: secret,
        ..csi(PORTWORX, &disk.volume_id, &disk.fs_type, false)
    }
}

fn vsphere(disk: &VsphereVirtualDiskVolumeSource) -> Csi {
    let policy = Some(&disk.storage_policy_name).filter(|name| !name.is_empty());
    with_attribute(csi(VSPHERE, &disk.volume_path, &disk.fs_type, false), "storagepolicyname", policy)
}
