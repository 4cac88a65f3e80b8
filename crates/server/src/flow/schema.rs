//! Which requests a FlowSchema takes, and how it tells their flows apart.

use std::sync::Arc;

use coracle_api::{
    authentication::UserInfo,
    flowcontrol::{FlowSchema, FlowSchemaSpec, NonResourcePolicyRule, ResourcePolicyRule, Subject},
};
use http::HeaderValue;

use super::meters::SchemaMeters;
use crate::access::Attributes;

const ALL: &str = "*";

pub struct Schema {
    pub name: String,
    pub spec: FlowSchemaSpec,
    /// Its own uid and that of its level, which responses carry.
    pub uids: [HeaderValue; 2],
    pub meters: Arc<SchemaMeters>,
}

impl Schema {
    pub fn new(FlowSchema { metadata, spec, .. }: FlowSchema, level_uid: &str, meters: Arc<SchemaMeters>) -> Self {
        let uids = [&metadata.uid, level_uid].map(|uid| uid.try_into().unwrap_or(HeaderValue::from_static("")));
        Self { name: metadata.name, spec, uids, meters }
    }

    pub fn level(&self) -> &str {
        &self.spec.priority_level_configuration.name
    }

    pub fn matches(&self, user: &UserInfo, request: &Attributes) -> bool {
        self.spec.rules.iter().any(|rule| {
            rule.subjects.iter().any(|subject| is_subject(subject, user))
                && match request.path {
                    None => rule.resource_rules.iter().any(|rule| covers_resource(rule, request)),
                    Some(path) => rule.non_resource_rules.iter().any(|rule| covers_path(rule, request.verb, path)),
                }
        })
    }

    /// What the requests of one flow have in common.
    pub fn flow<'a>(&'a self, user: &'a UserInfo, request: &Attributes<'a>) -> [&'a str; 2] {
        match self.spec.distinguisher_method.as_ref().map(|method| &*method.r#type) {
            Some("ByUser") => [&self.name, &user.username],
            Some("ByNamespace") => [&self.name, request.namespace],
            _ => [&self.name, ""],
        }
    }
}

fn names(pattern: &str, name: &str) -> bool {
    pattern == ALL || pattern == name
}

fn lists(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| names(pattern, name))
}

fn is_subject(subject: &Subject, user: &UserInfo) -> bool {
    match subject {
        Subject { user: Some(wanted), .. } => names(&wanted.name, &user.username),
        Subject { group: Some(wanted), .. } => wanted.name == ALL || user.groups.contains(&wanted.name),
        Subject { service_account: Some(wanted), .. } => {
            let account = user.username.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
            account.is_some_and(|(namespace, name)| wanted.namespace == namespace && names(&wanted.name, name))
        }
        _ => false,
    }
}

fn covers_resource(rule: &ResourcePolicyRule, request: &Attributes) -> bool {
    let is_resource = |pattern: &String| {
        pattern == ALL || pattern.split_once('/').unwrap_or((pattern, "")) == (request.resource, request.subresource)
    };
    lists(&rule.verbs, request.verb)
        && lists(&rule.api_groups, request.group)
        && rule.resources.iter().any(is_resource)
        && if request.namespace.is_empty() { rule.cluster_scope } else { lists(&rule.namespaces, request.namespace) }
}

/// A path covers those below it, with or without a final `/*`.
fn covers_path(rule: &NonResourcePolicyRule, verb: &str, path: &str) -> bool {
    let is_below = |pattern: &str| {
        path.strip_prefix(pattern.trim_end_matches(['*', '/'])).is_some_and(|rest| rest.starts_with('/'))
    };
    lists(&rule.verbs, verb) && rule.non_resource_urls.iter().any(|pattern| names(pattern, path) || is_below(pattern))
}
