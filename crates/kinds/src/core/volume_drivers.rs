//! Volume sources that name outside storage. PersistentVolumes share the public ones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use coracle_api::core::{
    AWSElasticBlockStoreVolumeSource, AzureDiskVolumeSource, FCVolumeSource, FlockerVolumeSource,
    GCEPersistentDiskVolumeSource, HostPathVolumeSource, NFSVolumeSource, QuobyteVolumeSource,
};
use regex::bytes::Regex;

use crate::check::{Checker, Omitted, Presence, Verdict, must};
use crate::rules::names::{dns_subdomain, ignoring_case};
use crate::rules::numbers::between;
use crate::rules::paths::no_backsteps;

const HOST_PATH_TYPES: &[&str] =
    &["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

pub(crate) fn check_host_path(source: &HostPathVolumeSource, at: &Checker) {
    if at.field("path").present(&source.path) {
        at.field("path").check(&source.path, no_backsteps);
        at.field("type").one_of(&source.r#type, HOST_PATH_TYPES);
    }
}

pub(crate) fn check_nfs(source: &NFSVolumeSource, at: &Checker) {
    at.field("server").present(&source.server);
    at.field("path").present(&source.path);
    at.field("path").check(&source.path, |path| must(path.starts_with('/'), "must be an absolute path"));
}

pub(crate) fn check_gce_disk(source: &GCEPersistentDiskVolumeSource, at: &Checker) {
    at.field("pdName").present(&source.pd_name);
    at.field("partition").check(source.partition, between(0, 255));
}

pub(crate) fn check_aws_disk(source: &AWSElasticBlockStoreVolumeSource, at: &Checker) {
    at.field("volumeID").present(&source.volume_id);
    at.field("partition").check(source.partition, between(0, 255));
}

pub(crate) fn check_fibre_channel(source: &FCVolumeSource, at: &Checker) {
    match (source.target_wwns.is_empty(), source.wwids.is_empty()) {
        (true, true) => at.field("targetWWNs").missing("must specify targetWWNs or wwids"),
        (false, false) => at.field("targetWWNs").invalid(&source.target_wwns, "may not be given together with wwids"),
        _ => {}
    }
    if !source.target_wwns.is_empty() {
        at.field("lun").required(source.lun, between(0, 255));
    }
}

pub(crate) fn check_flocker(source: &FlockerVolumeSource, at: &Checker) {
    match (source.dataset_name.is_empty(), source.dataset_uuid.is_empty()) {
        (true, true) => at.missing("must specify datasetName or datasetUUID"),
        (false, false) => at.invalid(Omitted, "may not have both datasetName and datasetUUID"),
        _ => {}
    }
    at.field("datasetName").check(&source.dataset_name, |name| must(!name.contains('/'), "must not contain '/'"));
}

pub(crate) fn check_quobyte(source: &QuobyteVolumeSource, at: &Checker) {
    let is_host_and_port = |pair: &str| {
        pair.rsplit_once(':')
            .is_some_and(|(host, _)| !host.contains(':') || host.starts_with('[') && host.ends_with(']'))
    };
    if !source.registry.is_empty() && source.tenant.len() > 64 {
        at.field("tenant").missing("must be a UUID of at most 64 characters");
    } else {
        let pairs =
            |registry: &str| must(registry.split(',').all(is_host_and_port), "must be host:port pairs with commas");
        at.field("registry").required(&source.registry, pairs);
    }
    at.field("volume").present(&source.volume);
}

pub(crate) fn default_azure_disk(source: &mut AzureDiskVolumeSource) {
    source.caching_mode.get_or_insert_with(|| "ReadWrite".into());
    source.fs_type.get_or_insert_with(|| "ext4".into());
    source.read_only.get_or_insert(false);
    source.kind.get_or_insert_with(|| "Shared".into());
}

pub(crate) fn check_azure_disk(source: &AzureDiskVolumeSource, at: &Checker) {
    at.field("diskName").present(&source.disk_name);
    at.field("diskURI").present(&source.disk_uri);
    at.field("cachingMode").one_of(&source.caching_mode, &["None", "ReadOnly", "ReadWrite"]);
    at.field("kind").one_of(&source.kind, &["Dedicated", "Managed", "Shared"]);
    let start = if source.kind.as_deref() == Some("Managed") { "/subscriptions/" } else { "https://" };
    if !source.disk_uri.starts_with(start) {
        at.field("diskURI").unsupported(&source.disk_uri, &[&format!("{start}...")]);
    }
}

/// Checks an iSCSI source, whose struct differs between pods and PersistentVolumes.
macro_rules! check_iscsi {
    ($source:expr, $at:expr) => {{
        use $crate::core::volume_drivers::iscsi_name;
        $at.field("targetPortal").present(&$source.target_portal);
        $at.field("iqn").required(&$source.iqn, iscsi_name);
        $at.field("lun").check($source.lun, $crate::rules::numbers::between(0, 255));
        $at.field("initiatorname").check(&$source.initiator_name, iscsi_name);
        if $source.chap_auth_discovery || $source.chap_auth_session {
            $at.field("secretRef").present(&$source.secret_ref);
        }
    }};
}
pub(crate) use check_iscsi;

pub(crate) fn iscsi_name(name: &str) -> Verdict {
    static FORMS: LazyLock<Regex> = LazyLock::new(|| {
        let forms = r"(?-u)^(iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^,;*&$|\s]+|eui.[[:alnum:]]{16}|naa.[[:alnum:]]{32})$";
        Regex::new(forms).expect("the pattern is valid")
    });
    must(FORMS.is_match(name.as_bytes()), "must be an iSCSI name in the iqn, eui or naa format")
}

pub(crate) fn check_flex_volume(driver: &str, options: &BTreeMap<String, String>, at: &Checker) {
    at.field("driver").present(driver);
    for key in options.keys() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            at.field("options").key(key).invalid(key, "the domains kubernetes.io and k8s.io are reserved");
        }
    }
}

pub(crate) fn check_csi_driver_name(name: &str, at: &Checker) {
    at.max_bytes(name.len(), 63);
    at.present(name);
    at.check(name, |name| ignoring_case(name, dns_subdomain));
}

pub(crate) fn require(fields: &[(&str, &dyn Presence)], at: &Checker) {
    for (field, value) in fields {
        at.field(field).present(value);
    }
}
