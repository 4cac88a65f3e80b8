//! The root and the volumes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use coracle_runtime::*;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};

use crate::harness::*;

fn mount_tmpfs(path: &Path) {
    fs::create_dir_all(path)
        .and_then(|()| Ok(mount("tmpfs", path, "tmpfs", MountFlags::empty(), None)?))
        .expect("a mount");
}

#[test]
fn hundreds_of_layers_stack_in_order_and_stay_unchanged() {
    on_node(async |node| {
        let mut config = node.container("cat /top /only7; echo changed >/top");
        for number in 0..300 {
            let layer = node.scratch.join(format!("layer:{number:064}"));
            fs::create_dir(&layer).unwrap();
            fs::write(layer.join("top"), format!("{number}\n")).unwrap();
            fs::write(layer.join(format!("only{number}")), "there").unwrap();
            config.layers.push(layer);
        }
        let repeated = config.layers[6].clone();
        config.layers.push(repeated.clone());
        assert_eq!(node.output(config).await, "5\nthere");
        assert_eq!(fs::read_to_string(repeated.join("top")).unwrap(), "5\n");
    });
}

#[test]
fn an_image_without_layers_runs_from_its_volumes() {
    on_node(async |node| {
        let mut config = ContainerConfig { layers: Vec::new(), ..node.container("echo ran") };
        for entry in fs::read_dir(node.image.path())
            .unwrap()
            .flatten()
            .filter(|entry| !["dev", "proc"].iter().any(|own| entry.file_name() == *own))
        {
            config.mounts.push(Mount {
                source: entry.path(),
                destination: entry.file_name().into(),
                ..Mount::default()
            });
        }
        assert_eq!(node.output(config).await, "ran");
    });
}

#[test]
fn read_only_covers_what_it_is_asked_to() {
    on_node(async |node| {
        let (plain, deep) = (node.volume("/plain"), node.volume("/deep"));
        mount_tmpfs(&plain.source.join("below"));
        mount_tmpfs(&deep.source.join("below"));
        let mounts = vec![
            node.volume("/open/nested"),
            node.volume("/open"),
            Mount { read_only: true, ..plain },
            Mount { read_only: true, recursive_read_only: true, ..deep },
        ];
        let script = "for path in / /dev/shm /open /open/nested /plain /plain/below /deep /deep/below; do
            [ -w $path ] && echo $path; done";
        let seen = node.seen_by_both(script, |config| {
            config.mounts = mounts;
            config.security.read_only_root = true;
        });
        assert_eq!(seen.await, "/dev/shm\n/open\n/open/nested\n/plain/below");
    });
}

#[test]
fn links_in_a_destination_resolve_within_the_root() {
    on_node(async |node| {
        let outside = node.scratch.join("outside");
        symlink(&outside, node.image.path().join("link")).unwrap();
        symlink("../../../run/resolv", node.image.path().join("etc/resolv.conf")).unwrap();
        let (folder, file) = (node.volume("/link/data"), node.volume("/etc/resolv.conf"));
        fs::write(folder.source.join("a"), "folder\n").unwrap();
        fs::write(file.source.join("b"), "file\n").unwrap();
        let mounts = vec![folder, Mount { sub_path: Some("b".into()), ..file }];
        assert_eq!(
            node.output(ContainerConfig { mounts, ..node.container("cat /link/data/a /run/resolv") }).await,
            "folder\nfile"
        );
        assert!(!outside.exists());
    });
}

#[test]
fn mounts_that_would_break_the_confinement_are_refused() {
    on_node(async |node| {
        symlink("/proc/sys", node.image.path().join("link")).unwrap();
        symlink("loop/deeper", node.image.path().join("loop")).unwrap();
        let volume = node.volume("/data");
        symlink(&node.scratch, volume.source.join("out")).unwrap();
        for (mount, cause) in [
            (Mount { sub_path: Some("out".into()), ..volume.clone() }, "leads out"),
            (Mount { sub_path: Some("..".into()), ..volume }, "leads out"),
            (node.volume("/link"), "/proc"),
            (node.volume("/"), "cover the root"),
            (node.volume("/loop"), "symbolic links"),
            (node.volume("/etc/passwd"), "not a directory"),
        ] {
            let refusal = node.refusal(ContainerConfig { mounts: vec![mount], ..node.container(IDLE) }).await;
            assert!(refusal.contains(cause), "{refusal}");
        }
    });
}

#[test]
fn mounts_propagate_only_the_way_that_is_asked() {
    on_node(async |node| {
        for (propagation, inward, outward) in [
            (Propagation::None, false, false),
            (Propagation::HostToContainer, true, false),
            (Propagation::Bidirectional, true, true),
        ] {
            let volume = Mount { propagation, ..node.volume("/data") };
            // The runtime itself mounts the inner volume inside the container.
            let inner = node.volume("/data/inner");
            fs::write(inner.source.join("file"), "").unwrap();
            let id = node.start(ContainerConfig { mounts: vec![volume.clone(), inner], ..node.container(IDLE) }).await;
            mount_tmpfs(&volume.source.join("late"));
            fs::write(volume.source.join("late/file"), "").unwrap();
            assert_eq!(node.exec(&id, "ls /data/late").await == "file", inward, "{propagation:?}");
            assert_eq!(volume.source.join("inner/file").exists(), outward, "{propagation:?}");
        }
    });
}

#[test]
fn propagation_from_a_private_mount_is_refused() {
    on_node(async |node| {
        let volume = Mount { propagation: Propagation::HostToContainer, ..node.volume("/data") };
        mount_tmpfs(&volume.source);
        mount_change(&volume.source, MountPropagationFlags::PRIVATE).unwrap();
        let refusal = node.refusal(ContainerConfig { mounts: vec![volume], ..node.container(IDLE) }).await;
        assert!(refusal.contains("--make-rshared"), "{refusal}");
    });
}
