//! CEL expressions. They are checked for their presence and length, and not compiled.

use std::collections::BTreeSet;

use coracle_api::admissionregistration::{MatchCondition, Variable};

use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{c_identifier, qualified_name};

const MAX_CHARACTERS: usize = 100_000;
const MAX_CONDITIONS: usize = 64;
const RESERVED: &[&str] = &[
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

pub fn check_expression(expression: &str, at: &Checker) {
    if at.present(expression.trim()) && expression.chars().count() > MAX_CHARACTERS {
        at.invalid(Omitted, format_args!("must be no more than {MAX_CHARACTERS} characters"));
    }
}

pub fn check_match_conditions(conditions: &[MatchCondition], at: &Checker) {
    at.max_items(conditions.len(), MAX_CONDITIONS);
    let mut names = BTreeSet::new();
    at.each(conditions, |MatchCondition { name, expression }, at| {
        check_expression(expression.trim(), &at.field("expression"));
        at.field("name").required(name, qualified_name);
        if !name.is_empty() {
            at.field("name").unique(&mut names, name);
        }
    });
}

pub fn check_variable(variable: &Variable, at: &Checker) {
    if at.field("name").present(variable.name.trim()) {
        at.field("name").check(&variable.name, identifier);
    }
    check_expression(&variable.expression, &at.field("expression"));
}

fn identifier(name: &str) -> Verdict {
    must(c_identifier(name).is_ok() && !RESERVED.contains(&name), "must be a valid CEL identifier")
}
