//! Binding, with which a scheduler gives a pod its node.

use coracle_api::core::{Binding, Pod};
use coracle_api::{ApiError, Kind, Time};

use super::pod::set_scheduled;
use crate::check::Checker;
use crate::rules::labels::check_annotations;
use crate::rules::names::dns_subdomain;
use crate::strategy::Strategy;

impl Strategy for Binding {
    fn validate(&self, at: &Checker) {
        if !self.target.kind.is_empty() {
            at.field("target.kind").one_of(&self.target.kind, &["Node"]);
        }
        at.field("target.name").required(&self.target.name, dns_subdomain);
    }
}

/// Applies a binding to the stored pod of its name. The result is stored as it is, without the steps of an update.
pub fn bind(pod: &mut Pod, binding: &Binding, now: Time) -> Result<(), ApiError> {
    crate::judge(binding, |at| binding.validate(at))?;
    if let Some(obstacle) = obstacle(pod, binding) {
        return Err(ApiError::conflict(Pod::RESOURCE, &pod.metadata.name, obstacle));
    }
    let mut annotations = pod.metadata.annotations.clone();
    annotations.extend(binding.metadata.annotations.clone());
    crate::judge(binding, |at| check_annotations(&annotations, &at.field("metadata.annotations")))?;
    pod.metadata.annotations = annotations;
    pod.spec.node_name.clone_from(&binding.target.name);
    set_scheduled(&mut pod.status, "True", "", "", now);
    Ok(())
}

fn obstacle(pod: &Pod, binding: &Binding) -> Option<String> {
    let (meta, meant) = (&pod.metadata, &binding.metadata);
    let differs = |stated: &str, actual: &str| !stated.is_empty() && stated != actual;
    Some(if differs(&meant.uid, &meta.uid) || differs(&meant.resource_version, &meta.resource_version) {
        "Precondition failed: the binding has another uid or resourceVersion than the pod".into()
    } else if meta.deletion_timestamp.is_some() {
        format!("pod {} is being deleted, cannot be assigned to a host", meta.name)
    } else if !pod.spec.node_name.is_empty() {
        format!("pod {} is already assigned to node {:?}", meta.name, pod.spec.node_name)
    } else if !pod.spec.scheduling_gates.is_empty() {
        format!("pod {} has non-empty .spec.schedulingGates", meta.name)
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_node(name: &str) -> Binding {
        let mut binding = Binding::default();
        binding.target.name = name.into();
        binding.metadata.annotations.insert("note".into(), "kept".into());
        binding
    }

    #[test]
    fn a_pod_is_bound_once() {
        let mut pod = Pod::default();
        bind(&mut pod, &to_node("a"), Time::default()).unwrap();
        assert_eq!((pod.spec.node_name.as_str(), pod.status.conditions[0].status.as_str()), ("a", "True"));
        assert_eq!(pod.metadata.annotations["note"], "kept");
        assert!(bind(&mut pod, &to_node("b"), Time::default()).unwrap_err().is_conflict());
    }

    #[test]
    fn a_refused_binding_leaves_the_pod_alone() {
        type Change = fn(&mut Pod, &mut Binding);
        let table: [(Change, u16); 6] = [
            (|pod, _| pod.metadata.deletion_timestamp = Some(Time::default()), 409),
            (|pod, _| pod.spec.scheduling_gates.push(Default::default()), 409),
            (|_, binding| binding.metadata.uid = "other".into(), 409),
            (|_, binding| binding.target.kind = "Service".into(), 422),
            (|_, binding| binding.target.name.clear(), 422),
            (|_, binding| _ = binding.metadata.annotations.insert("a b".into(), String::new()), 422),
        ];
        for (change, code) in table {
            let (mut pod, mut binding) = (Pod::default(), to_node("a"));
            change(&mut pod, &mut binding);
            let before = pod.clone();
            assert_eq!(bind(&mut pod, &binding, Time::default()).unwrap_err().code(), code);
            assert_eq!(pod, before);
        }
    }
}
