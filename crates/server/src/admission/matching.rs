//! Which attempts a webhook or a policy is for.

use std::sync::Arc;

use coracle_api::{
    ApiError, DecodeError, Kind,
    admissionregistration::{RuleWithOperations, ValidatingWebhookConfiguration},
    core::Namespace,
    meta::LabelSelector,
    request::ResourceName,
    selector::Selector,
};

use super::Attempt;
use crate::catalog::Served;

const ANY: &str = "*";

pub struct Selectors {
    namespace: Result<Selector, DecodeError>,
    object: Result<Selector, DecodeError>,
}

impl Selectors {
    /// One that is absent selects everything. One that is not valid fails each time that it is used.
    pub fn new(namespace: Option<&LabelSelector>, object: Option<&LabelSelector>) -> Self {
        let compile = |given: Option<&LabelSelector>| given.map_or_else(|| Ok(Selector::default()), Selector::try_from);
        Self { namespace: compile(namespace), object: compile(object) }
    }
}

impl Attempt<'_> {
    /// Nothing may stand in the way of mending a broken webhook or policy, or of the server's care for its own
    /// objects, without which no webhook in a pod might reach the API.
    pub fn is_exempt(&self) -> bool {
        self.call.resource().group == ValidatingWebhookConfiguration::RESOURCE.group
            || self.call.pipeline.is_itself(self.call.caller)
    }

    /// The version of the resource that `rules` ask for: the call's own if possible, else an equivalent one.
    pub fn matching<'r>(
        &self,
        rules: impl Iterator<Item = &'r RuleWithOperations> + Clone,
        match_policy: Option<&str>,
    ) -> Option<Arc<Served>> {
        let (own, mut rules) = (self.call.resource(), rules.filter(|rule| self.fits_but_for_version(rule)));
        if rules.clone().any(|it| lists(&it.rule.api_groups, own.group) && lists(&it.rule.api_versions, own.version)) {
            return Some(self.call.endpoint.served.clone());
        }
        if match_policy == Some("Exact") {
            return None;
        }
        rules.find_map(|RuleWithOperations { rule, .. }| {
            let groups = rule.api_groups.iter().map(|group| if group == ANY { own.group } else { group });
            let versions = rule.api_versions.iter().map(|version| if version == ANY { own.version } else { version });
            groups.flat_map(|group| versions.clone().filter_map(|version| self.equivalent(group, version))).next()
        })
    }

    pub fn selects(&self, selectors: &Selectors) -> Result<bool, ApiError> {
        let of_objects = selectors.object.as_ref().map_err(ApiError::internal)?;
        let mut objects = self.new_object().into_iter().chain(self.old_object());
        if !of_objects.is_empty() && !objects.any(|object| of_objects.matches(&object.metadata().labels)) {
            return Ok(false);
        }
        let of_namespaces = selectors.namespace.as_ref().map_err(ApiError::internal)?;
        if self.call.resource() == Namespace::RESOURCE {
            // What is sent to a subresource cannot change the labels.
            let new = self.new_object().filter(|_| self.call.endpoint.subresource.is_none());
            return Ok(new.or(self.old_object()).is_some_and(|it| of_namespaces.matches(&it.metadata().labels)));
        }
        if of_namespaces.is_empty() || self.call.namespace.is_empty() {
            return Ok(true);
        }
        let missing = || ApiError::not_found(Namespace::RESOURCE, self.call.namespace);
        Ok(of_namespaces.matches_object(&self.namespace_object().ok_or_else(missing)?))
    }

    fn fits_but_for_version(&self, RuleWithOperations { operations, rule }: &RuleWithOperations) -> bool {
        let (resource, subresource) = (self.call.resource(), self.call.endpoint.subresource_name());
        let scope = if resource.namespaced { "Namespaced" } else { "Cluster" };
        lists(operations, self.operation())
            && rule.scope.as_deref().is_none_or(|wanted| covers(wanted, scope))
            && rule.resources.iter().any(|pattern| names_resource(pattern, resource.name, subresource))
    }

    /// The call's resource at another group and version, if that shows the same objects.
    fn equivalent(&self, group: &str, version: &str) -> Option<Arc<Served>> {
        let (own, subresource) = (self.call.served(), self.call.endpoint.subresource_name());
        let name =
            ResourceName { group: group.to_owned().into(), version: version.to_owned().into(), ..own.resource.into() };
        let other = self.call.pipeline.catalog.find(&name).ok()?;
        let is_same = group == own.resource.group || other.stored_type() == own.stored_type();
        (is_same && (subresource.is_empty() || other.resource.subresource(subresource).is_some())).then_some(other)
    }
}

fn covers(pattern: &str, value: &str) -> bool {
    pattern == ANY || pattern == value
}

fn lists(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| covers(pattern, value))
}

fn names_resource(pattern: &str, resource: &str, subresource: &str) -> bool {
    let (first, second) = pattern.split_once('/').unwrap_or((pattern, ""));
    covers(first, resource) && covers(second, subresource)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_covers_subresources_only_after_a_slash() {
        let cases = [
            ("pods", [true, false, false]),
            ("*", [true, false, false]),
            ("pods/status", [false, true, false]),
            ("pods/*", [true, true, false]),
            ("*/status", [false, true, true]),
            ("*/*", [true, true, true]),
        ];
        for (pattern, expected) in cases {
            let targets = [("pods", ""), ("pods", "status"), ("nodes", "status")];
            assert_eq!(targets.map(|(resource, sub)| names_resource(pattern, resource, sub)), expected, "{pattern}");
        }
    }
}
