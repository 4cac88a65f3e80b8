//! A new pod takes on the overhead and the placement of its RuntimeClass.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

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
    spec.tolerations = uncovered(&[mem::take(&mut spec.tolerations), scheduling.tolerations].concat());
    Ok(())
}

/// The tolerations that no other covers, each once.
fn uncovered(all: &[Toleration]) -> Vec<Toleration> {
    fn scope(it: &Toleration) -> [&str; 4] {
        [&it.key, &it.effect, &it.operator, &it.value]
    }
    // Of those with one scope, the one that lasts longest covers all that the others do.
    let mut by_length = Vec::from_iter(all);
    by_length.sort_by_key(|it| (it.toleration_seconds.is_none(), it.toleration_seconds));
    let longest: BTreeMap<_, _> = by_length.into_iter().map(|it| (scope(it), it)).collect();
    let is_covered = |narrow: &Toleration| {
        let [key, effect, _, value] = scope(narrow);
        let matches = [(key, "Exists", ""), ("", "Exists", ""), (key, "Equal", value), (key, "", value)];
        let scopes = matches.map(|(key, operator, value)| [effect, ""].map(|effect| [key, effect, operator, value]));
        let mut wider = scopes.iter().flatten().filter_map(|scope| longest.get(scope));
        wider.any(|wide| *wide != narrow && covers(wide, narrow))
    };
    let mut seen = BTreeSet::new();
    all.iter().filter(|it| seen.insert((scope(it), it.toleration_seconds)) && !is_covered(it)).cloned().collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_three_tolerations_are_merged_as_by_comparing_each_with_each() {
        let matches =
            [("", "Exists", ""), ("a", "Exists", ""), ("a", "Equal", "x"), ("a", "", "x"), ("a", "Equal", "y")];
        let effects =
            [("", None), ("NoSchedule", None), ("NoExecute", None), ("NoExecute", Some(1)), ("NoExecute", Some(2))];
        let all = Vec::from_iter(matches.into_iter().flat_map(|(key, operator, value)| {
            effects.map(|(effect, toleration_seconds)| {
                let [key, operator, value, effect] = [key, operator, value, effect].map(String::from);
                Toleration { key, operator, value, effect, toleration_seconds }
            })
        }));
        for choice in 0..all.len().pow(3) {
            let three = [0, 1, 2].map(|place| all[choice / all.len().pow(place) % all.len()].clone());
            let mut expected = Vec::new();
            for (index, it) in three.iter().enumerate() {
                let later = three[index + 1..].iter().filter(|later| *later != it);
                if !expected.iter().chain(later).any(|other| covers(other, it)) {
                    expected.push(it.clone());
                }
            }
            assert_eq!(uncovered(&three), expected, "{three:?}");
        }
    }
}
