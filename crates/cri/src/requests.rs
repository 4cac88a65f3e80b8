//! From what the node asks for to CRI's requests. What the runtime would pass over is refused.

use std::path::Path;

use coracle_runtime::shared::{MASKED, PERIOD_MICROS, READ_ONLY, cpu_quota, cpu_shares, size_name};
use coracle_runtime::{
    AppArmor, ContainerConfig, CriSandbox, Error, Mount, PidNamespace, Propagation, Resources, Result, SandboxConfig,
    SeLinux, Seccomp, User,
};

use crate::Facts;
use crate::messages::*;
use crate::records::{self, ContainerRecord, SandboxRecord};

pub fn sandbox(config: &SandboxConfig, pod: CriSandbox, owner: (String, String)) -> Result<RunSandbox> {
    if config.user_namespace {
        return Err(Error::Failed("user namespaces are not supported with --cri".into()));
    }
    let CriSandbox { handler, has_privileged_container, log_folder, mut labels, mut annotations } = pod;
    let SandboxConfig { name, uid, namespace, attempt, .. } = config.clone();
    let metadata = PodMetadata { name, uid, namespace, attempt };
    let log_directory = text(&log_folder);
    // Ours come last, so that a pod cannot forge them.
    labels.extend(pod_labels(&metadata).into_iter().chain([owner]));
    let record = SandboxRecord { config: config.clone(), log_folder, has_privileged_container };
    annotations.extend([records::annotation(&record)?]);
    let security = SandboxSecurity {
        namespaces: Some(namespaces(config)),
        privileged: has_privileged_container,
        seccomp: Some(profile(DEFAULT_PROFILE, "")),
    };
    let linux = LinuxSandbox {
        cgroup_parent: text(&Path::new("/").join(&config.cgroup)),
        security: Some(security),
        sysctls: config.sysctls.iter().map(|(name, value)| (with_dots(name), value.clone())).collect(),
        resources: Some(resources(&config.resources, 0)),
    };
    let hostname = if config.host_network { String::new() } else { config.hostname.clone() };
    let (metadata, linux) = (Some(metadata), Some(linux));
    Ok(RunSandbox {
        config: Some(PodSandboxConfig { metadata, hostname, log_directory, labels, annotations, linux }),
        handler,
    })
}

/// The sub-paths of `config` must have been staged, and `devices` are its devices.
pub fn container(
    config: &ContainerConfig,
    devices: Vec<HostDevice>,
    sandbox: &RunSandbox,
    facts: &Facts,
) -> Result<Container> {
    if let Some(wish) = refused(config, &sandbox.handler, facts) {
        return Err(Error::Failed(format!("{} {} cannot be asked for {wish}", facts.name, facts.version)));
    }
    let pod = sandbox.config.clone().unwrap_or_default();
    let mut namespaces = pod.linux.and_then(|linux| linux.security?.namespaces).unwrap_or_default();
    if let Some(target) = &config.beside {
        (namespaces.pid, namespaces.target_id) = (OF_TARGET, target.0.clone());
    }
    let mut labels = pod_labels(&pod.metadata.unwrap_or_default());
    labels.insert("io.kubernetes.container.name".into(), config.name.clone());
    let huge_pages =
        config.huge_pages.iter().map(|(size, limit)| HugePageLimit { page_size: size_name(*size), limit: *limit });
    let resources =
        LinuxResources { huge_pages: huge_pages.collect(), ..resources(&config.resources, config.oom_score_adj) };
    Ok(Container {
        metadata: Some(ContainerMetadata { name: config.name.clone(), attempt: config.attempt }),
        image: Some(ImageSpec { image: config.image_id.clone(), user_specified_image: config.image.clone() }),
        command: config.command.clone(),
        args: config.args.clone(),
        working_dir: text(&config.working_dir),
        env: config.env.iter().cloned().map(|(key, value)| Variable { key, value }).collect(),
        mounts: config.mounts.iter().map(mount).collect(),
        devices,
        labels,
        annotations: [records::annotation(&ContainerRecord::of(config))?].into(),
        log_path: text(config.log.path.strip_prefix(&pod.log_directory).unwrap_or(&config.log.path)),
        stdin: config.stdin,
        stdin_once: config.stdin_once,
        tty: config.tty,
        linux: Some(LinuxContainer { resources: Some(resources), security: Some(security(config, namespaces)) }),
    })
}

fn refused(config: &ContainerConfig, handler: &str, facts: &Facts) -> Option<&'static str> {
    let any_mount = |is_such: fn(&Mount) -> bool| config.mounts.iter().any(is_such);
    let has_recursion = facts.handlers.get(handler) == Some(&true);
    [
        (!config.hooks.is_empty(), "the hooks of a device"),
        (any_mount(|it| it.no_devices || it.no_programs || it.no_set_id), "mounts with nodev, noexec or nosuid"),
        (any_mount(|it| it.recursive_read_only) && !has_recursion, "recursiveReadOnly mounts"),
        (config.user.strict_groups && !facts.has_strict_groups, "supplementalGroupsPolicy: Strict"),
        (!config.stop_signal.is_empty(), "a stopSignal other than the image's"),
    ]
    .into_iter()
    .find_map(|(is_wanted, wish)| is_wanted.then_some(wish))
}

pub fn resources(resources: &Resources, oom_score_adj: i32) -> LinuxResources {
    let signed = |number: u64| number.try_into().unwrap_or(i64::MAX);
    let memory_limit = resources.memory_limit_bytes.map_or(0, signed);
    LinuxResources {
        cpu_period: signed(PERIOD_MICROS),
        cpu_quota: resources.cpu_limit_millis.map(cpu_quota).map_or(0, signed),
        cpu_shares: signed(cpu_shares(resources.cpu_request_millis)),
        memory_limit,
        memory_and_swap_limit: memory_limit,
        oom_score_adj: oom_score_adj.into(),
        ..Default::default()
    }
}

fn security(config: &ContainerConfig, namespaces: Namespaces) -> ContainerSecurity {
    let (user, security) = (&config.user, config.security.clone());
    let (uid, run_as_username) = identity(user);
    let paths = |all: &[&str]| all.iter().filter(|_| !security.unmasked_proc).map(|path| path.to_string()).collect();
    ContainerSecurity {
        capabilities: Some(CapabilityChanges { add: security.capabilities.add, drop: security.capabilities.drop }),
        privileged: security.privileged,
        namespaces: Some(namespaces),
        se_linux: security.se_linux.map(|SeLinux { user, role, kind, level }| SeLinuxLabel { user, role, kind, level }),
        run_as_user: uid.map(|uid| Number { value: uid.into() }),
        run_as_username,
        run_as_group: user.gid.map(|gid| Number { value: gid.into() }),
        supplemental_groups: user.supplemental_groups.iter().map(|group| (*group).into()).collect(),
        supplemental_groups_policy: user.strict_groups.into(),
        read_only_root: security.read_only_root,
        no_new_privileges: security.no_new_privileges,
        masked_paths: paths(&MASKED),
        read_only_paths: paths(&READ_ONLY),
        seccomp: Some(match security.seccomp {
            Seccomp::Unconfined => profile(NO_PROFILE, ""),
            Seccomp::RuntimeDefault => profile(DEFAULT_PROFILE, ""),
            Seccomp::Localhost { folder, path } => profile(LOCAL_PROFILE, &text(&folder.join(path))),
        }),
        app_armor: match security.app_armor {
            AppArmor::WhereAvailable => None,
            AppArmor::Unconfined => Some(profile(NO_PROFILE, "")),
            AppArmor::RuntimeDefault => Some(profile(DEFAULT_PROFILE, "")),
            AppArmor::Localhost(name) => Some(profile(LOCAL_PROFILE, &name)),
        },
    }
}

/// A user by number or by name. With neither the runtime takes the image's user and group, but a group needs one.
fn identity(user: &User) -> (Option<u32>, String) {
    match (user.uid, user.gid, &*user.image_user) {
        (Some(_), ..) | (_, None, _) => (user.uid, String::new()),
        (.., "") => (Some(0), String::new()),
        (.., name) => name.parse().map_or_else(|_| (None, name.into()), |uid| (Some(uid), String::new())),
    }
}

fn mount(mount: &Mount) -> HostMount {
    HostMount {
        container_path: text(&mount.destination),
        host_path: text(&mount.source),
        read_only: mount.read_only,
        selinux_relabel: mount.relabel,
        propagation: match mount.propagation {
            Propagation::None => 0,
            Propagation::HostToContainer => 1,
            Propagation::Bidirectional => 2,
        },
        recursive_read_only: mount.recursive_read_only,
    }
}

fn namespaces(config: &SandboxConfig) -> Namespaces {
    let mode = |is_hosts| if is_hosts { OF_NODE } else { OF_POD };
    let pid = match config.pid_namespace {
        PidNamespace::Container => OF_CONTAINER,
        PidNamespace::Pod => OF_POD,
        PidNamespace::Host => OF_NODE,
    };
    Namespaces { network: mode(config.host_network), pid, ipc: mode(config.host_ipc), target_id: String::new() }
}

/// Runtimes and their tools find a pod by these.
fn pod_labels(pod: &PodMetadata) -> Labels {
    let named = [("name", &pod.name), ("namespace", &pod.namespace), ("uid", &pod.uid)];
    named.map(|(key, value)| (format!("io.kubernetes.pod.{key}"), value.clone())).into()
}

fn profile(kind: i32, name: &str) -> Profile {
    Profile { kind, localhost_ref: name.into() }
}

/// Runtimes know only the form of a sysctl's name in which dots separate the parts.
fn with_dots(name: &str) -> String {
    match name.chars().find(|letter| matches!(letter, '.' | '/')) {
        Some('/') => name.split('/').map(|part| part.replace('.', "/")).collect::<Vec<_>>().join("."),
        _ => name.into(),
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_alone_gets_the_images_user() {
        for (uid, gid, image_user, expected) in [
            (None, None, "ann", (None, "")),
            (Some(1), Some(2), "ann", (Some(1), "")),
            (None, Some(2), "ann", (None, "ann")),
            (None, Some(2), "7", (Some(7), "")),
            (None, Some(2), "", (Some(0), "")),
        ] {
            let (found, name) = identity(&User { uid, gid, image_user: image_user.into(), ..Default::default() });
            assert_eq!((found, &*name), expected);
        }
    }

    #[test]
    fn a_newer_field_is_sent_only_to_a_runtime_that_says_it_knows_it() {
        let newer = Facts { handlers: [("a".into(), true)].into(), has_strict_groups: true, ..Default::default() };
        let mounts = vec![Mount { recursive_read_only: true, ..Default::default() }];
        let recursive = ContainerConfig { mounts, ..Default::default() };
        let strict = ContainerConfig { user: User { strict_groups: true, ..Default::default() }, ..Default::default() };
        for config in [&recursive, &strict] {
            assert!(refused(config, "a", &Facts::default()).is_some() && refused(config, "a", &newer).is_none());
        }
        assert!(refused(&recursive, "b", &newer).is_some());
    }

    #[test]
    fn a_pod_cannot_forge_its_record_or_its_owner() {
        let forged = Labels::from(["coracle.dev/record", records::OWNER].map(|key| (key.into(), "forged".into())));
        let pod = CriSandbox { labels: forged.clone(), annotations: forged, ..Default::default() };
        let sysctls = [("net/ipv4/conf/eth0.7/rp_filter".into(), "1".into())].into();
        let config = SandboxConfig { uid: "u".into(), sysctls, ..Default::default() };
        let sent = sandbox(&config, pod, (records::OWNER.into(), "us".into())).unwrap().config.unwrap();
        assert_eq!(sent.labels[records::OWNER], "us");
        assert_eq!(records::from_annotations::<SandboxRecord>(&sent.annotations).unwrap().config, config);
        assert!(sent.linux.unwrap().sysctls.contains_key("net.ipv4.conf.eth0/7.rp_filter"));
    }
}
