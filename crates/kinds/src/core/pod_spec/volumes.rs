//! The volumes of a pod.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::{
    CSIVolumeSource, LocalObjectReference, PersistentVolumeClaimTemplate, StorageOSVolumeSource, Volume, VolumeSource,
};

use super::projections::{check_downward_files, check_key_files, check_mode, check_projected};
use crate::check::{Checker, Choice};
use crate::core::claim_spec::check_claim_spec;
use crate::core::volume_drivers::{self as drivers, require};
use crate::rules::metadata::check_template_metadata;
use crate::rules::names::{MAX_SUBDOMAIN, clipped, dns_label, dns_subdomain};
use crate::rules::paths::descending;

/// The valid volumes, by name. A mount of any other is refused as well.
pub(super) type Volumes<'a> = BTreeMap<&'a str, &'a VolumeSource>;

pub(super) fn check_volumes<'a>(volumes: &'a [Volume], pod_name: Option<&str>, at: &Checker) -> Volumes<'a> {
    let claim_made_for = |volume: &Volume| {
        let is_made =
            |pod: &&str| volume.volume_source.ephemeral.is_some() && !pod.is_empty() && !volume.name.is_empty();
        pod_name.filter(is_made).map(|pod| format!("{}-{}", clipped(pod, MAX_SUBDOMAIN), volume.name))
    };
    let made_claims: BTreeSet<_> = volumes.iter().filter_map(claim_made_for).collect();
    let mut valid = Volumes::new();
    at.each(volumes, |volume, at| {
        let source = &volume.volume_source;
        let is_valid = at.passes(|| {
            check_source(source, at);
            check_name(volume, claim_made_for(volume), &at.field("name"));
            if valid.contains_key(volume.name.as_str()) {
                at.field("name").duplicate(&volume.name);
            }
        });
        if is_valid {
            valid.insert(&volume.name, source);
        }
        if let Some(claim) = source.persistent_volume_claim.as_ref().filter(|it| made_claims.contains(&it.claim_name)) {
            let why = "must not be the claim that is made for an ephemeral volume";
            at.field("persistentVolumeClaim.claimName").invalid(&claim.claim_name, why);
        }
    });
    valid
}

fn check_name(volume: &Volume, made_claim: Option<String>, at: &Checker) {
    at.required(&volume.name, dns_label);
    if let Some(Err(rule)) = made_claim.map(|claim| dns_subdomain(&claim)) {
        at.invalid(&volume.name, format_args!("the name of its claim, which starts with the pod's, {rule}"));
    }
    let iscsi = volume.volume_source.iscsi.as_ref().filter(|iscsi| iscsi.initiator_name.is_some());
    if iscsi.is_some_and(|iscsi| volume.name.len() + iscsi.target_portal.len() > 63) {
        at.invalid(&volume.name, "with an initiatorName, the name and targetPortal may have 63 characters together");
    }
}

/// The order decides which of two sources is refused. Causes spell three of them as upstream does, not as JSON does.
fn check_source(source: &VolumeSource, volume: &Checker) {
    Choice::of("volume type", volume)
        .or("emptyDir", &source.empty_dir, |it, at| {
            at.field("sizeLimit")
                .forbid_if(it.size_limit.is_some_and(|size| size.is_negative()), "must not be negative");
        })
        .or("hostPath", &source.host_path, drivers::check_host_path)
        .or("gitRepo", &source.git_repo, |it, at| {
            at.field("repository").present(&it.repository);
            at.field("directory").check(&it.directory, descending);
        })
        .or("gcePersistentDisk", &source.gce_persistent_disk, |it, _| {
            drivers::check_gce_disk(it, &volume.field("persistentDisk"));
        })
        .or("awsElasticBlockStore", &source.aws_elastic_block_store, drivers::check_aws_disk)
        .or("secret", &source.secret, |it, at| {
            at.field("secretName").present(&it.secret_name);
            check_mode(it.default_mode, &at.field("defaultMode"));
            check_key_files(&it.items, at);
        })
        .or("nfs", &source.nfs, drivers::check_nfs)
        .or("iscsi", &source.iscsi, |it, at| drivers::check_iscsi!(it, at))
        .or("glusterfs", &source.glusterfs, |it, at| require(&[("endpoints", &it.endpoints), ("path", &it.path)], at))
        .or("flocker", &source.flocker, drivers::check_flocker)
        .or("persistentVolumeClaim", &source.persistent_volume_claim, |it, at| {
            require(&[("claimName", &it.claim_name)], at)
        })
        .or("rbd", &source.rbd, |it, at| require(&[("monitors", &it.monitors), ("image", &it.image)], at))
        .or("cinder", &source.cinder, |it, at| {
            at.field("volumeID").present(&it.volume_id);
            at.field("secretRef").nested(&it.secret_ref, check_named);
        })
        .or("cephFS", &source.cephfs, |it, _| require(&[("cephfs.monitors", &it.monitors)], volume))
        .or("quobyte", &source.quobyte, drivers::check_quobyte)
        .or("downwarAPI", &source.downward_api, |it, _| {
            check_mode(it.default_mode, &volume.field("downwardAPI.defaultMode"));
            check_downward_files(&it.items, &volume.field("downwardAPI"));
        })
        .or("fc", &source.fc, drivers::check_fibre_channel)
        .or("flexVolume", &source.flex_volume, |it, at| drivers::check_flex_volume(&it.driver, &it.options, at))
        .or("configMap", &source.config_map, |it, at| {
            check_named(&it.local_object_reference, at);
            check_mode(it.default_mode, &at.field("defaultMode"));
            check_key_files(&it.items, at);
        })
        .or("azureFile", &source.azure_file, |it, at| {
            require(&[("secretName", &it.secret_name), ("shareName", &it.share_name)], at);
        })
        .or("vsphereVolume", &source.vsphere_volume, |it, at| require(&[("volumePath", &it.volume_path)], at))
        .or("photonPersistentDisk", &source.photon_persistent_disk, |it, at| require(&[("pdID", &it.pd_id)], at))
        .or("portworxVolume", &source.portworx_volume, |it, at| require(&[("volumeID", &it.volume_id)], at))
        .or("azureDisk", &source.azure_disk, drivers::check_azure_disk)
        .or("storageos", &source.storageos, check_storage_os)
        .or("projected", &source.projected, check_projected)
        .or("scaleIO", &source.scale_io, |it, at| {
            require(&[("gateway", &it.gateway), ("system", &it.system), ("volumeName", &it.volume_name)], at);
        })
        .or("csi", &source.csi, check_csi)
        .or("ephemeral", &source.ephemeral, |it, at| {
            at.field("volumeClaimTemplate").present(&it.volume_claim_template);
            at.field("volumeClaimTemplate").nested(&it.volume_claim_template, check_claim_template);
        })
        .required();
}

pub(super) fn check_named(reference: &LocalObjectReference, at: &Checker) {
    at.field("name").present(&reference.name);
}

fn check_storage_os(source: &StorageOSVolumeSource, at: &Checker) {
    at.field("volumeName").required(&source.volume_name, dns_label);
    at.field("volumeNamespace").optional(&source.volume_namespace, dns_label);
    at.field("secretRef").nested(&source.secret_ref, check_named);
}

fn check_csi(source: &CSIVolumeSource, at: &Checker) {
    drivers::check_csi_driver_name(&source.driver, &at.field("driver"));
    if let Some(secret) = &source.node_publish_secret_ref {
        check_named(secret, &at.field("nodePublishSecretRef"));
        at.field("name").optional(&secret.name, dns_subdomain);
    }
}

fn check_claim_template(template: &PersistentVolumeClaimTemplate, at: &Checker) {
    check_claim_spec(&template.spec, &at.field("spec"));
    check_template_metadata(&template.metadata, &at.field("metadata"));
}
