//! ValidatingAdmissionPolicyBinding.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::admissionregistration::{ParamRef, ValidatingAdmissionPolicyBinding};

use super::matching::{check_match, default_match};
use super::{PROFILE, UNSET};
use crate::check::Checker;
use crate::rules::labels::check_selector;
use crate::rules::names::{dns_subdomain, path_segment};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

impl Strategy for ValidatingAdmissionPolicyBinding {
    const PROFILE: Profile =
        Profile { columns: &[NAME, Column::text("PolicyName"), Column::text("ParamRef"), AGE], ..PROFILE };

    fn set_defaults(&mut self) {
        self.spec.match_resources.as_deref_mut().into_iter().for_each(default_match);
    }

    fn same_spec(&self, old: &Self) -> bool {
        self.spec == old.spec
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("policyName").required(&spec.policy_name, dns_subdomain);
        at.field("paramRef").nested(&spec.param_ref, check_param);
        at.field("matchResources").nested(&spec.match_resources, check_match);
        check_actions(&spec.validation_actions, &at.field("validationActions"));
    }

    fn row(&self, now: Time) -> Row {
        let param = self.spec.param_ref.as_deref().map_or_else(|| UNSET.into(), param_cell);
        row![self.metadata.name, self.spec.policy_name, param, age(&self.metadata, now)]
    }
}

fn check_param(param: &ParamRef, at: &Checker) {
    at.field("name").optional(&param.name, path_segment);
    at.field("selector").nested(&param.selector, check_selector);
    match (param.name.is_empty(), param.selector.is_none()) {
        (true, true) => at.missing("needs a name or a selector"),
        (false, false) => {
            for field in ["name", "selector"] {
                at.field(field).forbidden("name and selector are mutually exclusive");
            }
        }
        _ => {}
    }
    at.field("parameterNotFoundAction").required_one_of(&param.parameter_not_found_action, &["Deny", "Allow"]);
}

fn check_actions(actions: &[String], at: &Checker) {
    at.present(actions);
    let mut seen = BTreeSet::new();
    at.each(actions, |action, at| {
        at.one_of(action, &["Audit", "Deny", "Warn"]);
        at.unique(&mut seen, action.as_str());
    });
    if seen.contains("Deny") && seen.contains("Warn") {
        at.invalid(actions, "may not hold both Deny and Warn");
    }
}

/// Upstream prints a selector as Go's debugging form of it.
fn param_cell(param: &ParamRef) -> String {
    let Some(selector) = &param.selector else {
        return format!("{}/{}", if param.namespace.is_empty() { "*" } else { &param.namespace }, param.name);
    };
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}: {value},"));
    let requirements = selector.match_expressions.iter().map(|it| {
        format!(
            "LabelSelectorRequirement{{Key:{},Operator:{},Values:[{}],}},",
            it.key,
            it.operator,
            it.values.join(" ")
        )
    });
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{}}},MatchExpressions:[]LabelSelectorRequirement{{{}}},}}",
        labels.collect::<String>(),
        requirements.collect::<String>(),
    )
}
