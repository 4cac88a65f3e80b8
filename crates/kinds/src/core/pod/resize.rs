//! The `resize` subresource, which changes the CPU and memory of containers in place.

use coracle_api::core::{Container, Pod, PodSpec, ResourceRequirements};

use super::check_pod;
use super::update::take_spec;
use crate::check::{Checker, WHOLE};
use crate::core::pod_spec::{is_sidecar, is_windows, qos_class};

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(&spec.init_containers)
}

pub(super) fn prepare(pod: &mut Pod, old: &Pod) {
    let names = |list: &[Container]| list.iter().map(|container| container.name.clone()).collect::<Vec<_>>();
    // Other lists than the stored ones are left for validation to refuse.
    if names(&pod.spec.containers) != names(&old.spec.containers)
        || names(&pod.spec.init_containers) != names(&old.spec.init_containers)
    {
        return;
    }
    let sent = take_spec(pod, old);
    let stored = pod.spec.containers.iter_mut().chain(&mut pod.spec.init_containers);
    for (container, sent) in stored.zip(sent.containers.into_iter().chain(sent.init_containers)) {
        (container.resources, container.resize_policy) = (sent.resources, sent.resize_policy);
    }
}

pub(super) fn check(pod: &Pod, old: &Pod, root: &Checker) {
    if old.spec.resources.as_ref().is_some_and(|pod| !pod.requests.is_empty() || !pod.limits.is_empty()) {
        return root.field(WHOLE).forbidden("pods with pod-level resources cannot be resized");
    }
    if is_windows(&old.spec) {
        return root.field(WHOLE).forbidden("windows pods cannot be resized");
    }
    check_pod(pod, root);
    let at = root.field("spec");
    if qos_class(&pod.spec) != old.status.qos_class {
        at.invalid(&old.status.qos_class, "Pod QOS Class may not change as a result of resizing");
    }
    // A node that can resize reports the resources of each running container.
    let running = old.status.container_statuses.iter().find(|status| status.state.running.is_some());
    at.forbid_if(
        running.is_some_and(|status| status.resources.is_none()),
        "Pod running on node without support for resize",
    );

    let lists = [
        ("containers", &pod.spec.containers, &old.spec.containers),
        ("initContainers", &pod.spec.init_containers, &old.spec.init_containers),
    ];
    if !at.passes(|| lists.iter().for_each(|(field, new, old)| check_same_names(new, old, &at.field(field)))) {
        return;
    }
    for (field, new, old) in lists {
        at.field(field).each(new.iter().zip(old), |(new, old), at_container| {
            if field == "containers" || is_sidecar(old) {
                at.forbid_if(new.resize_policy != old.resize_policy, "resizePolicy may not change");
                check_nothing_removed(&new.resources, &old.resources, &at_container.field("resources"));
            } else {
                at.forbid_if(new != old, "resources for non-sidecar init containers are immutable");
            }
        });
    }
    let fixed = |spec| containers(spec).map(fixed_resources).collect::<Vec<_>>();
    at.forbid_if(fixed(&pod.spec) != fixed(&old.spec), "only cpu and memory resources are mutable");
}

fn check_same_names(containers: &[Container], old: &[Container], at: &Checker) {
    if containers.len() != old.len() {
        return at.forbidden("containers may not be added or removed on resize");
    }
    at.each(containers.iter().zip(old), |(new, old), at| {
        at.field("name").forbid_if(new.name != old.name, "containers may not be renamed or reordered on resize");
    });
}

fn check_nothing_removed(new: &ResourceRequirements, old: &ResourceRequirements, at: &Checker) {
    for (field, new, old) in [("requests", &new.requests, &old.requests), ("limits", &new.limits, &old.limits)] {
        at.field(field).forbid_if(
            old.keys().any(|name| !new.contains_key(name)),
            format_args!("resource {field} cannot be removed"),
        );
    }
}

fn fixed_resources(container: &Container) -> ResourceRequirements {
    let mut fixed = container.resources.clone();
    for list in [&mut fixed.requests, &mut fixed.limits] {
        list.retain(|name, _| name != "cpu" && name != "memory");
    }
    fixed
}
