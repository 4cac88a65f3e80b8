//! Calls that do not evaluate their arguments first: `has`, the loops, and those that name a value.

use super::{Checked, Checker, Checking, Extent, Local, Place, checked, mismatch, total};
use crate::cost::NEW_LIST;
use crate::error::Fault;
use crate::program::{Access, Binding, Fold, Loop, Op};
use crate::syntax::{Call, Expr, Form, Literal};
use crate::{Declared, Type};

/// A loop as it is written.
struct Written<'x, 's> {
    fold: Fold,
    range: &'x Expr<'s>,
    names: &'x [Expr<'s>],
    filter: Option<&'x Expr<'s>>,
    body: &'x Expr<'s>,
}

impl<'x, 's> Written<'x, 's> {
    fn of(call: &'x Call<'s>) -> Option<Self> {
        let (fold, names) = match (call.name, call.args.len()) {
            ("all", count @ (2 | 3)) => (Fold::All, count - 1),
            ("exists", count @ (2 | 3)) => (Fold::Exists, count - 1),
            ("exists_one", count @ (2 | 3)) | ("existsOne", count @ 3) => (Fold::ExistsOne, count - 1),
            ("map", 2 | 3) | ("filter", 2) => (Fold::List, 1),
            ("transformList", 3 | 4) => (Fold::List, 2),
            ("transformMap", 3 | 4) => (Fold::Values, 2),
            ("transformMapEntry", 3 | 4) => (Fold::Entries, 2),
            _ => return None,
        };
        let (names, rest) = call.args.split_at(names);
        let (filter, body) = match rest {
            [filter] if call.name == "filter" => (Some(filter), names.first()?),
            [filter, body] => (Some(filter), body),
            _ => (None, rest.first()?),
        };
        Some(Self { fold, range: call.target.as_ref()?, names, filter, body })
    }
}

impl Checker<'_> {
    /// `None` if the call is not one of a macro.
    pub(super) fn expand(&mut self, call: &Call, at: usize) -> Option<Checking> {
        Some(match (&call.target, call.name, call.args.as_slice()) {
            (None, "has", [selection]) => self.has(selection),
            (Some(option), "optMap", [name, body]) => self.bind(Binding::OptMap, name, option, body),
            (Some(option), "optFlatMap", [name, body]) => self.bind(Binding::OptFlatMap, name, option, body),
            (Some(target), "bind", [name, value, body])
                if self.environment.bindings && matches!(*target.form, Form::Name("cel")) =>
            {
                self.bind(Binding::Plain, name, value, body)
            }
            _ => self.iterate(&Written::of(call)?, at),
        })
    }

    fn has(&mut self, selection: &Expr) -> Checking {
        let Form::Select { operand, field, optional: false } = &*selection.form else {
            return Err(Fault::new(selection.at, "invalid argument to has() macro"));
        };
        if selection.dotted_name().is_some_and(|name| self.environment.variable(&name).is_some()) {
            return super::literal(&Literal::Bool(true));
        }
        self.select(operand, field, Access::Has, selection.at)
    }

    fn push_local(&mut self, name: &Expr, r#type: Type, extent: Extent) -> Result<(), Fault> {
        let Form::Name(name) = *name.form else { return Err(Fault::new(name.at, "argument must be a simple name")) };
        self.locals.push(Local { name: name.into(), r#type, extent });
        Ok(())
    }

    fn bind(&mut self, binding: Binding, name: &Expr, value: &Expr, body: &Expr) -> Checking {
        let bound = self.check(value)?;
        let (r#type, extent) = match (binding, &bound.r#type) {
            (Binding::Plain, plain) => (plain.clone(), bound.extent.clone()),
            (_, Type::Optional(inner)) => ((**inner).clone(), Extent::default()),
            (_, Type::Dyn) => (Type::Dyn, Extent::default()),
            (_, other) => return Err(mismatch(value.at, &Type::optional(other.clone()), other)),
        };
        self.push_local(name, r#type, extent)?;
        let wanted = if binding == Binding::OptFlatMap { Type::optional(Type::Dyn) } else { Type::Dyn };
        let body = self.expecting(body, &wanted)?;
        self.locals.pop();
        let (again, extent) = match binding {
            Binding::Plain => (0, Extent { entries: body.extent.entries, ..Extent::at_most(Some(body.max_size())) }),
            // Upstream evaluates the optional twice: for whether it has a value, and for the value.
            _ => (bound.cost.saturating_add(2 + u64::from(binding == Binding::OptMap)), Extent::default()),
        };
        let cost = total([NEW_LIST, bound.cost, again, body.cost]);
        let r#type = if binding == Binding::OptMap { Type::optional(body.r#type) } else { body.r#type };
        checked(Op::Bind(binding, Box::new([bound.op, body.op])), r#type, cost, extent)
    }

    fn iterate(&mut self, written: &Written, at: usize) -> Checking {
        let (range, outer) = (self.check(written.range)?, self.locals.len());
        let key = self.push_loop_locals(written, &range)?;
        let filter = written.filter.map(|filter| self.expecting(filter, &Type::Bool)).transpose()?;
        let wanted = match written.fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => Type::Bool,
            Fold::List | Fold::Values => Type::Dyn,
            Fold::Entries => Type::map(Type::Dyn, Type::Dyn),
        };
        let body = self.expecting(written.body, &wanted)?;
        self.locals.truncate(outer);
        if let [first, second] = written.names
            && first.dotted_name() == second.dotted_name()
        {
            return Err(Fault::new(at, "duplicate variable name"));
        }
        folded(written, key, *range, filter, *body)
    }

    /// Returns the type of the range's keys or indexes.
    fn push_loop_locals(&mut self, written: &Written, range: &Checked) -> Result<Type, Fault> {
        let (key, value) = match &range.r#type {
            Type::List(item) => (Type::Int, (**item).clone()),
            Type::Map(key, value) => ((**key).clone(), (**value).clone()),
            Type::Dyn | Type::Unknown(_) => (Type::Dyn, Type::Dyn),
            other => {
                let why = format_args!("expression of type '{other}' cannot be range of a comprehension");
                return Err(Fault::new(written.range.at, format_args!("{why} (must be list, map, or dynamic)")));
            }
        };
        let is_list = matches!(range.r#type, Type::List(_));
        // Schemas cannot bound the keys of a map, and upstream takes them to be empty.
        let key_of = |map: &Declared| map.element().filter(|_| !is_list).map(|_| Declared::plain(Type::String));
        let place = range.extent.place.descend(self.environment.subject(), key_of);
        let keys = Extent { size: range.extent.entries.map(|(key, _)| key), ..Extent::at(place) };
        let both = [(key.clone(), keys), (value, self.element_of(&range.extent))];
        let skipped = usize::from(is_list && written.names.len() == 1);
        for (name, (r#type, mut extent)) in written.names.iter().zip(both.into_iter().skip(skipped)) {
            // For the variable of a loop, upstream prefers what is declared.
            extent.size = extent.size.filter(|_| !matches!(extent.place, Place::At(_)));
            self.push_local(name, r#type, extent)?;
        }
        Ok(key)
    }
}

fn folded(written: &Written, key: Type, range: Checked, filter: Option<Box<Checked>>, body: Checked) -> Checking {
    let (fold, turns) = (written.fold, range.max_size());
    let (once, each) = fold.overhead();
    let turn = total([each, filter.as_ref().map_or(0, |filter| filter.cost), body.cost]);
    let cost = total([range.cost, once, turns.saturating_mul(turn)]);
    let (r#type, size, entries) = match fold {
        Fold::All | Fold::Exists | Fold::ExistsOne => (Type::Bool, 1, None),
        Fold::List => (Type::list(body.r#type.clone()), turns, Some((1, body.max_size()))),
        Fold::Values => (Type::map(key, body.r#type), turns, None),
        Fold::Entries => (body.r#type, turns, None),
    };
    let (pairs, filter) = (written.names.len() == 2, filter.map(|filter| filter.op));
    let op = Op::Loop(Box::new(Loop { fold, range: range.op, pairs, filter, body: body.op }));
    checked(op, r#type, cost, Extent { entries, ..Extent::at_most(Some(size)) })
}
