//! Where the data of a PersistentVolume is.

use coracle_api::core::{
    CSIPersistentVolumeSource, ISCSIPersistentVolumeSource, PersistentVolumeSource, PersistentVolumeSpec,
};

use crate::check::{Checker, Choice, Presence};
use crate::core::pod_spec::fill;
use crate::core::volume_drivers::{self as drivers, require};
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::paths::no_backsteps;

pub(super) fn default_source(source: &mut PersistentVolumeSource) {
    if let Some(host_path) = &mut source.host_path {
        host_path.r#type.get_or_insert_default();
    }
    if let Some(rbd) = &mut source.rbd {
        fill(&mut rbd.pool, "rbd");
        fill(&mut rbd.user, "admin");
        fill(&mut rbd.keyring, "/etc/ceph/keyring");
    }
    if let Some(iscsi) = &mut source.iscsi {
        fill(&mut iscsi.iscsi_interface, "default");
    }
    if let Some(disk) = &mut source.azure_disk {
        drivers::default_azure_disk(disk);
    }
    if let Some(scale_io) = &mut source.scale_io {
        fill(&mut scale_io.storage_mode, "ThinProvisioned");
        fill(&mut scale_io.fs_type, "xfs");
    }
}

/// The order decides which of two sources is refused. Causes spell two of them as upstream does, not as JSON does.
pub(super) fn check_source(spec: &PersistentVolumeSpec, name: &str, volume: &Checker) {
    let source = &spec.persistent_volume_source;
    Choice::of("volume type", volume)
        .or("hostPath", &source.host_path, drivers::check_host_path)
        .or("gcePersistentDisk", &source.gce_persistent_disk, |it, _| {
            drivers::check_gce_disk(it, &volume.field("persistentDisk"));
        })
        .or("awsElasticBlockStore", &source.aws_elastic_block_store, drivers::check_aws_disk)
        .or("glusterfs", &source.glusterfs, |it, at| {
            require(&[("endpoints", &it.endpoints), ("path", &it.path)], at);
            at.field("endpointsNamespace").check(&it.endpoints_namespace, dns_label);
        })
        .or("flocker", &source.flocker, drivers::check_flocker)
        .or("nfs", &source.nfs, drivers::check_nfs)
        .or("rbd", &source.rbd, |it, at| require(&[("monitors", &it.monitors), ("image", &it.image)], at))
        .or("quobyte", &source.quobyte, drivers::check_quobyte)
        .or("cephFS", &source.cephfs, |it, _| require(&[("cephfs.monitors", &it.monitors)], volume))
        .or("iscsi", &source.iscsi, |it, at| check_iscsi(it, name, at))
        .or("cinder", &source.cinder, |it, at| {
            at.field("volumeID").present(&it.volume_id);
            at.field("secretRef").nested(&it.secret_ref, |it, at| require_secret(&it.name, &it.namespace, at));
        })
        .or("fc", &source.fc, drivers::check_fibre_channel)
        .or_also("flexVolume", &source.flex_volume, |it, at| drivers::check_flex_volume(&it.driver, &it.options, at))
        .or("azureFile", &source.azure_file, |it, at| {
            require(&[("secretName", &it.secret_name), ("shareName", &it.share_name)], at);
            if let Some(namespace) = &it.secret_namespace {
                at.field("secretNamespace").present(namespace);
            }
        })
        .or("vsphereVolume", &source.vsphere_volume, |it, at| require(&[("volumePath", &it.volume_path)], at))
        .or("photonPersistentDisk", &source.photon_persistent_disk, |it, at| require(&[("pdID", &it.pd_id)], at))
        .or("portworxVolume", &source.portworx_volume, |it, at| require(&[("volumeID", &it.volume_id)], at))
        .or("azureDisk", &source.azure_disk, drivers::check_azure_disk)
        .or("scaleIO", &source.scale_io, |it, at| {
            require(&[("gateway", &it.gateway), ("system", &it.system), ("volumeName", &it.volume_name)], at);
        })
        .or("local", &source.local, |it, at| {
            at.field("path").required(&it.path, no_backsteps);
            if spec.node_affinity.is_none() {
                volume.field("nodeAffinity").missing("Local volume requires node affinity");
            }
        })
        .or("storageos", &source.storageos, |it, at| {
            at.field("volumeName").required(&it.volume_name, dns_label);
            at.field("volumeNamespace").optional(&it.volume_namespace, dns_label);
            at.field("secretRef").nested(&it.secret_ref, |it, at| require_secret(&it.name, &it.namespace, at));
        })
        .or("csi", &source.csi, check_csi)
        .required();
}

fn require_secret(name: &str, namespace: &str, at: &Checker) {
    at.field("name").present(name);
    at.field("namespace").present(namespace);
}

fn check_iscsi(source: &ISCSIPersistentVolumeSource, volume_name: &str, at: &Checker) {
    drivers::check_iscsi!(source, at);
    if source.initiator_name.is_some() && volume_name.len() + source.target_portal.len() > 63 {
        let why = "with an initiatorName, the volume's name and targetPortal may have 63 characters together";
        at.field("targetportal").invalid(&source.target_portal, why);
    }
    if let Some(secret) = &source.secret_ref {
        at.field("secretRef.name").present(&secret.name);
    }
}

fn check_csi(source: &CSIPersistentVolumeSource, at: &Checker) {
    drivers::check_csi_driver_name(&source.driver, &at.field("driver"));
    at.field("volumeHandle").present(&source.volume_handle);
    // Upstream accepts anything as `nodeStageSecretRef`.
    let secrets = [
        ("controllerPublishSecretRef", &source.controller_publish_secret_ref),
        ("controllerExpandSecretRef", &source.controller_expand_secret_ref),
        ("nodePublishSecretRef", &source.node_publish_secret_ref),
        ("nodeExpandSecretRef", &source.node_expand_secret_ref),
    ];
    for (field, secret) in secrets {
        at.field(field).nested(secret, |secret, at| {
            at.field("name").required(&secret.name, dns_subdomain);
            at.field("namespace").required(&secret.namespace, dns_label);
        });
    }
}

pub(super) fn takes_mount_annotation(source: &PersistentVolumeSource) -> bool {
    let fit: [&dyn Presence; _] = [
        &source.aws_elastic_block_store,
        &source.azure_disk,
        &source.azure_file,
        &source.cephfs,
        &source.cinder,
        &source.gce_persistent_disk,
        &source.glusterfs,
        &source.iscsi,
        &source.nfs,
        &source.photon_persistent_disk,
        &source.quobyte,
        &source.rbd,
        &source.vsphere_volume,
    ];
    fit.iter().any(|source| source.is_set())
}

pub(super) fn warn_of_removed(source: &PersistentVolumeSource, at: &Checker) {
    let removed = [
        ("cephfs", source.cephfs.is_some(), 31),
        ("glusterfs", source.glusterfs.is_some(), 26),
        ("photonPersistentDisk", source.photon_persistent_disk.is_some(), 16),
        ("rbd", source.rbd.is_some(), 31),
        ("scaleIO", source.scale_io.is_some(), 22),
        ("storageos", source.storageos.is_some(), 25),
    ];
    for (field, _, minor) in removed.into_iter().filter(|(_, is_used, _)| *is_used) {
        at.field(field).warn(format_args!("deprecated, and non-functional in v1.{minor}+"));
    }
}
