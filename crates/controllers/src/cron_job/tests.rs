use coracle_api::batch::Job;
use serde_json::{Value, json};

use super::*;
use crate::testing::{World, merged};

/// A CronJob that was made at the start of 1970 and runs every ten minutes, so that its Jobs are `c-10`, `c-20`, ...
struct Scenario(World);

fn next(world: &World, minute: i64) -> Plan {
    let observed = Observed {
        cron_job: world.get("c"),
        jobs: world.claims("c", "".parse().unwrap(), Run::of).controlled,
        has_job: &|name| world.find::<Job>(name).is_some(),
    };
    plan::plan(&observed, Time::from_seconds(minute * 60))
}

impl Scenario {
    fn new(spec: Value) -> Self {
        let (mut world, metadata) =
            (World::default(), json!({"name": "c", "creationTimestamp": "1970-01-01T00:00:01Z"}));
        world.add::<CronJob>(json!({"metadata": metadata, "spec": merged(json!({"schedule": "*/10 * * * *"}), spec)}));
        Self(world)
    }

    /// The Jobs that exist at that minute.
    fn at(&mut self, minute: i64) -> Vec<String> {
        self.0.settle(|world| next(world, minute));
        self.0.all::<Job>().into_iter().map(|job| job.metadata.name).collect()
    }

    fn finish(&mut self, minute: i64, r#type: &str) -> &mut Self {
        let time = Time::from_seconds(minute * 60).to_string();
        let (conditions, end) =
            (json!([{"type": r#type, "status": "True"}]), Some(&time).filter(|_| r#type == "Complete"));
        let status = json!({"conditions": conditions, "startTime": time, "completionTime": end});
        self.0.patch::<Job>(&format!("c-{minute}"), json!({"status": status}));
        self
    }

    fn active(&self) -> Vec<String> {
        self.0.get::<CronJob>("c").status.active.into_iter().map(|job| job.name).collect()
    }
}

#[test]
fn a_job_starts_on_time_and_only_once() {
    let mut cron = Scenario::new(json!({"timeZone": "Europe/Paris"}));
    assert_eq!((cron.at(9).len(), next(&cron.0, 9).wake_at), (0, Some(Time::from_seconds(600))));
    assert_eq!([cron.at(10), cron.active()], [["c-10"]; 2]);
    assert_eq!(cron.0.get::<Job>("c-10").metadata.annotations.values().next().unwrap(), "1970-01-01T01:10:00+01:00");
    cron.0.remove::<Job>("c-10");
    assert_eq!(
        (cron.at(19).len(), cron.active().len(), next(&cron.0, 19).wake_at),
        (0, 0, Some(Time::from_seconds(1200)))
    );
}

#[test]
fn the_schedule_follows_a_corrected_clock_but_not_one_that_is_unset_or_a_little_behind() {
    let (mut cron, today, ahead) = (Scenario::new(json!({})), 30_000_000, 30_500_000);
    assert_eq!(
        [cron.at(ahead), cron.at(ahead - 60), cron.at(20), cron.at(30), cron.at(today + 1)],
        [["c-30500000"]; 5]
    );
    assert_eq!(cron.at(today + 10), ["c-30500000", "c-30000010"]);
}

#[test]
fn a_job_whose_start_was_not_recorded_is_neither_repeated_nor_replaced() {
    let mut cron = Scenario::new(json!({"concurrencyPolicy": "Replace"}));
    let mut plan = next(&cron.0, 10);
    plan.stages.truncate(1);
    cron.0.carry_out(plan);
    assert_eq!(cron.0.settle(|world| next(world, 11)), ["update cronjobs/c/status"]);
    assert_eq!(cron.active(), ["c-10"]);
}

#[test]
fn the_concurrency_policy_decides_about_a_run_that_overlaps_the_last() {
    let cases: [(&str, &[&str]); 3] = [("Allow", &["c-10", "c-20"]), ("Forbid", &["c-10"]), ("Replace", &["c-20"])];
    for (policy, expected) in cases {
        let mut cron = Scenario::new(json!({"concurrencyPolicy": policy}));
        cron.at(10);
        assert_eq!([cron.at(20), cron.active()], [expected; 2]);
    }
}

#[test]
fn a_forbidden_run_starts_late_when_the_last_has_finished() {
    let mut cron = Scenario::new(json!({"concurrencyPolicy": "Forbid"}));
    cron.at(10);
    assert_eq!(next(&cron.0, 25).notice.unwrap().reason, "JobAlreadyActive");
    assert_eq!(cron.finish(10, "Complete").at(26), ["c-10", "c-20"]);
    assert!(cron.0.events.contains(&"Saw completed job: c-10, condition: Complete".into()));
}

#[test]
fn only_the_latest_missed_run_is_started_and_only_within_its_deadline() {
    let cases: [(Value, i64, &[&str], Option<&str>); 6] = [
        (json!({}), 95, &["c-90"], None),
        (json!({}), 30_000_005, &["c-30000000"], Some("TooManyMissedTimes")),
        (json!({"startingDeadlineSeconds": 300}), 30_000_005, &["c-30000000"], None),
        (json!({"startingDeadlineSeconds": 299}), 95, &[], Some("MissSchedule")),
        (json!({"suspend": true}), 95, &[], None),
        (json!({"timeZone": "Mars/Olympus"}), 95, &[], Some("UnparseableSchedule")),
    ];
    for (spec, minute, jobs, warning) in cases {
        let mut cron = Scenario::new(spec);
        assert_eq!(next(&cron.0, minute).warning.map(|note| note.reason), warning);
        assert_eq!(cron.at(minute), jobs);
    }
}

#[test]
fn the_oldest_finished_jobs_beyond_each_limit_are_deleted() {
    let mut cron = Scenario::new(json!({"successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0}));
    for (minute, end) in [(10, "Complete"), (20, "Complete"), (30, "Failed")] {
        cron.at(minute);
        cron.finish(minute, end);
    }
    assert_eq!(cron.at(40), ["c-20", "c-40"]);
    assert_eq!(cron.0.get::<CronJob>("c").status.last_successful_time, Some(Time::from_seconds(1200)));
}
