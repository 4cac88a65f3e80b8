//! Whom a container runs as, and how it is confined. A container's settings win over its pod's.

use std::path::Path;

use coracle_api::core::{Container, Pod, SELinuxOptions};
use coracle_runtime::{AppArmor, Capabilities, Features, SeLinux, Seccomp, Security, User};

use crate::config::KUBELET_FOLDER;

pub const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub fn fs_group(pod: &Pod) -> Option<u32> {
    pod.spec.security_context.as_ref()?.fs_group?.try_into().ok()
}

pub fn user(pod: &Pod, spec: &Container, image_user: &str) -> Result<User, String> {
    let (shared, own) =
        (pod.spec.security_context.clone().unwrap_or_default(), spec.security_context.clone().unwrap_or_default());
    let id = |number: i64| u32::try_from(number).map_err(|_| format!("{number} is not a user or group id"));
    let uid = own.run_as_user.or(shared.run_as_user).map(id).transpose()?;
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
        check_non_root(uid, image_user)?;
    }
    Ok(User {
        image_user: image_user.into(),
        uid,
        gid: own.run_as_group.or(shared.run_as_group).map(id).transpose()?,
        supplemental_groups: shared
            .fs_group
            .iter()
            .chain(&shared.supplemental_groups)
            .map(|it| id(*it))
            .collect::<Result<_, _>>()?,
        strict_groups: shared.supplemental_groups_policy.as_deref() == Some("Strict"),
    })
}

/// A name is not trusted, since the image's own `/etc/passwd` says what it means.
fn check_non_root(uid: Option<u32>, image_user: &str) -> Result<(), String> {
    let name = image_user.split(':').next().filter(|name| !name.is_empty()).unwrap_or("0");
    match (uid, name.parse::<u32>()) {
        (Some(0), _) => Err("container's runAsUser breaks non-root policy".into()),
        (None, Ok(0)) => Err("container has runAsNonRoot and image will run as root".into()),
        // The kernel reads this id as "leave the user as it is".
        (None, Err(_) | Ok(u32::MAX)) => Err(format!(
            "container has runAsNonRoot and image has non-numeric user ({name}), cannot verify user is non-root"
        )),
        _ => Ok(()),
    }
}

pub fn confinement(pod: &Pod, spec: &Container) -> Result<Security, String> {
    let context = spec.security_context.clone().unwrap_or_default();
    let capabilities = context.capabilities.unwrap_or_default();
    Ok(Security {
        privileged: context.privileged == Some(true),
        capabilities: Capabilities { add: capabilities.add, drop: capabilities.drop },
        no_new_privileges: context.allow_privilege_escalation == Some(false),
        read_only_root: context.read_only_root_filesystem == Some(true),
        unmasked_proc: context.proc_mount.as_deref() == Some("Unmasked"),
        seccomp: seccomp(pod, spec)?,
        app_armor: app_armor(pod, spec)?,
        se_linux: se_linux(pod, spec, Features::of_host()),
    })
}

/// The API server turns the annotation into the field, but never sees a static pod.
fn app_armor(pod: &Pod, spec: &Container) -> Result<AppArmor, String> {
    let own = spec.security_context.as_ref().and_then(|context| context.app_armor_profile.as_ref());
    let shared = pod.spec.security_context.as_ref().and_then(|context| context.app_armor_profile.as_ref());
    let annotated = pod.metadata.annotations.get(&format!("{APPARMOR_ANNOTATION}{}", spec.name));
    let (kind, name) = match (annotated.filter(|text| own.is_none() && !text.is_empty()), own.or(shared)) {
        (Some(text), _) => text.split_once('/').unwrap_or((text, "")),
        (None, Some(profile)) => (&*profile.r#type, profile.localhost_profile.as_deref().unwrap_or_default()),
        (None, None) => return Ok(AppArmor::WhereAvailable),
    };
    match (kind, name) {
        ("Unconfined" | "unconfined", _) => Ok(AppArmor::Unconfined),
        ("RuntimeDefault", _) | ("runtime", "default") => Ok(AppArmor::RuntimeDefault),
        ("Localhost" | "localhost", name) if !name.is_empty() => Ok(AppArmor::Localhost(name.into())),
        _ => Err(format!("{kind:?} with {name:?} names no AppArmor profile")),
    }
}

/// Whether the container asks to be confined by SELinux on a host that has none. Portable manifests do, so it runs.
pub fn forgoes_se_linux(pod: &Pod, spec: &Container, host: Features) -> bool {
    let confines =
        |it: &SELinuxOptions| *it != SELinuxOptions::default() && !matches!(&*it.r#type, "spc_t" | "unconfined_t");
    !host.se_linux && se_linux_options(pod, spec).is_some_and(confines)
}

fn se_linux_options<'a>(pod: &'a Pod, spec: &'a Container) -> Option<&'a SELinuxOptions> {
    let own = spec.security_context.as_ref().and_then(|context| context.se_linux_options.as_deref());
    own.or(pod.spec.security_context.as_ref().and_then(|context| context.se_linux_options.as_deref()))
}

fn se_linux(pod: &Pod, spec: &Container, host: Features) -> Option<SeLinux> {
    let SELinuxOptions { user, role, r#type: kind, level } = se_linux_options(pod, spec)?.clone();
    host.se_linux.then_some(SeLinux { user, role, kind, level })
}

fn seccomp(pod: &Pod, spec: &Container) -> Result<Seccomp, String> {
    let own = spec.security_context.as_ref().and_then(|context| context.seccomp_profile.as_ref());
    let shared = pod.spec.security_context.as_ref().and_then(|context| context.seccomp_profile.as_ref());
    let Some(profile) = own.or(shared) else { return Ok(Seccomp::Unconfined) };
    match (profile.r#type.as_str(), profile.localhost_profile.as_deref().unwrap_or_default()) {
        ("Unconfined", _) => Ok(Seccomp::Unconfined),
        ("RuntimeDefault", _) => Ok(Seccomp::RuntimeDefault),
        ("Localhost", "") => Err("a seccompProfile of type Localhost needs a localhostProfile".into()),
        ("Localhost", path) => {
            Ok(Seccomp::Localhost { folder: Path::new(KUBELET_FOLDER).join("seccomp"), path: path.into() })
        }
        (other, _) => Err(format!("{other:?} is not a type of seccompProfile")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{parse, pod};

    #[test]
    fn run_as_non_root_needs_a_number_that_is_not_zero() {
        let pod = pod("securityContext: {runAsNonRoot: true}");
        for (own, image_user, allowed) in [
            ("", "", false),
            ("", "0:5", false),
            ("", "nobody", false),
            ("", "4294967295", false),
            ("", "4294967296", false),
            ("", "1000:0", true),
            ("runAsUser: 7", "", true),
            ("runAsUser: 0", "1000", false),
            ("runAsNonRoot: false", "", true),
        ] {
            let result = user(&pod, &parse(&format!("securityContext: {{{own}}}")), image_user);
            assert_eq!(result.is_ok(), allowed, "{own} with {image_user:?}");
        }
    }

    #[test]
    fn the_containers_seccomp_profile_wins() {
        let pod = pod("securityContext: {seccompProfile: {type: RuntimeDefault}}");
        let local = Seccomp::Localhost { folder: "/var/lib/kubelet/seccomp".into(), path: "a/b.json".into() };
        for (own, expected) in [
            ("", Some(Seccomp::RuntimeDefault)),
            ("securityContext: {seccompProfile: {type: Unconfined}}", Some(Seccomp::Unconfined)),
            ("securityContext: {seccompProfile: {type: Localhost, localhostProfile: a/b.json}}", Some(local)),
            ("securityContext: {seccompProfile: {type: Localhost}}", None),
        ] {
            assert_eq!(confinement(&pod, &parse(own)).ok().map(|security| security.seccomp), expected, "{own}");
        }
    }

    #[test]
    fn the_containers_app_armor_profile_wins_over_its_annotation_and_that_over_the_pods() {
        let mut pod = pod("securityContext: {appArmorProfile: {type: RuntimeDefault}}");
        pod.metadata.annotations.insert(format!("{APPARMOR_ANNOTATION}a"), "localhost/x/y".into());
        for (own, expected) in [
            ("name: b", AppArmor::RuntimeDefault),
            ("name: a", AppArmor::Localhost("x/y".into())),
            ("name: a, securityContext: {appArmorProfile: {type: Unconfined}}", AppArmor::Unconfined),
        ] {
            assert_eq!(app_armor(&pod, &parse(own)), Ok(expected), "{own}");
        }
        assert_eq!(app_armor(&Pod::default(), &Container::default()), Ok(AppArmor::WhereAvailable));
    }

    #[test]
    fn se_linux_options_apply_where_the_host_has_it_and_are_missed_only_if_they_confine() {
        let pod = pod("securityContext: {seLinuxOptions: {level: 's0:c1'}}");
        let unconfined = parse("securityContext: {seLinuxOptions: {type: spc_t}}");
        let (without, with) = (Features::default(), Features { se_linux: true, ..Features::default() });
        assert_eq!(se_linux(&pod, &Container::default(), with).unwrap().level, "s0:c1");
        assert_eq!(se_linux(&pod, &unconfined, with), Some(SeLinux { kind: "spc_t".into(), ..SeLinux::default() }));
        assert_eq!(se_linux(&pod, &Container::default(), without), None);
        assert!(forgoes_se_linux(&pod, &Container::default(), without));
        assert!(!forgoes_se_linux(&pod, &Container::default(), with) && !forgoes_se_linux(&pod, &unconfined, without));
    }

    #[test]
    fn the_containers_ids_win_and_the_pod_adds_groups() {
        let pod = pod("securityContext: {runAsUser: 1, runAsGroup: 2, fsGroup: 3, supplementalGroups: [4]}");
        let user = user(&pod, &parse("securityContext: {runAsUser: 9}"), "").unwrap();
        assert_eq!((user.uid, user.gid, user.supplemental_groups), (Some(9), Some(2), vec![3, 4]));
    }
}
