//! The formats of text that both schemas and expressions know.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use jiff::{SignedDuration, civil::DateTime};

use crate::library::url::Url;

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;
/// The nanoseconds of each unit, with its short names and the word with which its long names start.
const UNITS: [(i64, &[&str], &str); 8] = [
    (1, &["ns"], "nano"),
    (1000, &["us", "µs", "μs"], "micro"),
    (1_000_000, &["ms"], "milli"),
    (SECOND, &["s"], "sec"),
    (60 * SECOND, &["m"], "min"),
    (HOUR, &["h", "hr"], "hour"),
    (24 * HOUR, &["d"], "day"),
    (7 * 24 * HOUR, &["w", "wk"], "week"),
];

/// Whether `text` has the format of this name, if that is one of those known here.
pub fn check(format: &str, text: &str) -> Option<bool> {
    Some(match format {
        "byte" => !text.is_empty() && STANDARD.decode(text).is_ok(),
        "date" => date(text).is_some(),
        "date-time" | "datetime" => date_time(text).is_some(),
        "duration" => lenient_duration(text).is_some(),
        "uri" => Url::parse(text).is_some(),
        "uuid" => is_uuid(text),
        _ => return None,
    })
}

/// Each of the dashes may be left out.
fn is_uuid(text: &str) -> bool {
    let after_group = |rest: &'_ str, digits: usize| {
        let rest = if digits == 8 { rest } else { rest.strip_prefix('-').unwrap_or(rest) };
        let (group, rest) = rest.split_at_checked(digits)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(text.len() - rest.len())
    };
    [8, 4, 4, 4, 12].into_iter().try_fold(0, |at, digits| after_group(&text[at..], digits)) == Some(text.len())
}

pub(crate) fn bytes(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

/// Whether `text` starts as `model` does, where a 0 stands for any digit.
fn starts_like(text: &str, model: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| {
        if wanted == b'0' { byte.is_ascii_digit() } else { byte.eq_ignore_ascii_case(&wanted) }
    };
    text.len() >= model.len() && text.bytes().zip(model.bytes()).all(fits)
}

/// The start of a day.
pub(crate) fn date(text: &str) -> Option<DateTime> {
    Some(text).filter(|text| text.len() == 10 && starts_like(text, "0000-00-00"))?.parse().ok()
}

/// A time of RFC 3339, without leap seconds, in UTC. A `jiff::Timestamp` could not hold the last day of 9999.
pub(crate) fn date_time(text: &str) -> Option<DateTime> {
    let (local, east_minutes) = match text.strip_suffix(['Z', 'z']) {
        Some(local) => (local, 0),
        None => {
            let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
            let sign = [(1, "+00:00"), (-1, "-00:00")].into_iter().find(|(_, model)| starts_like(offset, model))?.0;
            (local, sign * (offset[1..3].parse::<i64>().ok()? * 60 + offset[4..].parse::<i64>().ok()?))
        }
    };
    let (whole, fraction) = local.split_once('.').unwrap_or((local, "0"));
    let valid = whole.len() == 19 && starts_like(whole, "0000-00-00T00:00:00") && !whole.ends_with("60");
    let valid = valid && fraction.bytes().all(|byte| byte.is_ascii_digit());
    let local: DateTime = valid.then(|| format!("{whole}.{fraction:.9}"))?.parse().ok()?;
    local.checked_sub(SignedDuration::from_mins(east_minutes)).ok()
}

/// The nanoseconds of a duration in Go's form, such as `-1h2.5s`.
pub(crate) fn duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |each: char| each.is_ascii_digit() || each == '.';
    let mut nanos = 0_i128;
    if rest == "0" {
        return Some(0);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|each| !is_numeric(each))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (size, ..) =
            UNITS.iter().find(|(size, names, _)| *size <= HOUR && unit != "hr" && names.contains(&unit))?;
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
        let fraction = (fraction.parse().unwrap_or(0.0) * *size as f64).round() as i128;
        nanos = nanos.checked_add(i128::from(whole) * i128::from(*size) + fraction)?;
        if after.is_empty() {
            return if text.starts_with('-') { -nanos } else { nanos }.try_into().ok();
        }
        rest = after;
    }
}

/// A schema also takes durations such as `3 days` or `1w2d`.
pub(crate) fn lenient_duration(text: &str) -> Option<i64> {
    if let Some(nanos) = duration(text) {
        return Some(nanos);
    }
    let (mut rest, mut total) = (text, None::<i64>);
    while let Some(start) = rest.find(|each: char| each.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|each: char| each.is_ascii_digit());
        let count: i64 = rest[start..rest.len() - after.len()].parse().ok()?;
        let after = after.trim_ascii_start();
        rest = after.trim_start_matches(char::is_alphabetic);
        let unit = after[..after.len() - rest.len()].to_lowercase();
        if let Some((size, ..)) =
            UNITS.iter().find(|(_, names, word)| names.contains(&&*unit) || unit.starts_with(word))
        {
            total = Some(total.unwrap_or(0).checked_add(count.checked_mul(*size)?)?);
        }
    }
    total
}
