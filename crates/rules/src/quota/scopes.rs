//! Which objects a quota is about.

use coracle_api::AnyKind;
use coracle_api::core::{
    Affinity, PersistentVolumeClaim, Pod, ResourceQuotaSpec, ScopedResourceSelectorRequirement as Requirement,
};

/// An object must meet all. Only pods and volume claims can meet any.
#[derive(Clone, Debug, PartialEq)]
pub struct Scopes(Vec<Requirement>);

impl Scopes {
    pub fn of(spec: &ResourceQuotaSpec) -> Self {
        let exists =
            |name: &String| Requirement { scope_name: name.clone(), operator: "Exists".into(), values: Vec::new() };
        let selected = spec.scope_selector.iter().flat_map(|selector| selector.match_expressions.iter().cloned());
        Self(spec.scopes.iter().map(exists).chain(selected).collect())
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cover(&self, object: &dyn AnyKind) -> bool {
        self.0.iter().all(|scope| {
            object.downcast_ref().is_some_and(|pod| covers_pod(scope, pod))
                || object.downcast_ref().is_some_and(|claim| covers_claim(scope, claim))
        })
    }
}

fn covers_pod(scope: &Requirement, Pod { spec, status, .. }: &Pod) -> bool {
    match &*scope.scope_name {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => status.qos_class == "BestEffort",
        "NotBestEffort" => status.qos_class != "BestEffort",
        "PriorityClass" => selects_any(scope, [Some(&spec.priority_class_name)]),
        "CrossNamespacePodAffinity" => spec.affinity.as_deref().is_some_and(crosses_namespaces),
        _ => false,
    }
}

/// A claim that is changing its class is in the scope of each class that it names.
fn covers_claim(scope: &Requirement, PersistentVolumeClaim { spec, status, .. }: &PersistentVolumeClaim) -> bool {
    let target = status.modify_volume_status.as_ref().map(|it| &it.target_volume_attributes_class_name);
    let classes =
        [spec.volume_attributes_class_name.as_ref(), status.current_volume_attributes_class_name.as_ref(), target];
    scope.scope_name == "VolumeAttributesClass" && selects_any(scope, classes)
}

fn selects_any<const N: usize>(scope: &Requirement, classes: [Option<&String>; N]) -> bool {
    let mut classes = classes.into_iter().flatten().filter(|class| !class.is_empty()).peekable();
    let has_none = classes.peek().is_none();
    match &*scope.operator {
        "Exists" => !has_none,
        "DoesNotExist" => has_none,
        "In" => classes.any(|class| scope.values.contains(class)),
        "NotIn" => has_none || classes.any(|class| !scope.values.contains(class)),
        _ => false,
    }
}

fn crosses_namespaces(affinity: &Affinity) -> bool {
    let toward = affinity.pod_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let away = affinity.pod_anti_affinity.iter().map(|it| {
        (
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let mut terms = toward
        .chain(away)
        .flat_map(|(required, preferred)| required.iter().chain(preferred.iter().map(|it| &it.pod_affinity_term)));
    terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
}
