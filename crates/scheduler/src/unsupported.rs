//! Hard constraints that the scheduler has no rule for. A pod with one stays pending rather than run in a wrong place.

use coracle_api::core::PodSpec;

pub fn constraint(spec: &PodSpec) -> Option<&'static str> {
    let mut volumes = spec.volumes.iter().map(|volume| &volume.volume_source);
    let has_claim = volumes.any(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some());
    has_claim.then_some("persistent volume claims")
}
