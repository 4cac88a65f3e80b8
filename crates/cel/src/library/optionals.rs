//! Values that may be absent. `or`, `orValue`, `optMap` and `optFlatMap` are lazy, so they are not functions.

use super::{Function, function, run};
use crate::Value::{self, *};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::{Meter, SLOT};

const WRAP: &[&str] = &["A -> optional<A>"];
const END: &[&str] = &["list<A> -> optional<A>"];
const UNWRAP: &[&str] = &["list<optional<A>> -> list<A>"];

pub static FUNCTIONS: &[Function] = &[
    function("optional.none", &["-> optional<A>"], Cost::Unit, run!([] => Optional(None))),
    function("optional.of", WRAP, Cost::Unit, run!([value] => Value::optional(Some(value.clone())))),
    function(
        "optional.ofNonZeroValue",
        WRAP,
        Cost::Unit,
        run!([value] => {
            Value::optional((!is_zero(value)).then(|| value.clone()))
        }),
    ),
    function(".hasValue", &["optional<A> -> bool"], Cost::Unit, run!([Optional(inner)] => Bool(inner.is_some()))),
    function(
        ".value",
        &["optional<A> -> A"],
        Cost::Unit,
        run!([Optional(inner)] => {
            inner.as_deref().cloned().ok_or_else(|| failure("optional.none() dereference"))?
        }),
    ),
    function(
        ".first",
        END,
        Cost::Unit,
        run!(meter; [List(list)] => {
            Value::optional((0..list.len()).next().map(|index| list.get(index, meter)).transpose()?)
        }),
    ),
    function(
        ".last",
        END,
        Cost::Unit,
        run!(meter; [List(list)] => {
            Value::optional((0..list.len()).next_back().map(|index| list.get(index, meter)).transpose()?)
        }),
    ),
    function("optional.unwrap", UNWRAP, Cost::Unit, present),
    function(".unwrapOpt", UNWRAP, Cost::Unit, present),
];

fn is_zero(value: &Value) -> bool {
    match value {
        Null | Bool(false) | Int(0) | Uint(0) | Duration(0) => true,
        Double(number) => *number == 0.0,
        String(_) | Bytes(_) | List(_) | Map(_) => value.measure().max == 0,
        _ => false,
    }
}

fn present<'a>(args: &[Value<'a>], meter: &mut Meter) -> Outcome<Value<'a>> {
    let [List(list)] = args else { return no_overload() };
    meter.exert(list.len() * SLOT)?;
    let inner = |item| if let Optional(inner) = item { inner.as_deref().cloned().map(Ok) } else { Some(no_overload()) };
    list.items(meter)?.into_iter().filter_map(inner).collect::<Outcome<_>>().map(crate::value::List::of)
}
