//! Assigns a pod to a node, once.

use coracle_api::{
    AnyKind, ApiError, Described, Kind, Time,
    core::{Binding, Pod, PodCondition},
};

use super::{success, typed};
use crate::pipeline::{Call, Edit, Outcome};

const SCHEDULED: &str = "PodScheduled";

pub async fn bind(call: Call<'_>, body: Box<dyn AnyKind>) -> Result<Outcome, ApiError> {
    let binding: Box<Binding> = typed(body)?;
    let name = &binding.metadata.name;
    if !call.name.is_empty() && call.name != name {
        return Err(ApiError::bad_request("name in URL does not match name in Binding object"));
    }
    coracle_kinds::body_strategy(Binding::TYPE).validate_create(&*binding)?;
    let call = call.redirect(Pod::RESOURCE, call.namespace, name, "");
    let assign = |pod: &mut dyn AnyKind| pod.downcast_mut().map_or(Ok(()), |pod| assign(&call, pod, &binding));
    call.update(&Edit::Direct(&assign)).await.map(|_| success())
}

fn assign(call: &Call, pod: &mut Pod, binding: &Binding) -> Result<(), ApiError> {
    let (wanted, name) = (&binding.metadata, call.name);
    let stated = |text| Some(text).filter(|text: &&String| !text.is_empty());
    call.check_precondition("UID", stated(&wanted.uid), &pod.metadata.uid)?;
    call.check_precondition("ResourceVersion", stated(&wanted.resource_version), &pod.metadata.resource_version)?;
    let refuse = |cause: &str| Err(ApiError::conflict(Pod::RESOURCE, name, format!("pod {name} {cause}")));
    if pod.metadata.deletion_timestamp.is_some() {
        return refuse("is being deleted, cannot be assigned to a host");
    }
    if !pod.spec.node_name.is_empty() {
        return refuse(&format!("is already assigned to node {:?}", pod.spec.node_name));
    }
    if !pod.spec.scheduling_gates.is_empty() {
        return refuse("has non-empty .spec.schedulingGates");
    }

    pod.spec.node_name.clone_from(&binding.target.name);
    pod.metadata.annotations.extend(wanted.annotations.clone());
    let scheduled = PodCondition {
        r#type: SCHEDULED.into(),
        status: "True".into(),
        last_transition_time: Some(Time::now()),
        ..PodCondition::default()
    };
    match pod.status.conditions.iter_mut().find(|condition| condition.r#type == SCHEDULED) {
        Some(condition) => *condition = scheduled,
        None => pod.status.conditions.push(scheduled),
    }
    Ok(())
}
