//! The expressions of admission control: the match conditions of webhooks, and ValidatingAdmissionPolicy.

mod compiler;
mod policy;
mod scope;

pub use compiler::{Compiler, Role, type_warnings};
use coracle_api::admissionregistration::MatchCondition;
pub use policy::{Failure, Policy, Verdict};
use scope::{Expression, Variables};
use serde_json::Value as Json;

pub use crate::decisions::{Decisions, settle};
use crate::limits::MATCH_CONDITIONS_BUDGET;
use crate::meter::Meter;
use crate::{Budget, EvalError};

/// A write, as JSON. An object that it does not have is null.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub object: &'a Json,
    pub old_object: &'a Json,
    /// An AdmissionRequest, whose own `object` and `oldObject` are not read.
    pub request: &'a Json,
}

/// The conditions under which a webhook or a policy applies.
#[derive(Debug, Default)]
pub struct Conditions(Vec<Expression>);

impl Conditions {
    /// A condition that does not compile fails each time that it is evaluated.
    pub fn compile(conditions: &[MatchCondition]) -> Self {
        if conditions.is_empty() { Self::default() } else { Self::compile_with(conditions, &Compiler::new(false)) }
    }

    fn compile_with(conditions: &[MatchCondition], compiler: &Compiler) -> Self {
        Self(conditions.iter().map(|it| Expression::new(compiler, Role::Condition, &it.expression)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A condition that is false wins over one that fails.
    pub fn matches(&self, input: &Input, decisions: &Decisions) -> Result<bool, String> {
        self.hold(&Variables::new(*input, &Json::Null, &Json::Null, &[]), decisions)
    }

    fn hold<'a>(&'a self, variables: &Variables<'a>, decisions: &Decisions) -> Result<bool, String> {
        let (mut budget, mut failures) = (Budget::new(MATCH_CONDITIONS_BUDGET), Vec::new());
        let mut meter = Meter::new(&mut budget, Some(decisions));
        for condition in &self.0 {
            match condition.evaluate(variables, &mut meter) {
                Ok(value) if value.as_bool() == Some(false) => return Ok(false),
                Ok(_) => {}
                Err(exhausted @ EvalError::OutOfBudget) => return Err(exhausted.to_string()),
                Err(failure) => failures.push(failure.to_string()),
            }
        }
        if failures.is_empty() { Ok(true) } else { Err(failures.join(", ")) }
    }
}
