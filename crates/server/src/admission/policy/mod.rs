//! ValidatingAdmissionPolicy: each binding that matches a write has its policy judge it, once for each parameter.

mod matcher;
mod params;
mod rulings;

use std::sync::Arc;

use coracle_api::admissionregistration::{
    ParamKind, ParamRef, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use coracle_api::{ApiError, DecodeError, Kind, Object, core::Namespace, json};
use coracle_cel::admission::{Input, Verdict, settle};
use serde_json::Value;

use self::{matcher::Matcher, rulings::Rulings};
use super::{Attempt, attempt::View};
use crate::{catalog::Served, compiled::Compiled};

/// The stored policies and bindings, ready for use.
#[derive(Default)]
pub struct Policies {
    policies: Compiled<Result<Policy, DecodeError>>,
    bindings: Compiled<Result<Binding, DecodeError>>,
}

struct Policy {
    name: String,
    matcher: Matcher,
    param_kind: Option<Box<ParamKind>>,
    expressions: coracle_cel::admission::Policy,
}

struct Binding {
    name: String,
    policy: String,
    matcher: Matcher,
    param_ref: Option<Box<ParamRef>>,
    actions: Vec<String>,
}

impl Policy {
    fn compile(stored: &Object) -> Result<Self, DecodeError> {
        let ValidatingAdmissionPolicy { metadata, spec, .. } = stored.decode()?;
        let expressions = coracle_cel::admission::Policy::compile(&spec);
        Ok(Self {
            name: metadata.name,
            matcher: Matcher::new(spec.match_constraints),
            param_kind: spec.param_kind,
            expressions,
        })
    }
}

impl Binding {
    fn compile(stored: &Object) -> Result<Self, DecodeError> {
        let ValidatingAdmissionPolicyBinding { metadata, spec } = stored.decode()?;
        Ok(Self {
            name: metadata.name,
            policy: spec.policy_name,
            matcher: Matcher::new(spec.match_resources),
            param_ref: spec.param_ref,
            actions: spec.validation_actions,
        })
    }
}

fn decoded<T>(all: &[Arc<Result<T, DecodeError>>]) -> Result<Vec<&T>, ApiError> {
    all.iter().map(|each| each.as_ref().as_ref().map_err(ApiError::internal)).collect()
}

/// What expressions see of an attempt.
struct Seen {
    view: View,
    namespace: Value,
}

impl Attempt<'_> {
    pub(super) async fn obey_policies(&self) -> Result<(), ApiError> {
        let pipeline = self.call.pipeline;
        let (compiled, stored) = (&pipeline.policies, |resource| &pipeline.catalog.of(resource).collection);
        let bindings = compiled.bindings.current(stored(ValidatingAdmissionPolicyBinding::RESOURCE), Binding::compile);
        if bindings.is_empty() || self.is_beyond_policies() {
            return Ok(());
        }
        let policies = compiled.policies.current(stored(ValidatingAdmissionPolicy::RESOURCE), Policy::compile);
        let (bindings, mut rulings) = (decoded(&bindings)?, Rulings::new(*self));
        for policy in decoded(&policies)? {
            let bound = Vec::from_iter(bindings.iter().copied().filter(|binding| binding.policy == policy.name));
            if !bound.is_empty() {
                Box::pin(self.obey(policy, &bound, &mut rulings)).await;
            }
        }
        rulings.conclude()
    }

    /// A broken policy can always be mended, and reviews are questions, not writes.
    fn is_beyond_policies(&self) -> bool {
        let resource = self.call.resource();
        [ValidatingAdmissionPolicy::RESOURCE, ValidatingAdmissionPolicyBinding::RESOURCE].contains(&resource)
            || matches!(resource.group, "authentication.k8s.io" | "authorization.k8s.io")
            || self.call.pipeline.is_itself(self.call.caller)
    }

    async fn obey(&self, policy: &Policy, bindings: &[&Binding], rulings: &mut Rulings<'_>) {
        let version = match policy.matcher.matches(self) {
            Ok(Some(version)) => version,
            Ok(None) => return,
            Err(cause) => return rulings.misconfigured(policy, None, &cause),
        };
        let mut seen = None;
        for binding in bindings {
            match self.verdicts(policy, binding, &version, &mut seen).await {
                Ok(verdicts) => verdicts.into_iter().for_each(|verdict| rulings.add(policy, binding, verdict)),
                Err(cause) => rulings.misconfigured(policy, Some(binding), &cause),
            }
        }
    }

    /// `seen` is filled by the first binding that needs it.
    async fn verdicts(
        &self,
        policy: &Policy,
        binding: &Binding,
        version: &Arc<Served>,
        seen: &mut Option<Seen>,
    ) -> Result<Vec<Verdict>, ApiError> {
        let (pipeline, mut verdicts) = (self.call.pipeline, Vec::new());
        if binding.matcher.matches(self)?.is_none() {
            return Ok(verdicts);
        }
        for param in self.params(policy.param_kind.as_deref(), binding.param_ref.as_deref())? {
            let Seen { view, namespace } = match seen {
                Some(seen) => &*seen,
                None => seen.insert(self.see(version).await?),
            };
            let (input, param) = (
                Input { object: &view.object, old_object: &view.old_object, request: &view.request },
                param.read().await?,
            );
            let ask = |question| async move { pipeline.review_access(&question).await };
            verdicts
                .push(settle(|decisions| policy.expressions.judge(&input, &param, namespace, decisions), ask).await);
            // Each verdict has a budget of its own, so other requests get a turn in between.
            tokio::task::yield_now().await;
        }
        Ok(verdicts)
    }

    async fn see(&self, version: &Arc<Served>) -> Result<Seen, ApiError> {
        let namespace = match self.namespace_object() {
            Some(stored) => json::to_value(&stored.decode::<Namespace>()?)?,
            None => Value::Null,
        };
        Ok(Seen { view: self.view(version).await?, namespace })
    }
}
