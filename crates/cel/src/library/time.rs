//! The parts of timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::{Function, function};
use crate::Value::{self, Duration, Int, Timestamp};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const EARLIEST: DateTime = DateTime::constant(1, 1, 1, 0, 0, 0, 0);

const OF_DATE: &[&str] = &["timestamp -> int", "timestamp string -> int"];
const OF_TIME: &[&str] = &["T -> int for timestamp duration", "timestamp string -> int"];

pub static FUNCTIONS: &[Function] = &[
    function(".getFullYear", OF_DATE, Cost::Unit, |args, _| Ok(Int(local(args)?.year().into()))),
    function(".getMonth", OF_DATE, Cost::Unit, |args, _| Ok(Int((local(args)?.month() - 1).into()))),
    function(".getDayOfYear", OF_DATE, Cost::Unit, |args, _| Ok(Int((local(args)?.day_of_year() - 1).into()))),
    function(".getDayOfMonth", OF_DATE, Cost::Unit, |args, _| Ok(Int((local(args)?.day() - 1).into()))),
    function(".getDate", OF_DATE, Cost::Unit, |args, _| Ok(Int(local(args)?.day().into()))),
    function(".getDayOfWeek", OF_DATE, Cost::Unit, |args, _| {
        Ok(Int(local(args)?.weekday().to_sunday_zero_offset().into()))
    }),
    function(".getHours", OF_TIME, Cost::Unit, |args, _| part(args, 3_600_000, |at| at.hour().into())),
    function(".getMinutes", OF_TIME, Cost::Unit, |args, _| part(args, 60_000, |at| at.minute().into())),
    function(".getSeconds", OF_TIME, Cost::Unit, |args, _| part(args, 1000, |at| at.second().into())),
    function(".getMilliseconds", OF_TIME, Cost::Unit, |args, _| part(args, 1, |at| at.millisecond().into())),
];

pub fn nanos(at: DateTime) -> i128 {
    at.duration_since(EPOCH).as_nanos()
}

pub fn from_nanos<'a>(since_epoch: i128) -> Outcome<Value<'a>> {
    let in_range = (nanos(EARLIEST)..=nanos(DateTime::MAX)).contains(&since_epoch);
    let at = in_range.then(|| EPOCH.saturating_add(SignedDuration::from_nanos_i128(since_epoch)));
    at.map(Timestamp).ok_or_else(|| failure("timestamp overflow"))
}

/// A whole duration in units of so many milliseconds, or one field of a timestamp.
fn part<'a>(args: &[Value], millis: i64, field: fn(DateTime) -> i64) -> Outcome<Value<'a>> {
    Ok(Int(if let [Duration(nanos)] = args { nanos / (millis * 1_000_000) } else { field(local(args)?) }))
}

fn local(args: &[Value]) -> Outcome<DateTime> {
    match args {
        [Timestamp(at)] => Ok(*at),
        [Timestamp(at), Value::String(name)] => {
            let zone = zone(name).ok_or_else(|| failure(format_args!("unknown time zone {}", &**name)))?;
            let offset = zone.to_offset(Offset::UTC.to_timestamp(*at).unwrap_or(jiff::Timestamp::MAX));
            Ok(at.saturating_add(offset.duration_since(Offset::UTC)))
        }
        _ => no_overload(),
    }
}

/// `Europe/Oslo` or `-02:30`.
fn zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else {
        return if matches!(name, "" | "UTC") { Some(TimeZone::UTC) } else { TimeZone::get(name).ok() };
    };
    let minutes = i32::from(hours.parse::<i8>().ok()?).abs() * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(minutes * if name.starts_with('-') { -60 } else { 60 }).ok().map(TimeZone::fixed)
}
