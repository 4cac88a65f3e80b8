//! CEL expressions, which must compile to be stored.

use std::collections::BTreeSet;

use coracle_api::admissionregistration::{MatchCondition, Variable};
use coracle_cel::admission::{Compiler, Role};

use crate::check::{Checker, Verdict, must};
use crate::rules::names::{c_identifier, qualified_name};

const MAX_CONDITIONS: usize = 64;

pub fn check_expression(compiler: &Compiler, role: Role, expression: &str, at: &Checker) {
    if at.present(expression.trim())
        && let Err(cause) = compiler.compile(role, expression)
    {
        at.invalid(expression, cause);
    }
}

/// Conditions cannot name the variables of a policy.
pub fn check_match_conditions(conditions: &[MatchCondition], has_params: bool, at: &Checker) {
    at.max_items(conditions.len(), MAX_CONDITIONS);
    let (compiler, mut names) = (Compiler::new(has_params), BTreeSet::new());
    at.each(conditions, |MatchCondition { name, expression }, at| {
        check_expression(&compiler, Role::Condition, expression.trim(), &at.field("expression"));
        at.field("name").required(name, qualified_name);
        if !name.is_empty() {
            at.field("name").unique(&mut names, name);
        }
    });
}

pub fn check_variable(compiler: &mut Compiler, variable: &Variable, at: &Checker) {
    if at.field("name").present(variable.name.trim()) {
        at.field("name").check(&variable.name, identifier);
    }
    if at.field("expression").present(variable.expression.trim())
        && let Err(cause) = compiler.declare(variable)
    {
        at.field("expression").invalid(&variable.expression, cause);
    }
}

fn identifier(name: &str) -> Verdict {
    must(c_identifier(name).is_ok() && !coracle_cel::is_reserved(name), "must be a valid CEL identifier")
}
