//! The controls that shut the known ways from a pod to its host.

use std::collections::BTreeSet;

use coracle_api::core::{AppArmorProfile, SELinuxOptions, SeccompProfile, WindowsSecurityContextOptions};

use super::findings::{Findings, counted, listed, quoted};
use super::subject::{Container, Subject};
use super::{Version, Violation};

const CONFINING_PROFILES: [&str; 2] = ["RuntimeDefault", "Localhost"];
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
const POD_SECCOMP_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";

const DEFAULT_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Values, each with the minor version from which it is allowed.
type Allowed = &'static [(&'static str, u64)];

const SE_LINUX_TYPES: Allowed =
    &[("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

const SYSCTLS: Allowed = &[
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.tcp_wmem", 32),
];

fn allows(allowed: Allowed, version: Version, value: &str) -> bool {
    allowed.iter().any(|&(listed, since)| listed == value && version.has(since))
}

fn unconfined(r#type: &str) -> Option<String> {
    (!CONFINING_PROFILES.contains(&r#type)).then(|| r#type.into())
}

/// Whether an annotation, the older way to choose a profile, names one that confines.
fn names_a_profile(value: &str) -> bool {
    value == "runtime/default" || value.starts_with("localhost/")
}

pub fn app_armor(pod: &Subject) -> Option<Violation> {
    let offence = |profile: &Option<Box<AppArmorProfile>>| unconfined(&profile.as_ref()?.r#type);
    let found = pod.find(|it| offence(&it.context.app_armor_profile)).and_pod(offence(&pod.context.app_armor_profile));
    let annotations = pod.annotations.iter().filter(|(key, _)| key.starts_with(APP_ARMOR_ANNOTATION));
    let annotations = annotations.filter(|(_, value)| !value.is_empty() && !names_a_profile(value));
    let annotations = BTreeSet::from_iter(annotations.map(|(key, value)| format!("{key}={value:?}")));
    let annotated = (!annotations.is_empty()).then(|| counted("annotation", annotations.len()));
    let who =
        found.who().into_iter().chain(annotated).reduce(|fields, annotated| format!("{fields} and {annotated}"))?;
    let values = Vec::from_iter(found.values.iter().chain(&annotations));
    let reason = if values.len() == 1 { "forbidden AppArmor profile" } else { "forbidden AppArmor profiles" };
    Some(Violation::new(reason, format!("{who} must not set AppArmor profile type to {}", quoted(values))))
}

pub fn capabilities(pod: &Subject) -> Option<Violation> {
    Some(Violation::new("non-default capabilities", added_capabilities(pod, DEFAULT_CAPABILITIES)?))
}

/// Says who adds other capabilities than those `allowed`.
pub fn added_capabilities(pod: &Subject, allowed: &[&str]) -> Option<String> {
    let found = pod.find(|it| {
        it.context.capabilities.iter().flat_map(|listed| &listed.add).filter(|name| !allowed.contains(&name.as_str()))
    });
    Some(format!("{} must not include {} in securityContext.capabilities.add", found.who()?, found.quoted_values()))
}

pub fn host_namespaces(Subject { spec, .. }: &Subject) -> Option<Violation> {
    let fields =
        [("hostNetwork=true", spec.host_network), ("hostPID=true", spec.host_pid), ("hostIPC=true", spec.host_ipc)];
    let shared = listed(fields.into_iter().filter_map(|(field, is_set)| is_set.then_some(field)));
    (!shared.is_empty()).then(|| Violation::new("host namespaces", shared))
}

pub fn host_paths(pod: &Subject) -> Option<Violation> {
    let mut found = Findings::default();
    found.names.extend(pod.spec.volumes.iter().filter(|it| it.volume_source.host_path.is_some()).map(|it| &*it.name));
    Some(Violation::new("hostPath volumes", found.named("volume")?))
}

pub fn host_ports(pod: &Subject) -> Option<Violation> {
    let found = pod.find(|it| it.ports.iter().map(|port| port.host_port).filter(|&port| port != 0));
    Some(Violation::new("hostPort", format!("{} {} {}", found.who()?, found.uses("hostPort"), listed(&found.values))))
}

/// A probe or a hook with a host would have the node send requests wherever the pod's author likes.
pub fn probe_hosts(pod: &Subject) -> Option<Violation> {
    const WHAT: &str = "probe or lifecycle host";
    let mut found = pod.find(hosts_of);
    found.names.sort_unstable();
    Some(Violation::new(WHAT, format!("{} {} {}", found.who()?, found.uses(WHAT), found.quoted_values())))
}

fn hosts_of<'a>(container: &Container<'a>) -> impl Iterator<Item = &'a String> + use<'a> {
    let probes =
        container.probes.into_iter().flatten().map(|it| (&it.probe_handler.http_get, &it.probe_handler.tcp_socket));
    let hooks = container.lifecycle.into_iter().flat_map(|it| it.post_start.iter().chain(&it.pre_stop));
    let actions = probes.chain(hooks.map(|it| (&it.http_get, &it.tcp_socket)));
    let hosts = actions.flat_map(|(http, tcp)| http.iter().map(|it| &it.host).chain(tcp.iter().map(|it| &it.host)));
    hosts.filter(|host| !host.is_empty())
}

pub fn privileged(pod: &Subject) -> Option<Violation> {
    let who = pod.find_where(|context| context.privileged == Some(true)).who()?;
    Some(Violation::new("privileged", format!("{who} must not set securityContext.privileged=true")))
}

pub fn proc_mount(pod: &Subject) -> Option<Violation> {
    let found = pod.find(|it| it.context.proc_mount.as_ref().filter(|kind| *kind != "Default"));
    let detail = format!("{} must not set securityContext.procMount to {}", found.who()?, found.quoted_values());
    Some(Violation::new("procMount", detail))
}

pub fn se_linux(pod: &Subject) -> Option<Violation> {
    let has_bad_type = |it: &SELinuxOptions| !allows(SE_LINUX_TYPES, pod.version, &it.r#type);
    let offends = |options: &Option<Box<SELinuxOptions>>| {
        options.as_ref().is_some_and(|it| has_bad_type(it) || !it.user.is_empty() || !it.role.is_empty())
    };
    let who =
        pod.find_where(|it| offends(&it.se_linux_options)).and_pod_if(offends(&pod.context.se_linux_options)).who()?;

    let of_containers = pod.containers.iter().flat_map(|it| &it.context.se_linux_options);
    let all = Vec::from_iter(of_containers.chain(&pod.context.se_linux_options));
    let types = BTreeSet::from_iter(all.iter().filter(|it| has_bad_type(it)).map(|it| &it.r#type));
    let faults = [
        (!types.is_empty()).then(|| format!("{} {}", counted("type", types.len()), quoted(&types))),
        all.iter().any(|it| !it.user.is_empty()).then(|| "user may not be set".into()),
        all.iter().any(|it| !it.role.is_empty()).then(|| "role may not be set".into()),
    ];
    let faults = Vec::from_iter(faults.into_iter().flatten()).join("; ");
    Some(Violation::new("seLinuxOptions", format!("{who} set forbidden securityContext.seLinuxOptions: {faults}")))
}

pub fn seccomp(pod: &Subject) -> Option<Violation> {
    if !pod.version.has(19) {
        return seccomp_annotations(pod);
    }
    let offence = |profile: &Option<Box<SeccompProfile>>| unconfined(&profile.as_ref()?.r#type);
    let found = pod.find(|it| offence(&it.context.seccomp_profile)).and_pod(offence(&pod.context.seccomp_profile));
    let detail =
        format!("{} must not set securityContext.seccompProfile.type to {}", found.who()?, found.quoted_values());
    Some(Violation::new("seccompProfile", detail))
}

fn seccomp_annotations(pod: &Subject) -> Option<Violation> {
    let keys = pod.containers.iter().map(|it| [CONTAINER_SECCOMP_ANNOTATION, it.name].concat());
    let set = keys.chain([POD_SECCOMP_ANNOTATION.into()]).filter_map(|key| pod.annotations.get_key_value(&key));
    let bad = set.filter(|(_, value)| !names_a_profile(value) && *value != "docker/default");
    let bad = BTreeSet::from_iter(bad.map(|(key, value)| format!("{key}={value:?}")));
    let detail = || format!("forbidden {} {}", counted("annotation", bad.len()), listed(&bad));
    (!bad.is_empty()).then(|| Violation::new("seccompProfile", detail()))
}

pub fn sysctls(pod: &Subject) -> Option<Violation> {
    let names = pod.context.sysctls.iter().map(|it| &it.name);
    let mut forbidden = names.filter(|name| !allows(SYSCTLS, pod.version, name)).peekable();
    forbidden.peek()?;
    Some(Violation::new("forbidden sysctls", listed(forbidden)))
}

pub fn host_process(pod: &Subject) -> Option<Violation> {
    let offends = |options: &Option<Box<WindowsSecurityContextOptions>>| {
        options.as_ref().is_some_and(|it| it.host_process == Some(true))
    };
    let who =
        pod.find_where(|it| offends(&it.windows_options)).and_pod_if(offends(&pod.context.windows_options)).who()?;
    Some(Violation::new("hostProcess", format!("{who} must not set securityContext.windowsOptions.hostProcess=true")))
}
