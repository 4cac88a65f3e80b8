//! Deletes a pod if its disruption budget can spare it.

use coracle_api::{
    AnyKind, ApiError, Kind, Time,
    core::{Pod, PodCondition},
    meta::{Condition, DeleteOptions},
    policy::{Eviction, PodDisruptionBudget},
    request::{Action, Body, Target, WriteOptions},
    selector::Selector,
};
use coracle_rules::is_pod_ready;

use super::{success, typed};
use crate::pipeline::{Call, Edit, Outcome, options, own_options};

/// More than this many evictions that the budget's controller has not seen mean that it is not running.
const MAX_DISRUPTED_PODS: usize = 2000;
const DISRUPTION_TARGET: &str = "DisruptionTarget";
const DISRUPTION_ALLOWED: &str = "DisruptionAllowed";

/// Why a pod may go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leave {
    /// Nothing that happens to the pod can change the answer.
    Unconditional,
    /// It is not serving, which may change at any moment.
    WhileUnchanged,
}

pub async fn evict(call: Call<'_>, body: Box<dyn AnyKind>) -> Result<Outcome, ApiError> {
    let eviction: Box<Eviction> = typed(body)?;
    if eviction.metadata.name != call.name {
        return Err(ApiError::bad_request("name in URL does not match name in Eviction object"));
    }
    let wanted = eviction.delete_options.as_deref().cloned().unwrap_or_default();
    coracle_kinds::judge(&*eviction, |at| {
        if wanted.ignore_store_read_error_with_cluster_breaking_potential == Some(true) {
            let at = at.field("deleteOptions.ignoreStoreReadErrorWithClusterBreakingPotential");
            at.invalid(true, "can not be set for pod eviction");
        }
    })?;
    let dry_run = options::check_delete(&wanted)?;
    let options = WriteOptions { dry_run: dry_run || call.options.dry_run, ..WriteOptions::default() };
    let call = Call { options: &options, ..call }.redirect(Pod::RESOURCE, call.namespace, call.name, "");
    loop {
        let pod: Pod = call.stored()?.decode()?;
        call.check_preconditions(&wanted, &pod.metadata)?;
        let Some(leave) = ask_budget(&call, &pod).await? else { continue };
        match remove(&call, &pod, leave, wanted.clone()).await {
            Err(error) if error.is_conflict() => {}
            outcome => return outcome.map(|()| success()),
        }
    }
}

/// `None` means that the budget has changed meanwhile.
async fn ask_budget(call: &Call<'_>, pod: &Pod) -> Result<Option<Leave>, ApiError> {
    match &*pod.status.phase {
        _ if pod.metadata.deletion_timestamp.is_some() => return Ok(Some(Leave::Unconditional)),
        "Succeeded" | "Failed" => return Ok(Some(Leave::Unconditional)),
        "Pending" => return Ok(Some(Leave::WhileUnchanged)),
        _ => {}
    }
    let mut budgets = call.pipeline.catalog.list::<PodDisruptionBudget>(call.namespace)?;
    budgets.retain(|budget| {
        let selector = budget.spec.selector.as_deref().and_then(|selector| Selector::try_from(selector).ok());
        selector.is_some_and(|selector| selector.matches(&pod.metadata.labels))
    });
    let Some(mut budget) = budgets.pop() else { return Ok(Some(Leave::Unconditional)) };
    if !budgets.is_empty() {
        let message =
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        return Err(ApiError::new(500, "", message));
    }
    if !is_pod_ready(pod) && spares_unready_pods(&budget) {
        return Ok(Some(Leave::WhileUnchanged));
    }
    spend(&mut budget, call.name, Time::now())?;
    let (name, version) = (budget.metadata.name.clone(), budget.metadata.resource_version.parse().ok());
    let current = || call.pipeline.catalog.stored::<PodDisruptionBudget>(call.namespace, &name).map(|it| it.revision());
    let target = Target::new(PodDisruptionBudget::RESOURCE, call.namespace, &name);
    let options = WriteOptions { dry_run: call.options.dry_run, ..own_options() };
    match call.pipeline.act(target.subresource("status"), Action::Update(Body::Typed(Box::new(budget)), options)).await
    {
        Err(_) if current() != version => Ok(None),
        outcome => outcome.map(|_| Some(Leave::Unconditional)),
    }
}

fn spares_unready_pods(PodDisruptionBudget { spec, status, .. }: &PodDisruptionBudget) -> bool {
    spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
        || (status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy)
}

/// Takes one disruption from the budget, and notes the pod so that the budget's controller does not count it again.
fn spend(budget: &mut PodDisruptionBudget, pod: &str, now: Time) -> Result<(), ApiError> {
    let (name, status) = (&budget.metadata.name, &mut budget.status);
    let refuse = |why: &str| {
        ApiError::new(429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.")
            .with_cause("DisruptionBudget", "", format_args!("The disruption budget {name} {why}"))
    };
    if status.observed_generation < budget.metadata.generation {
        return Err(refuse("is still being processed by the server.").retry_after(10));
    }
    if status.disrupted_pods.len() > MAX_DISRUPTED_PODS {
        let cause = "too many evictions have not been confirmed by its controller";
        return Err(ApiError::forbidden(PodDisruptionBudget::RESOURCE, name, cause));
    }
    if status.disruptions_allowed <= 0 {
        let (desired, current) = (status.desired_healthy, status.current_healthy);
        return Err(refuse(&format!("needs {desired} healthy pods and has {current} currently")));
    }
    status.disruptions_allowed -= 1;
    status.disrupted_pods.insert(pod.into(), now);
    if status.disruptions_allowed == 0 {
        status.conditions.retain(|condition| condition.r#type != DISRUPTION_ALLOWED);
        status.conditions.push(Condition {
            r#type: DISRUPTION_ALLOWED.into(),
            status: "False".into(),
            reason: "InsufficientPods".into(),
            observed_generation: status.observed_generation,
            last_transition_time: Some(now),
            message: String::new(),
        });
    }
    Ok(())
}

/// Marks the pod as evicted and deletes it. A conflict means that it is not the pod that was given leave.
async fn remove(call: &Call<'_>, pod: &Pod, leave: Leave, mut options: DeleteOptions) -> Result<(), ApiError> {
    let preconditions = options.preconditions.get_or_insert_default();
    preconditions.uid = Some(pod.metadata.uid.clone());
    if leave == Leave::WhileUnchanged {
        preconditions.resource_version = Some(pod.metadata.resource_version.clone());
    }
    let mark = |pod: &mut dyn AnyKind| {
        call.check_preconditions(&options, pod.metadata())?;
        pod.downcast_mut().into_iter().for_each(mark_as_target);
        Ok(())
    };
    let marked = call.update(&Edit::Direct(&mark)).await?;
    if let (Outcome::Object(marked), Some(version)) =
        (marked, &mut options.preconditions.get_or_insert_default().resource_version)
    {
        *version = marked.revision().to_string();
    }
    call.delete_admitted(&options).await.map(drop)
}

fn mark_as_target(pod: &mut Pod) {
    let conditions = &mut pod.status.conditions;
    let earlier = conditions.extract_if(.., |condition| condition.r#type == DISRUPTION_TARGET).last();
    let since = earlier.filter(|earlier| earlier.status == "True").and_then(|earlier| earlier.last_transition_time);
    conditions.push(PodCondition {
        r#type: DISRUPTION_TARGET.into(),
        status: "True".into(),
        reason: "EvictionByEvictionAPI".into(),
        message: "Eviction API: evicting".into(),
        last_transition_time: since.or(Some(Time::now())),
        ..PodCondition::default()
    });
}
