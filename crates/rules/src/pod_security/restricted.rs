//! The controls that ask a pod to give up all that it does not need.

use coracle_api::{core::VolumeSource, json};

use super::findings::Findings;
use super::subject::Subject;
use super::{Violation, baseline};

pub fn privilege_escalation(pod: &Subject) -> Option<Violation> {
    let who = pod.find_where(|it| pod.counts_as_linux() && it.allow_privilege_escalation != Some(false)).who()?;
    let detail = format!("{who} must set securityContext.allowPrivilegeEscalation=false");
    Some(Violation::new("allowPrivilegeEscalation != false", detail))
}

pub fn capabilities(pod: &Subject) -> Option<Violation> {
    if !pod.counts_as_linux() {
        return None;
    }
    let keeping =
        pod.find_where(|it| !it.capabilities.iter().flat_map(|listed| &listed.drop).any(|name| name == "ALL"));
    let keeping = keeping.who().map(|who| format!(r#"{who} must set securityContext.capabilities.drop=["ALL"]"#));
    let adding = baseline::added_capabilities(pod, &["NET_BIND_SERVICE"]);
    let detail = keeping.into_iter().chain(adding).reduce(|keeping, adding| format!("{keeping}; {adding}"))?;
    Some(Violation::new("unrestricted capabilities", detail))
}

pub fn volume_types(pod: &Subject) -> Option<Violation> {
    let mut found = Findings::default();
    for volume in pod.spec.volumes.iter().filter(|it| !is_allowed(&it.volume_source)) {
        let fields = json::to_value(&volume.volume_source).unwrap_or_default();
        let field = fields.as_object().and_then(|fields| fields.keys().next());
        found.add(&volume.name, [field.map_or("unknown", String::as_str)]);
    }
    let detail =
        format!("{} {} {}", found.named("volume")?, found.uses("restricted volume type"), found.quoted_values());
    Some(Violation::new("restricted volume types", detail))
}

fn is_allowed(source: &VolumeSource) -> bool {
    source.config_map.is_some()
        || source.csi.is_some()
        || source.downward_api.is_some()
        || source.empty_dir.is_some()
        || source.ephemeral.is_some()
        || source.image.is_some()
        || source.persistent_volume_claim.is_some()
        || source.projected.is_some()
        || source.secret.is_some()
}

pub fn run_as_non_root(pod: &Subject) -> Option<Violation> {
    let of_pod = pod.context.run_as_non_root;
    let detail = match pod.find_where(|it| it.run_as_non_root == Some(false)).and_pod_if(of_pod == Some(false)).who() {
        Some(who) => format!("{who} must not set securityContext.runAsNonRoot=false"),
        None => {
            let silent = pod.find_where(|it| it.run_as_non_root.or(of_pod).is_none()).who()?;
            format!("pod or {silent} must set securityContext.runAsNonRoot=true")
        }
    };
    Some(Violation::new("runAsNonRoot != true", detail))
}

pub fn run_as_user(pod: &Subject) -> Option<Violation> {
    let who = pod.find_where(|it| it.run_as_user == Some(0)).and_pod_if(pod.context.run_as_user == Some(0)).who()?;
    Some(Violation::new("runAsUser=0", format!("{who} must not set runAsUser=0")))
}

pub fn seccomp(pod: &Subject) -> Option<Violation> {
    if !pod.counts_as_linux() {
        return None;
    }
    baseline::seccomp(pod).or_else(|| {
        let silent =
            pod.find_where(|it| it.seccomp_profile.is_none() && pod.context.seccomp_profile.is_none()).who()?;
        let detail = format!(
            r#"pod or {silent} must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#
        );
        Some(Violation::new("seccompProfile", detail))
    })
}
