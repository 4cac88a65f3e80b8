//! The objects that a binding gives its policy, and who may name them.

use std::sync::Arc;

use coracle_api::admissionregistration::{
    ParamKind, ParamRef, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use coracle_api::{AnyKind, ApiError, Object, json, selector::Selector, table::Resource};
use coracle_kinds::judge;
use coracle_store::Range;
use serde_json::Value;

use crate::access::Attributes;
use crate::admission::{Attempt, Change};
use crate::catalog::{Catalog, Served};
use crate::pipeline::Call;

const ANY: &str = "*";

/// `None` for a policy or a binding without parameters.
pub struct Param(Option<(Arc<Served>, Object)>);

impl Param {
    pub async fn read(self) -> Result<Value, ApiError> {
        let Some((served, stored)) = self.0 else { return Ok(Value::Null) };
        Ok(json::to_value(&*served.load(&stored).await?)?)
    }
}

fn served(catalog: &Catalog, ParamKind { api_version, kind }: &ParamKind) -> Option<Arc<Served>> {
    match Resource::of_kind(api_version, kind) {
        Some(built_in) => Some(catalog.of(built_in).clone()),
        None => {
            catalog.custom().into_iter().find(|it| it.resource.kind == kind && it.resource.api_version() == api_version)
        }
    }
}

impl Attempt<'_> {
    pub(super) fn params(
        &self,
        kind: Option<&ParamKind>,
        reference: Option<&ParamRef>,
    ) -> Result<Vec<Param>, ApiError> {
        let (Some(kind), Some(reference)) = (kind, reference) else { return Ok(vec![Param(None)]) };
        let refuse = ApiError::bad_request;
        let served = served(&self.call.pipeline.catalog, kind).ok_or_else(|| {
            ApiError::bad_request(format_args!("paramKind {} of {} is not known", kind.kind, kind.api_version))
        })?;
        let namespace = match (served.resource.namespaced, reference.namespace.as_str()) {
            (true, "") if self.namespace().is_empty() => {
                Err(refuse("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"))
            }
            (true, "") => Ok(self.namespace()),
            (true, given) | (false, given @ "") => Ok(given),
            (false, _) => Err(refuse("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")),
        }?;
        let found: Vec<_> = match reference.selector.as_deref().map(Selector::try_from).transpose()? {
            Some(selector) => {
                let snapshot = served.collection.snapshot();
                snapshot.iter(&Range::namespace(namespace)).filter(|it| selector.matches_object(it)).cloned().collect()
            }
            None => served.collection.get(namespace, &reference.name).into_iter().collect(),
        };
        if found.is_empty() && reference.parameter_not_found_action.as_deref() == Some("Deny") {
            return Err(refuse("no params found for policy binding with `Deny` parameterNotFoundAction"));
        }
        Ok(found.into_iter().map(|stored| Param(Some((served.clone(), stored)))).collect())
    }
}

impl Call<'_> {
    /// A policy can quote its parameters in a message, so whoever names them must be allowed to read them.
    pub(in crate::admission) async fn authorize_params(
        &self,
        change: Change<'_>,
        object: &dyn AnyKind,
    ) -> Result<(), ApiError> {
        if matches!(change, Change::Delete(_)) {
            return Ok(());
        }
        if let Some(ValidatingAdmissionPolicy { spec, .. }) = object.downcast_ref()
            && spec.param_kind.is_some()
            && change.old::<ValidatingAdmissionPolicy>().is_none_or(|old| old.spec.param_kind != spec.param_kind)
        {
            let all = ParamRef { name: ANY.into(), namespace: ANY.into(), ..ParamRef::default() };
            return self.may_read(spec.param_kind.as_deref(), &all, object, "spec.paramKind").await;
        }
        if let Some(ValidatingAdmissionPolicyBinding { spec, .. }) = object.downcast_ref()
            && let Some(reference) = &spec.param_ref
            && change
                .old::<ValidatingAdmissionPolicyBinding>()
                .is_none_or(|old| (&old.spec.param_ref, &old.spec.policy_name) != (&spec.param_ref, &spec.policy_name))
        {
            let policy = self.pipeline.catalog.get::<ValidatingAdmissionPolicy>("", &spec.policy_name)?;
            let kind = policy.and_then(|policy| policy.spec.param_kind);
            return self.may_read(kind.as_deref(), reference, object, "spec.paramRef").await;
        }
        Ok(())
    }

    /// What is not known of the kind could turn out to be anything.
    async fn may_read(
        &self,
        kind: Option<&ParamKind>,
        reference: &ParamRef,
        object: &dyn AnyKind,
        field: &str,
    ) -> Result<(), ApiError> {
        let (group, version) =
            kind.map_or((ANY, ANY), |it| it.api_version.split_once('/').unwrap_or(("", &it.api_version)));
        let resource = kind.and_then(|kind| served(&self.pipeline.catalog, kind)).map_or(ANY, |it| it.resource.name);
        let (verb, name) = (if reference.name.is_empty() { "list" } else { "get" }, reference.name.as_str().into());
        let wanted = Attributes {
            verb,
            group,
            version,
            resource,
            namespace: &reference.namespace,
            name,
            ..Attributes::default()
        };
        match self.pipeline.authorize(&self.caller.user, &wanted).await {
            Ok(()) => Ok(()),
            Err(refusal) => judge(object, |at| at.field(field).forbidden(&refusal.0.message)).map(drop),
        }
    }
}
