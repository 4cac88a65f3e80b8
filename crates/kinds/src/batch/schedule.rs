//! The syntax of a CronJob's schedule and time zone.
//!
//! Cron libraries accept more than Kubernetes does, such as `L`, `#` and a field of seconds.

use coracle_api::Duration;
use jiff::tz::TimeZone;

use crate::check::{Verdict, must};

const SHORTHANDS: &[&str] = &["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

struct Field {
    name: &'static str,
    least: usize,
    most: usize,
    /// Names for the values from `least` on.
    words: &'static [&'static str],
}

const FIELDS: [Field; 5] = [
    Field { name: "minute", least: 0, most: 59, words: &[] },
    Field { name: "hour", least: 0, most: 23, words: &[] },
    Field { name: "day of the month", least: 1, most: 31, words: &[] },
    Field {
        name: "month",
        least: 1,
        most: 12,
        words: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    },
    Field { name: "day of the week", least: 0, most: 6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

impl Field {
    fn value(&self, text: &str) -> Option<usize> {
        let named = self.words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|index| index + self.least);
        named.or(text.parse().ok()).filter(|value| (self.least..=self.most).contains(value))
    }

    /// `*`, a value or a range, with an optional `/STEP`.
    fn accepts(&self, term: &str) -> bool {
        let (range, step) = term.split_once('/').unwrap_or((term, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let is_range = self.value(first).zip(self.value(last)).is_some_and(|(first, last)| first <= last);
        (is_range || matches!(first, "*" | "?")) && step.parse::<i64>().is_ok_and(i64::is_positive)
    }
}

pub(super) fn schedule(text: &str) -> Verdict {
    must(!text.contains("TZ"), "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")?;
    if let Some(interval) = text.strip_prefix("@every ") {
        return must(interval.parse::<Duration>().is_ok(), "must have a duration such as 1h30m after @every");
    }
    if SHORTHANDS.contains(&text) {
        return Ok(());
    }
    must(text.split_whitespace().count() == FIELDS.len(), "must have five fields, or be a shorthand such as @daily")?;
    for (field, terms) in FIELDS.iter().zip(text.split_whitespace()) {
        if let Some(term) = terms.split(',').find(|term| !term.is_empty() && !field.accepts(term)) {
            return Err(format!(
                "{term:?} is not a {} from {} to {}, or a range of them",
                field.name, field.least, field.most
            )
            .into());
        }
    }
    Ok(())
}

pub(super) fn time_zone(name: &str) -> Verdict {
    // The look-up ignores case, and other readers of the name do not.
    let is_known = TimeZone::get(name).is_ok_and(|zone| zone.iana_name() == Some(name));
    must(is_known, "unknown time zone; it must be a name from the IANA database, such as Europe/Paris")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_standard_cron() {
        for text in ["* * * * *", "*/5 0-23/2 1,15 JAN-mar ?", " 5/10 0 31 12 sun ", "@daily", "@every 1h30m"] {
            assert_eq!(schedule(text), Ok(()), "{text}");
        }
        let wrong = [
            "* * * *",
            "* * * * * *",
            "60 * * * *",
            "* * 0 * *",
            "* * * * 7",
            "* * L * *",
            "5-1 * * * *",
            "*/0 * * * *",
        ];
        for text in wrong.into_iter().chain(["@often", "@every day", "TZ=UTC * * * * *"]) {
            assert!(schedule(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_zone_is_named_exactly() {
        assert_eq!(time_zone("UTC"), Ok(()));
        for name in ["", "utc", "Local", "Mars/Olympus", "../UTC"] {
            assert!(time_zone(name).is_err(), "{name}");
        }
    }
}
