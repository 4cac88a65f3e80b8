//! A compiled ValidatingAdmissionPolicy, and what it says of one write with one set of parameters.

use std::collections::BTreeMap;

use coracle_api::admissionregistration::ValidatingAdmissionPolicySpec;
use serde_json::Value as Json;

use super::scope::{Defined, Expression, Variables};
use super::{Compiler, Conditions, Decisions, Input, Role};
use crate::error::Outcome;
use crate::limits::REQUEST_BUDGET;
use crate::meter::Meter;
use crate::{Budget, EvalError, Value};

const MAX_MESSAGE: usize = 5 * 1024;
const MAX_ANNOTATION: usize = 10 * 1024;

#[derive(Debug)]
pub struct Policy {
    variables: Vec<Defined>,
    conditions: Conditions,
    validations: Vec<Validation>,
    annotations: Vec<(String, Expression)>,
    ignores_errors: bool,
}

#[derive(Debug)]
struct Validation {
    expression: Expression,
    message: String,
    computed_message: Option<Expression>,
    reason: Option<String>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// What comes of each is for the binding to say.
    pub failures: Vec<Failure>,
    /// Keys and values for the audit log.
    pub annotations: Vec<(String, String)>,
    /// Why an annotation could not be computed, which denies the request whatever the binding says.
    pub annotation_error: Option<String>,
}

#[derive(Debug)]
pub struct Failure {
    /// That of the validation.
    pub index: usize,
    pub message: String,
    pub reason: Option<String>,
}

impl Policy {
    pub fn compile(spec: &ValidatingAdmissionPolicySpec) -> Self {
        let mut compiler = Compiler::new(spec.param_kind.is_some());
        let variables: BTreeMap<_, _> =
            spec.variables.iter().map(|it| (it.name.clone(), compiler.declare(it))).collect();
        let expression = |role, source: &str| Expression::new(&compiler, role, source);
        let validations = spec.validations.iter().map(|it| Validation {
            expression: expression(Role::Condition, &it.expression),
            message: it.message.trim().into(),
            computed_message: (!it.message_expression.is_empty())
                .then(|| expression(Role::Message, &it.message_expression)),
            reason: it.reason.clone(),
        });
        let annotations = spec.audit_annotations.iter();
        Self {
            variables: variables.into_iter().collect(),
            conditions: Conditions::compile_with(&spec.match_conditions, &compiler),
            validations: validations.collect(),
            annotations: annotations
                .map(|it| (it.key.clone(), expression(Role::Annotation, &it.value_expression)))
                .collect(),
            ignores_errors: spec.failure_policy.as_deref() == Some("Ignore"),
        }
    }

    pub fn ignores_errors(&self) -> bool {
        self.ignores_errors
    }

    pub fn judge(&self, input: &Input, params: &Json, namespace: &Json, decisions: &Decisions) -> Verdict {
        let judged = self.conditions.hold(&Variables::new(*input, params, &Json::Null, &self.variables), decisions);
        let judged = judged.and_then(|applies| {
            let (variables, mut verdict) =
                (Variables::new(*input, params, namespace, &self.variables), Verdict::default());
            if applies {
                for step in [Self::validate, Self::annotate] {
                    let mut budget = Budget::new(REQUEST_BUDGET);
                    step(self, &variables, &mut Meter::new(&mut budget, Some(decisions)), &mut verdict)
                        .map_err(|it| it.to_string())?;
                }
            }
            Ok(verdict)
        });
        judged.unwrap_or_else(|cause| Verdict { failures: Vec::from_iter(self.error(0, cause)), ..Verdict::default() })
    }

    fn error(&self, index: usize, message: String) -> Option<Failure> {
        (!self.ignores_errors).then_some(Failure { index, message, reason: None })
    }

    fn validate<'a>(&'a self, variables: &Variables<'a>, meter: &mut Meter, verdict: &mut Verdict) -> Outcome<()> {
        for (index, validation) in self.validations.iter().enumerate() {
            verdict.failures.extend(match validation.expression.evaluate(variables, meter) {
                Ok(Value::Bool(true)) => None,
                Ok(_) => {
                    let message = validation.message(variables, meter)?;
                    Some(Failure { index, message, reason: validation.reason.clone() })
                }
                Err(EvalError::Failed(cause)) => self.error(index, cause),
                Err(exhausted) => return Err(exhausted),
            });
        }
        Ok(())
    }

    fn annotate<'a>(&'a self, variables: &Variables<'a>, meter: &mut Meter, verdict: &mut Verdict) -> Outcome<()> {
        for (key, expression) in &self.annotations {
            match expression.evaluate(variables, meter) {
                Ok(value) => {
                    let text = value.as_str().unwrap_or_default().trim();
                    let text = &text[..text.floor_char_boundary(MAX_ANNOTATION)];
                    verdict.annotations.extend((!text.is_empty()).then(|| (key.clone(), text.into())));
                }
                Err(EvalError::Failed(_)) if self.ignores_errors => {}
                Err(EvalError::Failed(cause)) => drop(verdict.annotation_error.get_or_insert(cause)),
                Err(exhausted) => return Err(exhausted),
            }
        }
        Ok(())
    }
}

impl Validation {
    /// A computed message that fails, or is not one short line, gives way to the fixed one.
    fn message<'a>(&'a self, variables: &Variables<'a>, meter: &mut Meter) -> Outcome<String> {
        let computed = match self.computed_message.as_ref().map(|it| it.evaluate(variables, meter)) {
            Some(Err(EvalError::OutOfBudget)) => return Err(EvalError::OutOfBudget),
            other => other.and_then(Result::ok),
        };
        let computed = computed.as_ref().and_then(Value::as_str).map(str::trim);
        let computed = computed.filter(|text| text.len() <= MAX_MESSAGE && !text.contains('\n'));
        let chosen = computed.into_iter().chain([self.message.as_str()]).find(|text| !text.is_empty());
        Ok(chosen.map_or_else(|| format!("failed expression: {}", self.expression.source.trim()), String::from))
    }
}
