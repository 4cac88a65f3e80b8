//! Devices that a container is given, and OCI hooks.

use std::fs;
use std::path::Path;
use std::time::Duration;

use coracle_runtime::*;

use crate::harness::*;

/// No driver has these numbers, so an open that the rules allow fails with "No such device".
pub fn driverless(path: &str, kind: DeviceKind, minor: u32, access: &str) -> Device {
    Device { path: path.into(), kind, major: 4000, minor, access: access.into(), mode: 0o660, uid: 0, gid: 44 }
}

/// Prints how reading and then writing each of the paths ends.
pub fn try_opening(paths: &str) -> String {
    format!(
        "ending() {{ case $(eval \"$1\" 2>&1) in *permitted*) echo denied;; *device*) echo allowed;; *) echo odd; esac; }}
        for path in {paths}; do echo $(ending \"true <$path\") $(ending \"true >$path\"); done"
    )
}

pub fn hook(stage: HookStage, script: &str) -> Hook {
    let env = vec![format!("PATH={}", std::env::var("PATH").unwrap_or_default())];
    Hook { stage, path: "/bin/sh".into(), args: shell(script), env, timeout: None }
}

#[test]
fn a_given_device_opens_as_far_as_its_access_goes_and_its_neighbours_do_not() {
    on_node(async |node| {
        let script = format!(
            "[ -e /dev/next ] || {{ mknod /dev/next c 4000 3; mknod /dev/twin b 4000 1; }}
            stat -c '%F %a %g' /disks/raw; {}",
            try_opening("/dev/gpu/0 /disks/raw /dev/next /dev/twin")
        );
        let seen = node.seen_by_both(&script, |config| {
            config.devices = vec![
                driverless("/dev/gpu/0", DeviceKind::Character, 1, "r"),
                driverless("/disks/raw", DeviceKind::Block, 2, ""),
            ];
        });
        assert_eq!(
            seen.await,
            "block special file 660 44\nallowed denied\nallowed allowed\ndenied denied\ndenied denied"
        );
        let odd =
            ContainerConfig { devices: vec![driverless("/x", DeviceKind::Block, 1, "rx")], ..node.container(IDLE) };
        let refusal = node.runtime.run_container(&node.sandbox().await, odd).await.unwrap_err();
        assert!(refusal.to_string().contains("other letters"), "{refusal}");
    });
}

#[test]
fn a_device_of_the_host_is_found_through_a_link_or_in_a_folder() {
    on_node(async |node| {
        let (folder, link) = (node.scratch.join("cards"), node.scratch.join("link"));
        fs::create_dir(&folder).unwrap();
        let (kind, number) = (rustix::fs::FileType::CharacterDevice, rustix::fs::makedev(1, 5));
        rustix::fs::mknodat(rustix::fs::CWD, folder.join("one"), kind, 0o600.into(), number).unwrap();
        std::os::unix::fs::symlink(folder.join("one"), &link).unwrap();
        let found = |host: &Path, inside| Device::of_host(host, Path::new(inside), "rw");
        let devices = [found(&folder, "/dev/cards").unwrap(), found(&link, "/dev/full").unwrap()].concat();
        let seen = node.seen_by_both("stat -c %t:%T /dev/cards/one /dev/full", |config| config.devices = devices);
        assert_eq!(seen.await, "1:5\n1:5");
        assert!(found(Path::new("/etc/passwd"), "/x").unwrap_err().to_string().contains("is not a device"));
    });
}

#[test]
fn hooks_run_in_order_each_in_its_place_and_learn_where_the_root_is() {
    on_node(async |node| {
        let volume = node.volume("/v");
        let notes = volume.source.join("notes").display().to_string();
        let field = |name| format!("$(echo \"$state\" | grep -oP '\"{name}\":\"?\\K[^\"}}]*' | head -1)");
        let note = |stage, word: &str| hook(stage, &format!("state=$(cat); echo {word} {} >>{notes}", field("status")));
        let pid = "$(echo \"$state\" | grep -oP '\"pid\":\\K[0-9]+')";
        let add_file = format!(
            "state=$(cat); state=$(cat \"{}/config.json\"); root=\"{}\"; ls \"$root/v\" >\"$root/from-hook\"",
            field("bundle"),
            field("path")
        );
        let mut config = node.container("echo program $(cat /from-hook) >>/v/notes; ls /etc");
        config.mounts.push(volume);
        config.security.read_only_root = true;
        config.hooks = vec![
            note(HookStage::Poststop, "poststop"),
            Hook { env: Vec::new(), ..hook(HookStage::StartContainer, "echo inside >>/v/notes") },
            hook(HookStage::CreateContainer, &add_file),
            note(HookStage::CreateRuntime, "$(cat /proc/sys/kernel/hostname)"),
            note(HookStage::CreateContainer, "$(cat /proc/sys/kernel/hostname)"),
            note(HookStage::Prestart, &format!("$(cat /proc/{pid}/comm)")),
            hook(HookStage::Poststart, &format!("cat >{notes}.started")),
        ];
        let id = node.start(config).await;
        assert_eq!((node.exit(&id).await.0, node.log(&id).as_str()), (0, "group\npasswd"));
        assert!(fs::read_to_string(format!("{notes}.started")).unwrap().contains(&id.0));
        node.runtime.remove_container(&id).await.unwrap();
        assert_eq!(
            fs::read_to_string(notes).unwrap(),
            "pod-supervisor creating\nnode-1 creating\nweb-0 creating\ninside\nprogram notes\npoststop stopped\n"
        );
    });
}

#[test]
fn a_hook_that_fails_or_hangs_fails_the_start_with_what_it_said() {
    on_node(async |node| {
        let with = |hook| ContainerConfig { hooks: vec![hook], ..node.container(IDLE) };
        for stage in [HookStage::CreateRuntime, HookStage::CreateContainer, HookStage::StartContainer] {
            let refusal = node.refusal(with(hook(stage, "echo no driver >&2; exit 3"))).await;
            assert!(refusal.ends_with("hook \"/bin/sh\" failed: exit status: 3: no driver"), "{refusal}");
        }
        let hanging = Hook { timeout: Some(Duration::from_millis(50)), ..hook(HookStage::Prestart, IDLE) };
        assert!(node.refusal(with(hanging)).await.contains("did not end within 50ms"));
        let mut unmountable = with(hook(HookStage::Prestart, "true"));
        unmountable.mounts.push(Mount { source: "/missing".into(), destination: "/m".into(), ..Mount::default() });
        assert!(node.refusal(unmountable).await.contains("cannot mount /missing"));
    });
}

#[test]
fn a_mount_can_forbid_devices_programs_and_set_id() {
    on_node(async |node| {
        let mount = Mount { no_devices: true, no_programs: true, no_set_id: true, ..node.volume("/v") };
        let seen =
            node.seen_by_both("grep -o ' /v [^ ]*' /proc/self/mountinfo", |config| config.mounts.push(mount)).await;
        assert!(seen.contains("rw,nosuid,nodev,noexec"), "{seen}");
    });
}
