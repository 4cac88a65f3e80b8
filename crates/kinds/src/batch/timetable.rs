//! When a CronJob runs.
//!
//! A run is due whenever the clock on the wall shows a time of the schedule. So a time that daylight saving skips has
//! no run, and one that it repeats has two.

use std::borrow::Cow;
use std::iter::successors;

use coracle_api::Time;
use coracle_api::batch::CronJobSpec;
use jiff::tz::{Offset, TimeZone};

use super::schedule::{Calendar, Schedule, find_zone};

/// The longest wait for a date that exists, which is that for 29 February across a century.
const HORIZON_SECONDS: i64 = 9 * 366 * 86_400;

pub struct Timetable {
    schedule: Schedule,
    zone: TimeZone,
}

impl Timetable {
    /// With no time zone, the schedule is in UTC.
    pub fn of(spec: &CronJobSpec) -> Result<Self, Cow<'static, str>> {
        let zone = spec.time_zone.as_deref().map_or(Ok(TimeZone::UTC), find_zone)?;
        Ok(Self { schedule: spec.schedule.parse()?, zone })
    }

    /// The runs that follow one at `time`.
    pub fn after(&self, time: Time) -> impl Iterator<Item = Time> {
        let next = move |&time: &Time| match &self.schedule {
            Schedule::Every(seconds) => Some(time.plus_seconds(*seconds)).filter(|&next| next > time),
            Schedule::On(calendar) => self.next_on(calendar, time),
        };
        successors(next(&time), next)
    }

    /// The last of the runs after `time` that is due at `now`, however many there are before it.
    pub fn latest(&self, time: Time, now: Time) -> Option<Time> {
        let elapsed = now.seconds() - time.seconds();
        self.after(time).next().filter(|&first| first <= now)?;
        if let Schedule::Every(seconds) = self.schedule {
            return Some(now.plus_seconds(-(elapsed % seconds)));
        }
        let mut spans = successors(Some(60), |&span| (span < elapsed).then(|| span * 2));
        spans.find_map(|span| self.after(now.plus_seconds(-span).max(time)).take_while(|&run| run <= now).last())
    }

    /// The time in RFC 3339, with the offset that the zone has then.
    pub fn local(&self, time: Time) -> String {
        match self.zone.to_offset(time.timestamp()) {
            Offset::UTC => time.to_string(),
            offset => time.timestamp().display_with_offset(offset).to_string(),
        }
    }

    fn next_on(&self, calendar: &Calendar, time: Time) -> Option<Time> {
        let mut second = time.seconds() - time.seconds().rem_euclid(60) + 60;
        while second <= time.plus_seconds(HORIZON_SECONDS).seconds() {
            let wall = self.zone.to_datetime(Time::from_seconds(second).timestamp());
            let minutes = match (calendar.has_day(wall.date()), calendar.hours.has(wall.hour())) {
                (true, true) if calendar.minutes.has(wall.minute()) => return Some(Time::from_seconds(second)),
                (true, true) => 1,
                // Clocks are changed at a quarter of an hour, and by less than four hours.
                (false, _) if wall.hour() < 20 => 60 * (20 - i64::from(wall.hour())) - i64::from(wall.minute()),
                _ => 15 - i64::from(wall.minute()) % 15,
            };
            second += 60 * minutes;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timetable(schedule: &str, zone: &str) -> Timetable {
        Timetable::of(&CronJobSpec { schedule: schedule.into(), time_zone: Some(zone.into()), ..Default::default() })
            .unwrap()
    }

    fn time(text: &str) -> Time {
        format!("{text}:00Z").parse().unwrap()
    }

    #[test]
    fn runs_follow_the_clock_on_the_wall() {
        let cases: [(&str, &str, &str, &[&str]); 11] = [
            ("5/20 * * * *", "UTC", "2025-01-01T00:25", &["2025-01-01T00:45", "2025-01-01T01:05"]),
            ("@weekly", "UTC", "2025-01-01T00:00", &["2025-01-05T00:00", "2025-01-12T00:00"]),
            ("@every 90m", "UTC", "2025-01-01T00:07", &["2025-01-01T01:37", "2025-01-01T03:07"]),
            ("0 0 4 * mon", "UTC", "2025-01-01T00:00", &["2025-01-04T00:00", "2025-01-06T00:00"]),
            ("0 0 */10 * mon", "UTC", "2025-01-01T00:00", &["2025-01-06T00:00", "2025-01-11T00:00"]),
            ("0 0 29 feb ?", "UTC", "2096-03-01T00:00", &["2104-02-29T00:00", "2108-02-29T00:00"]),
            ("0 0 31 2 *", "UTC", "2025-01-01T00:00", &[]),
            ("* * * * *", "UTC", "9999-12-30T21:59", &[]),
            ("0 9 * * *", "Asia/Kathmandu", "2025-01-01T00:00", &["2025-01-01T03:15", "2025-01-02T03:15"]),
            ("30 2 * * *", "Europe/Paris", "2025-03-29T00:00", &["2025-03-29T01:30", "2025-03-31T00:30"]),
            ("30 2 * * *", "Europe/Paris", "2025-10-26T00:00", &["2025-10-26T00:30", "2025-10-26T01:30"]),
        ];
        for (schedule, zone, from, expected) in cases {
            let runs = Vec::from_iter(timetable(schedule, zone).after(time(from)).take(2));
            assert_eq!(runs, Vec::from_iter(expected.iter().map(|text| time(text))), "{schedule}");
        }
    }

    #[test]
    fn the_latest_run_is_the_last_that_stepping_through_them_finds() {
        let start = time("2025-10-01T00:07");
        for schedule in ["*/7 * * * *", "30 2 * * *", "0 9-17 * * 1-5", "@monthly", "@every 5h"] {
            let timetable = timetable(schedule, "Europe/Paris");
            for now in [-60, 0, 59, 4000, 100_000, 2_165_000, 3_000_000].map(|seconds| start.plus_seconds(seconds)) {
                let last = timetable.after(start).take_while(|&run| run <= now).last();
                assert_eq!(timetable.latest(start, now), last, "{schedule} at {now}");
            }
        }
    }
}
