//! Arithmetic, comparison, membership and indexing.

use super::{Function, function, run, time};
use crate::Value::{self, *};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::Meter;
use crate::value::{equal, order, position};

const ORDERED: &[&str] = &[
    "T T -> bool for bool string bytes timestamp duration",
    "int T -> bool for int uint double",
    "uint T -> bool for int uint double",
    "double T -> bool for int uint double",
];
const NUMERIC: &str = "T T -> T for int uint double";

pub static FUNCTIONS: &[Function] = &[
    function("!_", &["bool -> bool"], Cost::Unit, run!([Bool(flag)] => Bool(!flag))),
    function("_==_", &["A A -> bool"], Cost::Equal, run!(meter; [a, b] => Bool(equal(a, b, meter)?))),
    function("_!=_", &["A A -> bool"], Cost::Equal, run!(meter; [a, b] => Bool(!equal(a, b, meter)?))),
    function("_<_", ORDERED, Cost::Order, run!([a, b] => Bool(order(a, b)?.is_lt()))),
    function("_<=_", ORDERED, Cost::Order, run!([a, b] => Bool(order(a, b)?.is_le()))),
    function("_>_", ORDERED, Cost::Order, run!([a, b] => Bool(order(a, b)?.is_gt()))),
    function("_>=_", ORDERED, Cost::Order, run!([a, b] => Bool(order(a, b)?.is_ge()))),
    function(
        "-_",
        &["T -> T for int double"],
        Cost::Unit,
        run!([Int(number)] => Int(exact(number.checked_neg())?), [Double(number)] => Double(-number)),
    ),
    function(
        "_+_",
        &[
            "T T -> T for int uint double string bytes duration list<A>",
            "timestamp duration -> timestamp",
            "duration timestamp -> timestamp",
        ],
        Cost::Concatenate,
        run!(meter; [a, b] => add(a, b, meter)?),
    ),
    function(
        "_-_",
        &[NUMERIC, "T duration -> T for duration timestamp", "timestamp timestamp -> duration"],
        Cost::Unit,
        run! {
            [Duration(a), Duration(b)] => Duration(exact(a.checked_sub(*b))?),
            [Timestamp(at), Duration(span)] => time::from_nanos(time::nanos(*at) - i128::from(*span))?,
            [Timestamp(a), Timestamp(b)] => Duration(exact((time::nanos(*a) - time::nanos(*b)).try_into().ok())?),
            [a, b] => arithmetic(a, b, i128::checked_sub, |a, b| a - b)?,
        },
    ),
    function("_*_", &[NUMERIC], Cost::Unit, run!([a, b] => arithmetic(a, b, i128::checked_mul, |a, b| a * b)?)),
    function(
        "_/_",
        &[NUMERIC],
        Cost::Unit,
        run! {
            [_, Int(0) | Uint(0)] => Err(failure("division by zero"))?,
            [a, b] => arithmetic(a, b, i128::checked_div, |a, b| a / b)?,
        },
    ),
    function(
        "_%_",
        &["T T -> T for int uint"],
        Cost::Unit,
        run! {
            [_, Int(0) | Uint(0)] => Err(failure("modulus by zero"))?,
            [Int(a), Int(b)] => Int(exact(a.checked_rem(*b))?),
            [Uint(a), Uint(b)] => Uint(a % b),
        },
    ),
    function(
        "@in",
        &["A T -> bool for list<A> map<A,B>"],
        Cost::In,
        run! { meter;
            [item, List(list)] => Bool(position(list, 0..list.len(), item, meter)?.is_some()),
            [key, Map(map)] => Bool(map.entry(key, meter)?.is_some()),
        },
    ),
    function(
        "_[_]",
        &[
            "list<A> int -> A",
            "map<A,B> A -> B",
            "optional<list<A>> int -> optional<A>",
            "optional<map<A,B>> A -> optional<B>",
        ],
        Cost::Unit,
        run! { meter;
            [container @ Optional(_), key] => Value::optional(look_up(container, key, meter)?),
            [container, key] => look_up(container, key, meter)?.ok_or_else(|| missing(container, key))?,
        },
    ),
    function(
        "_[?_]",
        &["T int -> optional<A> for list<A> optional<list<A>>", "T A -> optional<B> for map<A,B> optional<map<A,B>>"],
        Cost::Unit,
        run!(meter; [container, key] => Value::optional(look_up(container, key, meter)?)),
    ),
];

fn exact<T>(result: Option<T>) -> Outcome<T> {
    result.ok_or_else(|| failure("integer overflow"))
}

fn arithmetic<'a>(
    a: &Value,
    b: &Value,
    whole: fn(i128, i128) -> Option<i128>,
    real: fn(f64, f64) -> f64,
) -> Outcome<Value<'a>> {
    match (a, b) {
        (Int(a), Int(b)) => exact(whole((*a).into(), (*b).into()).and_then(|it| it.try_into().ok())).map(Int),
        (Uint(a), Uint(b)) => exact(whole((*a).into(), (*b).into()).and_then(|it| it.try_into().ok())).map(Uint),
        (Double(a), Double(b)) => Ok(Double(real(*a, *b))),
        _ => no_overload(),
    }
}

pub fn add<'a>(a: &Value<'a>, b: &Value<'a>, meter: &mut Meter) -> Outcome<Value<'a>> {
    match (a, b) {
        (String(a), String(b)) => Ok(Value::text(&[&**a, &**b].concat())),
        (Bytes(a), Bytes(b)) => Ok(Bytes([&**a, &**b].concat().into())),
        (List(a), List(b)) => a.concatenate(b, meter),
        (Duration(a), Duration(b)) => exact(a.checked_add(*b)).map(Duration),
        (Timestamp(at), Duration(span)) | (Duration(span), Timestamp(at)) => {
            time::from_nanos(time::nanos(*at) + i128::from(*span))
        }
        _ => arithmetic(a, b, i128::checked_add, |a, b| a + b),
    }
}

fn look_up<'a>(container: &Value<'a>, key: &Value<'a>, meter: &mut Meter) -> Outcome<Option<Value<'a>>> {
    match (container, key) {
        (Optional(None), _) => Ok(None),
        (Optional(Some(inner)), _) => look_up(inner, key, meter),
        (Map(map), _) => map.get(key, meter),
        (List(list), _) => {
            let index = match key {
                Int(index) => usize::try_from(*index).ok(),
                Uint(index) => usize::try_from(*index).ok(),
                Double(index) if index.fract() == 0.0 => Some(*index as usize).filter(|_| *index >= 0.0),
                _ => return no_overload(),
            };
            index.filter(|index| *index < list.len()).map(|index| list.get(index, meter)).transpose()
        }
        _ => no_overload(),
    }
}

fn missing(container: &Value, key: &Value) -> crate::EvalError {
    let what = if matches!(container, List(_)) { "index out of bounds" } else { "no such key" };
    let key = super::conversions::to_text(key).unwrap_or(Null);
    failure(format_args!("{what}: {}", key.as_str().unwrap_or_default()))
}
