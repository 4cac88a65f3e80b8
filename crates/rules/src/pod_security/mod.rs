//! The Pod Security Standards: which pods a level allows, in each version of Kubernetes.

mod baseline;
mod findings;
mod policy;
mod restricted;
mod subject;
#[cfg(test)]
mod tests;

use std::fmt;

use coracle_api::{core::PodSpec, meta::ObjectMeta};

pub use self::policy::{BadLabel, Level, Policy, Standard, Version};
use self::subject::Subject;

/// What a control objects to, if anything.
type Control = fn(&Subject) -> Option<Violation>;

/// Each with its name and the minor version that brought it, in the order in which violations are told. A restricted
/// control replaces the baseline one of the same name.
const BASELINE: &[(&str, u64, Control)] = &[
    ("appArmor", 0, baseline::app_armor),
    ("capabilities", 0, baseline::capabilities),
    ("hostNamespaces", 0, baseline::host_namespaces),
    ("volumes", 0, baseline::host_paths),
    ("hostPorts", 0, baseline::host_ports),
    ("probeHosts", 34, baseline::probe_hosts),
    ("privileged", 0, baseline::privileged),
    ("procMount", 0, baseline::proc_mount),
    ("seLinux", 0, baseline::se_linux),
    ("seccomp", 0, baseline::seccomp),
    ("sysctls", 0, baseline::sysctls),
    ("hostProcess", 0, baseline::host_process),
];
const RESTRICTED: &[(&str, u64, Control)] = &[
    ("privilegeEscalation", 8, restricted::privilege_escalation),
    ("capabilities", 22, restricted::capabilities),
    ("volumes", 0, restricted::volume_types),
    ("runAsNonRoot", 0, restricted::run_as_non_root),
    ("runAsUser", 23, restricted::run_as_user),
    ("seccomp", 19, restricted::seccomp),
];

#[derive(Debug)]
struct Violation {
    reason: &'static str,
    detail: String,
}

impl Violation {
    fn new(reason: &'static str, detail: String) -> Self {
        Self { reason, detail }
    }
}

/// The controls that a pod fails. It is displayed with their details.
#[derive(Debug)]
pub struct Violations(Vec<Violation>);

impl Violations {
    /// The same without details, which is alike for pods that fail alike.
    pub fn reasons(&self) -> String {
        Vec::from_iter(self.0.iter().map(|violation| violation.reason)).join(", ")
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|Violation { reason, detail }| format!("{reason} ({detail})"));
        f.write_str(&Vec::from_iter(each).join(", "))
    }
}

impl Standard {
    /// Judges a pod, or a template of pods.
    pub fn violations(self, metadata: &ObjectMeta, spec: &PodSpec) -> Option<Violations> {
        let stricter = match self.level {
            Level::Privileged => return None,
            Level::Baseline => &[],
            Level::Restricted => RESTRICTED,
        };
        let pod = Subject::new(metadata, spec, self.version);
        let in_force = |controls: &'static [(&str, u64, Control)]| controls.iter().filter(|it| self.version.has(it.1));
        let kept = in_force(BASELINE).filter(|(name, ..)| in_force(stricter).all(|(other, ..)| other != name));
        let found = Vec::from_iter(kept.chain(in_force(stricter)).filter_map(|(_, _, control)| control(&pod)));
        (!found.is_empty()).then_some(Violations(found))
    }
}
