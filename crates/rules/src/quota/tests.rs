use coracle_api::table::Resource;
use coracle_api::{Kind, Object, Revision, json, yaml};
use serde_json::{Value, json};

use super::*;

fn now() -> Time {
    "2020-01-01T00:00:00Z".parse().unwrap()
}

/// A meter for the limits named in `a=1 b=2`.
fn meter(resource: &Resource, limits: &str, spec: &Value) -> Option<Meter> {
    let names = limits.split_whitespace().map(|limit| limit.split('=').next().unwrap().to_owned());
    let hard = names.map(|name| (name, Quantity::ZERO)).collect();
    Meter::new(&resource.into(), &hard, &json::from_value(spec).unwrap())
}

fn text(amounts: &Amounts) -> String {
    Vec::from_iter(amounts.iter().map(|(name, amount)| format!("{name}={amount}"))).join(" ")
}

fn stored(resource: &Resource, value: &Value, revision: u64) -> Object {
    let mut object = resource.message.blank().unwrap();
    json::read_value_into(&mut *object, value).unwrap();
    Object::stamp(&object.encode(), Revision(revision))
}

fn pod(resources: Value) -> Pod {
    json::from_value(&json!({"spec": {"containers": [{"name": "b", "resources": resources}, {"name": "a"}]}})).unwrap()
}

#[test]
fn objects_are_charged_for_what_they_use() {
    for case in yaml::parse(include_bytes!("cases.yaml")).unwrap().0.as_array().unwrap() {
        let (api_version, kind) = case["kind"].as_str().unwrap().split_once(' ').unwrap();
        let resource = Resource::of_kind(api_version, kind).unwrap();
        let objects =
            Vec::from_iter(case["objects"].as_array().unwrap().iter().zip(2..).map(|(it, n)| stored(resource, it, n)));
        for expected in case["counts"].as_array().unwrap() {
            let used = expected["used"].as_str().unwrap();
            let limits = format!("{used} {}", expected["foreign"].as_str().unwrap_or_default());
            let meter = meter(resource, &limits, expected.get("spec").unwrap_or(&json!({})));
            let counted = meter.map(|meter| Tally::default().count(&meter, objects.iter(), now()).unwrap());
            assert_eq!(text(&counted.unwrap_or_default()), used, "{kind} {expected}");
        }
    }
}

#[test]
fn a_tally_follows_its_objects_and_the_time() {
    let meter = meter(Pod::RESOURCE, "pods", &json!({})).unwrap();
    let deleted = json!({"metadata": {"deletionTimestamp": now().to_string(), "deletionGracePeriodSeconds": 30}});
    let pods = [(&json!({}), 2), (&deleted, 3), (&json!({"status": {"phase": "Failed"}}), 4)];
    let (pods, mut tally) = (pods.map(|(pod, revision)| stored(Pod::RESOURCE, pod, revision)), Tally::default());
    let release = Some(now().plus_seconds(31));
    for (range, seconds, used, expires) in
        [(0..2, 0, "pods=2", release), (1..3, 30, "pods=1", release), (1..3, 31, "pods=0", None)]
    {
        assert_eq!(text(&tally.count(&meter, pods[range].iter(), now().plus_seconds(seconds)).unwrap()), used);
        assert_eq!(tally.expires(), expires);
    }
}

#[test]
fn an_update_is_charged_only_for_what_grows() {
    let meter = meter(Pod::RESOURCE, "cpu memory pods", &json!({})).unwrap();
    let old = pod(json!({"requests": {"cpu": "1", "memory": "2Gi"}}));
    let new = pod(json!({"requests": {"cpu": "1500m", "memory": "1Gi"}}));
    assert_eq!(text(&meter.increase(Some(&old), &new, now())), "cpu=500m");
    assert_eq!(text(&meter.increase(None, &new, now())), "cpu=1500m memory=1Gi pods=1");
}

#[test]
fn a_pod_must_state_the_cpu_and_memory_that_are_limited() {
    let pod = pod(json!({"requests": {"cpu": "1"}}));
    for (limits, spec, expected) in [
        ("cpu limits.cpu", json!({}), Some("cpu for: a; limits.cpu for: a,b")),
        ("pods ephemeral-storage", json!({}), None),
        ("cpu", json!({"scopes": ["Terminating"]}), None),
    ] {
        assert_eq!(meter(Pod::RESOURCE, limits, &spec).unwrap().unstated(&pod).as_deref(), expected, "{limits}");
    }
}
