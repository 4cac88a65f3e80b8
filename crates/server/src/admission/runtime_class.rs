//! A new pod takes on the overhead and the placement of its RuntimeClass.

use std::mem;

use coracle_api::{
    AnyKind, ApiError,
    core::{Pod, PodSpec, Toleration},
    node::{RuntimeClass, Scheduling},
};

use super::{Change, Plugin};
use crate::pipeline::Call;

const OTHER_OVERHEAD: &str = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead";

pub struct RuntimeClasses;

impl Plugin for RuntimeClasses {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_mut::<Pod>().filter(|_| change.is_create()) else { return Ok(()) };
        let Some(class) = class_of(call, pod)? else { return Ok(()) };
        if let Some(overhead) = class.overhead {
            if !pod.spec.overhead.is_empty() && pod.spec.overhead != overhead.pod_fixed {
                return Err(call.forbid(pod, OTHER_OVERHEAD));
            }
            pod.spec.overhead = overhead.pod_fixed;
        }
        class.scheduling.map_or(Ok(()), |it| place(&mut pod.spec, *it)).map_err(|cause| call.forbid(pod, cause))
    }

    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_ref::<Pod>().filter(|_| change.is_create()) else { return Ok(()) };
        match class_of(call, pod)?.and_then(|class| class.overhead) {
            Some(overhead) if overhead.pod_fixed != pod.spec.overhead => Err(call.forbid(pod, OTHER_OVERHEAD)),
            None if !pod.spec.overhead.is_empty() => {
                Err(call
                    .forbid(pod, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"))
            }
            _ => Ok(()),
        }
    }
}

fn class_of(call: &Call, pod: &Pod) -> Result<Option<RuntimeClass>, ApiError> {
    let Some(name) = &pod.spec.runtime_class_name else { return Ok(None) };
    let missing = || call.forbid(pod, format_args!("pod rejected: RuntimeClass {name:?} not found"));
    call.pipeline.catalog.get("", name)?.ok_or_else(missing).map(Some)
}

fn place(spec: &mut PodSpec, scheduling: Scheduling) -> Result<(), String> {
    for (key, value) in scheduling.node_selector {
        if let Some(stated) = spec.node_selector.get(&key).filter(|stated| **stated != value) {
            return Err(format!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {stated}"
            ));
        }
        spec.node_selector.insert(key, value);
    }
    let all = [mem::take(&mut spec.tolerations), scheduling.tolerations].concat();
    for (index, toleration) in all.iter().enumerate() {
        let later = all[index + 1..].iter().filter(|later| *later != toleration);
        if !spec.tolerations.iter().chain(later).any(|other| covers(other, toleration)) {
            spec.tolerations.push(toleration.clone());
        }
    }
    Ok(())
}

/// Whether `wide` tolerates all that `narrow` does, for as long.
fn covers(wide: &Toleration, narrow: &Toleration) -> bool {
    let is_any_value = wide.operator == "Exists";
    let limit = wide.toleration_seconds.filter(|_| wide.effect == "NoExecute");
    wide == narrow
        || ((wide.key == narrow.key || (wide.key.is_empty() && is_any_value))
            && (wide.effect == narrow.effect || wide.effect.is_empty())
            && (is_any_value || (narrow.operator == "Equal" && narrow.value == wide.value))
            && limit.is_none_or(|limit| narrow.toleration_seconds.is_some_and(|seconds| seconds <= limit)))
}
