//! From one type to another.

use super::{Function, function, run, time};
use crate::Value::{self, *};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::formats;

pub static FUNCTIONS: &[Function] = &[
    function("dyn", &["A -> dyn"], Cost::Unit, run!([value] => value.clone())),
    function("type", &["A -> type"], Cost::Unit, run!([value] => Type(value.type_name()))),
    function(
        "bool",
        &["T -> bool for bool string"],
        Cost::Unit,
        run!([Bool(flag)] => Bool(*flag), [String(text)] => Bool(converted(flag(text), "bool")?)),
    ),
    function(
        "int",
        &["T -> int for int uint double string timestamp duration"],
        Cost::Unit,
        run! {
            [Int(number) | Duration(number)] => Int(*number),
            [Uint(number)] => Int(in_range((*number).into())?),
            [Double(number)] => Int(in_range(truncated(*number))?),
            [String(text)] => Int(converted(text.parse().ok(), "int")?),
            [Timestamp(at)] => Int(in_range(time::nanos(*at).div_euclid(1_000_000_000))?),
        },
    ),
    function(
        "uint",
        &["T -> uint for int uint double string"],
        Cost::Unit,
        run! {
            [Uint(number)] => Uint(*number),
            [Int(number)] => Uint(in_range((*number).into())?),
            [Double(number)] => Uint(in_range(if *number < 0.0 { -1 } else { truncated(*number) })?),
            [String(text)] => Uint(converted(text.parse().ok(), "uint")?),
        },
    ),
    function(
        "double",
        &["T -> double for int uint double string"],
        Cost::Unit,
        run! {
            [Double(number)] => Double(*number),
            [Int(number)] => Double(*number as f64),
            [Uint(number)] => Double(*number as f64),
            [String(text)] => Double(converted(text.parse().ok(), "double")?),
        },
    ),
    function(
        "bytes",
        &["T -> bytes for bytes string"],
        Cost::Convert,
        run!([bytes @ Bytes(_)] => bytes.clone(), [String(text)] => Bytes(text.as_bytes().into())),
    ),
    function(
        "string",
        &["T -> string for string bool int uint double bytes timestamp duration IP CIDR"],
        Cost::Convert,
        run!([value] => to_text(value)?),
    ),
    function(
        "duration",
        &["T -> duration for duration string"],
        Cost::Unit,
        run! {
            [Duration(nanos)] => Duration(*nanos),
            [String(text)] => Duration(converted(formats::duration(text), crate::types::DURATION)?),
        },
    ),
    function(
        "timestamp",
        &["T -> timestamp for timestamp string int"],
        Cost::Unit,
        run! {
            [Timestamp(at)] => Timestamp(*at),
            [Int(seconds)] => time::from_nanos(i128::from(*seconds) * 1_000_000_000)?,
            [String(text)] => {
                time::from_nanos(time::nanos(converted(formats::date_time(text), crate::types::TIMESTAMP)?))?
            },
        },
    ),
];

fn converted<T>(parsed: Option<T>, name: &str) -> Outcome<T> {
    parsed.ok_or_else(|| failure(format_args!("type conversion error from 'string' to '{name}'")))
}

fn in_range<T: TryFrom<i128>>(number: i128) -> Outcome<T> {
    number.try_into().map_err(|_| failure("integer overflow"))
}

fn truncated(number: f64) -> i128 {
    if number.is_nan() { i128::MAX } else { number as i128 }
}

fn flag(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

pub fn to_text<'a>(value: &Value<'a>) -> Outcome<Value<'a>> {
    Ok(Value::text(&match value {
        String(_) => return Ok(value.clone()),
        Bool(flag) => flag.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) => shortest(*number),
        Bytes(bytes) => str::from_utf8(bytes).map_err(|_| failure("invalid UTF-8 in bytes"))?.into(),
        Timestamp(at) => format!("{at}Z"),
        Duration(nanos) => format!("{}s", (nanos / 1_000_000_000) as f64 + (nanos % 1_000_000_000) as f64 / 1e9),
        Ip(address) => address.to_string(),
        Cidr(range) => range.to_string(),
        _ => return no_overload(),
    }))
}

/// As Go's `%g` prints it: `0.5`, `1e+06`, `+Inf`.
fn shortest(number: f64) -> std::string::String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => format!("{number:+}").replace("inf", "Inf"),
    }
}
