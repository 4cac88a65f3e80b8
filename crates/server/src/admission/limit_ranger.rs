//! A namespace's LimitRanges give containers default resources, and bound those of pods and claims.

use std::collections::BTreeMap;

use coracle_api::{
    AnyKind, ApiError, Quantity,
    core::{Container, LimitRange, LimitRangeItem, PersistentVolumeClaim, Pod, PodSpec, ResourceRequirements},
};
use coracle_rules::is_sidecar;

use coracle_kinds::check::MAX_FINDINGS;

use super::{Change, Plugin};
use crate::pipeline::Call;

const ANNOTATION: &str = "kubernetes.io/limit-ranger";
/// Defaults multiply with containers. They stop at the limit on annotations, past which the pod is invalid anyway.
const MAX_NAMED_BYTES: usize = 256 << 10;

type Amounts = BTreeMap<String, Quantity>;

pub struct LimitRanger;

impl Plugin for LimitRanger {
    fn mutate(&self, call: &Call, change: Change, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let ranges = ranges(call, change, object)?;
        if let Some(pod) = object.downcast_mut() {
            for range in &ranges {
                give_defaults(pod, range).map_err(|cause| call.forbid(pod, cause))?;
            }
        }
        Ok(())
    }

    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        for range in ranges(call, change, object)? {
            let mut breaches = Vec::from_iter(range.spec.limits.iter().flat_map(|limit| breaches(limit, object)));
            breaches.dedup();
            match &breaches[..] {
                [] => {}
                [only] => return Err(call.forbid(object, only)),
                several => return Err(call.forbid(object, format_args!("[{}]", several.join(", ")))),
            }
        }
        Ok(())
    }
}

/// The ranges that have a say in this write. An object that is being deleted must be able to lose its finalizers.
fn ranges(call: &Call, change: Change, object: &dyn AnyKind) -> Result<Vec<LimitRange>, ApiError> {
    let (is_pod, is_claim) =
        (object.downcast_ref::<Pod>().is_some(), object.downcast_ref::<PersistentVolumeClaim>().is_some());
    let applies = match (change, call.endpoint.subresource_name()) {
        (Change::Create, _) => is_pod || is_claim,
        (Change::Update(old), _) if old.metadata().deletion_timestamp.is_some() => false,
        (Change::Update(_), "resize") => is_pod,
        (Change::Update(_), "") => is_claim,
        _ => false,
    };
    if applies { call.pipeline.catalog.list(call.namespace) } else { Ok(Vec::new()) }
}

fn give_defaults(pod: &mut Pod, range: &LimitRange) -> Result<(), String> {
    let limits = || range.spec.limits.iter().filter(|limit| limit.r#type == "Container");
    let requests: Amounts = limits().flat_map(|limit| limit.default_request.clone()).collect();
    let limits: Amounts = limits().flat_map(|limit| limit.default.clone()).collect();
    let (mut notes, mut named_bytes) = (Vec::new(), 0);
    for (kind, containers) in
        [("container", &mut pod.spec.containers), ("init container", &mut pod.spec.init_containers)]
    {
        for Container { name, resources, .. } in containers {
            for (what, amounts, defaults) in
                [("request", &mut resources.requests, &requests), ("limit", &mut resources.limits, &limits)]
            {
                let missing = Vec::from_iter(defaults.keys().filter(|key| !amounts.contains_key(*key)).cloned());
                named_bytes += missing.iter().map(String::len).sum::<usize>();
                if named_bytes > MAX_NAMED_BYTES {
                    let range = &range.metadata.name;
                    return Err(format!("LimitRange {range} gives it more defaults than an annotation can name"));
                }
                amounts.extend(missing.iter().map(|key| (key.clone(), defaults[key])));
                notes.extend((!missing.is_empty()).then(|| format!("{} {what} for {kind} {name}", missing.join(", "))));
            }
        }
    }
    if !notes.is_empty() {
        pod.metadata.annotations.insert(ANNOTATION.into(), format!("LimitRanger plugin set: {}", notes.join("; ")));
    }
    Ok(())
}

fn breaches(limit: &LimitRangeItem, object: &dyn AnyKind) -> Vec<String> {
    let of = |requests, limits| Usage { scope: &limit.r#type, requests, limits }.breaches(limit);
    match (&*limit.r#type, object.downcast_ref::<Pod>(), object.downcast_ref::<PersistentVolumeClaim>()) {
        ("Container", Some(Pod { spec, .. }), _) => {
            let resources = spec.containers.iter().chain(&spec.init_containers).map(|it| &it.resources);
            resources
                .flat_map(|resources| of(&resources.requests, Some(&resources.limits)))
                .take(MAX_FINDINGS)
                .collect()
        }
        ("Pod", Some(Pod { spec, .. }), _) => {
            let (requests, limits) = (total(spec, |it| &it.requests), total(spec, |it| &it.limits));
            Usage { scope: &limit.r#type, requests: &requests, limits: Some(&limits) }.breaches(limit)
        }
        ("PersistentVolumeClaim", _, Some(claim)) => of(&claim.spec.resources.requests, None),
        _ => Vec::new(),
    }
}

/// The most that a pod needs at one time. Init containers run one by one, beside the sidecars started before them.
fn total(spec: &PodSpec, part: fn(&ResourceRequirements) -> &Amounts) -> Amounts {
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    let inits = spec.init_containers.iter().map(|it| (it, is_sidecar(it)));
    for (container, stays) in inits.chain(spec.containers.iter().map(|it| (it, true))) {
        for (name, amount) in part(&container.resources) {
            let sum = running.get(name).map_or(*amount, |running| *running + *amount);
            peak.entry(name.clone()).and_modify(|peak| *peak = sum.max(*peak)).or_insert(sum);
            running.extend(stays.then(|| (name.clone(), sum)));
        }
    }
    let stated = spec.resources.iter().flat_map(|resources| part(resources).clone());
    peak.extend(stated.filter(|(name, _)| name == "cpu" || name == "memory"));
    peak
}

struct Usage<'a> {
    scope: &'a str,
    requests: &'a Amounts,
    /// A claim has none that count.
    limits: Option<&'a Amounts>,
}

impl Usage<'_> {
    fn breaches(&self, range: &LimitRangeItem) -> Vec<String> {
        let scope = self.scope;
        let request = |name| ("request", self.requests.get(name));
        let limit = |name| ("limit", self.limits.and_then(|limits| limits.get(name)));
        let minimums = range.min.iter().filter_map(|(name, least)| {
            let fault = fault([request(name), limit(name)], |amount| amount < least)?;
            Some(format!("minimum {name} usage per {scope} is {least}{fault}"))
        });
        let maximums = range.max.iter().filter_map(|(name, most)| {
            let amounts =
                if self.limits.is_some() { [limit(name), request(name)] } else { [request(name), limit(name)] };
            Some(format!("maximum {name} usage per {scope} is {most}{}", fault(amounts, |amount| amount > most)?))
        });
        let ratios =
            range.max_limit_request_ratio.iter().filter(|_| self.limits.is_some()).filter_map(|(name, most)| {
                let fault = ratio_fault(request(name).1, limit(name).1, *most)?;
                Some(format!("{name} max limit to request ratio per {scope} is {most}, but {fault}"))
            });
        minimums.chain(maximums).chain(ratios).collect()
    }
}

/// The first of the amounts must be stated, and none may be beyond the bound.
fn fault(amounts: [(&str, Option<&Quantity>); 2], is_beyond: impl Fn(&Quantity) -> bool) -> Option<String> {
    if let [(what, None), _] = amounts {
        return Some(format!(".  No {what} is specified"));
    }
    amounts
        .into_iter()
        .find_map(|(what, amount)| Some(format!(", but {what} is {}", amount.filter(|it| is_beyond(it))?)))
}

fn ratio_fault(request: Option<&Quantity>, limit: Option<&Quantity>, most: Quantity) -> Option<String> {
    let size = |amount: Option<&Quantity>| amount.filter(|amount| !amount.is_zero()).map(|it| it.nanos() as f64);
    match (size(request), size(limit)) {
        (None, _) => Some("no request is specified or request is 0".into()),
        (_, None) => Some("no limit is specified or limit is 0".into()),
        (Some(request), Some(limit)) => {
            let ratio = limit / request;
            (ratio > most.milli_value() as f64 / 1000.0).then(|| format!("provided ratio is {ratio:.6}"))
        }
    }
}
