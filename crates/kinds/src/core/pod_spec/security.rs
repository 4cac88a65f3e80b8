//! Security contexts and the host's namespaces.

use std::collections::BTreeSet;

use coracle_api::core::{Container, PodSecurityContext, PodSpec, SecurityContext};

use super::profiles::{check_app_armor, check_seccomp};
use super::windows::check_windows_options;
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{at_most, is_lower_word};
use crate::rules::numbers::between;

const OWN_USERS: &str = "may not be used when `hostUsers` is false";

/// The number of a user or a group.
pub(in crate::core) fn id(number: i64) -> Verdict {
    between(0, i32::MAX.into())(number)
}

pub(in crate::core) fn check_ids(numbers: &[i64], at: &Checker) {
    at.each(numbers, |number, at| _ = at.check(*number, id));
}

pub(super) fn check_pod_security(spec: &PodSpec, at: &Checker) {
    if spec.host_users == Some(false) {
        // Upstream's causes have capitals here.
        at.field("hostNetwork").absent(spec.host_network, OWN_USERS);
        at.field("HostPID").absent(spec.host_pid, OWN_USERS);
        at.field("HostIPC").absent(spec.host_ipc, OWN_USERS);
    }
    if spec.host_pid && spec.share_process_namespace == Some(true) {
        at.field("securityContext.shareProcessNamespace").invalid(true, "may not be set together with hostPID");
    }
    at.field("securityContext").nested(&spec.security_context, |context, at| {
        at.field("runAsUser").check(context.run_as_user, id);
        at.field("runAsGroup").check(context.run_as_group, id);
        at.field("fsGroup").check(context.fs_group, id);
        check_ids(&context.supplemental_groups, &at.field("supplementalGroups"));
        at.field("supplementalGroupsPolicy").one_of(&context.supplemental_groups_policy, &["Merge", "Strict"]);
        at.field("fsGroupChangePolicy").one_of(&context.fs_group_change_policy, &["Always", "OnRootMismatch"]);
        at.field("seLinuxChangePolicy").one_of(&context.se_linux_change_policy, &["Recursive"]);
        at.field("seccompProfile").nested(&context.seccomp_profile, check_seccomp);
        at.field("appArmorProfile").nested(&context.app_armor_profile, check_app_armor);
        at.field("windowsOptions").nested(&context.windows_options, check_windows_options);
        check_sysctls(context, spec, &at.field("sysctls"));
    });
}

fn check_sysctls(context: &PodSecurityContext, spec: &PodSpec, at: &Checker) {
    let mut names = BTreeSet::new();
    at.each(&context.sysctls, |sysctl, at| {
        let at = at.field("name");
        if at.required(&sysctl.name, sysctl_name) {
            at.unique(&mut names, &sysctl.name);
        }
        at.check(&sysctl.name, |name| {
            must(
                !spec.host_network || !name.starts_with("net.") && !name.starts_with("net/"),
                "may not be set with hostNetwork",
            )?;
            must(!spec.host_ipc || !is_of_ipc_namespace(&name.replace('/', ".")), "may not be set with hostIPC")
        });
    });
}

fn sysctl_name(name: &str) -> Verdict {
    at_most(name, 253)?;
    let holds = name.split(['.', '/']).all(|word| is_lower_word(word, &['-', '_']));
    must(holds, "must be words of a-z, 0-9 and inner '-' or '_', with '.' or '/' between them")
}

fn is_of_ipc_namespace(name: &str) -> bool {
    const KERNEL: &[&str] =
        &["sem", "shm", "shmall", "shmmax", "shmmni", "shm_rmid_forced", "msg", "msgmax", "msgmnb", "msgmni"];
    name.starts_with("fs.mqueue.") || name.strip_prefix("kernel.").is_some_and(|rest| KERNEL.contains(&rest))
}

pub(super) fn check_container_security(container: &Container, spec: &PodSpec, at: &Checker) {
    let own_users = spec.host_users == Some(false);
    at.field("volumeDevices").forbid_if(own_users && !container.volume_devices.is_empty(), OWN_USERS);
    at.field("securityContext").nested(&container.security_context, |context, at| {
        at.field("runAsUser").check(context.run_as_user, id);
        at.field("runAsGroup").check(context.run_as_group, id);
        at.field("procMount").one_of(&context.proc_mount, &["Default", "Unmasked"]);
        at.field("procMount").check(&context.proc_mount, |mount| {
            must(mount != "Unmasked" || own_users, "needs `hostUsers` to be false")
        });
        at.field("seccompProfile").nested(&context.seccomp_profile, check_seccomp);
        at.field("appArmorProfile").nested(&context.app_armor_profile, check_app_armor);
        at.field("windowsOptions").nested(&context.windows_options, check_windows_options);
        if context.allow_privilege_escalation == Some(false) && can_escalate(context) {
            at.invalid(Omitted, "cannot set `allowPrivilegeEscalation` to false with `privileged` or CAP_SYS_ADMIN");
        }
    });
}

fn can_escalate(context: &SecurityContext) -> bool {
    context.privileged == Some(true)
        || context.capabilities.iter().flat_map(|it| &it.add).any(|name| name == "CAP_SYS_ADMIN")
}
