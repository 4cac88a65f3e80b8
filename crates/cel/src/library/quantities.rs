//! Quantities and semantic versions, which share their comparisons.

use std::cmp::Ordering;
use std::rc::Rc;

use semver::Version;

use super::{Function, function, run};
use crate::Value::{self, Bool, Double, Int, Quantity, Semver, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};

const COMPARE: &[&str] = &["T T -> bool for Quantity Semver"];
const SUM: &[&str] = &["Quantity T -> Quantity for Quantity int"];
const PART: &[&str] = &["Semver -> int"];

pub static FUNCTIONS: &[Function] = &[
    function(
        "quantity",
        &["string -> Quantity"],
        Cost::Read,
        run!([Text(text)] => {
            Quantity(Rc::new(text.parse().map_err(failure)?))
        }),
    ),
    function(
        "isQuantity",
        &["string -> bool"],
        Cost::Read,
        run!([Text(text)] => {
            Bool(text.parse::<coracle_api::Quantity>().is_ok())
        }),
    ),
    // Upstream's documentation has it as a method, but it is this.
    function("sign", &["Quantity -> int"], Cost::Unit, run!([Quantity(it)] => Int(it.nanos().signum() as i64))),
    function(".isInteger", &["Quantity -> bool"], Cost::Unit, run!([Quantity(it)] => Bool(integer(it).is_some()))),
    function(
        ".asInteger",
        &["Quantity -> int"],
        Cost::Unit,
        run!([Quantity(it)] => {
            Int(integer(it).ok_or_else(|| failure("cannot convert value to integer"))?)
        }),
    ),
    function(
        ".asApproximateFloat",
        &["Quantity -> double"],
        Cost::Unit,
        run!([Quantity(it)] => {
            Double(it.nanos() as f64 / 1e9)
        }),
    ),
    function(".add", SUM, Cost::Unit, run!([Quantity(a), b] => Quantity(Rc::new(**a + amount(b)?)))),
    function(".sub", SUM, Cost::Unit, run!([Quantity(a), b] => Quantity(Rc::new(**a - amount(b)?)))),
    function(".isLessThan", COMPARE, Cost::Unit, |args, _| Ok(Bool(compare(args)?.is_lt()))),
    function(".isGreaterThan", COMPARE, Cost::Unit, |args, _| Ok(Bool(compare(args)?.is_gt()))),
    function(".compareTo", &["T T -> int for Quantity Semver"], Cost::Unit, |args, _| Ok(Int(compare(args)? as i64))),
    function("semver", &["string -> Semver", "string bool -> Semver"], Cost::Read, |args, _| {
        Ok(Semver(Rc::new(version(args)?.ok_or_else(|| failure("not a semantic version"))?)))
    }),
    function("isSemver", &["string -> bool", "string bool -> bool"], Cost::Read, |args, _| {
        Ok(Bool(version(args)?.is_some()))
    }),
    function(".major", PART, Cost::Unit, run!([Semver(it)] => Int(it.major.cast_signed()))),
    function(".minor", PART, Cost::Unit, run!([Semver(it)] => Int(it.minor.cast_signed()))),
    function(".patch", PART, Cost::Unit, run!([Semver(it)] => Int(it.patch.cast_signed()))),
];

fn integer(quantity: &coracle_api::Quantity) -> Option<i64> {
    (quantity.nanos() / 1_000_000_000).try_into().ok().filter(|_| quantity.is_integer())
}

fn amount(value: &Value) -> Outcome<coracle_api::Quantity> {
    match value {
        Quantity(quantity) => Ok(**quantity),
        Int(units) => Ok(coracle_api::Quantity::from_units(*units)),
        _ => no_overload(),
    }
}

fn compare(args: &[Value]) -> Outcome<Ordering> {
    match args {
        [Quantity(a), Quantity(b)] => Ok(a.cmp(b)),
        [Semver(a), Semver(b)] => Ok(a.cmp_precedence(b)),
        _ => no_overload(),
    }
}

fn version(args: &[Value]) -> Outcome<Option<Version>> {
    match args {
        [Text(text)] | [Text(text), Bool(false)] => Ok(text.parse().ok()),
        [Text(text), Bool(true)] => Ok(normalized(text)),
        _ => no_overload(),
    }
}

/// Reads `v1.02` as `1.2.0`.
fn normalized(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    match numbers.splitn(4, '.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [major, minor, patch] => format!("{major}.{minor}.{patch}{suffix}").parse().ok(),
        [major, minor] if suffix.is_empty() => Some(Version::new(major, minor, 0)),
        [major] if suffix.is_empty() => Some(Version::new(major, 0, 0)),
        _ => None,
    }
}
