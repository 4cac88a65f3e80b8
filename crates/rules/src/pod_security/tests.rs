use coracle_api::{core::Pod, json, yaml};

use super::*;

/// Reads `enforce=baseline warn-version=v1.2`.
fn policy(labels: &str) -> Policy<'_> {
    let pairs = labels.split_whitespace().filter_map(|label| label.split_once('='));
    Policy::of(|key| {
        pairs.clone().find(|(short, _)| key == format!("pod-security.kubernetes.io/{short}")).map(|it| it.1)
    })
}

#[test]
fn each_control_refuses_what_it_is_about_from_its_version_on() {
    for case in yaml::parse(include_bytes!("cases.yaml")).unwrap().0.as_array().unwrap() {
        let pod: Pod = json::from_value(&case["pod"]).unwrap();
        for (standard, expected) in case["gives"].as_object().unwrap() {
            let (level, version) = standard.split_once('/').unwrap_or((standard, "latest"));
            let labels = format!("enforce={level} enforce-version={version}");
            let found = policy(&labels).enforce.violations(&pod.metadata, &pod.spec);
            let (detailed, short) = found.map(|found| (found.to_string(), found.reasons())).unwrap_or_default();
            assert!(*expected == detailed || *expected == short, "{standard} {}\n{detailed}", case["pod"]);
        }
    }
}

#[test]
fn labels_make_a_policy() {
    for (labels, expected, bad) in [
        ("", "privileged:latest privileged:latest privileged:latest", 0),
        ("enforce=baseline enforce-version=v1.9", "baseline:v1.9 privileged:latest baseline:v1.9", 0),
        ("enforce=baseline warn-version=v1.99", "baseline:latest privileged:latest baseline:v1.99", 0),
        ("enforce=restricted warn=privileged audit=baseline", "restricted:latest baseline:latest privileged:latest", 0),
        ("enforce=x audit=x", "restricted:latest privileged:latest privileged:latest", 2),
        (
            "enforce-version=v1.01 audit-version=v2.0 warn-version=v1.+1",
            "privileged:latest privileged:latest privileged:latest",
            3,
        ),
    ] {
        let Policy { enforce, audit, warn, bad_labels } = policy(labels);
        assert_eq!((&*format!("{enforce} {audit} {warn}"), bad_labels.len()), (expected, bad), "{labels}");
    }
}
