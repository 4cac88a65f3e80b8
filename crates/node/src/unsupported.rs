//! The fields of a pod that this node cannot honour. A pod that uses one is refused, never run without it.

use coracle_api::core::{AppArmorProfile, Container, Pod, Volume};
use coracle_runtime::Features;

use crate::spec::{APPARMOR_ANNOTATION, mounted_volumes};

/// Names every such field of the pod, if it has any.
pub fn in_pod(pod: &Pod, features: Features) -> Option<String> {
    let spec = &pod.spec;
    let mut found = Findings(Vec::new(), features);
    found.check(spec.host_users == Some(false) && !features.user_namespaces, "user namespaces", "spec.hostUsers");
    if let Some(context) = &spec.security_context {
        found.app_armor(context.app_armor_profile.as_deref(), "spec");
    }
    for (key, profile) in pod.metadata.annotations.iter().filter(|(key, _)| key.starts_with(APPARMOR_ANNOTATION)) {
        let needs_profile = !matches!(profile.as_str(), "" | "unconfined");
        found.check(needs_profile && !features.app_armor, "AppArmor profiles", &format!("annotation {key}"));
    }
    mounted_volumes(pod).for_each(|volume| found.volume(volume));
    spec.init_containers.iter().chain(&spec.containers).for_each(|container| found.container(container));
    found.into_message()
}

/// The same for a container that is added to a running pod.
pub fn in_ephemeral_container(spec: &Container, features: Features) -> Option<String> {
    let mut found = Findings(Vec::new(), features);
    found.container(spec);
    found.into_message()
}

/// What is refused, and what the host has.
struct Findings(Vec<String>, Features);

impl Findings {
    fn check(&mut self, is_used: bool, feature: &str, place: &str) {
        if is_used {
            self.0.push(format!("{feature} ({place})"));
        }
    }

    fn container(&mut self, container: &Container) {
        let at = &format!("container {}", container.name);
        let reads_env_file =
            container.env.iter().flat_map(|var| &var.value_from).any(|from| from.file_key_ref.is_some());
        self.check(reads_env_file, "fileKeyRef", at);
        self.check(!container.restart_policy_rules.is_empty(), "restartPolicyRules", at);
        if let Some(context) = &container.security_context {
            self.app_armor(context.app_armor_profile.as_deref(), at);
        }
    }

    fn app_armor(&mut self, profile: Option<&AppArmorProfile>, at: &str) {
        let needs_profile = profile.is_some_and(|profile| profile.r#type != "Unconfined");
        self.check(needs_profile && !self.1.app_armor, "appArmorProfile", at);
    }

    fn volume(&mut self, volume: &Volume) {
        let (source, at) = (&volume.volume_source, &format!("volume {}", volume.name));
        self.check(source.git_repo.is_some(), "gitRepo volumes; clone into an emptyDir from an init container", at);
        self.check(source.image.is_some(), "image volumes", at);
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
                "hostUsers: false, securityContext: {appArmorProfile: {type: RuntimeDefault}}",
                "user namespaces (spec.hostUsers), appArmorProfile (spec)",
            ),
            ("securityContext: {seLinuxOptions: {level: s0}}", ""),
            ("securityContext: {appArmorProfile: {type: RuntimeDefault}}", "appArmorProfile (spec)"),
            ("securityContext: {seccompProfile: {type: RuntimeDefault}, seLinuxOptions: {}}", ""),
            (
                "initContainers: [{name: c, securityContext: {appArmorProfile: {type: RuntimeDefault}}}]",
                "appArmorProfile (container c)",
            ),
            ("containers: [{name: c, ports: [{hostPort: 80}]}]", ""),
            (&format!("{mounting}, volumes: [{{name: v, image: {{}}}}]"), "image volumes (volume v)"),
            (&format!("{mounting}, volumes: [{{name: unused, image: {{}}}}]"), ""),
            (&format!("{mounting}, volumes: [{{name: v, emptyDir: {{sizeLimit: 1Gi, medium: Memory}}}}]"), ""),
        ] {
            let found = in_pod(&pod(spec), Features::default()).unwrap_or_default();
            assert_eq!(found.trim_start_matches("This node does not support "), expected, "{spec}");
        }
    }
}
