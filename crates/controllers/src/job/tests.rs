use coracle_api::core::Pod;
use serde_json::{Value, json};

use super::*;
use crate::testing::{NOW, World, ago, merged, object, outline};

struct Scenario {
    world: World,
    now: Time,
}

impl Scenario {
    fn new(spec: Value) -> Self {
        let template = json!({"metadata": {"labels": {"job": "j"}}, "spec": {"containers": [{"name": "main"}]}});
        let spec = merged(json!({"completions": 1, "backoffLimit": 6, "template": template}), spec);
        let mut scenario = Self { world: World::default(), now: *NOW };
        scenario.world.add::<Job>(json!({"metadata": {"name": "j"}, "spec": spec}));
        scenario.settle();
        scenario
    }

    fn indexed(count: i32, spec: Value) -> Self {
        Self::new(merged(json!({"completionMode": "Indexed", "completions": count, "parallelism": count}), spec))
    }

    fn settle(&mut self) -> Vec<String> {
        let now = self.now;
        self.world.settle(|world| next(world, now))
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.now = self.now.plus_seconds(seconds);
        self.settle();
        self
    }

    fn edit(&mut self, spec: Value) -> &mut Self {
        self.world.patch::<Job>("j", json!({"spec": spec}));
        self.wait(0)
    }

    fn end(&mut self, pod: &str, code: i32) {
        let terminated = json!({"exitCode": code, "finishedAt": self.now.to_string()});
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        let containers = json!([{"name": "main", "state": {"terminated": terminated}}]);
        self.world.patch::<Pod>(pod, json!({"status": {"phase": phase, "containerStatuses": containers}}));
    }

    fn exit(&mut self, pod: &str, code: i32) -> &mut Self {
        self.end(pod, code);
        self.wait(0)
    }

    fn running(&self) -> Vec<String> {
        let pods = self.world.all::<Pod>().into_iter().filter(|pod| pod.status.phase.is_empty());
        pods.filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(|pod| pod.metadata.name).collect()
    }

    fn status(&self) -> JobStatus {
        self.world.get::<Job>("j").status
    }

    /// How the Job ended, and its counts of successes and failures.
    fn outcome(&self) -> String {
        let status = self.status();
        let end = ending(&status).map_or("running".into(), |it| format!("{} {}", it.r#type, it.reason));
        format!("{end} {}/{}", status.succeeded, status.failed)
    }

    fn wakes_in(&self) -> Option<i64> {
        next(&self.world, self.now).wake_at.map(|time| time.seconds() - self.now.seconds())
    }
}

fn next(world: &World, now: Time) -> Plan {
    let pods = world.claims("j", "job=j".parse().unwrap(), |pod| Attempt::of(pod).unwrap());
    plan::plan(&world.get("j"), &pods, now)
}

fn on_exit(action: &str, code: i32) -> Value {
    json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}})
}

#[test]
fn a_pod_is_recorded_then_released_then_counted() {
    let mut job = Scenario::new(json!({}));
    job.end("j-1", 0);
    assert_eq!(job.settle(), ["update jobs/j/status; finalizers pods/j-1 []", "update jobs/j/status"]);
    assert_eq!(job.outcome(), "Complete CompletionsReached 1/0");
    assert_eq!(job.world.events, ["Created pod: ", "Job completed"]);
}

#[test]
fn counts_are_exact_wherever_a_plan_is_cut_short() {
    for stages in 1..=2 {
        let mut job = Scenario::new(json!({"completions": 2, "parallelism": 2, "backoffLimit": 0}));
        job.end("j-1", 0);
        job.end("j-2", 1);
        let mut plan = next(&job.world, *NOW);
        plan.stages.truncate(stages);
        job.world.carry_out(plan);
        assert_eq!(job.wait(0).outcome(), "Failed BackoffLimitExceeded 1/1");
    }
}

#[test]
fn no_more_pods_run_than_parallelism_and_the_missing_completions_allow() {
    let mut job = Scenario::new(json!({"completions": 3, "parallelism": 2}));
    assert_eq!(job.exit("j-1", 0).running(), ["j-2", "j-3"]);
    assert_eq!(job.exit("j-2", 0).running(), ["j-3"]);
    assert_eq!(job.exit("j-3", 0).outcome(), "Complete CompletionsReached 3/0");
}

#[test]
fn pods_that_share_a_queue_are_not_replaced_after_a_success() {
    let mut job = Scenario::new(json!({"completions": null, "parallelism": 2}));
    assert_eq!(job.exit("j-1", 0).outcome(), "running 1/0");
    assert_eq!(job.exit("j-2", 1).outcome(), "Complete CompletionsReached 1/1");
}

#[test]
fn failures_are_retried_after_doubling_delays_up_to_the_limit() {
    let mut job = Scenario::new(json!({"backoffLimit": 7}));
    for (round, delay) in (1..).zip([10, 20, 40, 80, 160, 320, 600]) {
        assert_eq!(job.exit(&format!("j-{round}"), 1).wakes_in(), Some(delay));
        assert_eq!((job.wait(delay - 1).running().len(), job.wait(1).running().len()), (0, 1));
    }
    assert_eq!(job.exit("j-8", 1).outcome(), "Failed BackoffLimitExceeded 0/8");
}

#[test]
fn restarts_in_place_count_towards_the_limit() {
    let mut job = Scenario::new(json!({"backoffLimit": 2, "template": {"spec": {"restartPolicy": "OnFailure"}}}));
    for (restarts, expected) in [(1, "running 0/0"), (2, "Failed BackoffLimitExceeded 0/1")] {
        job.world.patch::<Pod>("j-1", json!({"status": {"containerStatuses": [{"restartCount": restarts}]}}));
        assert_eq!(job.wait(0).outcome(), expected);
    }
}

#[test]
fn suspension_stops_pods_without_counting_them_and_restarts_the_deadline() {
    let mut job = Scenario::new(json!({"activeDeadlineSeconds": 30}));
    assert_eq!(job.wait(20).wakes_in(), Some(10));
    assert_eq!(job.edit(json!({"suspend": true})).wait(100).outcome(), "running 0/0");
    assert_eq!((job.running().len(), job.wakes_in()), (0, None));
    assert_eq!(job.edit(json!({"suspend": false})).wait(29).running(), ["j-2"]);
    assert_eq!(job.wait(1).outcome(), "Failed DeadlineExceeded 0/1");
    assert_eq!(job.running().len(), 0);
}

#[test]
fn a_job_ends_only_when_its_last_pod_has_stopped() {
    let template = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let mut job = Scenario::new(json!({"activeDeadlineSeconds": 1, "template": template}));
    assert_eq!((job.wait(1).outcome().as_str(), job.status().terminating), ("running 0/1", Some(1)));
    assert_eq!(job.exit("j-1", 143).outcome(), "Failed DeadlineExceeded 0/1");
}

#[test]
fn the_replacement_policy_says_whether_a_terminating_pod_keeps_its_place() {
    for (policy, running, outcome) in [("TerminatingOrFailed", 1, "running 0/1"), ("Failed", 0, "running 0/0")] {
        let mut job = Scenario::new(json!({"podReplacementPolicy": policy}));
        job.world.patch::<Pod>("j-1", json!({"metadata": {"deletionTimestamp": ago(0)}}));
        assert_eq!((job.wait(0).running().len(), job.outcome().as_str()), (running, outcome));
    }
}

#[test]
fn the_first_failure_rule_that_matches_decides() {
    let others = json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [9]}});
    let rules = json!([on_exit("Ignore", 1), on_exit("Count", 2), others]);
    for (code, expected) in
        [(1, "running 0/0"), (2, "running 0/1"), (9, "running 0/1"), (3, "Failed PodFailurePolicy 0/1")]
    {
        assert_eq!(Scenario::new(json!({"podFailurePolicy": {"rules": rules}})).exit("j-1", code).outcome(), expected);
    }
    let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let mut job =
        Scenario::new(json!({"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": disrupted}]}}));
    job.world.patch::<Pod>("j-1", json!({"status": {"conditions": disrupted}}));
    assert_eq!(job.exit("j-1", 137).outcome(), "running 0/0");
}

#[test]
fn each_index_gets_one_pod_that_knows_it() {
    let mut job = Scenario::indexed(4, json!({"parallelism": 2}));
    assert_eq!(job.exit("j-1-2", 0).running(), ["j-0-1", "j-2-3"]);
    let pod = job.world.get::<Pod>("j-2-3");
    assert_eq!((&*pod.spec.hostname, &*pod.spec.containers[0].env[0].name), ("j-2", "JOB_COMPLETION_INDEX"));
    assert_eq!(job.exit("j-2-3", 0).status().completed_indexes, "1,2");
}

#[test]
fn an_elastic_job_drops_the_indexes_beyond_its_new_size() {
    let mut job = Scenario::indexed(4, json!({}));
    job.exit("j-3-4", 0).edit(json!({"completions": 2, "parallelism": 2}));
    assert_eq!((job.running(), job.outcome()), (vec!["j-0-1".to_owned(), "j-1-2".into()], "running 0/0".into()));
}

#[test]
fn each_index_has_a_back_off_and_a_limit_of_its_own() {
    let rules = json!([on_exit("FailIndex", 42), on_exit("Ignore", 7)]);
    let mut job = Scenario::indexed(3, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": {"rules": rules}}));
    assert_eq!(job.exit("j-0-1", 42).exit("j-1-2", 1).wakes_in(), Some(10));
    assert_eq!(job.wait(10).exit("j-1-4", 7).wakes_in(), Some(20));
    assert_eq!(job.wait(20).exit("j-1-5", 1).running(), ["j-2-3"]);
    assert_eq!(job.exit("j-2-3", 0).outcome(), "Failed FailedIndexes 1/3");
    assert_eq!(job.status().failed_indexes.as_deref(), Some("0,1"));

    let mut job = Scenario::indexed(3, json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 1}));
    assert_eq!(job.exit("j-0-1", 1).exit("j-1-2", 1).outcome(), "Failed MaxFailedIndexesExceeded 0/3");
}

#[test]
fn a_success_rule_ends_the_job_and_the_other_pods_do_not_count_as_failed() {
    let cases = [
        (json!({"succeededCount": 2}), "Complete SuccessPolicy 2/0"),
        (json!({"succeededIndexes": "0,2"}), "Complete SuccessPolicy 2/0"),
        (json!({"succeededIndexes": "1-3", "succeededCount": 1}), "Complete SuccessPolicy 2/0"),
        (json!({"succeededIndexes": "0-2"}), "running 2/0"),
    ];
    for (rule, expected) in cases {
        let mut job = Scenario::indexed(4, json!({"successPolicy": {"rules": [rule]}}));
        assert_eq!(job.exit("j-0-1", 0).exit("j-2-3", 0).outcome(), expected);
    }
}

#[test]
fn many_pods_that_end_at_once_are_listed_a_burst_at_a_time() {
    let mut job = Scenario::new(json!({"completions": 600, "parallelism": 600}));
    job.running().iter().for_each(|pod| job.end(pod, 0));
    job.world.carry_out(next(&job.world, *NOW));
    assert_eq!(job.status().uncounted_terminated_pods.unwrap().succeeded.len(), 500);
    assert_eq!(job.wait(0).outcome(), "Complete CompletionsReached 600/0");
}

#[test]
fn an_adopted_pod_is_tracked() {
    let mut job = Scenario::new(json!({"suspend": true}));
    job.world.add::<Pod>(json!({"metadata": {"name": "found", "labels": {"job": "j"}}}));
    assert_eq!(job.edit(json!({"suspend": false})).running(), ["found"]);
    assert_eq!(job.exit("found", 0).outcome(), "Complete CompletionsReached 1/0");
}

#[test]
fn a_pod_loses_the_finalizer_when_no_job_will_count_it() {
    let owners = json!([{"name": "j", "uid": "j", "controller": true}]);
    let pod = object::<Pod>(json!({"metadata": {"name": "p", "finalizers": [FINALIZER], "ownerReferences": owners}}));
    let finished = json!({"conditions": [{"type": "Failed", "status": "True"}]});
    let cases = [
        (Some(json!({"metadata": {"name": "j"}})), false),
        (Some(json!({"metadata": {"name": "j"}, "spec": {"managedBy": "example.com/x"}, "status": finished})), false),
        (Some(json!({"metadata": {"name": "j"}, "status": finished})), true),
        (Some(json!({"metadata": {"name": "namesake"}})), true),
        (None, true),
    ];
    for (job, is_released) in cases {
        let job = job.map(|job| object::<Job>(job).decode().unwrap());
        assert_eq!(outline(&strays::plan(&pod, job.as_ref())), if is_released { "finalizers pods/p []" } else { "" });
    }
}

#[test]
fn a_job_is_deleted_when_its_time_to_live_has_passed() {
    let mut job = Scenario::new(json!({"ttlSecondsAfterFinished": 5}));
    assert_eq!(expiry::expires_at(&job.world.get("j")), None);
    let job: Job = job.exit("j-1", 0).world.get("j");
    let at = |seconds| {
        expiry::plan(&coracle_api::Object::new(&job), expiry::expires_at(&job).unwrap(), NOW.plus_seconds(seconds))
    };
    assert_eq!((outline(&at(4)), at(4).wake_at), (String::new(), Some(NOW.plus_seconds(5))));
    assert_eq!(outline(&at(5)), "delete jobs/j Foreground");
}
