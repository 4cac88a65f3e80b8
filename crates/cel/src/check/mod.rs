//! One pass over a parsed expression, which gives each part its type, its cost and the node that will evaluate it.

mod calls;
mod collections;
mod extent;
mod macros;
mod unify;

use extent::{Extent, Place};
use unify::Unifier;

use crate::error::Fault;
use crate::limits::TYPE_PARTS;
use crate::program::{Access, Op};
use crate::syntax::{Expr, Form, Literal};
use crate::{Environment, Program, Type, types};

pub fn program(expr: &Expr, environment: &Environment) -> Result<Program, Fault> {
    let mut checker =
        Checker { environment, unifier: Unifier::default(), locals: Vec::new(), used: Vec::new(), mixed_items: false };
    let checked = checker.check(expr)?;
    let r#type = checker.unifier.conclude(&checked.r#type);
    Ok(Program { root: checked.op, r#type, max_cost: checked.cost, variables: checker.used.into() })
}

struct Checked {
    op: Op,
    r#type: Type,
    cost: u64,
    extent: Extent,
}

/// Boxed, to keep the frames of the recursion small.
type Checking = Result<Box<Checked>, Fault>;

fn checked(op: Op, r#type: Type, cost: u64, extent: Extent) -> Checking {
    Ok(Box::new(Checked { op, r#type, cost, extent }))
}

impl Checked {
    fn max_size(&self) -> u64 {
        self.extent.max(&self.r#type)
    }
}

fn total(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

struct Local {
    name: Box<str>,
    r#type: Type,
    extent: Extent,
}

struct Checker<'e> {
    environment: &'e Environment,
    unifier: Unifier,
    locals: Vec<Local>,
    used: Vec<Box<str>>,
    /// Whether the items of a literal may differ in type, as they may within a call of `format`.
    mixed_items: bool,
}

impl Checker<'_> {
    fn check(&mut self, expr: &Expr) -> Checking {
        let checking = match &*expr.form {
            Form::Literal(value) => literal(value),
            Form::Name(name) => self.name(name).unwrap_or_else(|| Err(undeclared(expr.at, name))),
            Form::Select { operand, field, optional } => match expr.dotted_name().and_then(|name| self.name(&name)) {
                Some(whole) => whole,
                None => self.select(operand, field, if *optional { Access::Try } else { Access::Get }, expr.at),
            },
            Form::Call(call) => self.call(call, expr.at),
            Form::List(entries) => self.list(entries),
            Form::Map(entries) => self.map(entries),
        };
        self.resolved(checking, expr.at)
    }

    fn resolved(&self, mut checking: Checking, at: usize) -> Checking {
        if let Ok(checked) = &mut checking {
            checked.r#type = self.unifier.resolve(&checked.r#type);
        }
        if self.unifier.overflowed() {
            return Err(Fault::new(at, format_args!("a type may have at most {TYPE_PARTS} parts")));
        }
        checking
    }

    fn expecting(&mut self, expr: &Expr, wanted: &Type) -> Checking {
        let checked = self.check(expr)?;
        if self.unifier.agree([(&checked.r#type, wanted)]) {
            return Ok(checked);
        }
        Err(mismatch(expr.at, wanted, &checked.r#type))
    }

    /// A local, a variable or a type, whose name may have dots.
    fn name(&mut self, name: &str) -> Option<Checking> {
        let first = name.split('.').next();
        if let Some(index) = self.locals.iter().rposition(|local| Some(&*local.name) == first) {
            let Local { r#type, extent, .. } = &self.locals[index];
            return (first == Some(name)).then(|| checked(Op::Local(index), r#type.clone(), 1, extent.clone()));
        }
        if let Some(declared) = self.environment.variable(name) {
            let index = self.used.iter().position(|used| **used == *name).unwrap_or_else(|| {
                self.used.push(name.into());
                self.used.len() - 1
            });
            return Some(checked(Op::Variable(index), declared.r#type(), 1, Extent::at(Place::At(declared.clone()))));
        }
        let place = Place::Nowhere.descend(self.environment.subject(), |_| None);
        types::named(name).map(|name| checked(Op::Type(name), Type::Type, 1, Extent::at(place)))
    }

    fn select(&mut self, operand: &Expr, field: &str, access: Access, at: usize) -> Checking {
        let operand = self.check(operand)?;
        self.selected(*operand, field, access, at)
    }

    fn selected(&self, operand: Checked, field: &str, access: Access, at: usize) -> Checking {
        let (holder, optional) = match &operand.r#type {
            Type::Optional(inner) => (&**inner, true),
            plain => (plain, access == Access::Try),
        };
        let found = match holder {
            Type::Map(_, value) => (**value).clone(),
            Type::Object(declared) => {
                let declared = declared.field(field);
                declared.ok_or_else(|| Fault::new(at, format_args!("undefined field '{field}'")))?.r#type()
            }
            Type::Dyn | Type::Unknown(_) => Type::Dyn,
            other => return Err(Fault::new(at, format_args!("type '{other}' does not support field selection"))),
        };
        let found = if optional { Type::optional(found) } else { found };
        let (r#type, cost, place) = match access {
            Access::Has => (Type::Bool, 0, Place::Nowhere),
            Access::Try => (found, 1, Place::Nowhere),
            Access::Get => {
                let place = operand.extent.place.descend(self.environment.subject(), |it| it.field(field));
                (found, matches!(operand.r#type, Type::Map(..) | Type::Object(_)).into(), place)
            }
        };
        let op = Op::Select(Box::new(operand.op), field.into(), access);
        checked(op, r#type, operand.cost.saturating_add(cost), Extent::at(place))
    }

    /// The extent of an item of a list, or of a value of a map.
    fn element_of(&self, container: &Extent) -> Extent {
        let place = container.place.descend(self.environment.subject(), |declared| declared.element().cloned());
        Extent { size: container.entries.map(|(_, value)| value), place, ..Extent::default() }
    }
}

fn literal(literal: &Literal) -> Checking {
    let (r#type, size) = match literal {
        Literal::Null => (Type::Null, 1),
        Literal::Bool(_) => (Type::Bool, 1),
        Literal::Int(_) => (Type::Int, 1),
        Literal::Uint(_) => (Type::Uint, 1),
        Literal::Double(_) => (Type::Double, 1),
        Literal::String(text) => (Type::String, text.chars().count()),
        Literal::Bytes(bytes) => (Type::Bytes, bytes.len()),
    };
    checked(Op::Literal(literal.clone()), r#type, 0, Extent::exactly(size))
}

fn undeclared(at: usize, name: &str) -> Fault {
    Fault::new(at, format_args!("undeclared reference to '{name}' (in container '')"))
}

fn mismatch(at: usize, wanted: &Type, found: &Type) -> Fault {
    Fault::new(at, format_args!("expected type '{wanted}' but found '{found}'"))
}
