//! `x-kubernetes-validations`: rules in CEL, run on the values that their schema describes.

use std::fmt::Display;
use std::sync::OnceLock;

use coracle_api::apiextensions::ValidationRule;
use coracle_cel::{Budget, CompileError, Declared, Environment, EvalError, Program, Type, Value, limits};
use serde_json::Value as Json;

use super::{Keys, Pair, Schema, field_path};
use crate::check::{Checker, Omitted, Reason};

const MAX_MESSAGE_BYTES: usize = 5 << 10;
/// Values that are refused for these may be larger or other than the rules were estimated and checked for.
const BLOCKING: [Reason; 5] =
    [Reason::Required, Reason::NotSupported, Reason::TooLong, Reason::TooMany, Reason::TypeInvalid];

pub(super) struct Rule {
    pub source: ValidationRule,
    /// The type of `self`, unless the schema gives it none.
    pub declared: Option<Declared>,
    compiled: OnceLock<Compiled>,
}

pub(super) struct Compiled {
    pub condition: Result<Program, String>,
    pub message: Option<Result<Program, String>>,
}

impl Rule {
    pub fn new(source: &ValidationRule, declared: Option<&Declared>) -> Self {
        Self { source: source.clone(), declared: declared.cloned(), compiled: OnceLock::new() }
    }

    pub fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| Compiled {
            condition: self.compile(&self.source.rule, Type::Bool),
            message: Some(&self.source.message_expression)
                .filter(|text| !text.is_empty())
                .map(|text| self.compile(text, Type::String)),
        })
    }

    fn compile(&self, text: &str, result: Type) -> Result<Program, String> {
        let new = self.declared.clone().ok_or("the schema gives its value no type")?;
        let old = if self.has_optional_old() { new.optional() } else { new.clone() };
        let environment = Environment::new().with("self", new).with("oldSelf", old);
        environment.compile(text, &[result]).map_err(|cause: CompileError| cause.to_string())
    }

    fn has_optional_old(&self) -> bool {
        self.source.optional_old_self == Some(true)
    }

    /// How a message refers to the rule.
    fn label(&self) -> &str {
        if self.source.message.is_empty() { &self.source.rule } else { &self.source.message }.trim()
    }

    fn reason(&self) -> Reason {
        match self.source.reason.as_deref() {
            Some("FieldValueRequired") => Reason::Required,
            Some("FieldValueForbidden") => Reason::Forbidden,
            Some("FieldValueDuplicate") => Reason::Duplicate,
            _ => Reason::Invalid,
        }
    }

    /// Gives the message if the value breaks the rule.
    fn evaluate(&self, program: &Program, value: Pair, budget: &mut Budget) -> Result<Option<String>, EvalError> {
        let Some(declared) = &self.declared else { return Ok(None) };
        let old = value.old.filter(|old| !old.is_null()).map(|old| Value::read(old, declared));
        let old = if self.has_optional_old() { Some(Value::optional(old)) } else { old };
        if old.is_none() && program.uses("oldSelf") {
            return Ok(None);
        }
        let variables = [("self", Some(Value::read(value.new, declared))), ("oldSelf", old)];
        let variables = Vec::from_iter(variables.into_iter().filter_map(|(name, value)| Some((name, value?))));
        if program.evaluate(&variables, budget)?.as_bool() == Some(true) {
            return Ok(None);
        }
        let computed = match self.compiled().message.iter().flatten().next().map(|it| it.evaluate(&variables, budget)) {
            Some(Ok(message)) => message.as_str().map(|text| text.trim().to_owned()),
            Some(Err(EvalError::Failed(_))) | None => None,
            Some(Err(exhausted)) => return Err(exhausted),
        };
        let computed = computed.filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n'));
        let prefix = if self.source.message.is_empty() { "failed rule: " } else { "" };
        Ok(Some(computed.unwrap_or_else(|| format!("{prefix}{}", self.label()))))
    }
}

/// The rules of one request.
struct Run<'a> {
    /// Takes the causes of the outermost value.
    whole: &'a Checker<'a>,
    /// `None` once it is spent.
    budget: &'a mut Option<Budget>,
    /// Whether a value passes for being unchanged.
    excuses: bool,
}

pub(super) fn fresh_budget() -> Option<Budget> {
    Some(Budget::new(limits::REQUEST_BUDGET))
}

impl Schema {
    /// Call it after every other check. A rule that an unchanged value breaks only warns, unless it is about changes.
    pub fn check_rules(&self, value: Pair, at: &Checker, whole: &Checker) {
        if self.has_rules && at.has_refused(&BLOCKING) {
            let advice = "correct the existing errors to complete validation";
            whole.invalid(
                Omitted,
                format_args!("some validation rules were not checked because the object was invalid; {advice}"),
            );
        } else {
            Run { whole, budget: &mut fresh_budget(), excuses: true }.check(self, value, Place::default(), at);
        }
    }

    /// A default must pass both as a new value and as one that replaces itself.
    pub(super) fn check_rules_of_default(&self, default: &Json, budget: &mut Option<Budget>, at: &Checker) {
        for old in [Some(default), None] {
            Run { whole: at, budget, excuses: false }.check(self, Pair { new: default, old }, Place::default(), at);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    is_nested: bool,
    /// Whether the value, or one that holds it, is as it was.
    is_unchanged: bool,
}

impl Run<'_> {
    fn check(&mut self, schema: &Schema, value: Pair, around: Place, at: &Checker) {
        if !schema.has_rules || value.new.is_null() || self.budget.is_none() {
            return;
        }
        let place = Place { is_unchanged: around.is_unchanged || (self.excuses && value.is_unchanged()), ..around };
        schema.rules.iter().for_each(|rule| self.apply(rule, schema, value, place, at));
        let inside = Place { is_nested: true, ..place };
        schema.each_child(value, Keys::Bracketed, at, |schema, child, at| self.check(schema, child, inside, at));
    }

    fn apply(&mut self, rule: &Rule, schema: &Schema, value: Pair, place: Place, at: &Checker) {
        let Some(budget) = self.budget else { return };
        let here = if place.is_nested { at } else { self.whole };
        let refuse = |detail: &dyn Display| here.invalid(value.new, detail);
        let program = match &rule.compiled().condition {
            Ok(program) => program,
            Err(cause) => return refuse(&format_args!("rule compile error: {cause}")),
        };
        match rule.evaluate(program, value, budget) {
            Ok(None) => {}
            Ok(Some(message)) => {
                let path =
                    field_path::resolve(schema, &rule.source.field_path).map(|(_, path)| path).unwrap_or_default();
                let at = if path.is_empty() { here } else { &at.field(&path) };
                match rule.reason() {
                    _ if place.is_unchanged && !program.uses("oldSelf") => at.warn(message),
                    reason @ (Reason::Required | Reason::Forbidden) => at.report(reason, &Omitted, &message),
                    reason => at.report(reason, value.new, &message),
                }
            }
            Err(EvalError::Failed(cause)) => refuse(&format_args!("{cause} evaluating rule: {}", rule.label())),
            Err(exhausted) => {
                let why = match exhausted {
                    EvalError::CallLimit => "call cost exceeds limit",
                    _ => "running out of cost budget",
                };
                refuse(&format_args!(
                    "no further validation rules will be run due to {why} for rule: {}",
                    rule.label()
                ));
                *self.budget = None;
            }
        }
    }
}
