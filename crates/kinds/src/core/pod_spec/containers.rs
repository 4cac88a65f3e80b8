//! The three lists of containers.

use std::collections::BTreeSet;

use coracle_api::core::{Container, ContainerPort, EphemeralContainer, PodSpec, ResourceRequirements};

use super::env::check_environment;
use super::mounts::check_mounts_and_devices;
use super::probes::check_probes_and_hooks;
use super::recast;
use super::resources::{check_container_resources, check_resize_policy};
use super::security::check_container_security;
use super::volumes::Volumes;
use crate::check::{Checker, Verdict, must};
use crate::rules::names::dns_label;
use crate::rules::net::{PROTOCOLS, port_name, port_number};

/// Whether an init container keeps running beside the regular ones.
pub(crate) fn is_sidecar(init: &Container) -> bool {
    init.restart_policy.as_deref() == Some("Always")
}

/// What the containers of one pod may refer to.
struct Surroundings<'a> {
    spec: &'a PodSpec,
    volumes: &'a Volumes<'a>,
    claims: BTreeSet<&'a str>,
    /// A template may leave to admission what a pod must have right.
    is_pod: bool,
}

pub(super) fn check_containers(spec: &PodSpec, volumes: &Volumes, is_pod: bool, at: &Checker) {
    let claims = spec.resource_claims.iter().map(|claim| claim.name.as_str()).collect();
    let pod = Surroundings { spec, volumes, claims, is_pod };
    let mut names = BTreeSet::new();

    let mut host_ports = BTreeSet::new();
    at.field("containers").present(&spec.containers);
    at.field("containers").each(&spec.containers, |container, at| {
        pod.check_common(container, at);
        at.field("name").unique(&mut names, &container.name);
        check_probes_and_hooks(container, spec.termination_grace_period_seconds, at);
        check_host_ports(container, &mut host_ports, at);
        if spec.host_network {
            pod.check_host_network_ports(container, at);
        }
    });

    let list = at.field("initContainers");
    list.each(&spec.init_containers, |container, at| {
        pod.check_common(container, at);
        if !container.name.is_empty() {
            at.field("name").unique(&mut names, &container.name);
        }
        // They run one at a time, so only the ports of one container can clash. Upstream names it as the first.
        check_host_ports(container, &mut BTreeSet::new(), &list.index(0));
        if is_sidecar(container) {
            check_probes_and_hooks(container, spec.termination_grace_period_seconds, at);
        } else {
            forbid_probes_and_hooks(container, "may not be set for init containers without restartPolicy=Always", at);
        }
    });

    if !spec.ephemeral_containers.is_empty() {
        let targets = names.clone();
        at.field("ephemeralContainers").each(&spec.ephemeral_containers, |container, at| {
            at.field("name").unique(&mut names, &container.ephemeral_container_common.name);
            pod.check_ephemeral(container, &targets, at);
        });
    }
}

impl Surroundings<'_> {
    fn check_common(&self, container: &Container, at: &Checker) {
        at.field("name").required(&container.name, dns_label);
        at.field("image").required(&container.image, if self.is_pod { trimmed } else { |_: &str| Ok(()) });
        at.field("imagePullPolicy").one_of(&container.image_pull_policy, &["Always", "IfNotPresent", "Never"]);
        at.field("terminationMessagePolicy")
            .one_of(&container.termination_message_policy, &["File", "FallbackToLogsOnError"]);
        check_ports(&container.ports, &at.field("ports"));
        check_environment(container, at);
        check_mounts_and_devices(container, self.volumes, at);
        check_container_resources(&container.resources, &self.claims, &at.field("resources"));
        check_resize_policy(&container.resize_policy, &self.spec.restart_policy, &at.field("resizePolicy"));
        check_container_security(container, self.spec, at);
    }

    fn check_host_network_ports(&self, container: &Container, at: &Checker) {
        at.field("ports").each(&container.ports, |port, at| {
            if port.host_port != port.container_port && (self.is_pod || port.host_port != 0) {
                at.field("hostPort").invalid(port.host_port, "must match `containerPort` when `hostNetwork` is true");
            }
        });
    }

    fn check_ephemeral(&self, ephemeral: &EphemeralContainer, targets: &BTreeSet<&String>, at: &Checker) {
        let container: Container = recast(&ephemeral.ephemeral_container_common);
        self.check_common(&container, at);
        at.field("image").check(&container.image, trimmed);
        let target = &ephemeral.target_container_name;
        if !target.is_empty() && !targets.contains(target) {
            at.field("targetContainerName").not_found(target);
        }
        let why = "cannot be set for an ephemeral container";
        forbid_probes_and_hooks(&container, why, at);
        at.field("ports").absent(&container.ports, why);
        at.field("resources").forbid_if(container.resources != ResourceRequirements::default(), why);
        at.field("resizePolicy").absent(&container.resize_policy, why);
        at.field("volumeMounts").each(&container.volume_mounts, |mount, at| {
            at.field("subPath").absent(&mount.sub_path, why);
            at.field("subPathExpr").absent(&mount.sub_path_expr, why);
        });
    }
}

fn trimmed(image: &str) -> Verdict {
    must(image.trim() == image, "must not have leading or trailing whitespace")
}

fn forbid_probes_and_hooks(container: &Container, why: &str, at: &Checker) {
    at.field("lifecycle").absent(&container.lifecycle, why);
    at.field("livenessProbe").absent(&container.liveness_probe, why);
    at.field("readinessProbe").absent(&container.readiness_probe, why);
    at.field("startupProbe").absent(&container.startup_probe, why);
}

fn check_ports(ports: &[ContainerPort], at: &Checker) {
    let mut names = BTreeSet::new();
    at.each(ports, |port, at| {
        if !port.name.is_empty() && at.field("name").check(&port.name, port_name) {
            at.field("name").unique(&mut names, &port.name);
        }
        at.field("containerPort").required(port.container_port, port_number);
        at.field("hostPort").optional(port.host_port, port_number);
        at.field("protocol").one_of(&port.protocol, PROTOCOLS);
    });
}

fn check_host_ports<'a>(container: &'a Container, taken: &mut BTreeSet<(i32, &'a str, &'a str)>, at: &Checker) {
    at.field("ports").each(&container.ports, |port, at| {
        if port.host_port != 0 && !taken.insert((port.host_port, &port.protocol, &port.host_ip)) {
            at.field("hostPort").duplicate(format!("{}/{}/{}", port.protocol, port.host_ip, port.host_port));
        }
    });
}
