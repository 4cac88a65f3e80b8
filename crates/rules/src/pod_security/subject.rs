//! A pod as the controls see it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use coracle_api::core::{ContainerPort, Lifecycle, PodSecurityContext, PodSpec, Probe, SecurityContext};
use coracle_api::meta::ObjectMeta;

use super::{Version, findings::Findings};

static UNSET: LazyLock<(PodSecurityContext, SecurityContext)> = LazyLock::new(Default::default);

pub struct Subject<'a> {
    pub version: Version,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a PodSpec,
    pub context: &'a PodSecurityContext,
    /// Init, regular and ephemeral ones.
    pub containers: Vec<Container<'a>>,
}

pub struct Container<'a> {
    pub name: &'a str,
    pub context: &'a SecurityContext,
    pub ports: &'a [ContainerPort],
    pub probes: [Option<&'a Probe>; 3],
    pub lifecycle: Option<&'a Lifecycle>,
}

/// Ephemeral containers have the same fields in another type.
macro_rules! container {
    ($it:expr) => {
        Container {
            name: &$it.name,
            context: $it.security_context.as_deref().unwrap_or(&UNSET.1),
            ports: &$it.ports,
            probes: [&$it.liveness_probe, &$it.readiness_probe, &$it.startup_probe].map(Option::as_deref),
            lifecycle: $it.lifecycle.as_deref(),
        }
    };
}

impl<'a> Subject<'a> {
    pub fn new(metadata: &'a ObjectMeta, spec: &'a PodSpec, version: Version) -> Self {
        let lasting = spec.init_containers.iter().chain(&spec.containers).map(|it| container!(it));
        let ephemeral = spec.ephemeral_containers.iter().map(|it| container!(it.ephemeral_container_common));
        let context = spec.security_context.as_deref().unwrap_or(&UNSET.0);
        Self {
            version,
            annotations: &metadata.annotations,
            spec,
            context,
            containers: lasting.chain(ephemeral).collect(),
        }
    }

    /// Whether the controls that mean nothing on Windows apply.
    pub fn counts_as_linux(&self) -> bool {
        !self.version.has(25) || self.spec.os.as_ref().is_none_or(|os| os.name != "windows")
    }

    /// Gathers the offending values of each container.
    pub fn find<I: IntoIterator<Item: ToString>>(&self, offences: impl Fn(&Container<'a>) -> I) -> Findings<'a> {
        let mut findings = Findings::default();
        for container in &self.containers {
            findings.add(container.name, offences(container));
        }
        findings
    }

    /// Gathers the containers for which `offends` holds.
    pub fn find_where(&self, offends: impl Fn(&SecurityContext) -> bool) -> Findings<'a> {
        self.find(|container| offends(container.context).then_some(""))
    }
}
