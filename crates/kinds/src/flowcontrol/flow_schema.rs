//! FlowSchema.

use coracle_api::Time;
use coracle_api::flowcontrol::{
    FlowSchema, NonResourcePolicyRule, PolicyRulesWithSubjects, ResourcePolicyRule, ServiceAccountSubject, Subject,
};

use super::mandatory::{self, EXEMPT, LAST_PRECEDENCE};
use super::{PROFILE, check_condition_types, check_member};
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::metadata::keep_metadata;
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::numbers::between;
use crate::rules::wildcards::{ALL, check_items_or_all};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, NONE, Row, age, row};

const VERBS: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

impl Strategy for FlowSchema {
    const PROFILE: Profile = Profile {
        columns: &[
            NAME,
            Column::text("PriorityLevel"),
            Column::text("MatchingPrecedence"),
            Column::text("DistinguisherMethod"),
            AGE,
            Column::text("MissingPL"),
        ],
        ..PROFILE
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        if self.spec.matching_precedence == 0 {
            self.spec.matching_precedence = 1000;
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        let (name, spec, at) = (&self.metadata.name, &self.spec, at.field("spec"));
        let first = if name == EXEMPT { 1 } else { 2 };
        at.field("matchingPrecedence").check(spec.matching_precedence, between(first, LAST_PRECEDENCE.into()));
        at.field("distinguisherMethod").nested(&spec.distinguisher_method, |method, at| {
            at.field("type").one_of(&method.r#type, &["ByNamespace", "ByUser"]);
        });
        at.field("priorityLevelConfiguration.name").required(&spec.priority_level_configuration.name, dns_subdomain);
        at.field("rules").each(&spec.rules, check_rule);
        if mandatory::schema(name).is_some_and(|fixed| fixed != *spec) {
            at.invalid(Omitted, format_args!("is fixed for the schema {name:?}"));
        }
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        check_condition_types(self.status.conditions.iter().map(|condition| &condition.r#type), at);
    }

    fn row(&self, now: Time) -> Row {
        let dangling = self.status.conditions.iter().find(|condition| condition.r#type == "Dangling");
        row![
            self.metadata.name,
            self.spec.priority_level_configuration.name,
            self.spec.matching_precedence,
            self.spec.distinguisher_method.as_ref().map_or(NONE, |method| &method.r#type),
            age(&self.metadata, now),
            dangling.map_or("?", |condition| &condition.status),
        ]
    }
}

fn check_rule(rule: &PolicyRulesWithSubjects, at: &Checker) {
    at.field("subjects").present(&rule.subjects);
    at.field("subjects").each(&rule.subjects, check_subject);
    if rule.resource_rules.is_empty() && rule.non_resource_rules.is_empty() {
        at.missing("needs resourceRules or nonResourceRules");
    }
    at.field("resourceRules").each(&rule.resource_rules, check_resource_rule);
    at.field("nonResourceRules").each(&rule.non_resource_rules, check_url_rule);
}

fn check_subject(Subject { kind, user, group, service_account }: &Subject, at: &Checker) {
    if !at.field("kind").one_of(kind, &["Group", "ServiceAccount", "User"]) {
        return;
    }
    check_member(kind == "User", user, &at.field("user"), |user, at| {
        at.field("name").present(&user.name);
    });
    check_member(kind == "Group", group, &at.field("group"), |group, at| {
        at.field("name").present(&group.name);
    });
    check_member(kind == "ServiceAccount", service_account, &at.field("serviceAccount"), check_account);
}

fn check_account(account: &ServiceAccountSubject, at: &Checker) {
    if account.name != ALL {
        at.field("name").required(&account.name, dns_subdomain);
    }
    at.field("namespace").required(&account.namespace, dns_label);
}

fn check_verbs(verbs: &[String], at: &Checker) {
    if check_items_or_all(verbs, at) && verbs.iter().any(|verb| !VERBS.contains(&verb.as_str())) {
        at.unsupported(verbs, VERBS);
    }
}

fn check_resource_rule(rule: &ResourcePolicyRule, at: &Checker) {
    check_verbs(&rule.verbs, &at.field("verbs"));
    check_items_or_all(&rule.api_groups, &at.field("apiGroups"));
    check_items_or_all(&rule.resources, &at.field("resources"));
    if !(rule.cluster_scope && rule.namespaces.is_empty()) {
        check_each_or_all(&rule.namespaces, dns_label, &at.field("namespaces"));
    }
}

fn check_url_rule(rule: &NonResourcePolicyRule, at: &Checker) {
    check_verbs(&rule.verbs, &at.field("verbs"));
    check_each_or_all(&rule.non_resource_urls, url_pattern, &at.field("nonResourceURLs"));
}

fn check_each_or_all(items: &[String], rule: fn(&str) -> Verdict, at: &Checker) {
    if check_items_or_all(items, at) {
        at.each(items, |item, at| {
            at.check(item, rule);
        });
    }
}

fn url_pattern(path: &str) -> Verdict {
    must(path.starts_with('/'), "must start with a '/'")?;
    must(!path.contains(' ') && !path.contains("//"), "must not contain a space or '//'")?;
    must(!path.strip_suffix("/*").unwrap_or(path).contains('*'), "may have '*' only as its last segment")
}
