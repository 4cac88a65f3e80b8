//! Functions of lists and sets, and those that text has too.

use std::cmp::Ordering;

use super::{Function, function, operators, run, strings};
use crate::Value::{self, Bool, Bytes, Int, Map, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::Meter;
use crate::types::DURATION;
use crate::value::{List, order, position};

const SIZE: &[&str] = &["T -> int for string bytes list<A> map<A,B>"];
const EXTREME: &[&str] = &["list<T> -> T for int uint double bool duration timestamp string bytes"];
const INDEX_OF: &[&str] = &["list<A> A -> int", "string string -> int", "string string int -> int"];
const SETS: &[&str] = &["list<A> list<A> -> bool"];

pub static FUNCTIONS: &[Function] = &[
    function("size", SIZE, Cost::Unit, size),
    function(".size", SIZE, Cost::Unit, size),
    function(
        ".min",
        EXTREME,
        Cost::Traverse,
        run!(meter; [Value::List(list)] => extreme(list, Ordering::Less, meter)?),
    ),
    function(
        ".max",
        EXTREME,
        Cost::Traverse,
        run!(meter; [Value::List(list)] => extreme(list, Ordering::Greater, meter)?),
    ),
    function(
        ".isSorted",
        &["list<T> -> bool for int uint double bool duration timestamp string bytes"],
        Cost::Traverse,
        run!(meter; [Value::List(list)] => Bool(is_sorted(&list.items(meter)?, meter)?)),
    ),
    function(
        ".sum",
        &["list<T> -> T for int uint double duration"],
        Cost::Traverse,
        run!(meter; [Value::List(list), Value::Type(result)] => sum(&list.items(meter)?, result, meter)?),
    ),
    function(
        ".indexOf",
        INDEX_OF,
        Cost::Traverse,
        run! { meter;
            [Value::List(list), item] => index(position(list, 0..list.len(), item, meter)?),
            [Text(text), Text(part)] => index(first_in(text, part, 0)),
            [Text(text), Text(part), Int(from)] => index(first_in(text, part, start(text, *from)?)),
        },
    ),
    function(
        ".lastIndexOf",
        INDEX_OF,
        Cost::Traverse,
        run! { meter;
            [Value::List(list), item] => index(position(list, (0..list.len()).rev(), item, meter)?),
            [Text(text), Text(part)] => index(last_in(text, part, text.len())),
            [Text(text), Text(part), Int(from)] => {
                let from = start(text, *from)?;
                index(last_in(text, part, from).filter(|_| from < text.len() || part.is_empty()))
            },
        },
    ),
    function(
        "sets.contains",
        SETS,
        Cost::Pairs(1),
        run!(meter; [Value::List(a), Value::List(b)] => {
            Bool(shared(a, b, meter)? == b.len())
        }),
    ),
    function(
        "sets.intersects",
        SETS,
        Cost::Pairs(1),
        run!(meter; [Value::List(a), Value::List(b)] => {
            Bool(shared(a, b, meter)? > 0)
        }),
    ),
    function(
        "sets.equivalent",
        SETS,
        Cost::Pairs(2),
        run!(meter; [Value::List(a), Value::List(b)] => {
            Bool(shared(a, b, meter)? == b.len() && shared(b, a, meter)? == a.len())
        }),
    ),
];

fn size<'a>(args: &[Value<'a>], _: &mut Meter) -> Outcome<Value<'a>> {
    Ok(Value::count(match args {
        [Text(text)] => text.chars().count(),
        [Bytes(bytes)] => bytes.len(),
        [Value::List(list)] => list.len(),
        [Map(map)] => map.len(),
        _ => return no_overload(),
    }))
}

fn metered_order(a: &Value, b: &Value, meter: &mut Meter) -> Outcome<Ordering> {
    meter.exert(a.bulk().min(b.bulk()))?;
    order(a, b)
}

fn extreme<'a>(list: &List<'a>, wanted: Ordering, meter: &mut Meter) -> Outcome<Value<'a>> {
    let mut items = list.items(meter)?.into_iter();
    let name = if wanted.is_lt() { "min" } else { "max" };
    let first = items.next().ok_or_else(|| failure(format_args!("{name} called on empty list")))?;
    items.try_fold(first, |best, item| Ok(if metered_order(&item, &best, meter)? == wanted { item } else { best }))
}

fn is_sorted(items: &[Value], meter: &mut Meter) -> Outcome<bool> {
    items.windows(2).try_fold(true, |sorted, pair| Ok(sorted && metered_order(&pair[0], &pair[1], meter)?.is_le()))
}

/// The checker adds the type of the `result`, which an empty list cannot tell.
fn sum<'a>(items: &[Value<'a>], result: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
    match items {
        [] => Ok(match result {
            "uint" => Value::Uint(0),
            "double" => Value::Double(0.0),
            DURATION => Value::Duration(0),
            _ => Int(0),
        }),
        [first @ (Int(_) | Value::Uint(_) | Value::Double(_) | Value::Duration(_)), rest @ ..] => {
            rest.iter().try_fold(first.clone(), |sum, item| operators::add(&sum, item, meter))
        }
        _ => no_overload(),
    }
}

/// How many items of `b` are in `a`.
fn shared<'a>(a: &List<'a>, b: &List<'a>, meter: &mut Meter) -> Outcome<usize> {
    let items = b.items(meter)?;
    items.iter().try_fold(0, |count, item| Ok(count + usize::from(position(a, 0..a.len(), item, meter)?.is_some())))
}

fn index<'a>(found: Option<usize>) -> Value<'a> {
    found.map_or(Int(-1), Value::count)
}

/// The byte at which a search starts, which is the end for any later position.
fn start(text: &str, from: i64) -> Outcome<usize> {
    strings::offset(text, from).or_else(|failure| if from < 0 { Err(failure) } else { Ok(text.len()) })
}

fn first_in(text: &str, part: &str, from: usize) -> Option<usize> {
    text[from..].find(part).map(|found| text[..from + found].chars().count())
}

fn last_in(text: &str, part: &str, from: usize) -> Option<usize> {
    text[..text.floor_char_boundary(from + part.len())].rfind(part).map(|found| text[..found].chars().count())
}
