//! `spec.os`, and the fields that suit only Linux or only Windows.

use coracle_api::core::{PodSpec, WindowsSecurityContextOptions};

use super::each_container;
use crate::check::{Checker, Omitted, Presence, Verdict, must};
use crate::rules::names::{at_most, dns_label, dns_subdomain, ignoring_case};

pub(in crate::core) fn is_windows(spec: &PodSpec) -> bool {
    spec.os.as_ref().is_some_and(|os| os.name == "windows")
}

pub(super) fn check_operating_system(spec: &PodSpec, at: &Checker) {
    check_host_process(spec, at);
    match spec.os.as_ref().map(|os| os.name.as_str()) {
        None => {}
        Some("") => at.field("os.name").missing(""),
        Some("linux") => forbid_windows_fields(spec, at),
        Some("windows") => forbid_linux_fields(spec, at),
        Some(other) => at.field("os").unsupported(other, &["linux", "windows"]),
    }
}

/// The Windows options of a pod or a container.
macro_rules! options_of {
    ($holder:expr) => {
        $holder.security_context.as_ref().and_then(|context| context.windows_options.as_deref())
    };
}

fn forbid_windows_fields(spec: &PodSpec, at: &Checker) {
    let (field, why) = ("securityContext.windowsOptions", "cannot be set for a linux pod");
    at.field(field).absent(options_of!(spec), why);
    each_container(spec, at, |container, at| at.field(field).absent(options_of!(container), why));
}

fn forbid_linux_fields(spec: &PodSpec, at: &Checker) {
    let forbid = |fields: &[(&str, &dyn Presence)], at: &Checker| {
        fields.iter().for_each(|(field, value)| at.field(field).absent(value, "cannot be set for a windows pod"));
    };
    forbid(&[("hostUsers", &spec.host_users), ("hostPID", &spec.host_pid), ("hostIPC", &spec.host_ipc)], at);
    forbid(&[("shareProcessNamespace", &spec.share_process_namespace)], at);
    at.field("securityContext").nested(&spec.security_context, |it, at| {
        forbid(&[("runAsUser", &it.run_as_user), ("runAsGroup", &it.run_as_group), ("sysctls", &it.sysctls)], at);
        forbid(&[("fsGroup", &it.fs_group), ("fsGroupChangePolicy", &it.fs_group_change_policy)], at);
        forbid(
            &[
                ("supplementalGroups", &it.supplemental_groups),
                ("supplementalGroupsPolicy", &it.supplemental_groups_policy),
            ],
            at,
        );
        forbid(&[("seLinuxOptions", &it.se_linux_options), ("seLinuxChangePolicy", &it.se_linux_change_policy)], at);
        forbid(&[("appArmorProfile", &it.app_armor_profile), ("seccompProfile", &it.seccomp_profile)], at);
    });
    each_container(spec, at, |container, at| {
        at.field("securityContext").nested(&container.security_context, |it, at| {
            forbid(
                &[("runAsUser", &it.run_as_user), ("runAsGroup", &it.run_as_group), ("procMount", &it.proc_mount)],
                at,
            );
            forbid(&[("privileged", &it.privileged), ("allowPrivilegeEscalation", &it.allow_privilege_escalation)], at);
            forbid(
                &[("capabilities", &it.capabilities), ("readOnlyRootFilesystem", &it.read_only_root_filesystem)],
                at,
            );
            forbid(&[("appArmorProfile", &it.app_armor_profile), ("seccompProfile", &it.seccomp_profile)], at);
            forbid(&[("seLinuxOptions", &it.se_linux_options)], at);
        });
    });
}

fn check_host_process(spec: &PodSpec, at: &Checker) {
    let inherited = options_of!(spec).and_then(|options| options.host_process);
    let (mut any, mut all) = (false, true);
    each_container(spec, at, |container, at| {
        let own = options_of!(container).and_then(|options| options.host_process);
        if own.zip(inherited).is_some_and(|(own, inherited)| own != inherited) {
            at.field("securityContext.windowsOptions.hostProcess").invalid(own, "must be the same as the pod's");
        }
        let on_host = own.or(inherited) == Some(true);
        (any, all) = (any || on_host, all && on_host);
    });
    if any && !all {
        at.invalid(Omitted, "either all containers are hostProcess containers or none is");
    }
    if any && !spec.host_network {
        at.field("hostNetwork").invalid(false, "must be true for hostProcess containers");
    }
}

pub(super) fn check_windows_options(options: &WindowsSecurityContextOptions, at: &Checker) {
    at.field("gmsaCredentialSpecName").check(&options.gmsa_credential_spec_name, dns_subdomain);
    if options.gmsa_credential_spec.as_ref().is_some_and(|spec| !(1..=64 * 1024).contains(&spec.len())) {
        at.field("gmsaCredentialSpec").invalid(Omitted, "must be between 1 byte and 64 KiB long");
    }
    at.field("runAsUserName").check(&options.run_as_user_name, account_name);
}

/// `USER` or `DOMAIN\USER`.
fn account_name(account: &str) -> Verdict {
    must(!account.contains(|letter: char| letter.is_ascii_control()), "must not contain control characters")?;
    let user = match account.split_once('\\') {
        Some((domain, user)) => domain_name(domain).map(|()| user)?,
        None => account,
    };
    at_most(user, 104)?;
    must(user.contains(|letter| letter != '.' && letter != ' '), "must name a user, by more than dots and spaces")?;
    must(
        !user.contains(|letter| r#""/\:;|=,+*?<>@[]"#.contains(letter)),
        r#"the user must not contain any of "/\:;|=,+*?<>@[]"#,
    )
}

fn domain_name(domain: &str) -> Verdict {
    let is_net_bios = (1..=15).contains(&domain.chars().count())
        && !domain.starts_with('.')
        && !domain.contains(|letter| r#"/:*?"<>|"#.contains(letter));
    let is_dns = domain.len() < 256 && domain.split('.').all(|label| ignoring_case(label, dns_label).is_ok());
    must(is_net_bios || is_dns, "the domain must be a NetBIOS or a DNS name")
}
