//! Turns a pod's spec into what the runtime is asked for.

mod dns;
mod env;
mod expand;
mod hosts;
mod mounts;
mod resources;
mod security;
mod services;

use std::collections::BTreeMap;

use coracle_api::core::{Container, Pod};
use coracle_images::ImageConfig;
use coracle_runtime::{ContainerConfig, CriSandbox, PidNamespace, Resources, SandboxConfig};

pub use self::env::{Environment, env_sources};
pub use self::expand::expand;
pub use self::mounts::{MountPlan, mounted_volumes, termination_log_name, volume_devices, with_page_size};
pub use self::resources::{container_resources, memory_for_volume, pod_resources, requests};
pub use self::security::{APPARMOR_ANNOTATION, forgoes_se_linux, fs_group};
pub use self::services::ServiceLink;
use crate::Config;
use crate::usage::machine::most_pids;

/// An error is the reason why there can be no such sandbox.
pub fn sandbox(pod: &Pod, config: &Config, attempt: u32) -> Result<SandboxConfig, String> {
    let spec = &pod.spec;
    let sysctls = spec.security_context.iter().flat_map(|context| &context.sysctls);
    Ok(SandboxConfig {
        namespace: pod.metadata.namespace.clone(),
        name: pod.metadata.name.clone(),
        uid: pod.metadata.uid.clone(),
        attempt,
        labels: BTreeMap::new(),
        hostname: hosts::kernel_name(pod, config)?,
        host_network: spec.host_network,
        host_ipc: spec.host_ipc,
        pid_namespace: match (spec.host_pid, spec.share_process_namespace) {
            (true, _) => PidNamespace::Host,
            (_, Some(true)) => PidNamespace::Pod,
            _ => PidNamespace::Container,
        },
        sysctls: sysctls.map(|sysctl| (sysctl.name.clone(), sysctl.value.clone())).collect(),
        cgroup: resources::cgroup(pod),
        resources: Resources {
            pids_limit: Some(config.settings.resources.pids_of_pod(most_pids())),
            ..pod_resources(pod)
        },
        huge_pages: resources::huge_pages(&coracle_rules::Resources::limits_of(pod)),
        user_namespace: spec.host_users == Some(false),
        cri: config.settings.cri.as_ref().map(|_| Box::new(for_cri(pod))),
        ..Default::default()
    })
}

fn for_cri(pod: &Pod) -> CriSandbox {
    let lasting = pod.spec.init_containers.iter().chain(&pod.spec.containers).map(|it| &it.security_context);
    let ephemeral = pod.spec.ephemeral_containers.iter().map(|it| &it.ephemeral_container_common.security_context);
    CriSandbox {
        handler: String::new(),
        has_privileged_container: lasting.chain(ephemeral).flatten().any(|it| it.privileged == Some(true)),
        log_folder: crate::logs::folder(&pod.metadata),
        labels: pod.metadata.labels.clone(),
        annotations: pod.metadata.annotations.clone(),
    }
}

/// The process of a container: all of its config but for what names this run, and its files.
pub fn process(
    pod: &Pod,
    spec: &Container,
    image: &ImageConfig,
    env: &Environment,
    node: &Config,
    node_memory: i64,
) -> Result<ContainerConfig, String> {
    let (command, args) = match node.settings.cri {
        // Only the runtime knows the image's own.
        Some(_) => (env.expand_all(spec.command.iter())?, env.expand_all(spec.args.iter())?),
        None => (command(spec, image, env)?, Vec::new()),
    };
    let or_image = |own: &str, image: &str| if own.is_empty() { image } else { own }.to_owned();
    let stop_signal = spec.lifecycle.as_ref().and_then(|lifecycle| lifecycle.stop_signal.as_deref());
    Ok(ContainerConfig {
        name: spec.name.clone(),
        command,
        args,
        env: env.over(&image.env),
        working_dir: or_image(&spec.working_dir, &image.working_dir).into(),
        user: security::user(pod, spec, &image.user)?,
        security: security::confinement(pod, spec)?,
        resources: container_resources(pod, spec),
        huge_pages: resources::huge_pages(&resources::limits(pod, spec)),
        oom_score_adj: resources::oom_score_adj(pod, spec, node_memory),
        stop_signal: or_image(stop_signal.unwrap_or_default(), &image.stop_signal),
        stdin: spec.stdin,
        stdin_once: spec.stdin_once,
        tty: spec.tty,
        ..Default::default()
    })
}

/// A `command` replaces the image's entrypoint and its arguments; `args` replace only the arguments.
fn command(spec: &Container, image: &ImageConfig, env: &Environment) -> Result<Vec<String>, String> {
    let mut words = if spec.command.is_empty() { image.entrypoint.clone() } else { Vec::new() };
    words.extend(env.expand_all(spec.command.iter().chain(&spec.args))?);
    if spec.command.is_empty() && spec.args.is_empty() {
        words.extend_from_slice(&image.cmd);
    }
    if words.is_empty() { Err("no command specified by the container or its image".into()) } else { Ok(words) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn command_and_args_replace_the_images_own() {
        let image = ImageConfig { entrypoint: vec!["entry".into()], cmd: vec!["$(cmd)".into()], ..Default::default() };
        for (container, expected) in [
            ("", "entry $(cmd)"),
            ("args: [a]", "entry a"),
            ("command: [c]", "c"),
            ("command: [c], args: ['$$a']", "c $a"),
        ] {
            assert_eq!(command(&parse(container), &image, &Environment::default()).unwrap().join(" "), expected);
        }
        assert!(command(&Container::default(), &ImageConfig::default(), &Environment::default()).is_err());
    }
}
