//! Calls of functions and operators.

use super::{Checked, Checker, Checking, Extent, checked, total, undeclared};
use crate::cost::{Cost, Measure};
use crate::error::Fault;
use crate::library::{self, Overloads, printf};
use crate::meter::Meter;
use crate::pattern::Pattern;
use crate::program::Op;
use crate::syntax::{Call, Expr, Literal};
use crate::{Budget, Type, Value, limits};

/// Functions that are tried as they are compiled if their argument is a literal.
const CONVERSIONS: [&str; 8] = ["bool", "bytes", "double", "duration", "int", "string", "timestamp", "uint"];

/// What the overloads that fit a call's arguments say together.
struct Fit {
    count: usize,
    result: Type,
    price: u64,
    size: Option<u64>,
}

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &Call, at: usize) -> Checking {
        if let Some(expanded) = self.expand(call, at) {
            return expanded;
        }
        match (&call.target, call.name, call.args.as_slice()) {
            (None, "_&&_" | "_||_", terms) => self.logic(call.name == "_||_", terms),
            (None, "_?_:_", [condition, then, otherwise]) => self.conditional([condition, then, otherwise], at),
            (Some(first), "or" | "orValue", [second]) => self.or(call.name, [first, second], at),
            _ => self.function(call, at),
        }
    }

    fn all<'x, 's: 'x>(&mut self, exprs: impl IntoIterator<Item = &'x Expr<'s>>) -> Result<Vec<Checked>, Fault> {
        let mut all = Vec::new();
        for expr in exprs {
            all.push(*self.check(expr)?);
        }
        Ok(all)
    }

    fn logic(&mut self, decisive: bool, terms: &[Expr]) -> Checking {
        let (mut ops, mut cost) = (Vec::new(), 0_u64);
        for term in terms {
            let term = self.expecting(term, &Type::Bool)?;
            cost = cost.saturating_add(term.cost);
            ops.push(term.op);
        }
        checked(Op::Logic(decisive, ops.into()), Type::Bool, cost, Extent::default())
    }

    fn conditional(&mut self, [condition, then, otherwise]: [&Expr; 3], at: usize) -> Checking {
        let (condition, then, otherwise) = (self.check(condition)?, self.check(then)?, self.check(otherwise)?);
        let result = self.unifier.unknown();
        let types = [&condition.r#type, &then.r#type, &otherwise.r#type];
        if !self.unifier.agree(types.into_iter().zip([&Type::Bool, &result, &result])) {
            return Err(no_overload(at, "_?_:_", false, types));
        }
        let size = Some(then.max_size().max(otherwise.max_size()));
        let extent = Extent { entries: then.extent.merged_entries(&otherwise.extent), ..Extent::at_most(size) };
        let cost = condition.cost.saturating_add(then.cost.max(otherwise.cost));
        checked(Op::Conditional(Box::new([condition.op, then.op, otherwise.op])), result, cost, extent)
    }

    fn or(&mut self, name: &str, [first, second]: [&Expr; 2], at: usize) -> Checking {
        let (first, second) = (self.check(first)?, self.check(second)?);
        let (inner, unwraps) = (self.unifier.unknown(), name == "orValue");
        let optional = Type::optional(inner.clone());
        let result = if unwraps { inner } else { optional.clone() };
        if !self.unifier.agree([(&first.r#type, &optional), (&second.r#type, &result)]) {
            return Err(no_overload(at, name, true, [&first.r#type, &second.r#type]));
        }
        let cost = total([1, first.cost, second.cost]);
        checked(Op::Or { unwraps, options: Box::new([first.op, second.op]) }, result, cost, Extent::default())
    }

    fn function(&mut self, call: &Call, at: usize) -> Checking {
        let namespace = call.target.as_ref().and_then(Expr::dotted_name);
        let namespaced = namespace.and_then(|namespace| library::find(&format!("{namespace}.{}", call.name), false));
        let target = call.target.as_ref().filter(|_| namespaced.is_none());
        let outer = self.mixed_items;
        self.mixed_items |= call.name == "format";
        let args = self.all(target.into_iter().chain(&call.args));
        self.mixed_items = outer;
        match namespaced.or_else(|| library::find(call.name, target.is_some())) {
            Some(overloads) => self.apply(overloads, args?, at),
            None if library::find(call.name, target.is_none()).is_some() => {
                Err(no_overload(at, call.name, target.is_some(), args?.iter().map(|arg| &arg.r#type)))
            }
            None => args.and(Err(undeclared(at, call.name))),
        }
    }

    fn apply(&mut self, overloads: &Overloads, mut args: Vec<Checked>, at: usize) -> Checking {
        let Some(fit) = self.fit(overloads, &args) else {
            return Err(no_overload(at, overloads.name, overloads.member, args.iter().map(|arg| &arg.r#type)));
        };
        let extent = match (overloads.name, args.as_slice()) {
            ("_[_]", [container, _]) => self.element_of(&container.extent),
            ("_+_", [a, b]) => Extent { entries: a.extent.merged_entries(&b.extent), ..Extent::at_most(fit.size) },
            ("dyn", [inner]) => Extent { entries: inner.extent.entries, ..Extent::at_most(Some(inner.max_size())) },
            ("split", [_, _, Checked { op: Op::Literal(Literal::Int(most)), .. }]) => {
                Extent::at_most(Some(most.cast_unsigned()))
            }
            _ => Extent::at_most(fit.size),
        };
        check_literals(overloads, &mut args).map_err(|cause| Fault::new(at, cause))?;
        let cost = total(args.iter().map(|arg| arg.cost).chain([fit.price]));
        let function = overloads.function;
        let price = if fit.count > 1 { function.cost.when_ambiguous() } else { function.cost };
        let result_type = (overloads.name == "sum").then(|| Op::Type(fit.result.runtime_name().unwrap_or("int")));
        let args = args.into_iter().map(|arg| arg.op).chain(result_type).collect();
        checked(Op::Call(function, price, args), fit.result, cost, extent)
    }

    fn fit(&mut self, overloads: &Overloads, args: &[Checked]) -> Option<Fit> {
        let (cost, mut found) = (overloads.function.cost, None::<Fit>);
        for signature in overloads.signatures.iter().filter(|it| it.parameters.len() == args.len()) {
            let types = self.unifier.instantiate(signature.parameters.iter().chain([&signature.result]));
            if !self.unifier.agree(args.iter().map(|arg| &arg.r#type).zip(&types)) {
                continue;
            }
            let result = self.unifier.resolve(&types[args.len()]);
            let measures = [0, 1, 2].map(|index| match args.get(index) {
                Some(arg) => arg.extent.measure(&arg.r#type, &self.unifier.resolve(&types[index])),
                None => Measure::NOTHING,
            });
            let (price, size) = (cost.price(measures[0], measures[1]), cost.result_size(measures, &result));
            found = Some(match found {
                None => Fit { count: 1, result, price, size },
                Some(other) => Fit {
                    count: other.count + 1,
                    result: if other.result == result { result } else { Type::Dyn },
                    price: price.max(other.price),
                    size: size.max(other.size),
                },
            });
        }
        found
    }
}

/// Refuses a literal with which the call can only fail, and readies a literal pattern.
fn check_literals(overloads: &Overloads, args: &mut [Checked]) -> Result<(), String> {
    let (name, function) = (overloads.name, overloads.function);
    match args {
        [Checked { op: Op::Literal(literal), .. }] if CONVERSIONS.contains(&name) => {
            let mut budget = Budget::new(limits::CALL_COST);
            let converted = (function.run)(&[Value::of_literal(literal)], &mut Meter::new(&mut budget, None));
            converted.map(drop).map_err(|cause| format!("invalid {name} argument: {cause}"))
        }
        [_, Checked { op, .. }, ..] if matches!(function.cost, Cost::Match | Cost::Find) => {
            if let Op::Literal(Literal::String(source)) = op {
                let pattern = Pattern::new(source).map_err(|cause| format!("invalid {name} argument: {cause}"))?;
                *op = Op::Pattern(Box::new(pattern));
            }
            Ok(())
        }
        [Checked { op: Op::Literal(Literal::String(template)), .. }, Checked { op: Op::List(items), r#type, .. }]
            if name == "format" =>
        {
            printf::check(template, items.len(), r#type.parameters().next().unwrap_or(&Type::Dyn))
        }
        _ => Ok(()),
    }
}

fn no_overload<'t>(at: usize, name: &str, member: bool, types: impl IntoIterator<Item = &'t Type>) -> Fault {
    let mut types = types.into_iter().map(Type::to_string);
    let target = if member { types.next().unwrap_or_default() + "." } else { String::new() };
    let args = types.collect::<Vec<_>>().join(", ");
    Fault::new(at, format_args!("found no matching overload for '{name}' applied to '{target}({args})'"))
}
