//! Compiled expressions, and the environments in which they are compiled.

use std::collections::HashMap;

use crate::cost::Cost;
use crate::error::{Outcome, failure};
use crate::library::Function;
use crate::meter::Meter;
use crate::pattern::Pattern;
use crate::syntax::{Literal, parse};
use crate::{Budget, CompileError, Declared, EvalError, Type, Value, check, evaluate};

/// The variables that expressions may name.
#[derive(Clone, Default)]
pub struct Environment {
    variables: HashMap<Box<str>, Declared>,
    first: Option<Declared>,
    /// Whether `cel.bind` is there.
    pub(crate) bindings: bool,
}

impl Environment {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, name: &str, declared: Declared) -> Self {
        self.declare(name, declared);
        self
    }

    pub(crate) fn declare(&mut self, name: &str, declared: Declared) {
        self.first.get_or_insert_with(|| declared.clone());
        self.variables.insert(name.into(), declared);
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&Declared> {
        self.variables.get(name)
    }

    /// The first variable: `self` in the rule of a schema.
    pub(crate) fn subject(&self) -> Option<&Declared> {
        self.first.as_ref()
    }

    /// The expression must have one of the `expected` types, if there are any.
    pub fn compile(&self, source: &str, expected: &[Type]) -> Result<Program, CompileError> {
        let program = parse(source).and_then(|expr| check::program(&expr, self)).map_err(|it| it.locate(source))?;
        if expected.is_empty() || expected.contains(&program.r#type) {
            return Ok(program);
        }
        let expected = expected.iter().map(Type::to_string).collect::<Vec<_>>().join(" or ");
        Err(CompileError::WrongType { expected, found: program.r#type.to_string() })
    }
}

#[derive(Debug)]
pub struct Program {
    pub(crate) root: Op,
    pub(crate) r#type: Type,
    pub(crate) max_cost: u64,
    /// Those that it names, which `Op::Variable` counts.
    pub(crate) variables: Box<[Box<str>]>,
}

/// Gives a program the values of its variables.
pub(crate) trait Scope<'a> {
    fn get(&self, name: &str, meter: &mut Meter) -> Outcome<Value<'a>>;
}

impl<'a> Scope<'a> for &[(&str, Value<'a>)] {
    fn get(&self, name: &str, _: &mut Meter) -> Outcome<Value<'a>> {
        let found = self.iter().find(|(each, _)| *each == name).map(|(_, value)| value.clone());
        found.ok_or_else(|| failure(format_args!("no such attribute(s): {name}")))
    }
}

impl Program {
    /// What one evaluation can cost, with variables as large as they are declared.
    pub fn max_cost(&self) -> u64 {
        self.max_cost
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| **name == *variable)
    }

    pub fn evaluate<'a>(
        &'a self,
        variables: &[(&str, Value<'a>)],
        budget: &mut Budget,
    ) -> Result<Value<'a>, EvalError> {
        self.run(&variables, &mut Meter::new(budget, None))
    }

    pub(crate) fn run<'a>(&'a self, scope: &dyn Scope<'a>, meter: &mut Meter) -> Outcome<Value<'a>> {
        meter.call(|meter| evaluate::program(self, scope, meter))
    }
}

/// A node of a program. Types are gone, and names have become positions.
#[derive(Debug)]
pub(crate) enum Op {
    Literal(Literal),
    Type(&'static str),
    Pattern(Box<Pattern>),
    Variable(usize),
    /// A variable of a macro, counted from the outermost.
    Local(usize),
    Select(Box<Op>, Box<str>, Access),
    Call(&'static Function, Cost, Box<[Op]>),
    /// `||` if the value that decides it is true, and `&&` if it is false.
    Logic(bool, Box<[Op]>),
    Conditional(Box<[Op; 3]>),
    /// `a.or(b)`, or `a.orValue(b)` if it unwraps.
    Or {
        unwraps: bool,
        options: Box<[Op; 2]>,
    },
    List(Box<[Item]>),
    Map(Box<[(Op, Item)]>),
    Loop(Box<Loop>),
    /// Evaluates the second with the first as a local.
    Bind(Binding, Box<[Op; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Get,
    /// `a.?b`
    Try,
    Has,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub value: Op,
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binding {
    Plain,
    OptMap,
    OptFlatMap,
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub fold: Fold,
    pub range: Op,
    /// Binds the index or key and the value, and not only the item or key.
    pub pairs: bool,
    pub filter: Option<Op>,
    pub body: Op,
}

/// What a loop makes of the values of its body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    /// A map from the keys of the range.
    Values,
    /// The union of maps.
    Entries,
}

impl Fold {
    /// What upstream's expansion of the macro costs once, and what it costs for each turn.
    pub fn overhead(self) -> (u64, u64) {
        match self {
            Self::All => (1, 3),
            Self::Exists => (1, 4),
            Self::ExistsOne => (2, 2),
            Self::List => (11, 12),
            Self::Values => (31, 3),
            Self::Entries => (31, 2),
        }
    }
}
