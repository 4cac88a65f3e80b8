//! A host whose root file system cannot be written to.

use coracle_api::core::{PersistentVolumeClaim, Secret};
use coracle_testkit::start_registry;
use rustix::{
    mount::{MountFlags, mount_bind, mount_remount},
    process::Signal,
};
use tokio::io::AsyncReadExt;

use super::*;
use crate::{
    cluster::{SERVER_ONLY, privileged},
    node::{IDLE, until_no_trace_is_left},
};

/// Only this machine's own view of each mount changes.
fn make_all_read_only_but(writable: &[&Path]) {
    for folder in writable.iter().filter(|folder| !folder.starts_with("/run") && !folder.starts_with("/var/log")) {
        fs::create_dir_all(folder).and_then(|()| Ok(mount_bind(*folder, *folder)?)).expect("a mount of its own");
    }
    let kernels = ["/proc", "/sys", "/dev"].map(Path::new);
    for line in fs::read_to_string("/proc/mounts").expect("the mount table").lines() {
        let place = Path::new(line.split(' ').nth(1).expect("a place"));
        if place.exists() && !writable.iter().chain(&kernels).any(|open| place.starts_with(open)) {
            // One that another mount covers is no mount point any more.
            _ = mount_remount(place, MountFlags::BIND | MountFlags::RDONLY, "");
        }
    }
    for folder in
        ["/", "/etc", "/tmp", "/var/tmp", "/var/lib", "/root"].map(Into::into).into_iter().chain([std::env::temp_dir()])
    {
        let flags = rustix::fs::statvfs::<&Path>(&folder).expect("a folder").f_flag;
        assert!(flags.contains(rustix::fs::StatVfsMountFlags::RDONLY), "{} is writable", folder.display());
    }
}

#[test]
fn the_data_folder_and_run_and_the_logs_and_the_kubelets_folder_are_all_that_is_written() {
    privileged(async {
        let (archive, mut bench) = (image_archive(), Bench::on(Cluster::start(SERVER_ONLY)));
        let data = bench.cluster.data_dir();
        bench.cluster.stop(Signal::TERM);
        fs::remove_dir_all(&data).unwrap();
        make_all_read_only_but(&[&data, Path::new("/run"), Path::new("/var/log"), Path::new("/var/lib/kubelet")]);

        bench.restart(&[]);
        start_registry();
        assert_says(bench.cluster.command(&["image", "import", &archive]), true, IMAGE);
        assert_says(bench.cluster.command(&["image", "pull", "127.0.0.1:5000/public:1"]), true, "public:1");
        bench.create::<Secret>("metadata: {name: s}, stringData: {key: secret}").await;
        bench.create::<PersistentVolumeClaim>(&format!("metadata: {{name: c}}, spec: {{{SMALL_CLAIM}}}")).await;
        let volumes = "{name: s, secret: {secretName: s}}, {name: e, emptyDir: {}},
            {name: m, emptyDir: {medium: Memory}}, {name: c, persistentVolumeClaim: {claimName: c}}";
        let mounts = ["s", "e", "m", "c"].map(|name| format!("{{name: {name}, mountPath: /{name}}}")).join(", ");
        let script = format!(
            "set -e; cat /s/key >/e/f; cat /e/f >/m/f; cat /m/f >/c/f; cat /c/f >/f; \
             until getent hosts kubernetes.default; do sleep 0.1; done; {IDLE}"
        );
        create_pod(&bench, "all", &pod_spec(&container("main", &script, &mounts, ""), volumes, "")).await;
        bench.until_logged("all", "10.96.0.1 ").await;
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(bench.cluster.kube().await);
        let (mut session, mut said) =
            (pods.exec("all", ["cat", "/f"], &Default::default()).await.unwrap(), String::new());
        session.stdout().unwrap().read_to_string(&mut said).await.unwrap();
        assert_eq!(said, "secret");

        let backup = data.join("backup").display().to_string();
        for command in [
            &["status"][..],
            &["backup", &backup],
            &["down"],
            &["secrets", "rotate-key"],
            &["restore", "--force", &backup],
        ] {
            assert_says(bench.cluster.command(command), true, "");
        }
        until_no_trace_is_left().await;
        bench.cluster.wait();
        bench.restart(&[]);
        bench.until_logged("all", "10.96.0.1 ").await;
        assert_says(bench.cluster.command(&["reset", "--yes"]), true, "is removed");
        // That the test has passed is noted in a file beside its scratch folder.
        let scratch = std::env::temp_dir();
        let mount = scratch.ancestors().find(|it| coracle_volumes::mounting::is_mount_point(it)).unwrap();
        mount_remount(mount, MountFlags::BIND, "").unwrap();
    });
}
