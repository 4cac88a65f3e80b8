//! Which attempts a policy or a binding is for.

use std::sync::Arc;

use coracle_api::ApiError;
use coracle_api::admissionregistration::{MatchResources, NamedRuleWithOperations};

use crate::admission::{Attempt, matching::Selectors};
use crate::catalog::Served;

pub struct Matcher {
    resources: Box<MatchResources>,
    selectors: Selectors,
}

impl Matcher {
    pub fn new(resources: Option<Box<MatchResources>>) -> Self {
        let resources = resources.unwrap_or_default();
        let selectors = Selectors::new(resources.namespace_selector.as_deref(), resources.object_selector.as_deref());
        Self { resources, selectors }
    }

    /// The version of the resource in which the attempt is to be seen. Without rules, every resource matches.
    pub fn matches(&self, attempt: &Attempt) -> Result<Option<Arc<Served>>, ApiError> {
        let MatchResources { resource_rules, exclude_resource_rules, match_policy, .. } = &*self.resources;
        let matching = |rules: &[NamedRuleWithOperations]| {
            let is_named = |it: &&NamedRuleWithOperations| {
                it.resource_names.is_empty() || it.resource_names.iter().any(|name| name == attempt.name())
            };
            attempt.matching(rules.iter().filter(is_named).map(|it| &it.rule_with_operations), match_policy.as_deref())
        };
        let version = if resource_rules.is_empty() {
            Some(attempt.call.endpoint.served.clone())
        } else {
            matching(resource_rules)
        };
        if version.is_none() || matching(exclude_resource_rules).is_some() || !attempt.selects(&self.selectors)? {
            return Ok(None);
        }
        Ok(version)
    }
}
