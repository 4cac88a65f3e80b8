use coracle_api::apps::Deployment;
use coracle_api::{Kind, json};
use serde_json::{Value, json};

use super::sources::{PodValue, Reading, of_resource, values};
use super::*;
use crate::plan::Operation;
use crate::testing::{NOW, ago, merged, object};

/// An autoscaler of 1 to 100 replicas, and its target.
struct Bench {
    autoscaler: HorizontalPodAutoscaler,
    history: History,
    replicas: i32,
    now: Time,
    events: Vec<String>,
}

fn cpu() -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}})
}

fn queue(target: Value) -> Value {
    json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": target}})
}

/// It has two containers that request 50m each, and has been ready for an hour.
fn pod(at: usize, change: Value) -> Pod {
    let container = |name| json!({"name": name, "resources": {"requests": {"cpu": "50m"}}});
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": ago(3600)});
    let pod = json!({
        "metadata": {"name": format!("p{at}")},
        "spec": {"containers": [container("a"), container("b")]},
        "status": {"phase": "Running", "startTime": ago(3600), "conditions": [ready]},
    });
    object::<Pod>(merged(pod, change)).decode().unwrap()
}

/// Each word is a pod: its millicores or `-` for none, after an optional state.
fn pods(words: &str) -> Evidence {
    let readiness = |status, started, changed| {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": ago(changed)});
        json!({"status": {"startTime": ago(started), "conditions": [ready]}})
    };
    let (mut pods, mut values) = (Vec::new(), std::collections::BTreeMap::new());
    for (at, word) in words.split(' ').enumerate() {
        let (state, millis) = word.split_once(':').unwrap_or(("", word));
        let change = match state {
            "" => json!({}),
            "pending" => json!({"status": {"phase": "Pending"}}),
            "failed" => json!({"status": {"phase": "Failed"}}),
            "deleted" => json!({"metadata": {"deletionTimestamp": ago(1)}}),
            "just-ready" => readiness("True", 60, 5),
            "never-ready" => readiness("False", 3600, 3600),
            "overloaded" => readiness("False", 3600, 60),
            "no-request" => json!({"spec": {"containers": [{"name": "a"}]}}),
            "pod-level" => json!({"spec": {"resources": {"requests": {"cpu": "200m"}}}}),
            other => panic!("unknown state {other}"),
        };
        pods.push(pod(at, change));
        values
            .extend(millis.parse().map(|millis| (format!("p{at}"), PodValue { millis, since: NOW.plus_seconds(-15) })));
    }
    Evidence { pods, readings: vec![Ok(Reading::OfPods(values))] }
}

impl Bench {
    fn new(replicas: i32, spec: Value) -> Self {
        let spec = merged(json!({"scaleTargetRef": {"name": "web"}, "maxReplicas": 100}), spec);
        let autoscaler = object::<HorizontalPodAutoscaler>(json!({"metadata": {"name": "h"}, "spec": spec}));
        Self {
            autoscaler: autoscaler.decode().unwrap(),
            history: History::default(),
            replicas,
            now: *NOW,
            events: Vec::new(),
        }
    }

    /// Nothing holds it back.
    fn free(replicas: i32, metrics: Value) -> Self {
        let rules =
            json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 99, "periodSeconds": 1}]});
        Self::new(replicas, json!({"metrics": metrics, "behavior": {"scaleUp": rules, "scaleDown": rules}}))
    }

    fn plan(&mut self, evidence: Evidence) -> Plan {
        let scale = json!({"spec": {"replicas": self.replicas}, "status": {"replicas": self.replicas}});
        let scale = Ok((Deployment::RESOURCE.into(), json::from_value(&scale).unwrap()));
        let observed = Observed { autoscaler: self.autoscaler.clone(), scale, evidence: Ok(evidence) };
        plan::plan(&observed, &mut self.history, self.now)
    }

    /// Carries a round out, lets time pass until the next, and gives the number of replicas.
    fn round(&mut self, evidence: Evidence) -> i32 {
        let plan = self.plan(evidence);
        self.events.extend(plan.warning.map(|note| format!("{}: {}", note.reason, note.message)));
        for action in plan.stages.into_iter().flatten() {
            let Operation::Update(written) = action.operation else { panic!("not an update") };
            let written = coracle_api::Object::new(&*written);
            match &*action.target.subresource {
                "scale" => self.replicas = written.decode::<Scale>().unwrap().spec.replicas,
                _ => self.autoscaler = written.decode().unwrap(),
            }
            self.events.extend(action.on_success.map(|note| note.message));
        }
        self.now = plan.wake_at.unwrap();
        self.replicas
    }

    /// A round for each number of replicas that a metric calls for.
    fn follow(replicas: i32, mut spec: Value, wishes: &[i64]) -> (Vec<i32>, String) {
        spec["metrics"] = json!([queue(json!({"averageValue": "1"}))]);
        let mut bench = Self::new(replicas, spec);
        let counts = wishes.iter().map(|wish| bench.round(totals(&[Some(*wish)]))).collect();
        (counts, bench.reasons())
    }

    fn reasons(&self) -> String {
        Vec::from_iter(self.autoscaler.status.conditions.iter().map(|it| &*it.reason)).join(" ")
    }
}

fn totals(values: &[Option<i64>]) -> Evidence {
    let reading = |value: &Option<i64>| value.map(|units| Reading::Total(units * 1000)).ok_or("down".into());
    Evidence { readings: values.iter().map(reading).collect(), ..pods("0 0 never-ready:0") }
}

#[test]
fn utilization_decides_and_pods_without_a_sound_value_only_hold_a_change_back() {
    for (words, expected) in [
        ("100 100", 4),
        ("55 55", 2),
        ("45 45", 2),
        ("56 56", 3),
        ("10 10 10 10", 1),
        ("10 10 10 -", 3),
        ("40 40 - -", 4),
        ("90 90 - -", 4),
        ("200 200 - -", 8),
        ("70 pending:-", 2),
        ("10 10 pending:- pending:-", 1),
        ("50 just-ready:900", 2),
        ("50 never-ready:900", 2),
        ("50 overloaded:150", 4),
        ("100 100 deleted:900 failed:900", 4),
        ("pod-level:400", 4),
    ] {
        let count = words.split(' ').filter(|word| !word.starts_with("deleted") && !word.starts_with("failed")).count();
        assert_eq!(Bench::free(count as i32, json!([cpu()])).round(pods(words)), expected, "{words}");
    }
}

#[test]
fn each_kind_of_metric_proposes_and_shows_its_value() {
    let container = json!({"name": "cpu", "container": "a", "target": {"averageUtilization": 50}});
    let per_pod = json!({"metric": {"name": "load"}, "target": {"averageValue": "20m"}});
    let object = json!({"metric": {"name": "hits"}, "describedObject": {"kind": "Ingress"}, "target": {"value": "4"}});
    for (metric, evidence, replicas, field, current) in [
        (cpu(), pods("60 90 75"), 5, "resource", json!({"averageValue": "75m", "averageUtilization": 75})),
        (
            json!({"containerResource": container}),
            pods("50 50 50"),
            6,
            "containerResource",
            json!({"averageValue": "50m", "averageUtilization": 100}),
        ),
        (json!({"pods": per_pod}), pods("40 40 just-ready:40"), 6, "pods", json!({"averageValue": "40m"})),
        (json!({"object": object}), totals(&[Some(10)]), 5, "object", json!({"value": "10"})),
        (queue(json!({"averageValue": "4"})), totals(&[Some(30)]), 8, "external", json!({"averageValue": "10"})),
    ] {
        let mut bench = Bench::free(3, json!([metric]));
        assert_eq!(bench.round(evidence), replicas, "{field}");
        assert_eq!(json::to_value(&bench.autoscaler.status.current_metrics[0]).unwrap()[field]["current"], current);
    }
}

#[test]
fn a_change_is_explained_and_a_steady_round_writes_nothing() {
    let mut bench = Bench::new(1, json!({"metrics": [cpu()]}));
    bench.round(pods("100"));
    assert_eq!(bench.events, ["New size: 2; reason: cpu resource utilization (percentage of request) above target"]);
    assert_eq!(bench.reasons(), "SucceededRescale ValidMetricFound DesiredWithinRange");
    assert_eq!(bench.autoscaler.status.last_scale_time, Some(*NOW));
    bench.round(pods("50 50"));
    assert!(bench.plan(pods("50 50")).stages.is_empty());
}

#[test]
fn an_unknown_metric_stops_only_scaling_down() {
    let metric = queue(json!({"averageValue": "1"}));
    let mut bench = Bench::free(5, json!([metric, metric]));
    assert_eq!(bench.round(totals(&[None, Some(2)])), 5);
    assert_eq!(bench.reasons(), "SucceededGetScale FailedGetExternalMetric");
    assert_eq!(bench.events, ["FailedGetExternalMetric: failed to get the metric queue: down"]);
    assert_eq!(bench.round(totals(&[None, Some(8)])), 8);
    assert_eq!(bench.round(totals(&[Some(3), Some(2)])), 3);

    let mut bench = Bench::free(2, json!([cpu()]));
    assert_eq!(bench.round(pods("100 no-request:100")), 2);
    assert!(bench.events[0].ends_with("missing request for cpu in container a of Pod p1"), "{:?}", bench.events);
}

#[test]
fn the_bounds_hold_without_metrics_and_zero_replicas_switch_it_off() {
    for (replicas, expected) in [(0, 0), (1, 3), (200, 100)] {
        let mut bench = Bench::new(replicas, json!({"minReplicas": 3, "metrics": [cpu()]}));
        assert_eq!(bench.round(totals(&[None])), expected);
    }
    let bounds =
        json!({"minReplicas": 2, "maxReplicas": 3, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}});
    assert_eq!(
        Bench::follow(2, bounds.clone(), &[9, 9]),
        (vec![3, 3], "ReadyForNewScale ValidMetricFound TooManyReplicas".into())
    );
    assert_eq!(Bench::follow(2, bounds, &[0]), (vec![2], "ReadyForNewScale ValidMetricFound TooFewReplicas".into()));
}

#[test]
fn without_a_behavior_it_doubles_at_most_and_shrinks_after_five_minutes() {
    assert_eq!(
        Bench::follow(1, json!({}), &[50, 50, 50]),
        (vec![4, 8, 16], "SucceededRescale ValidMetricFound ScaleUpLimit".into())
    );
    let (counts, _) = Bench::follow(9, json!({}), &[2; 21]);
    assert_eq!(counts[19..], [9, 2]);
    assert!(Bench::follow(9, json!({}), &[2]).1.starts_with("ScaleDownStabilized"));
}

#[test]
fn policies_set_the_pace_and_windows_the_patience() {
    let policies =
        [("Pods", 4), ("Percent", 10)].map(|(unit, value)| json!({"type": unit, "value": value, "periodSeconds": 30}));
    let both = |select: &str, window: i32| {
        let rules = json!({"selectPolicy": select, "stabilizationWindowSeconds": window, "policies": policies});
        json!({"behavior": {"scaleUp": rules, "scaleDown": rules}})
    };
    for (replicas, spec, wishes, expected) in [
        (80, both("Max", 0), [1; 5], [72, 72, 64, 64, 57]),
        (80, both("Min", 0), [1; 5], [76, 76, 72, 72, 68]),
        (80, both("Disabled", 0), [1, 1, 100, 100, 1], [80; 5]),
        (2, both("Max", 0), [4, 50, 50, 50, 50], [4, 6, 8, 10, 12]),
        (2, both("Max", 30), [5, 4, 5, 5, 1], [2, 2, 4, 5, 5]),
    ] {
        assert_eq!(Bench::follow(replicas, spec.clone(), &wishes).0, expected, "{spec}");
    }
}

#[test]
fn a_change_that_was_refused_uses_up_nothing_of_a_policy() {
    let rules = json!({"policies": [{"type": "Pods", "value": 1, "periodSeconds": 600}]});
    let mut bench =
        Bench::new(1, json!({"metrics": [queue(json!({"averageValue": "1"}))], "behavior": {"scaleUp": rules}}));
    bench.plan(totals(&[Some(9)]));
    assert_eq!([(); 2].map(|()| bench.round(totals(&[Some(9)]))), [2, 2]);
}

#[test]
fn answers_of_the_metrics_apis_are_read_and_faulty_ones_named() {
    let container = |name, usage| json!({"name": name, "usage": usage});
    let item = |name, second| {
        let containers = [container("a", json!({"cpu": "1500000n"})), container("b", second)];
        json!({"metadata": {"name": name}, "timestamp": ago(0), "window": "10.5s", "containers": containers})
    };
    let list =
        || json::from_value(&json!({"items": [item("whole", json!({"cpu": "5m"})), item("part", json!({}))]})).unwrap();
    let value = |millis| PodValue { millis, since: NOW.plus_seconds(-10) };
    assert_eq!(of_resource(list(), "cpu", None), Ok(Reading::OfPods([("whole".into(), value(7))].into())));
    assert_eq!(of_resource(list(), "cpu", Some("c")), Ok(Reading::OfPods(Default::default())));

    let custom = |items| values("custom", Ok(json!({"items": items})));
    let items = json!([{"describedObject": {"name": "p"}, "value": "1500m"}, {"value": 2}]);
    assert_eq!(custom(items), Ok(vec![("p".into(), 1500), (String::new(), 2000)]));
    assert_eq!(custom(json!([])).unwrap_err(), "no metrics returned from custom metrics API");
    assert!(custom(json!([{"value": "much"}])).unwrap_err().contains("\"much\""));
}
