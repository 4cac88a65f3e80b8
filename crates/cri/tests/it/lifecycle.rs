//! Starts, ends, logs and images.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use coracle_runtime::{Device, Error, ExitReason, Mount, Runtime, SandboxState};

use crate::bench::{IMAGE, container, eventually, on_containerd, open};

#[test]
fn an_end_is_noticed_across_a_restart_of_the_runtime_and_a_lost_sandbox_takes_its_containers() {
    on_containerd(async |mut bench| {
        fs::create_dir("/run/shared").unwrap();
        let mut waiting = container("waiting", "until [ -e /s/go ]; do sleep 0.05; done; exit 7");
        waiting.mounts.push(Mount { source: "/run/shared".into(), destination: "/s".into(), ..Default::default() });
        let (waiting, lasting) = (bench.run(waiting).await, bench.run(container("lasting", "sleep 999")).await);
        bench.containerd.kill();
        fs::write("/run/shared/go", "").unwrap();
        bench.containerd.restart();
        assert_eq!(bench.exit_of(&waiting).await.code, 7);
        assert_eq!(open().await.sandboxes(), bench.cri.sandboxes());

        bench.containerd.ctr(&["tasks", "kill", "--signal", "KILL", &bench.sandbox.0]);
        let mut status = bench.cri.watch(&bench.sandbox).unwrap();
        let stopped = status.wait_for(|status| status.state == SandboxState::Stopped).await.unwrap().clone();
        assert_eq!(stopped.container(&lasting).unwrap().exit.as_ref().unwrap().code, 137);
        bench.cri.remove_sandbox(&bench.sandbox).await.unwrap();
        while status.changed().await.is_ok() {}
        assert_eq!(bench.containerd.ctr(&["containers", "list", "--quiet"]), "");
    });
}

#[test]
fn sub_paths_stay_in_their_volume_devices_appear_and_failures_have_their_reasons() {
    on_containerd(async |bench| {
        fs::create_dir_all("/run/volume/inner").unwrap();
        symlink("/run", "/run/volume/out").unwrap();
        let with_sub_path = |name: &str| {
            let mut config = container(name, "echo kept >/v/file && echo >/dev/given");
            let (source, destination) = ("/run/volume".into(), "/v".into());
            config.mounts.push(Mount { source, destination, sub_path: Some(name.into()), ..Default::default() });
            config.devices = Device::of_host("/dev/full".as_ref(), "/dev/given".as_ref(), "rw").unwrap();
            config
        };
        // Only the device refuses a write.
        assert_eq!(bench.exit_of(&bench.run(with_sub_path("inner")).await).await.code, 1);
        assert_eq!(fs::read_to_string("/run/volume/inner/file").unwrap(), "kept\n");
        let refusal = bench.cri.run_container(&bench.sandbox, with_sub_path("out")).await.unwrap_err();
        assert!(refusal.to_string().contains("leads out of its volume"), "{refusal}");
        assert_eq!(fs::read_dir("/var/lib/cri/staging").unwrap().count(), 0);

        let mut missing = container("missing", "");
        missing.command = vec!["none".into()];
        assert!(matches!(bench.cri.run_container(&bench.sandbox, missing).await, Err(Error::Start(_))));
        let exit = bench.cri.sandboxes()[0].containers[1].exit.clone().unwrap();
        assert_eq!((exit.code, exit.reason), (128, ExitReason::StartError));

        let images = bench.cri.images();
        bench.cri.remove_sandbox(&bench.sandbox).await.unwrap();
        assert_eq!(images.reclaim(u64::MAX, Duration::ZERO).await, Ok(0));
        assert!(images.get(&IMAGE.parse().unwrap()).await.unwrap().is_some());
    });
}

#[test]
fn a_full_log_is_set_aside_and_the_container_writes_to_a_new_one() {
    on_containerd(async |bench| {
        let mut config = container("chatty", "echo first; while sleep 0.1; do echo later; done");
        config.log.max_file_bytes = 100;
        let path = config.log.path.clone();
        bench.run(config).await;
        let is_new = |log: &String| log.contains("later") && !log.contains("first");
        eventually("a new log", async || fs::read_to_string(&path).ok().filter(is_new)).await;
        let beside = fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
        assert!(
            fs::read_to_string(beside.filter(|it| *it != path).min().unwrap()).unwrap().contains(" stdout F first\n")
        );
    });
}

#[test]
fn an_image_that_the_node_has_pulled_is_removed_once_no_pod_holds_it() {
    on_containerd(async |bench| {
        coracle_testkit::start_registry();
        let (images, name) = (bench.cri.images(), "127.0.0.1:5000/public:1".parse().unwrap());
        let image = images.pull(&name, &Default::default()).await.unwrap();
        assert!(image.pinned_name().starts_with("127.0.0.1:5000/public@sha256:"));
        images.hold(&image, "1234");
        assert_eq!(images.reclaim(u64::MAX, Duration::ZERO).await, Ok(0));
        images.release("1234");
        assert_eq!(images.reclaim(u64::MAX, Duration::MAX).await, Ok(0));
        assert_eq!(images.reclaim(u64::MAX, Duration::ZERO).await, Ok(image.size));
        assert_eq!(images.get(&name).await, Ok(None));
        assert!(images.disk().await.unwrap().unwrap().starts_with("/var/lib/containerd"));
    });
}
