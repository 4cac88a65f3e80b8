//! A pod takes its priority from its class. At most one class is the default, and the system's own classes stay.

use std::sync::LazyLock;

use coracle_api::{AnyKind, ApiError, Described, Kind, core::Pod, scheduling::PriorityClass, selector::FieldReader};
use coracle_store::Range;

use super::{Change, Plugin};
use crate::pipeline::Call;

pub struct Priority;

impl Plugin for Priority {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let Some(pod) = object.downcast_mut::<Pod>().filter(|_| call.endpoint.subresource.is_none()) else {
            return Ok(());
        };
        let Some(old) = change.old::<Pod>() else { return resolve(call, pod) };
        pod.spec.priority = pod.spec.priority.or(old.spec.priority);
        if pod.spec.preemption_policy.is_none() {
            pod.spec.preemption_policy.clone_from(&old.spec.preemption_policy);
        }
        Ok(())
    }

    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let Some(class) = object.downcast_ref::<PriorityClass>() else { return Ok(()) };
        let name = &class.metadata.name;
        let cause = match change {
            Change::Delete(_) if name.starts_with("system-") => {
                "this is a system priority class and cannot be deleted".into()
            }
            Change::Create | Change::Update(_) if class.global_default => match default_class(call)? {
                Some(PriorityClass { metadata, .. }) if change.is_create() || metadata.name != *name => {
                    format!("PriorityClass {} is already marked as default. Only one default can exist", metadata.name)
                }
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        Err(call.forbid(class, cause))
    }
}

fn resolve(call: &Call, pod: &mut Pod) -> Result<(), ApiError> {
    let class = match &*pod.spec.priority_class_name {
        "" => default_class(call)?.unwrap_or_default(),
        name => {
            let class = call.pipeline.catalog.get::<PriorityClass>("", name)?;
            class.ok_or_else(|| call.forbid(pod, format_args!("no PriorityClass with name {name} was found")))?
        }
    };
    let (value, policy) = (class.value, class.preemption_policy.unwrap_or_else(|| "PreemptLowerPriority".into()));
    if let Some(stated) = pod.spec.priority.filter(|stated| *stated != value) {
        let cause = format!("priority ({stated}) must not be provided in pod spec; its PriorityClass gives {value}");
        return Err(call.forbid(pod, cause));
    }
    if let Some(stated) = pod.spec.preemption_policy.as_ref().filter(|stated| **stated != policy) {
        let cause =
            format!("preemptionPolicy ({stated}) must not be provided in pod spec; its PriorityClass gives {policy}");
        return Err(call.forbid(pod, cause));
    }
    let spec = &mut pod.spec;
    (spec.priority_class_name, spec.priority, spec.preemption_policy) =
        (class.metadata.name, Some(value), Some(policy));
    Ok(())
}

/// Racing writes can make several defaults, of which the lowest counts.
fn default_class(call: &Call) -> Result<Option<PriorityClass>, ApiError> {
    static IS_DEFAULT: LazyLock<FieldReader> =
        LazyLock::new(|| FieldReader::new(PriorityClass::TYPE, "globalDefault").expect("the table has this field"));
    let classes = call.pipeline.catalog.of(PriorityClass::RESOURCE).collection.snapshot();
    let defaults = classes.iter(&Range::all()).filter(|class| IS_DEFAULT.read(class) == "true");
    let defaults: Vec<PriorityClass> = defaults.map(|class| class.decode()).collect::<Result<_, _>>()?;
    Ok(defaults.into_iter().min_by_key(|class| class.value))
}
