//! The CEL expressions of the configuration files. Each sees one variable.

use std::sync::LazyLock;

use coracle_cel::{Budget, Declared, Environment, Program, Type, Value, limits};
use serde_json::Value as Json;

static ANY: LazyLock<Declared> = LazyLock::new(Declared::dynamic);

pub struct Expression {
    program: Program,
    variable: &'static str,
    pub source: String,
}

impl Expression {
    pub fn compile(variable: &'static str, source: &str) -> Result<Self, String> {
        Self::of_types(variable, source, &[])
    }

    pub fn condition(variable: &'static str, source: &str) -> Result<Self, String> {
        Self::of_types(variable, source, &[Type::Bool, Type::Dyn])
    }

    fn of_types(variable: &'static str, source: &str, expected: &[Type]) -> Result<Self, String> {
        let program = Environment::new().with(variable, ANY.clone()).compile(source, expected);
        Ok(Self { program: program.map_err(|cause| format!("{source:?}: {cause}"))?, variable, source: source.into() })
    }

    pub fn holds(&self, input: &Json) -> Result<bool, String> {
        self.evaluate(input, "a bool", |value| value.as_bool())
    }

    pub fn text(&self, input: &Json) -> Result<String, String> {
        self.evaluate(input, "a string", |value| value.as_str().map(str::to_owned))
    }

    /// Null and empty strings are left out.
    pub fn texts(&self, input: &Json) -> Result<Vec<String>, String> {
        let read = |value: Value| match value {
            Value::Null => Some(Vec::new()),
            _ => value.as_str().map(|text| vec![text.into()]).or_else(|| value.to_strings()),
        };
        let texts = self.evaluate(input, "a string or a list of them", read)?;
        Ok(texts.into_iter().filter(|text| !text.is_empty()).collect())
    }

    fn evaluate<T>(&self, input: &Json, expected: &str, read: impl Fn(Value) -> Option<T>) -> Result<T, String> {
        let (variables, source) = ([(self.variable, Value::read(input, &ANY))], &self.source);
        let value = self.program.evaluate(&variables, &mut Budget::new(limits::CALL_COST));
        read(value.map_err(|cause| format!("{source:?}: {cause}"))?)
            .ok_or_else(|| format!("{source:?} is not {expected}"))
    }
}
