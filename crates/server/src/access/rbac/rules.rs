//! What a rule grants.

use coracle_api::rbac::PolicyRule;

use crate::access::Attributes;

const ALL: &str = "*";

pub fn allows(rule: &PolicyRule, wanted: &Attributes) -> bool {
    names(&rule.verbs, wanted.verb)
        && match wanted.path {
            Some(path) => rule.non_resource_urls.iter().any(|pattern| matches_path(pattern, path)),
            None => {
                names(&rule.api_groups, wanted.group)
                    && rule.resources.iter().any(|it| matches_resource(it, wanted.resource, wanted.subresource))
                    && (rule.resource_names.is_empty() || rule.resource_names.iter().any(|it| *it == wanted.name))
            }
        }
}

fn names(listed: &[String], value: &str) -> bool {
    listed.iter().any(|it| it == value || it == ALL)
}

fn matches_path(pattern: &str, path: &str) -> bool {
    pattern == path || (pattern.ends_with(ALL) && path.starts_with(pattern.trim_end_matches(ALL)))
}

fn matches_resource(pattern: &str, resource: &str, subresource: &str) -> bool {
    if pattern == ALL || subresource.is_empty() {
        return pattern == ALL || pattern == resource;
    }
    let main = pattern.strip_suffix(subresource).and_then(|start| start.strip_suffix('/'));
    main.is_some_and(|main| main == resource || main == ALL)
}

/// One verb on one thing. A `*` in it is taken literally, so that only a `*` covers it.
#[derive(Clone, Copy)]
pub enum Permission<'a> {
    Resource { verb: &'a str, group: &'a str, resource: &'a str, name: Option<&'a str> },
    Path { verb: &'a str, path: &'a str },
}

impl<'a> Permission<'a> {
    pub fn all_of(rule: &'a PolicyRule) -> impl Iterator<Item = Self> {
        let objects = move || {
            let named = rule.resource_names.iter().map(|name| Some(&**name));
            named.chain(rule.resource_names.is_empty().then_some(None))
        };
        let on_resource = move |group: &'a str, resource: &'a str| {
            let with_verb =
                move |verb: &'a String| objects().map(move |name| Self::Resource { verb, group, resource, name });
            rule.verbs.iter().flat_map(with_verb)
        };
        let in_group = move |group: &'a String| rule.resources.iter().flat_map(move |it| on_resource(group, it));
        let on_path = |path: &'a String| rule.verbs.iter().map(move |verb| Self::Path { verb, path });
        // Without verbs the other lists would be walked to no end.
        let groups = rule.api_groups.iter().filter(|_| !rule.verbs.is_empty());
        groups.flat_map(in_group).chain(rule.non_resource_urls.iter().flat_map(on_path))
    }

    pub fn is_granted_by(self, rule: &PolicyRule) -> bool {
        match self {
            Self::Path { verb, path } => allows(rule, &Attributes { verb, path: Some(path), ..Attributes::default() }),
            Self::Resource { name: None, .. } if !rule.resource_names.is_empty() => false,
            Self::Resource { verb, group, resource, name } => {
                let parts = resource.split_once('/').filter(|(_, subresource)| !subresource.is_empty());
                let ((resource, subresource), name) = (parts.unwrap_or((resource, "")), name.unwrap_or("").into());
                allows(rule, &Attributes { verb, group, resource, subresource, name, ..Attributes::default() })
            }
        }
    }
}

impl std::fmt::Display for Permission<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path { verb, path } => write!(f, "{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}"),
            Self::Resource { verb, group, resource, name } => {
                let name = name.map(|name| format!("ResourceNames:[{name:?}], ")).unwrap_or_default();
                write!(f, "{{APIGroups:[{group:?}], Resources:[{resource:?}], {name}Verbs:[{verb:?}]}}")
            }
        }
    }
}

/// Whether `held` grants all that `rule` does.
pub fn covers(held: &[PolicyRule], rule: &PolicyRule) -> bool {
    held.contains(rule) || Permission::all_of(rule).all(|it| held.iter().any(|held| it.is_granted_by(held)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::defaults::parse_rule;

    #[test]
    fn a_rule_is_covered_only_by_rules_that_grant_as_much() {
        for (held, wanted, expected) in [
            ("get: pods; list: pods", "get list: pods", true),
            ("get: pods; list: secrets", "get list: pods", false),
            ("get: pods", "get: pods in apps", false),
            ("get: pods", "get: pods/log", false),
            ("get: pods/log", "get: pods", false),
            ("get: pods/*", "get: pods/log", false),
            ("get: */scale in *", "get: deployments/scale in apps", true),
            ("get: */scale", "get: scale", false),
            ("get: *", "get: pods/log */scale", true),
            ("read write: pods", "*: pods", false),
            ("get: pods", "get: pods named a", true),
            ("get: pods named a b", "get: pods named b", true),
            ("get: pods named a", "get: pods", false),
            ("get: pods named *", "get: pods named a", false),
            ("get: /a/*", "get: /a/b /a/b/*", true),
            ("get: /a/*", "get: /a", false),
            ("get: /a", "get: /a/b", false),
            ("*: * in *", "get: /a", false),
        ] {
            let rules = Vec::from_iter(held.split(';').map(parse_rule));
            assert_eq!(covers(&rules, &parse_rule(wanted)), expected, "{held} | {wanted}");
        }
    }

    #[test]
    fn a_rule_for_the_empty_name_does_not_cover_all_names() {
        let held = PolicyRule { resource_names: vec![String::new()], ..parse_rule("get: pods") };
        assert!(!covers(&[held], &parse_rule("get: pods")));
    }
}
