//! ValidatingAdmissionPolicy.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::admissionregistration::{AuditAnnotation, ParamKind, ValidatingAdmissionPolicy, Validation};
use coracle_cel::admission::{Compiler, Role};

use super::expressions::{check_expression, check_match_conditions, check_variable};
use super::matching::{check_match, default_match};
use super::{FAILURE_POLICIES, PROFILE, UNSET};
use crate::check::{Checker, Verdict, must};
use crate::rules::api_version::group_and_version;
use crate::rules::conditions::check_conditions;
use crate::rules::metadata::keep_metadata;
use crate::rules::names::{dns_1035_label, dns_subdomain, ignoring_case, qualified_name};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_ANNOTATIONS: usize = 20;
const MAX_ANNOTATION_EXPRESSION: usize = 5 * 1024;

impl Strategy for ValidatingAdmissionPolicy {
    const PROFILE: Profile = Profile {
        status_ignores: &["metadata", "spec"],
        columns: &[NAME, Column::integer("Validations"), Column::text("ParamKind"), AGE],
        ..PROFILE
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        self.spec.failure_policy.get_or_insert_with(|| "Fail".into());
        self.spec.match_constraints.as_deref_mut().into_iter().for_each(default_match);
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("failurePolicy").one_of(&spec.failure_policy, FAILURE_POLICIES);
        at.field("paramKind").nested(&spec.param_kind, check_param_kind);
        at.field("matchConstraints").present(&spec.match_constraints);
        at.field("matchConstraints").nested(&spec.match_constraints, |matching, at| {
            at.field("resourceRules").present(&matching.resource_rules);
            check_match(matching, at);
        });
        check_match_conditions(&spec.match_conditions, spec.param_kind.is_some(), &at.field("matchConditions"));
        let mut compiler = Compiler::new(spec.param_kind.is_some());
        at.field("variables").each(&spec.variables, |variable, at| check_variable(&mut compiler, variable, at));
        at.field("validations").each(&spec.validations, |each, at| check_validation(&compiler, each, at));
        check_audit_annotations(&compiler, &spec.audit_annotations, &self.metadata.name, &at.field("auditAnnotations"));
        if spec.validations.is_empty() && spec.audit_annotations.is_empty() {
            for field in ["validations", "auditAnnotations"] {
                at.field(field).missing("a policy needs validations or auditAnnotations");
            }
        }
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        check_conditions(&self.status.conditions, &at.field("status.conditions"));
        let warnings = self.status.type_checking.iter().flat_map(|checking| &checking.expression_warnings);
        at.field("status.typeChecking.expressionWarnings").each(warnings, |warning, at| {
            at.field("fieldRef").present(warning.field_ref.trim());
            at.field("warning").present(&warning.warning);
        });
    }

    fn row(&self, now: Time) -> Row {
        let kind = self.spec.param_kind.as_ref().map(|it| format!("{}/{}", it.api_version, it.kind));
        row![
            self.metadata.name,
            self.spec.validations.len(),
            kind.as_deref().unwrap_or(UNSET),
            age(&self.metadata, now)
        ]
    }
}

fn check_param_kind(param: &ParamKind, at: &Checker) {
    at.field("apiVersion").required(&param.api_version, api_version);
    at.field("kind").required(&param.kind, |kind| ignoring_case(kind, dns_1035_label));
}

fn api_version(text: &str) -> Verdict {
    let (group, version) = group_and_version(text)?;
    dns_1035_label(version)?;
    if group.is_empty() { Ok(()) } else { dns_subdomain(group) }
}

fn check_validation(compiler: &Compiler, validation: &Validation, at: &Checker) {
    let not_blank = |text: &str| must(!text.trim().is_empty(), "must not be blank");
    check_expression(compiler, Role::Condition, &validation.expression, &at.field("expression"));
    at.field("message").optional(&validation.message, |message| {
        not_blank(message)?;
        must(!message.trim().contains(['\n', '\r']), "must not contain line breaks")
    });
    let (expression, at_expression) = (&validation.message_expression, at.field("messageExpression"));
    if !expression.is_empty() && at_expression.check(expression, not_blank) {
        check_expression(compiler, Role::Message, expression, &at_expression);
    }
    at.field("reason").one_of(&validation.reason, &["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

/// In an audit event, each key has the policy's name as its prefix.
fn check_audit_annotations(compiler: &Compiler, annotations: &[AuditAnnotation], policy: &str, at: &Checker) {
    if annotations.len() > MAX_ANNOTATIONS {
        at.invalid(annotations.len(), format_args!("must have at most {MAX_ANNOTATIONS} items"));
    }
    let mut keys = BTreeSet::new();
    at.each(annotations, |annotation, at| {
        at.field("key").check(&format!("{policy}/{}", annotation.key), qualified_name);
        at.field("key").unique(&mut keys, &annotation.key);
        let (expression, at) = (annotation.value_expression.trim(), at.field("valueExpression"));
        if expression.len() > MAX_ANNOTATION_EXPRESSION {
            at.missing(format_args!("must be no more than {MAX_ANNOTATION_EXPRESSION} bytes"));
        } else {
            check_expression(compiler, Role::Annotation, expression, &at);
        }
    });
}
