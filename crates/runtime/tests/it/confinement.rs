//! What a container may do, as its first process and an exec see it.

use std::fs;
use std::os::unix::fs::symlink;

use coracle_runtime::*;

use crate::harness::*;

const CAPABILITIES: &str = "echo $(grep -E '^Cap(Inh|Eff|Bnd)' /proc/self/status)";

#[test]
fn capabilities_are_the_default_ones_unless_changed() {
    on_node(async |node| {
        let expect = |effective: u64, bounding: u64| {
            format!("CapInh: {:016x} CapEff: {effective:016x} CapBnd: {bounding:016x}", 0)
        };
        assert_eq!(node.seen_by_both(CAPABILITIES, |_| {}).await, expect(0xa804_25fb, 0xa804_25fb));
        let changed = node.seen_by_both(CAPABILITIES, |config| {
            config.security.capabilities = Capabilities { add: vec!["NET_ADMIN".into()], drop: vec!["ALL".into()] };
        });
        assert_eq!(changed.await, expect(0x1000, 0x1000));
        assert_eq!(node.seen_by_both(CAPABILITIES, |config| config.user.uid = Some(7)).await, expect(0, 0xa804_25fb));
        let all = rustix::thread::capabilities(None).unwrap().permitted.bits();
        assert_eq!(node.seen_by_both(CAPABILITIES, |config| config.security.privileged = true).await, expect(all, all));
    });
}

#[test]
fn the_user_comes_from_the_image_and_can_reopen_its_output() {
    on_node(async |node| {
        node.image.add_file("/accounts", "web:x:33:34::/srv:/bin/sh\n");
        node.image.add_file("/etc/group", "logs:x:40:web\n");
        fs::remove_file(node.image.path().join("etc/passwd")).unwrap();
        symlink("/accounts", node.image.path().join("etc/passwd")).unwrap();
        let seen = node.seen_by_both("echo $(id -u) $(id -G) $HOME >/dev/stdout", |config| {
            config.user = User { image_user: "web".into(), supplemental_groups: vec![50], ..User::default() };
        });
        assert_eq!(seen.await, "33 34 40 50 /srv");
        let strict = node.seen_by_both("id -G", |config| {
            config.user = User { uid: Some(33), gid: Some(7), strict_groups: true, ..User::default() };
        });
        assert_eq!(strict.await, "7");
    });
}

#[test]
fn rewriting_the_accounts_does_not_change_whom_an_exec_runs_as() {
    on_node(async |node| {
        rustix::fs::chmod(node.image.path().join("etc/passwd"), 0o666.into()).unwrap();
        let mut config = node.container(IDLE);
        config.user.image_user = "nobody".into();
        let id = node.start(config).await;
        assert_eq!(node.exec(&id, "echo nobody:x:0:0::/: >/etc/passwd").await, "");
        assert_eq!(node.exec(&id, "id -u").await, "65534");
    });
}

#[test]
fn no_new_privileges_and_the_oom_score_apply() {
    on_node(async |node| {
        let script = "echo $(grep NoNewPrivs /proc/self/status) $(cat /proc/self/oom_score_adj)";
        assert_eq!(node.seen_by_both(script, |config| config.oom_score_adj = 5000).await, "NoNewPrivs: 0 1000");
        let strict = node.seen_by_both(script, |config| {
            config.security.no_new_privileges = true;
            config.oom_score_adj = -997;
        });
        let may_lower = fs::write("/proc/self/oom_score_adj", "-997").is_ok();
        let own = fs::read_to_string("/proc/self/oom_score_adj").unwrap();
        assert_eq!(strict.await, format!("NoNewPrivs: 1 {}", if may_lower { "-997" } else { own.trim() }));
    });
}

#[test]
fn no_descriptor_or_signal_setting_leaks_in() {
    on_node(async |node| {
        let _inheritable = rustix::io::dup(fs::File::open("/").unwrap()).unwrap();
        let script = "echo $(ls /proc/self/fd) $(grep -E '^Sig(Blk|Ign)' /proc/self/status)";
        // The fourth descriptor is the folder that `ls` reads.
        assert_eq!(node.seen_by_both(script, |_| {}).await, format!("0 1 2 3 SigBlk: {0:016} SigIgn: {0:016}", 0));
    });
}

#[test]
fn the_kernel_s_files_are_masked_or_read_only_unless_asked() {
    on_node(async |node| {
        let script =
            "for path in /proc/sys/kernel/hostname /sys/kernel; do [ -w $path ] && echo open || echo shut; done
            [ -c /proc/timer_list ] && echo shut || echo open";
        assert_eq!(node.seen_by_both(script, |_| {}).await, "shut\nshut\nshut");
        assert_eq!(node.seen_by_both(script, |config| config.security.unmasked_proc = true).await, "open\nshut\nopen");
        assert_eq!(node.seen_by_both(script, |config| config.security.privileged = true).await, "open\nopen\nopen");
        let writable_cgroups = "grep ' /sys/fs/cgroup[^ ]* rw' /proc/self/mountinfo";
        assert_eq!(node.seen_by_both(writable_cgroups, |_| {}).await, "");
    });
}

#[test]
fn only_the_standard_devices_open() {
    on_node(async |node| {
        // No driver has this number, so the error tells whether the rules or the lack of a device stopped the open.
        let script = "head -qc0 /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/ptmx
            for kind in b c; do [ -e /dev/$kind ] || mknod /dev/$kind $kind 4000 3; cat /dev/$kind; done";
        assert_eq!(
            node.seen_by_both(script, |_| {}).await,
            "cat: /dev/b: Operation not permitted\ncat: /dev/c: Operation not permitted"
        );
        let privileged = node.seen_by_both(script, |config| config.security.privileged = true).await;
        assert_eq!(privileged.matches("No such device").count(), 2, "{privileged}");
        let listing = "[ -e /dev/kmsg ] && echo host || echo own";
        assert_eq!(node.seen_by_both(listing, |_| {}).await, "own");
        assert_eq!(node.seen_by_both(listing, |config| config.security.privileged = true).await, "host");
    });
}

#[test]
fn the_program_that_containers_can_reach_is_read_only() {
    on_node(async |node| {
        node.sandbox().await;
        for pid in processes_named("pod-supervisor") {
            let mount = rustix::fs::statvfs(format!("/proc/{}/exe", pid.as_raw_nonzero())).unwrap();
            assert!(mount.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY));
        }
    });
}

#[test]
fn an_image_cannot_steer_the_set_up() {
    on_node(async |node| {
        let through_descriptor = ContainerConfig { working_dir: "/proc/self/cwd".into(), ..node.container(IDLE) };
        assert!(node.refusal(through_descriptor).await.contains("working directory"));

        let passwd = node.image.path().join("etc/passwd");
        fs::remove_file(&passwd).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, &passwd, 0o644.into()).unwrap();
        assert!(node.refusal(node.container(IDLE)).await.contains("not a regular file"));

        fs::remove_dir(node.image.path().join("proc")).unwrap();
        symlink("/tmp", node.image.path().join("proc")).unwrap();
        assert!(node.refusal(node.container(IDLE)).await.contains("cannot mount /proc"));
    });
}
