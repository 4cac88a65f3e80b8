//! Which system calls a container may make, as its first process and an exec see it.
#![expect(clippy::unwrap_used, reason = "these are the tests' helpers")]

use std::fs;
use std::process::Command;

use coracle_runtime::*;
use libc::{EINVAL, ENOSYS, EPERM, SYS_clone3, SYS_getpgid, SYS_getppid, SYS_personality, SYS_socket, SYS_unshare};
use serde_json::{Value, json};

use crate::harness::*;

const STATUS: &str = "echo $(grep -E '^(CapPrm|NoNewPrivs|Seccomp):' /proc/self/status)";

fn add_caller(node: &Node) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/call.c");
    assert!(Command::new("cc").arg(source).arg("-o").arg(node.image.path().join("call")).status().unwrap().success());
}

fn filtered(seccomp: Seccomp) -> Security {
    Security { seccomp, ..Security::default() }
}

fn named(node: &Node, path: &str) -> Security {
    filtered(Seccomp::Localhost { folder: node.scratch.join("profiles"), path: path.into() })
}

fn written(node: &Node, profile: &Value) -> Security {
    fs::create_dir_all(node.scratch.join("profiles")).unwrap();
    fs::write(node.scratch.join("profiles/own.json"), profile.to_string()).unwrap();
    named(node, "own.json")
}

fn allowing_all_but(rules: Value) -> Value {
    json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules})
}

/// The errno of each call, in the notation of `call.c`.
async fn errors(node: &Node, security: Security, calls: &str) -> Vec<i32> {
    let seen = node.seen_by_both(&format!("/call {calls}; echo"), |config| config.security = security).await;
    seen.split_whitespace().map(|number| number.parse().expect(&seen)).collect()
}

#[test]
fn a_filter_changes_no_other_privilege_and_spares_a_privileged_container() {
    on_node(async |node| {
        for (uid, no_new_privileges, privileged) in
            [(0, false, false), (7, false, false), (7, true, false), (0, false, true)]
        {
            let status = async |seccomp| {
                let security = Security { no_new_privileges, privileged, ..filtered(seccomp) };
                node.seen_by_both(STATUS, |config| (config.security, config.user.uid) = (security, Some(uid))).await
            };
            let free = status(Seccomp::Unconfined).await;
            let expected = if privileged { free } else { free.replace("Seccomp: 0", "Seccomp: 2") };
            assert_eq!(status(Seccomp::RuntimeDefault).await, expected);
        }
    });
}

#[test]
fn the_default_profile_follows_the_capabilities() {
    on_node(async |node| {
        add_caller(&node);
        let (clone, new_user) = (libc::SYS_clone, libc::CLONE_NEWUSER | libc::CLONE_FS);
        let calls = format!(
            "{SYS_getppid} {SYS_unshare} {SYS_clone3} {clone},{new_user},{new_user} {SYS_personality},0xffffffff \
             {SYS_personality},0x40000 {SYS_socket},1,1 {SYS_socket},40,99 {SYS_socket},0x100000028,99 468"
        );
        let mut security = filtered(Seccomp::RuntimeDefault);
        let seen = errors(&node, security.clone(), &calls).await;
        assert_eq!(seen, [0, EPERM, ENOSYS, EPERM, 0, EPERM, 0, EPERM, EPERM, ENOSYS]);
        security.capabilities.add.push("SYS_ADMIN".into());
        assert_eq!(errors(&node, security, &calls).await, [0, 0, EINVAL, EINVAL, 0, EPERM, 0, EPERM, EPERM, ENOSYS]);
    });
}

#[test]
fn arguments_are_compared_as_64_bit_numbers() {
    const PIVOT: u64 = 0x2_0000_0002;
    on_node(async |node| {
        add_caller(&node);
        let values = [0x1_0000_0003, PIVOT - 1, PIVOT, PIVOT + 1, 0x3_0000_0001];
        let calls = values.map(|value| format!("{SYS_getpgid},0,{value}")).join(" ");
        for (op, expected) in [
            ("EQ", [0, 0, 1, 0, 0]),
            ("NE", [1, 1, 0, 1, 1]),
            ("LT", [1, 1, 0, 0, 0]),
            ("LE", [1, 1, 1, 0, 0]),
            ("GT", [0, 0, 0, 1, 1]),
            ("GE", [0, 0, 1, 1, 1]),
            ("MASKED_EQ", [0, 0, 1, 1, 0]),
        ] {
            let args = json!([{"index": 1, "op": format!("SCMP_CMP_{op}"), "value": PIVOT, "valueTwo": PIVOT}]);
            let profile = allowing_all_but(json!([{"names": ["getpgid"], "action": "SCMP_ACT_ERRNO", "args": args}]));
            assert_eq!(errors(&node, written(&node, &profile), &calls).await, expected, "{op}");
        }
    });
}

#[test]
fn the_strictest_rule_that_applies_decides() {
    on_node(async |node| {
        add_caller(&node);
        let is = |index: u8, value: u32| json!({"index": index, "op": "SCMP_CMP_EQ", "value": value});
        let refuse = |errno: u16, key: &str, value: Value| json!({"name": "getpgid", "action": "SCMP_ACT_ERRNO", "errnoRet": errno, key: value});
        let profile = allowing_all_but(json!([
            {"names": ["getpgid", "no_such_call"], "action": "SCMP_ACT_ALLOW", "args": null},
            refuse(70, "includes", json!({"caps": ["CAP_CHOWN", "CAP_SYS_ADMIN"]})),
            refuse(71, "includes", json!({"arches": ["vax"]})),
            refuse(72, "excludes", json!({"minKernel": "4.8"})),
            refuse(73, "args", json!([is(1, 1), is(2, 1)])),
            refuse(74, "args", (100..150).map(|value| is(1, value)).collect()),
        ]));
        let calls = ["1,0", "1,1", "100", "149", "150"].map(|rest| format!("{SYS_getpgid},0,{rest}")).join(" ");
        assert_eq!(errors(&node, written(&node, &profile), &calls).await, [0, 73, 74, 74, 0]);
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn calls_of_another_abi_do_not_slip_past() {
    on_node(async |node| {
        add_caller(&node);
        if !Command::new(node.image.path().join("call")).arg("i20").output().unwrap().status.success() {
            return eprintln!("this kernel takes no 32-bit calls");
        }
        // getpid, unshare, and socket through socketcall; then unshare of x32.
        let calls = "i20 i310 i102,1 0x40000110";
        assert_eq!(errors(&node, filtered(Seccomp::RuntimeDefault), calls).await, [0, EPERM, libc::EFAULT, ENOSYS]);
        let mut profile = allowing_all_but(json!([{"names": ["unshare", "socket"], "action": "SCMP_ACT_ERRNO"}]));
        let security = written(&node, &profile);
        let killed =
            node.seen_by_both("{ /call i20; } 2>/dev/null; echo $?", |config| config.security = security).await;
        assert!(killed.ends_with(&(128 + libc::SIGSYS).to_string()), "{killed}");
        profile["archMap"] = json!([{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}]);
        assert_eq!(errors(&node, written(&node, &profile), calls).await, [0, EPERM, EPERM, ENOSYS]);
    });
}

#[test]
fn a_profile_that_cannot_be_used_is_named_with_the_cause() {
    on_node(async |node| {
        let assert_refused = async |path: &str, cause: &str| {
            let refusal = node.refusal(ContainerConfig { security: named(&node, path), ..node.container(IDLE) }).await;
            assert!(refusal.contains(path) && refusal.contains(cause), "{refusal}");
        };
        let with_args = |args: Vec<Value>| json!([{"name": "read", "action": "SCMP_ACT_LOG", "args": args}]);
        for (profile, cause) in [
            (json!({}), "defaultAction"),
            (json!({"defaultAction": "SCMP_ACT_NOTIFY"}), "SCMP_ACT_NOTIFY"),
            (allowing_all_but(with_args(vec![json!({"index": 6, "op": "SCMP_CMP_EQ"})])), "below 6"),
            (allowing_all_but(with_args(vec![json!({"op": "SCMP_CMP_EQ"}); 500])), "4096 instructions"),
            (json!(" ".repeat(1 << 20)), "larger than"),
        ] {
            written(&node, &profile);
            assert_refused("own.json", cause).await;
        }
        let outside = node.scratch.join("outside.json");
        fs::write(&outside, allowing_all_but(json!([])).to_string()).unwrap();
        std::os::unix::fs::symlink(&outside, node.scratch.join("profiles/link.json")).unwrap();
        for path in ["../outside.json", "link.json", outside.to_str().unwrap()] {
            assert_refused(path, "leaves the folder").await;
        }
        assert_refused("missing.json", "No such file").await;
        assert_refused(".", "not a regular file").await;
    });
}
