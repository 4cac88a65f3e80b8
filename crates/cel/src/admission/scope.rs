//! The values that the expressions of admission control see.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value as Json;

use super::{Compiler, Input, Role};
use crate::error::{Outcome, failure};
use crate::library::authorizer::Check;
use crate::meter::Meter;
use crate::program::Scope;
use crate::{CompileError, EvalError, Program, Value};

/// A stored expression.
#[derive(Debug)]
pub struct Expression {
    pub source: Box<str>,
    program: Result<Program, CompileError>,
}

impl Expression {
    pub fn new(compiler: &Compiler, role: Role, source: &str) -> Self {
        Self { source: source.into(), program: compiler.compile(role, source) }
    }

    /// Fails with a message that quotes the expression, unless it is the budget that has run out.
    pub fn evaluate<'a>(&'a self, variables: &Variables<'a>, meter: &mut Meter) -> Outcome<Value<'a>> {
        let program = self.program.as_ref().map_err(|cause| failure(format_args!("compilation error: {cause}")))?;
        program.run(variables, meter).map_err(|cause| match cause {
            EvalError::OutOfBudget => cause,
            _ => EvalError::Failed(format!("expression '{}' resulted in error: {cause}", self.source)),
        })
    }
}

/// A variable of a policy.
pub type Defined = (String, Result<Program, CompileError>);

pub struct Variables<'a> {
    input: Input<'a>,
    params: &'a Json,
    namespace: &'a Json,
    /// Sorted by name.
    defined: &'a [Defined],
    /// Each is evaluated when it is first needed. `None` while it is.
    known: RefCell<HashMap<usize, Option<Outcome<Value<'a>>>>>,
}

impl<'a> Variables<'a> {
    pub fn new(input: Input<'a>, params: &'a Json, namespace: &'a Json, defined: &'a [Defined]) -> Self {
        Self { input, params, namespace, defined, known: RefCell::default() }
    }

    fn defined(&self, name: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
        let index = self.defined.binary_search_by(|(each, _)| each.as_str().cmp(name));
        let index = index.map_err(|_| failure(format_args!("no such key: {name}")))?;
        if let Some(known) = self.known.borrow().get(&index) {
            return known.clone().unwrap_or_else(|| Err(failure(format_args!("variable {name:?} needs itself"))));
        }
        self.known.borrow_mut().insert(index, None);
        let outcome = match &self.defined[index].1 {
            Ok(program) => program.run(self, meter).map_err(|cause| match cause {
                EvalError::OutOfBudget => cause,
                _ => failure(format_args!("composited variable {name:?} fails to evaluate: {cause}")),
            }),
            Err(cause) => Err(failure(format_args!("composited variable {name:?} fails to compile: {cause}"))),
        };
        self.known.borrow_mut().insert(index, Some(outcome.clone()));
        outcome
    }
}

impl<'a> Scope<'a> for Variables<'a> {
    fn get(&self, name: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
        let json = match name {
            "object" => self.input.object,
            "oldObject" => self.input.old_object,
            "request" => self.input.request,
            "params" => self.params,
            "namespaceObject" => self.namespace,
            "authorizer" => return Ok(Check::of_user(self.input.request).into()),
            "authorizer.requestResource" => return Ok(Check::of_request(self.input.request).into()),
            _ => return self.defined(name.strip_prefix("variables.").unwrap_or(name), meter),
        };
        Ok(Value::of_json(json, None))
    }
}
