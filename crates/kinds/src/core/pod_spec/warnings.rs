//! What a pod may have but is probably not meant to.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::{Affinity, Container, PodSpec, VolumeProjection, VolumeSource};
use coracle_api::meta::{LabelSelector, ObjectMeta};

use super::each_container;
use super::profiles::warn_of_profile_annotations;
use super::projections::item_paths;
use super::scheduling::{PREFERRED, REQUIRED, pod_terms};
use crate::check::Checker;
use crate::core::claim_spec::warn_of_claim_spec;
use crate::rules::names::dns_label;
use crate::rules::net::warn_of_ip_spelling;
use crate::rules::node_selector::{warn_of_deprecated_label, warn_of_term};
use crate::rules::resources::warn_of_fractional_bytes;

/// Annotations that do nothing, and the fields that replaced them.
const REPLACED_ANNOTATIONS: [(&str, &str); 3] = [
    ("scheduler.alpha.kubernetes.io/critical-pod", "priorityClassName"),
    ("security.alpha.kubernetes.io/sysctls", "sysctls"),
    ("security.alpha.kubernetes.io/unsafe-sysctls", "sysctls"),
];

/// For a new object whose name becomes part of a pod's host name.
pub(crate) fn warn_of_host_name(meta: &ObjectMeta, at: &Checker) {
    if dns_label(&meta.name).is_err() {
        at.field("metadata.name").warn("this becomes part of a Pod's hostname, so a DNS label is recommended");
    }
}

/// `at` stands at the pod or the template.
pub(crate) fn warn_of_pod(meta: &ObjectMeta, spec: &PodSpec, at: &Checker) {
    let annotations = at.field("metadata.annotations");
    for (key, field) in REPLACED_ANNOTATIONS.into_iter().filter(|(key, _)| meta.annotations.contains_key(*key)) {
        annotations.key(key).warn(format_args!("non-functional; use the {field:?} field instead"));
    }
    warn_of_profile_annotations(&meta.annotations, spec, &annotations);

    let at = &at.field("spec");
    warn_of_placement(spec, at);
    at.field("volumes").each(&spec.volumes, |volume, at| warn_of_volume(&volume.volume_source, at));
    warn_of_addresses(spec, at);
    let mut secrets = BTreeSet::new();
    at.field("imagePullSecrets").each(&spec.image_pull_secrets, |secret, at| match secret.name.as_str() {
        "" => at.field("name").warn("invalid empty name"),
        name if !secrets.insert(name) => at.field("name").warn(format_args!("duplicate name {name:?}")),
        _ => {}
    });
    warn_of_fractional_bytes(&spec.overhead, &at.field("overhead"));
    let mut ports = Ports::default();
    each_container(spec, at, |container, at| {
        warn_of_fractional_bytes(&container.resources.limits, &at.field("resources.limits"));
        warn_of_fractional_bytes(&container.resources.requests, &at.field("resources.requests"));
        warn_of_hidden_variables(container, at);
        ports.add(container, at);
    });
    if spec.termination_grace_period_seconds.is_some_and(i64::is_negative) {
        at.field("terminationGracePeriodSeconds").warn("must be >= 0; a negative value counts as 1");
    }
}

fn warn_of_placement(spec: &PodSpec, at: &Checker) {
    for key in spec.node_selector.keys() {
        warn_of_deprecated_label(key, &at.field("nodeSelector").key(key));
    }
    at.field("affinity").nested(&spec.affinity, warn_of_affinity);
    at.field("topologySpreadConstraints").each(&spec.topology_spread_constraints, |constraint, at| {
        warn_of_deprecated_label(&constraint.topology_key, &at.field("topologyKey"));
        warn_of_no_selector(&constraint.label_selector, at);
    });
}

fn warn_of_affinity(affinity: &Affinity, at: &Checker) {
    at.field("nodeAffinity").nested(&affinity.node_affinity, |nodes, at| {
        at.field(REQUIRED).nested(&nodes.required_during_scheduling_ignored_during_execution, |selector, at| {
            at.field("nodeSelectorTerms").each(&selector.node_selector_terms, warn_of_term);
        });
        at.field(PREFERRED).each(&nodes.preferred_during_scheduling_ignored_during_execution, |term, at| {
            warn_of_term(&term.preference, &at.field("preference"));
        });
    });
    for (field, required, preferred) in pod_terms(affinity) {
        at.field(field).field(REQUIRED).each(required, |term, at| warn_of_no_selector(&term.label_selector, at));
        at.field(field).field(PREFERRED).each(preferred, |weighted, at| {
            warn_of_no_selector(&weighted.pod_affinity_term.label_selector, &at.field("podAffinityTerm"));
        });
    }
}

fn warn_of_no_selector(selector: &Option<Box<LabelSelector>>, at: &Checker) {
    if selector.is_none() {
        at.field("labelSelector").warn("a null labelSelector matches no pod");
    }
}

fn warn_of_addresses(spec: &PodSpec, at: &Checker) {
    let mut aliased = BTreeSet::new();
    at.field("hostAliases").each(&spec.host_aliases, |alias, at| {
        warn_of_ip_spelling(&alias.ip, &at.field("ip"));
        if !aliased.insert(&alias.ip) {
            at.field("ip").warn(format_args!("duplicate ip {:?}", alias.ip));
        }
    });
    let servers = spec.dns_config.iter().flat_map(|config| &config.nameservers);
    at.field("dnsConfig.nameservers").each(servers, |server, at| warn_of_ip_spelling(server, at));
}

fn warn_of_volume(source: &VolumeSource, at: &Checker) {
    let retired = [
        ("cephfs", source.cephfs.is_some(), 31),
        ("flocker", source.flocker.is_some(), 25),
        ("gitRepo", source.git_repo.is_some(), 33),
        ("glusterfs", source.glusterfs.is_some(), 26),
        ("photonPersistentDisk", source.photon_persistent_disk.is_some(), 16),
        ("quobyte", source.quobyte.is_some(), 25),
        ("rbd", source.rbd.is_some(), 31),
        ("scaleIO", source.scale_io.is_some(), 22),
        ("storageos", source.storageos.is_some(), 25),
    ];
    for (field, _, minor) in retired.into_iter().filter(|(_, used, _)| *used) {
        at.field(field).warn(format_args!("deprecated, and non-functional in v1.{minor}+"));
    }
    if let Some(template) = source.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref()) {
        warn_of_claim_spec(&template.spec, &at.field("ephemeral.volumeClaimTemplate.spec"));
    }
    let projections = source.projected.iter().flat_map(|projected| &projected.sources);
    at.field("projected.sources").each(projections.clone(), |projection, at| {
        if *projection == VolumeProjection::default() {
            at.warn("projects nothing");
        }
    });
    let keys = source.secret.iter().flat_map(|it| &it.items).chain(source.config_map.iter().flat_map(|it| &it.items));
    let downward = source.downward_api.iter().flat_map(|it| &it.items).map(|file| file.path.as_str());
    let tokens = projections.clone().flat_map(|it| &it.service_account_token).map(|token| token.path.as_str());
    let paths =
        keys.map(|file| file.path.as_str()).chain(downward).chain(tokens).chain(projections.flat_map(item_paths));
    warn_of_overlaps(paths.map(|path| path.trim_end_matches('/')).collect(), at);
}

/// Warns of a file that has the path of another, or needs it as a folder.
fn warn_of_overlaps(mut paths: Vec<&str>, at: &Checker) {
    // In this order a path comes directly before those under it.
    paths.sort_by(|left, right| left.split('/').cmp(right.split('/')));
    for [first, second] in paths.array_windows() {
        if second.strip_prefix(first).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            at.warn(format_args!("overlapping paths: {first:?} with {second:?}"));
        }
    }
}

fn warn_of_hidden_variables(container: &Container, at: &Checker) {
    let mut names = BTreeSet::new();
    at.field("env").each(&container.env, |variable, at| {
        let extends_itself = || {
            let reference = format!("$({})", variable.name);
            variable.value != reference && variable.value.contains(&reference)
        };
        if !names.insert(&variable.name) && !extends_itself() {
            at.warn(format_args!("hides previous definition of {:?}, which apply may drop", variable.name));
        }
    });
}

/// The ports of the containers seen so far.
#[derive(Default)]
struct Ports {
    /// By number and protocol, the host's port and address of the last such port.
    bindings: BTreeMap<(i32, String), (i32, String)>,
    names: BTreeSet<String>,
}

impl Ports {
    fn add(&mut self, container: &Container, at: &Checker) {
        at.field("ports").each(&container.ports, |port, at| {
            if !port.host_ip.is_empty() && port.host_port == 0 {
                at.warn("hostIP set without hostPort");
            }
            if !port.name.is_empty() && !self.names.insert(port.name.clone()) {
                at.warn(format_args!("duplicate port name {:?}; services and probes will use the first", port.name));
            }
            let key = (port.container_port, port.protocol.clone());
            let Some((host_port, host_ip)) = self.bindings.insert(key, (port.host_port, port.host_ip.clone())) else {
                return;
            };
            let clash = match (host_port == port.host_port, host_ip == port.host_ip) {
                (true, true) => "duplicate",
                _ if host_port == 0 || port.host_port == 0 => "overlapping",
                (true, false) if host_ip.is_empty() || port.host_ip.is_empty() => "ambiguous",
                _ => return,
            };
            at.warn(format_args!(
                "{clash} port definition: {}/{} is declared earlier",
                port.container_port, port.protocol
            ));
        });
    }
}
