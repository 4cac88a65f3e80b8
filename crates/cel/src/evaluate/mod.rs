//! Runs a program.

mod loops;

use std::collections::BTreeMap;

use self::loops::{Gathered, Range, Vote};
use crate::cost::{Cost, Measure, NEW_LIST, NEW_MAP};
use crate::error::{Outcome, failure, no_overload};
use crate::library::Function;
use crate::limits::{DEPTH, EVALUATION_DEPTH};
use crate::meter::{Meter, SLOT, STEP};
use crate::program::{Access, Binding, Item, Loop, Op, Scope};
use crate::value::{Key, List, Map};
use crate::{EvalError, Program, Value};

pub(crate) fn program<'a>(program: &'a Program, scope: &dyn Scope<'a>, meter: &mut Meter) -> Outcome<Value<'a>> {
    Evaluator { variables: &program.variables, scope, meter, locals: Vec::new() }.evaluate(&program.root)
}

struct Evaluator<'a, 'e, 'm> {
    variables: &'a [Box<str>],
    scope: &'e dyn Scope<'a>,
    meter: &'e mut Meter<'m>,
    locals: Vec<Value<'a>>,
}

impl<'a> Evaluator<'a, '_, '_> {
    fn evaluate(&mut self, op: &'a Op) -> Outcome<Value<'a>> {
        self.meter.exert(STEP)?;
        if self.meter.depth == EVALUATION_DEPTH {
            return Err(failure("variables are nested too deeply"));
        }
        self.meter.depth += 1;
        let outcome = match op {
            Op::Literal(_) | Op::Type(_) | Op::Pattern(_) | Op::Variable(_) | Op::Local(_) => self.leaf(op),
            Op::Select(operand, field, access) => self.select(operand, field, *access),
            Op::Call(function, cost, args) => self.call(function, *cost, args),
            Op::Logic(decisive, terms) => self.logic(*decisive, terms),
            Op::Conditional(parts) => self.conditional(parts),
            Op::Or { unwraps, options } => self.or(*unwraps, options),
            Op::List(items) => self.list(items),
            Op::Map(entries) => self.map(entries),
            Op::Loop(parts) => self.iterate(parts),
            Op::Bind(binding, parts) => self.bind(*binding, parts),
        };
        self.meter.depth -= 1;
        match &outcome {
            Ok(value) if value.depth() > DEPTH => Err(failure("a value is nested too deeply")),
            Err(EvalError::Failed(message)) => self.meter.exert(message.len()).and(outcome),
            _ => outcome,
        }
    }

    fn leaf(&mut self, op: &'a Op) -> Outcome<Value<'a>> {
        match op {
            Op::Literal(literal) => {
                let value = Value::of_literal(literal);
                self.meter.exert(value.bulk() / STEP).map(|()| value)
            }
            Op::Type(name) => Ok(Value::Type(name)),
            Op::Pattern(pattern) => Ok(Value::Pattern(pattern)),
            Op::Variable(index) => {
                self.meter.charge(1).and_then(|()| self.scope.get(&self.variables[*index], self.meter))
            }
            Op::Local(index) => self.meter.charge(1).map(|()| self.locals[*index].clone()),
            _ => no_overload(),
        }
    }

    fn test(&mut self, op: &'a Op) -> Outcome<bool> {
        self.evaluate(op)?.as_bool().map_or_else(no_overload, Ok)
    }

    fn select(&mut self, operand: &'a Op, field: &'a str, access: Access) -> Outcome<Value<'a>> {
        let operand = self.evaluate(operand)?;
        select(&operand, field, access, self.meter)
    }

    fn call(&mut self, function: &Function, cost: Cost, args: &'a [Op]) -> Outcome<Value<'a>> {
        let mut values = [const { Value::Null }; Function::MAX_ARGUMENTS];
        for (value, arg) in values.iter_mut().zip(args) {
            *value = self.evaluate(arg)?;
        }
        apply(function, cost, &values[..args.len()], self.meter)
    }

    fn logic(&mut self, decisive: bool, terms: &'a [Op]) -> Outcome<Value<'a>> {
        let mut vote = Vote::new(decisive);
        for term in terms {
            if vote.cast(self.test(term))? {
                return Ok(Value::Bool(decisive));
            }
        }
        vote.undecided()
    }

    fn conditional(&mut self, [condition, then, otherwise]: &'a [Op; 3]) -> Outcome<Value<'a>> {
        let chosen = if self.test(condition)? { then } else { otherwise };
        self.evaluate(chosen)
    }

    fn or(&mut self, unwraps: bool, [first, second]: &'a [Op; 2]) -> Outcome<Value<'a>> {
        match self.evaluate(first)? {
            Value::Optional(None) => self.evaluate(second),
            Value::Optional(Some(inner)) if unwraps => Ok((*inner).clone()),
            present @ Value::Optional(_) => Ok(present),
            _ => no_overload(),
        }
    }

    fn item(&mut self, item: &'a Item) -> Outcome<Option<Value<'a>>> {
        self.meter.exert(SLOT)?;
        match self.evaluate(&item.value)? {
            value if !item.optional => Ok(Some(value)),
            Value::Optional(inner) => Ok(inner.as_deref().cloned()),
            _ => no_overload(),
        }
    }

    fn list(&mut self, items: &'a [Item]) -> Outcome<Value<'a>> {
        // Upstream builds a list of literals once, for nothing.
        let is_constant = items.iter().all(|item| matches!(item.value, Op::Literal(_)));
        self.meter.charge(if is_constant { 0 } else { NEW_LIST })?;
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.extend(self.item(item)?);
        }
        Ok(List::of(values))
    }

    fn map(&mut self, entries: &'a [(Op, Item)]) -> Outcome<Value<'a>> {
        let is_constant =
            entries.iter().all(|(key, item)| matches!((key, &item.value), (Op::Literal(_), Op::Literal(_))));
        self.meter.charge(if is_constant { 0 } else { NEW_MAP })?;
        let mut values = BTreeMap::new();
        for (key, item) in entries {
            let key = self.evaluate(key).and_then(|key| new_key(key, self.meter))?;
            values.extend(self.item(item)?.map(|value| (key, value)));
        }
        Ok(Map::of(values))
    }

    fn bind(&mut self, binding: Binding, [value, body]: &'a [Op; 2]) -> Outcome<Value<'a>> {
        let bound = match self.evaluate(value)? {
            value if binding == Binding::Plain => value,
            Value::Optional(Some(inner)) => (*inner).clone(),
            none @ Value::Optional(None) => return Ok(none),
            _ => return no_overload(),
        };
        self.locals.push(bound);
        let outcome = self.evaluate(body);
        self.locals.pop();
        outcome.map(|value| if binding == Binding::OptMap { Value::optional(Some(value)) } else { value })
    }

    fn iterate(&mut self, parts: &'a Loop) -> Outcome<Value<'a>> {
        let range = self.evaluate(&parts.range).and_then(|range| Range::of(range, self.meter))?;
        self.meter.charge(parts.fold.overhead().0)?;
        let (mut gathered, outer) = (Gathered::new(parts.fold), self.locals.len());
        for index in 0..range.len() {
            let key = range.bind(index, parts.pairs, &mut self.locals, self.meter)?;
            let outcome = self.turn(parts);
            self.locals.truncate(outer);
            if let Some(decided) = gathered.add(key, outcome, self.meter)? {
                return Ok(Value::Bool(decided));
            }
        }
        gathered.finish()
    }

    /// `None` if the filter leaves the item out.
    fn turn(&mut self, parts: &'a Loop) -> Outcome<Option<Value<'a>>> {
        if let Some(filter) = &parts.filter
            && !self.test(filter)?
        {
            return self.meter.charge(1).map(|()| None);
        }
        self.meter.charge(parts.fold.overhead().1)?;
        self.evaluate(&parts.body).map(Some)
    }
}

fn select<'a>(operand: &Value<'a>, field: &'a str, access: Access, meter: &mut Meter) -> Outcome<Value<'a>> {
    meter.charge((access != Access::Has).into())?;
    let (holder, access) = match operand {
        Value::Optional(inner) => (inner.as_deref(), if access == Access::Get { Access::Try } else { access }),
        plain => (Some(plain), access),
    };
    let found = match holder {
        Some(Value::Map(map)) => map.get(&Value::borrowed(field), meter)?,
        _ => None,
    };
    match access {
        Access::Get => found.ok_or_else(|| failure(format_args!("no such key: {field}"))),
        Access::Try => Ok(Value::optional(found)),
        Access::Has => Ok(Value::Bool(found.is_some())),
    }
}

fn apply<'a>(function: &Function, cost: Cost, args: &[Value<'a>], meter: &mut Meter) -> Outcome<Value<'a>> {
    let measure = |index: usize| args.get(index).map_or(Measure::NOTHING, Value::measure);
    meter.charge(cost.price(measure(0), measure(1)))?;
    meter.exert(args.iter().map(Value::bulk).sum::<usize>() / 2)?;
    let result = (function.run)(args, meter)?;
    meter.exert(result.bulk())?;
    Ok(result)
}

fn new_key<'a>(key: Value<'a>, meter: &mut Meter) -> Outcome<Key<'a>> {
    meter.exert(SLOT + key.bulk())?;
    Key::new(key)
}
