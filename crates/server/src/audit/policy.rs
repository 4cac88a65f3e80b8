//! The policy file, which says how much of which requests is recorded.

use coracle_api::{authentication::UserInfo, document::Document};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::access::Attributes;

pub const API_VERSION: &str = "audit.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

/// What is recorded of one request.
#[derive(Clone, Debug)]
pub struct Extent {
    pub level: Level,
    pub omitted_stages: Vec<Stage>,
    pub omits_managed_fields: bool,
    /// The words of an error may quote the body that caused it.
    pub omits_messages: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    api_version: String,
    kind: String,
    #[serde(rename = "metadata")]
    _metadata: serde::de::IgnoredAny,
    rules: Vec<Rule>,
    omit_stages: Vec<Stage>,
    omit_managed_fields: bool,
}

/// An empty list allows anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    level: Option<Level>,
    users: Vec<String>,
    user_groups: Vec<String>,
    verbs: Vec<String>,
    resources: Vec<Resources>,
    namespaces: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    paths: Vec<String>,
    omit_stages: Vec<Stage>,
    omit_managed_fields: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Resources {
    group: String,
    resources: Vec<String>,
    resource_names: Vec<String>,
}

impl Policy {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut document = Document::read_settings(text).map_err(|cause| cause.to_string())?;
        drop_nulls(&mut document.value);
        let policy: Self = document.deserialize().map_err(|cause| cause.to_string())?;
        if (&*policy.api_version, &*policy.kind) != (API_VERSION, "Policy") {
            return Err(format!("expected apiVersion {API_VERSION} and kind Policy"));
        }
        if policy.rules.is_empty() {
            return Err("it has no rules".into());
        }
        match policy.rules.iter().enumerate().find_map(|(index, rule)| Some((index, rule.fault()?))) {
            Some((index, fault)) => Err(document.blame(format_args!("rules[{index}]: {fault}")).to_string()),
            None => Ok(policy),
        }
    }

    /// By the first rule that matches. `None` if nothing is recorded.
    pub fn extent(&self, user: &UserInfo, request: &Attributes) -> Option<Extent> {
        let rule = self.rules.iter().find(|rule| rule.matches(user, request))?;
        let level = rule.level.filter(|level| *level != Level::None)?;
        Some(Extent {
            level: if holds_secrets(request) { Level::Metadata } else { level },
            omitted_stages: [&*self.omit_stages, &rule.omit_stages].concat(),
            omits_managed_fields: rule.omit_managed_fields.unwrap_or(self.omit_managed_fields),
            omits_messages: holds_secrets(request),
        })
    }
}

/// A key with nothing after it means the same as no key.
fn drop_nulls(tree: &mut Value) {
    match tree {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// No policy can put these bodies in a log.
pub fn holds_secrets(request: &Attributes) -> bool {
    matches!(
        (request.group, request.resource, request.subresource),
        ("", "secrets", _) | ("", "serviceaccounts", "token") | ("authentication.k8s.io", "tokenreviews", _)
    )
}

fn allows(list: &[String], value: &str) -> bool {
    list.is_empty() || list.iter().any(|listed| listed == value)
}

impl Rule {
    fn is_about_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    fn fault(&self) -> Option<String> {
        let is_pattern = |path: &str| {
            path == "*" || (path.starts_with('/') && !path.strip_suffix('*').unwrap_or(path).contains('*'))
        };
        let is_group = |group: &str| {
            group.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || matches!(it, '.' | '-'))
        };
        if self.level.is_none() {
            Some("level is required".into())
        } else if self.is_about_resources() && !self.paths.is_empty() {
            Some("nonResourceURLs cannot go with resources or namespaces".into())
        } else if let Some(path) = self.paths.iter().find(|path| !is_pattern(path)) {
            Some(format!("{path:?} must begin with / and may have a * only at its end"))
        } else if let Some(Resources { group, .. }) = self.resources.iter().find(|it| !is_group(&it.group)) {
            Some(format!("{group:?} is not the name of an API group"))
        } else {
            let lacks_resources = |it: &Resources| it.resources.is_empty() && !it.resource_names.is_empty();
            self.resources.iter().any(lacks_resources).then(|| "resourceNames needs resources".into())
        }
    }

    fn matches(&self, user: &UserInfo, request: &Attributes) -> bool {
        let covers_path = |pattern: &String, path: &str| {
            pattern.strip_suffix('*').map_or(pattern == path, |prefix| path.starts_with(prefix))
        };
        allows(&self.users, &user.username)
            && (self.user_groups.is_empty() || user.groups.iter().any(|group| self.user_groups.contains(group)))
            && allows(&self.verbs, request.verb)
            && match request.path {
                Some(_) if self.is_about_resources() => false,
                Some(path) => self.paths.is_empty() || self.paths.iter().any(|pattern| covers_path(pattern, path)),
                None => {
                    self.paths.is_empty()
                        && allows(&self.namespaces, request.namespace)
                        && (self.resources.is_empty() || self.resources.iter().any(|it| it.cover(request)))
                }
            }
    }
}

impl Resources {
    fn cover(&self, request: &Attributes) -> bool {
        let names = |pattern: &String| match pattern.split_once('/').unwrap_or((pattern, "")) {
            ("*", "") => true,
            ("*", subresource) => subresource == request.subresource,
            (resource, "*") => resource == request.resource,
            exact => exact == (request.resource, request.subresource),
        };
        self.group == request.group
            && allows(&self.resource_names, &request.name)
            && (self.resources.is_empty() || self.resources.iter().any(names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_rules(rules: &str) -> Result<Policy, String> {
        Policy::parse(format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages:\nrules: [{rules}]").as_bytes())
    }

    #[test]
    fn a_rule_matches_only_if_all_its_parts_do() {
        let user = UserInfo { username: "ann".into(), groups: vec!["staff".into()], ..UserInfo::default() };
        let pod =
            Attributes { verb: "get", resource: "pods", namespace: "a", name: "web".into(), ..Default::default() };
        let log = Attributes { subresource: "log", ..pod.clone() };
        let path = Attributes { verb: "get", path: Some("/readyz/store"), ..Attributes::default() };
        let cases = [
            ("users: [ann], userGroups: [other, staff]", [true, true, true]),
            ("users: [bob]", [false; 3]),
            ("userGroups: [other]", [false; 3]),
            ("verbs: [list]", [false; 3]),
            ("namespaces: [a]", [true, true, false]),
            ("namespaces: ['']", [false; 3]),
            ("resources: [{}]", [true, true, false]),
            ("resources: [{group: apps}]", [false; 3]),
            ("resources: [{resources: [pods]}]", [true, false, false]),
            ("resources: [{resources: ['*/log']}]", [false, true, false]),
            ("resources: [{resources: ['pods/*'], resourceNames: [web]}]", [true, true, false]),
            ("resources: [{resources: ['*'], resourceNames: [db]}]", [false; 3]),
            ("nonResourceURLs: ['/readyz*']", [false, false, true]),
            ("nonResourceURLs: [/readyz]", [false; 3]),
        ];
        for (rule, expected) in cases {
            let policy = with_rules(&format!("{{level: Request, {rule}}}")).unwrap();
            assert_eq!([&pod, &log, &path].map(|request| policy.extent(&user, request).is_some()), expected, "{rule}");
        }
    }

    #[test]
    fn the_first_rule_decides_but_secrets_never_show_their_bodies() {
        let policy = with_rules("{level: None, verbs: [list]}, {level: RequestResponse}").unwrap();
        let level = |verb, resource, subresource| {
            let request = Attributes { verb, resource, subresource, ..Attributes::default() };
            policy.extent(&UserInfo::default(), &request).map(|extent| extent.level)
        };
        assert_eq!(level("list", "pods", ""), None);
        assert_eq!(level("create", "serviceaccounts", ""), Some(Level::RequestResponse));
        assert_eq!(level("create", "serviceaccounts", "token"), Some(Level::Metadata));
        assert_eq!(level("get", "secrets", ""), Some(Level::Metadata));
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        let cases = [
            ("", "no rules"),
            ("{level: None}, {verbs: [get]}", "rules[1]: level"),
            ("{level: All}", "All"),
            ("{level: None, user: [ann]}", "`user`"),
            ("{level: None, omitStages: [Received]}", "Received"),
            ("{level: None, nonResourceURLs: ['/a*b']}", "/a*b"),
            ("{level: None, nonResourceURLs: [/a], namespaces: [a]}", "cannot go with"),
            ("{level: None, resources: [{group: apps/v1}]}", "apps/v1"),
            ("{level: None, resources: [{resourceNames: [a]}]}", "resourceNames"),
        ];
        for (rules, named) in cases {
            assert!(with_rules(rules).unwrap_err().contains(named), "{rules}");
        }
    }
}
