//! Checks each ValidatingAdmissionPolicy against the types of what it matches, and puts the findings in its status.

use std::collections::BTreeSet;

use coracle_api::admissionregistration::{ParamKind, TypeChecking, ValidatingAdmissionPolicy};
use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_api::table::Resource;
use coracle_api::{ApiError, Kind, Object};
use coracle_cel::Declared;
use coracle_cel::admission::type_warnings;
use coracle_client::{Cache, Key, Selection};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

/// A policy that matches more is checked against this many.
const MAX_KINDS: usize = 10;

pub async fn run(executor: Executor) {
    let watch = |resource| executor.informers.cache_objects(resource, Selection::all(), |_| Some(()));
    let (policies, definitions) =
        (watch(ValidatingAdmissionPolicy::RESOURCE), watch(CustomResourceDefinition::RESOURCE));
    let queue = crate::queue_of(&policies);
    tokio::join!(policies.synced(), definitions.synced());
    executor.run(TypeChecks { policies, definitions }, queue).await;
}

struct TypeChecks {
    policies: Cache<()>,
    definitions: Cache<()>,
}

impl Controller for TypeChecks {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(policy) = self.policies.get(key) else { return Ok(Plan::default()) };
        let definitions = Vec::from_iter(self.definitions.list().iter().map(|entry| entry.object.clone()));
        Ok(plan(policy.object.decode()?, &definitions))
    }
}

fn plan(mut policy: ValidatingAdmissionPolicy, definitions: &[Object]) -> Plan {
    if policy.status.observed_generation >= policy.metadata.generation {
        return Plan::default();
    }
    let mut kinds = Vec::from_iter(named_resources(&policy).into_iter().filter_map(|it| of_resource(it, definitions)));
    kinds.truncate(MAX_KINDS);
    let params = policy.spec.param_kind.as_ref().and_then(|kind| of_kind(kind, definitions));
    let expression_warnings = type_warnings(&policy.spec, &kinds, params);
    policy.status.type_checking = Some(Box::new(TypeChecking { expression_warnings }));
    policy.status.observed_generation = policy.metadata.generation;
    Plan::default().then([Action::update_status(policy)])
}

/// The group, version and plural of the first resources that the rules name without a wildcard.
fn named_resources(policy: &ValidatingAdmissionPolicy) -> BTreeSet<[&str; 3]> {
    let rules = policy.spec.match_constraints.iter().flat_map(|matching| &matching.resource_rules);
    let named = rules.map(|named| &named.rule_with_operations.rule).flat_map(|rule| {
        let versions = rule.api_groups.iter().flat_map(|group| rule.api_versions.iter().map(move |it| (group, it)));
        versions.flat_map(|(group, version)| rule.resources.iter().map(move |plural| [group.as_str(), version, plural]))
    });
    named.take(MAX_KINDS * MAX_KINDS).filter(|parts| !parts.iter().any(|part| part.contains(['*', '/']))).collect()
}

/// With the name that warnings give it, such as `apps/v1, Kind=Deployment`.
fn of_resource([group, version, plural]: [&str; 3], definitions: &[Object]) -> Option<(String, Declared)> {
    let name = |kind: &str| format!("{group}/{version}, Kind={kind}");
    if let Some(resource) = Resource::find(group, version, plural) {
        return Some((name(resource.kind), Declared::of_message(resource.message)));
    }
    let definition = of_group(group, definitions).find(|definition| definition.spec.names.plural == plural)?;
    Some((name(&definition.spec.names.kind), of_version(&definition, version)?))
}

fn of_kind(ParamKind { api_version, kind }: &ParamKind, definitions: &[Object]) -> Option<Declared> {
    if let Some(resource) = Resource::of_kind(api_version, kind) {
        return Some(Declared::of_message(resource.message));
    }
    let (group, version) = api_version.split_once('/')?;
    of_version(&of_group(group, definitions).find(|definition| definition.spec.names.kind == *kind)?, version)
}

fn of_group(group: &str, definitions: &[Object]) -> impl Iterator<Item = CustomResourceDefinition> {
    let in_group = move |definition: &&Object| definition.name().split_once('.').is_some_and(|(_, rest)| rest == group);
    definitions.iter().filter(in_group).filter_map(|definition| definition.decode().ok())
}

fn of_version(definition: &CustomResourceDefinition, name: &str) -> Option<Declared> {
    let version = definition.spec.versions.iter().find(|version| version.name == name && version.served)?;
    Declared::of_custom_resource(version.schema.as_ref()?.open_api_v3_schema.as_ref()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::Operation;
    use crate::testing::object;

    #[test]
    fn each_generation_is_checked_once_against_built_in_and_custom_kinds() {
        let spec = json!({"type": "object", "properties": {"length": {"type": "integer"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let definitions = [object::<CustomResourceDefinition>(json!({
            "metadata": {"name": "ropes.a.io"},
            "spec": {"names": {"plural": "ropes", "kind": "Rope"}, "versions": [{"name": "v1", "served": true, "schema": schema}]},
        }))];
        let rule =
            json!({"apiGroups": ["apps", "a.io"], "apiVersions": ["v1"], "resources": ["deployments", "ropes", "*"]});
        let validations = ["'a' in object.metadata.labels", "object.spec.replicas > 0", "params.spec.length == ''"];
        let policy = object::<ValidatingAdmissionPolicy>(json!({
            "metadata": {"name": "a", "generation": 2},
            "spec": {
                "paramKind": {"apiVersion": "a.io/v1", "kind": "Rope"},
                "matchConstraints": {"resourceRules": [rule]},
                "validations": validations.map(|expression| json!({"expression": expression})),
            },
        }));

        let Operation::Update(written) =
            plan(policy.decode().unwrap(), &definitions).stages.remove(0).remove(0).operation
        else {
            panic!("the status is updated")
        };
        let written: &ValidatingAdmissionPolicy = written.downcast_ref().unwrap();
        let warnings = &written.status.type_checking.as_ref().unwrap().expression_warnings;
        let found = Vec::from_iter(warnings.iter().map(|it| (&*it.field_ref, it.warning.matches("Kind=").count())));
        assert_eq!(found, [("spec.validations[1].expression", 1), ("spec.validations[2].expression", 2)]);
        assert!(warnings[0].warning.starts_with("a.io/v1, Kind=Rope: ERROR"), "{warnings:?}");
        assert!(plan(written.clone(), &definitions).stages.is_empty());
    }
}
