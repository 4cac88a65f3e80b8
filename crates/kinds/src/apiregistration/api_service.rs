//! APIService.

use coracle_api::Time;
use coracle_api::apiregistration::{APIService, APIServiceCondition, APIServiceSpec};

use crate::check::{Checker, Omitted};
use crate::rules::conditions::CONDITION_STATUSES;
use crate::rules::metadata::{NameRule, keep_metadata};
use crate::rules::names::{dns_1035_label, dns_subdomain};
use crate::rules::net::port_number;
use crate::rules::numbers::between;
use crate::rules::webhook::DEFAULT_PORT;
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

const AVAILABLE: &str = "Available";

impl Strategy for APIService {
    const PROFILE: Profile = Profile {
        names: NameRule::PathSegment,
        prefixed_finalizers: false,
        unconditional_update: false,
        status_ignores: &["metadata", "spec"],
        columns: &[NAME, Column::text("Service"), Column::text("Available"), AGE],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        if let Some(service) = &mut self.spec.service {
            service.port.get_or_insert(DEFAULT_PORT);
        }
    }

    fn prepare_create(&mut self, context: Context) {
        if self.spec.service.is_none() {
            self.status.conditions.push(APIServiceCondition {
                r#type: AVAILABLE.into(),
                status: "True".into(),
                last_transition_time: Some(context.now),
                reason: "Local".into(),
                message: "Local APIServices are always available".into(),
            });
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        let (meta, spec) = (&self.metadata, &self.spec);
        let wanted = format!("{}.{}", spec.version, spec.group);
        for (field, name) in [("metadata.name", &meta.name), ("metadata.generateName", &meta.generate_name)] {
            if !name.is_empty() && *name != wanted {
                at.field(field).invalid(name, format_args!("must be the version, a dot and the group: {wanted:?}"));
            }
        }
        check_spec(spec, &at.field("spec"));
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        at.field("status.conditions").each(&self.status.conditions, |condition, at| {
            at.field("status").one_of(&condition.status, CONDITION_STATUSES);
        });
    }

    fn row(&self, now: Time) -> Row {
        let service = self.spec.service.as_ref().map(|service| format!("{}/{}", service.namespace, service.name));
        let available = match self.status.conditions.iter().find(|condition| condition.r#type == AVAILABLE) {
            Some(it) if it.status == "True" || it.reason.is_empty() => it.status.clone(),
            Some(it) => format!("{} ({})", it.status, it.reason),
            None => "Unknown".into(),
        };
        row![self.metadata.name, service.as_deref().unwrap_or("Local"), available, age(&self.metadata, now)]
    }
}

fn check_spec(spec: &APIServiceSpec, at: &Checker) {
    if spec.group.is_empty() && spec.version != "v1" {
        at.field("group").missing("only the core group's v1 has none");
    }
    at.field("group").optional(&spec.group, dns_subdomain);
    at.field("version").check(&spec.version, dns_1035_label);
    at.field("groupPriorityMinimum").check(spec.group_priority_minimum, between(1, 20_000));
    at.field("versionPriority").check(spec.version_priority, between(1, 1000));
    let has_authority = !spec.ca_bundle.is_empty();
    match &spec.service {
        Some(service) => {
            at.field("service.namespace").present(&service.namespace);
            at.field("service.name").present(&service.name);
            at.field("service.port").check(service.port, port_number);
        }
        None if has_authority => at.field("caBundle").invalid(Omitted, "needs a service"),
        None => {}
    }
    if spec.insecure_skip_tls_verify && (spec.service.is_none() || has_authority) {
        at.field("insecureSkipTLSVerify").invalid(true, "needs a service, and rules out a caBundle");
    }
}
