use coracle_api::core::PersistentVolume;
use coracle_api::json::from_value;
use serde_json::{Value, json};

use super::*;

#[test]
fn volumes_and_attachments_are_named_as_drivers_expect() {
    let name = unique_name("ebs.csi.aws.com", "a^b");
    assert_eq!(name, "kubernetes.io/csi/ebs.csi.aws.com^a^b");
    assert_eq!(split_unique_name(&name), Some(("ebs.csi.aws.com", "a^b")));
    let attachment = "csi-ddbfb4470da740e26d0871a8e7cbfaaea0fe241c682170c176b52f44abb4a3be";
    assert_eq!(attachment_name("ebs.csi.aws.com", "vol-1", "n1"), attachment);
}

fn translated(zone: &str, spec: Value) -> Result<PersistentVolume, Untranslatable> {
    let metadata = json!({"name": "pv", "labels": {"topology.kubernetes.io/zone": zone}});
    to_csi(from_value(&json!({"metadata": metadata, "spec": spec})).unwrap())
}

#[test]
fn in_tree_volumes_get_their_drivers_handles_or_a_reason() {
    let share = json!({"secretName": "azure-storage-account-acme-secret", "secretNamespace": "ns", "shareName": "s"});
    let gce = json!({"gcePersistentDisk": {"pdName": "d"}});
    for (zone, spec, expected) in [
        ("", json!({"awsElasticBlockStore": {"volumeID": "aws://eu-1a/vol-1"}}), "ebs.csi.aws.com^vol-1"),
        ("", json!({"awsElasticBlockStore": {"volumeID": "aws://vol-1"}}), "is not like aws://ZONE/vol-ID"),
        ("", json!({"azureDisk": {"diskURI": "/d", "kind": "Managed"}}), "disk.csi.azure.com^/d"),
        ("", json!({"azureDisk": {"diskURI": "/d", "kind": "Shared"}}), "this one is Shared"),
        ("", json!({"azureFile": share}), "file.csi.azure.com^#acme#s#pv#ns"),
        ("", json!({"cinder": {"volumeID": "c"}}), "cinder.csi.openstack.org^c"),
        ("", gce.clone(), "pd.csi.storage.gke.io^projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d"),
        ("us-east1-b", gce.clone(), "/zones/us-east1-b/disks/d"),
        ("us-east1-b__us-east1-c", gce.clone(), "/regions/us-east1/disks/d"),
        ("us-east1-b__us-west1-c", gce, "are not those of one region"),
        ("", json!({"portworxVolume": {"volumeID": "p"}}), "pxd.portworx.com^p"),
        ("", json!({"vsphereVolume": {"volumePath": "[ds] a.vmdk"}}), "csi.vsphere.vmware.com^[ds] a.vmdk"),
        ("", json!({"rbd": {}}), "rbd volumes are not supported: use the CSI driver rbd.csi.ceph.com"),
    ] {
        let outcome = match translated(zone, spec).map(|it| it.spec.persistent_volume_source.csi.unwrap()) {
            Ok(csi) => unique_name(&csi.driver, &csi.volume_handle),
            Err(error) => error.to_string(),
        };
        assert!(outcome.ends_with(expected), "{outcome} is not {expected}");
    }
}

#[test]
fn a_zone_label_becomes_an_affinity_to_the_drivers_key() {
    let volume = translated("a__b", json!({"awsElasticBlockStore": {"volumeID": "vol-1"}})).unwrap();
    let reaches =
        |zone: &str| is_reachable(&volume, "n", &[("topology.ebs.csi.aws.com/zone".into(), zone.into())].into());
    assert_eq!(["a", "b", "c"].map(reaches), [true, true, false]);
}

#[test]
fn only_the_disks_among_a_pods_volumes_are_translated() {
    let inline = |volume| inline_to_csi(&from_value(&volume).unwrap(), "ns");
    assert_eq!(inline(json!({"name": "a", "nfs": {}})), Ok(None));
    assert!(inline(json!({"name": "a", "cephfs": {}})).is_err());
    let disk = inline(json!({"name": "a", "gcePersistentDisk": {"pdName": "d", "readOnly": true}})).unwrap().unwrap();
    assert_eq!((&*disk.metadata.name, &*disk.spec.access_modes[0]), ("pd.csi.storage.gke.io-d", "ReadOnlyMany"));
}
