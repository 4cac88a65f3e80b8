//! Hard constraints that the scheduler has no rule for. A pod with one stays pending rather than run in a wrong place.

use coracle_api::core::PodSpec;

pub fn constraint(spec: &PodSpec) -> Option<&'static str> {
    let affinity = spec.affinity.as_deref();
    let attracted = affinity.and_then(|affinity| affinity.pod_affinity.as_ref());
    let repelled = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    let mut volumes = spec.volumes.iter().map(|volume| &volume.volume_source);
    if attracted.is_some_and(|it| !it.required_during_scheduling_ignored_during_execution.is_empty()) {
        Some("required pod affinity")
    } else if repelled.is_some_and(|it| !it.required_during_scheduling_ignored_during_execution.is_empty()) {
        Some("required pod anti-affinity")
    } else if spec.topology_spread_constraints.iter().any(|spread| spread.when_unsatisfiable == "DoNotSchedule") {
        Some("topology spread constraints with DoNotSchedule")
    } else if volumes.any(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some()) {
        Some("persistent volume claims")
    } else if !spec.resource_claims.is_empty() {
        Some("resource claims")
    } else {
        None
    }
}
