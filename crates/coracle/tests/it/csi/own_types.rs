//! Local, hostPath and NFS volumes, and block devices.

use std::{os::unix::fs::PermissionsExt, process::Command};

use super::*;

const HERE: &str = "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: \
                    [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}]}}";

/// A blank block device, which the kernel removes once the file is closed and nothing else uses it.
fn loop_device(name: &str) -> (String, fs::File) {
    let backing = Path::new("/var/lib").join(name);
    fs::File::create(&backing).and_then(|file| file.set_len(16 << 20)).expect("a backing file");
    let made = Command::new("losetup").args(["--find", "--show"]).arg(backing).output().expect("losetup");
    let device = String::from_utf8_lossy(&made.stdout).trim().to_owned();
    let held = fs::File::open(&device).expect("a loop device");
    Command::new("losetup").args(["--detach", &device]).status().expect("losetup");
    (device, held)
}

#[test]
fn data_outlives_pods_in_a_folder_of_the_host_and_on_a_device_that_was_blank() {
    privileged(async {
        let (bench, (device, _held)) = (Bench::start(), loop_device("device"));
        for (name, source) in [
            ("host", format!("hostPath: {{path: {}}}", driver::volume("host").display())),
            ("folder", format!("{HERE}, local: {{path: {}}}", driver::volume("folder").display())),
            ("device", format!("{HERE}, mountOptions: [noatime], local: {{path: {device}}}")),
        ] {
            bench.bind(name, &source, "Filesystem").await;
            bench.run(name, "echo kept >/v/file", MOUNT, &format!("restartPolicy: Never, {}", claiming(name))).await;
            bench.until_phase(name, "Succeeded").await;
            bench.delete(name, None).await;
            let reading = claiming(&format!("{name}, readOnly: true"));
            bench.run(name, &format!("echo lost >/v/file; cat /v/file; {IDLE}"), MOUNT, &reading).await;
            bench.until_logged(name, "kept").await;
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
        assert!(!fs::read_to_string("/proc/mounts").unwrap().contains("local-volume"));
    });
}

#[test]
fn a_block_volume_is_a_device_in_the_container() {
    privileged(async {
        let (bench, driver) = Bench::with_driver("attachRequired: false", "").await;
        driver.register();
        let (device, _held) = loop_device("device");
        let csi = format!("csi: {{driver: {NAME}, volumeHandle: raw, volumeAttributes: {{device: {device}}}}}");
        for (name, source) in [("csi", csi), ("local", format!("{HERE}, local: {{path: {device}}}"))] {
            bench.bind(name, &source, "Block").await;
            let script = format!("echo {name} >/dev/raw && read line </dev/raw && echo got $line; {IDLE}");
            bench.run(name, &script, "volumeDevices: [{name: v, devicePath: /dev/raw}]", &claiming(name)).await;
            bench.until_logged(name, &format!("got {name}")).await;
            bench.delete(name, None).await;
        }
        assert!(driver.state().publishes[0].capability.as_ref().unwrap().block.is_some());
        bench.until_all_is_undone(&driver).await;
    });
}

/// No kernel's NFS client can be counted on, so a script stands in for `mount.nfs`.
#[test]
fn a_share_is_mounted_by_the_hosts_helper_and_a_retired_type_names_its_successor() {
    privileged(async {
        let (programs, share) = (driver::volume("programs"), driver::volume("share"));
        coracle_volumes::mounting::bind(&programs, Path::new("/usr/sbin"), false, &[]).unwrap();
        let bench = Bench::start();
        bench.run("old", IDLE, MOUNT, "volumes: [{name: v, rbd: {monitors: [m], image: i}}]").await;
        assert!(bench.event("old", "FailedMount").await.contains("use the CSI driver rbd.csi.ceph.com"));

        let inline = "volumes: [{name: v, nfs: {server: '::1', path: /a b, readOnly: true}}]";
        bench.run("app", &format!("cat /v/asked; {IDLE}"), MOUNT, inline).await;
        assert!(bench.event("app", "FailedMount").await.contains("the node has no mount.nfs: install nfs-common"));
        let script = format!("#!/bin/sh\ncd {}\necho \"$1|$3|$4\" >asked\nmount --bind . \"$2\"", share.display());
        fs::write(programs.join("draft"), script).unwrap();
        fs::set_permissions(programs.join("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::rename(programs.join("draft"), programs.join("mount.nfs")).unwrap();
        bench.until_logged("app", "[::1]:/a b|-o|ro").await;
        for name in ["old", "app"] {
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
        assert!(share.join("asked").exists());
    });
}

#[test]
fn a_recycled_volume_is_emptied_and_offered_again_but_not_while_something_is_mounted_in_it() {
    privileged(async {
        let (bench, folder, foreign) = (Bench::start(), driver::volume("used"), driver::volume("foreign"));
        let archive = bench.cluster.data_dir().with_file_name("busybox.tar");
        coracle_testkit::RootFs::with_programs(&["sh", "grep", "find"]).write_archive(&archive, "busybox:1.37", &[]);
        assert_says(bench.cluster.command(&["image", "import", &archive.to_string_lossy()]), true, "busybox");
        for place in [&folder, &foreign] {
            fs::write(place.join(".file"), "").unwrap();
        }
        coracle_volumes::mounting::bind(&foreign, &folder.join("inner"), false, &[]).unwrap();
        let source = format!("persistentVolumeReclaimPolicy: Recycle, hostPath: {{path: {}}}", folder.display());
        bench.bind("data", &source, "Filesystem").await;
        bench.api::<PersistentVolumeClaim>().delete("data", Default::default()).await.unwrap();
        let until = async |phase| {
            let volume = async || bench.api::<PersistentVolume>().get("data").await.ok();
            eventually(phase, async || volume().await.filter(|it| it.status.phase == phase)).await
        };
        let pod = format!("recycler-for-{}", until("Failed").await.metadata.uid);
        assert!(foreign.join(".file").exists());

        coracle_volumes::mounting::unmount(&folder.join("inner")).unwrap();
        let pods = bench.cluster.client().api::<Pod>("kube-system");
        pods.delete(&pod, Default::default()).await.unwrap();
        assert_eq!(until("Available").await.spec.claim_ref, None);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        eventually("the pod is gone", async || pods.get(&pod).await.err()).await;
    });
}
