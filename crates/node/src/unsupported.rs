//! The fields of a pod that this node cannot honour. A pod that uses one is refused, never run without it.

use coracle_api::core::{AppArmorProfile, Container, EphemeralContainer, Pod, SELinuxOptions, Volume};
use coracle_volumes::Projection;

use crate::spec::mounted_volumes;

const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

/// Those that cannot affect another pod or the host.
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// Names every such field of the pod, if it has any.
pub fn in_pod(pod: &Pod) -> Option<String> {
    let spec = &pod.spec;
    let mut found = Findings::default();
    found.check(spec.host_users == Some(false), "user namespaces", "spec.hostUsers");
    found.check(spec.runtime_class_name.is_some(), "runtime classes", "spec.runtimeClassName");
    found.check(!spec.resource_claims.is_empty(), "resource claims", "spec.resourceClaims");
    found.check(spec.os.as_ref().is_some_and(|os| os.name != "linux"), "other systems than Linux", "spec.os");
    if let Some(context) = &spec.security_context {
        found.confinement(&context.app_armor_profile, &context.se_linux_options, "spec");
    }
    for (key, profile) in pod.metadata.annotations.iter().filter(|(key, _)| key.starts_with(APPARMOR_ANNOTATION)) {
        found.check(!matches!(profile.as_str(), "" | "unconfined"), "AppArmor profiles", &format!("annotation {key}"));
    }
    mounted_volumes(pod).for_each(|volume| found.volume(volume));
    spec.init_containers.iter().chain(&spec.containers).for_each(|container| found.container(pod, container));
    found.into_message()
}

/// The same for a container that is added to a running pod. `spec` is its common part.
pub fn in_ephemeral_container(pod: &Pod, ephemeral: &EphemeralContainer, spec: &Container) -> Option<String> {
    let mut found = Findings::default();
    let shares_processes = pod.spec.host_pid || pod.spec.share_process_namespace == Some(true);
    let needs_target = !ephemeral.target_container_name.is_empty() && !shares_processes;
    found.check(needs_target, "joining the processes of another container", "targetContainerName");
    found.container(pod, spec);
    found.into_message()
}

/// The first sysctl that the node does not let pods set.
pub fn unsafe_sysctl(pod: &Pod) -> Option<&str> {
    let sysctls = pod.spec.security_context.iter().flat_map(|context| &context.sysctls);
    sysctls.map(|sysctl| &*sysctl.name).find(|name| !SAFE_SYSCTLS.contains(&&*name.replace('/', ".")))
}

#[derive(Default)]
struct Findings(Vec<String>);

impl Findings {
    fn check(&mut self, is_used: bool, feature: &str, place: &str) {
        if is_used {
            self.0.push(format!("{feature} ({place})"));
        }
    }

    fn container(&mut self, pod: &Pod, container: &Container) {
        let at = &format!("container {}", container.name);
        let maps_ports = !pod.spec.host_network && container.ports.iter().any(|port| port.host_port != 0);
        let reads_env_file =
            container.env.iter().flat_map(|var| &var.value_from).any(|from| from.file_key_ref.is_some());
        let limits = || container.resources.limits.iter().filter(|(_, limit)| !limit.is_zero()).map(|(name, _)| name);
        self.check(maps_ports, "hostPort", at);
        self.check(reads_env_file, "fileKeyRef", at);
        self.check(!container.volume_devices.is_empty(), "volumeDevices", at);
        self.check(!container.restart_policy_rules.is_empty(), "restartPolicyRules", at);
        self.check(limits().any(|name| name == "ephemeral-storage"), "ephemeral-storage limits", at);
        self.check(limits().any(|name| name.starts_with("hugepages-")), "huge pages", at);
        if let Some(context) = &container.security_context {
            self.confinement(&context.app_armor_profile, &context.se_linux_options, at);
        }
    }

    fn confinement(
        &mut self,
        app_armor: &Option<Box<AppArmorProfile>>,
        se_linux: &Option<Box<SELinuxOptions>>,
        at: &str,
    ) {
        self.check(app_armor.as_ref().is_some_and(|profile| profile.r#type != "Unconfined"), "appArmorProfile", at);
        self.check(se_linux.as_ref().is_some_and(|set| **set != SELinuxOptions::default()), "seLinuxOptions", at);
    }

    fn volume(&mut self, volume: &Volume) {
        let (source, at) = (&volume.volume_source, &format!("volume {}", volume.name));
        if let Some(empty) = &source.empty_dir {
            let has_limit = empty.size_limit.is_some_and(|limit| !limit.is_zero());
            self.check(!matches!(empty.medium.as_str(), "" | "Memory"), "huge pages", at);
            self.check(empty.medium.is_empty() && has_limit, "sizeLimit of an emptyDir on disk", at);
        } else if source.host_path.is_none() && Projection::of(volume).is_none() {
            let fields = coracle_api::json::to_value(source).unwrap_or_default();
            let kind = fields.as_object().and_then(|fields| fields.keys().next()).map_or("such", String::as_str);
            self.check(true, &format!("{kind} volumes"), at);
        }
        for part in source.projected.iter().flat_map(|projected| &projected.sources) {
            self.check(part.cluster_trust_bundle.is_some(), "clusterTrustBundle", at);
            self.check(part.pod_certificate.is_some(), "podCertificate", at);
        }
    }

    fn into_message(self) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("This node does not support {}", self.0.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn a_field_that_cannot_be_honoured_is_named_with_its_place() {
        let mounting = "containers: [{name: c, volumeMounts: [{name: v}]}]";
        for (spec, expected) in [
            (
                "hostUsers: false, runtimeClassName: x",
                "user namespaces (spec.hostUsers), runtime classes (spec.runtimeClassName)",
            ),
            ("securityContext: {appArmorProfile: {type: RuntimeDefault}}", "appArmorProfile (spec)"),
            ("securityContext: {seccompProfile: {type: RuntimeDefault}, seLinuxOptions: {}}", ""),
            (
                "initContainers: [{name: c, securityContext: {seLinuxOptions: {level: s0}}}]",
                "seLinuxOptions (container c)",
            ),
            ("containers: [{name: c, ports: [{hostPort: 80}]}]", "hostPort (container c)"),
            ("hostNetwork: true, containers: [{name: c, ports: [{hostPort: 80}]}]", ""),
            (&format!("{mounting}, volumes: [{{name: v, nfs: {{}}}}]"), "nfs volumes (volume v)"),
            (&format!("{mounting}, volumes: [{{name: unused, nfs: {{}}}}]"), ""),
            (
                &format!("{mounting}, volumes: [{{name: v, emptyDir: {{sizeLimit: 1Gi}}}}]"),
                "sizeLimit of an emptyDir on disk (volume v)",
            ),
            (&format!("{mounting}, volumes: [{{name: v, emptyDir: {{sizeLimit: 1Gi, medium: Memory}}}}]"), ""),
        ] {
            let found = in_pod(&pod(spec)).unwrap_or_default();
            assert_eq!(found.trim_start_matches("This node does not support "), expected, "{spec}");
        }
    }
}
