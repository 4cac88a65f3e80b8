use coracle_api::{
    Described, Message, Object, Revision,
    apiextensions::JSONSchemaProps,
    apps::ControllerRevision,
    core::{ConfigMap, Pod, PodSecurityContext},
    json,
    protobuf::{self, Envelope},
    wire, yaml,
};
use proptest::prelude::*;
use serde_json::json;

fn text(message: &dyn Message) -> String {
    String::from_utf8(json::to_vec(message)).expect("JSON is UTF-8")
}

#[test]
fn zero_values_are_written_as_go_writes_them() {
    let pod: Pod =
        json::from_slice(br#"{"status":{"conditions":[null]},"spec":{"priority":0,"hostPID":false,"volumes":[]}}"#)
            .unwrap();
    assert_eq!(
        text(&pod),
        r#"{"kind":"Pod","apiVersion":"v1","metadata":{},"spec":{"containers":null,"priority":0},"status":{"conditions":[{"type":"","status":"","lastProbeTime":null,"lastTransitionTime":null}]}}"#
    );
}

#[test]
fn unknown_and_duplicate_fields_are_reported_and_the_last_value_wins() {
    let body = br#"{"spec":{"containers":[{"name":"a"}],"containers":[{"name":"b","Image":"x"}]},"metadata":{"labels":{"a":"1","a":"2"}}}"#;
    let mut pod = Pod::default();
    assert_eq!(
        json::read_into(&mut pod, body).unwrap().complaints,
        [
            r#"duplicate field "spec.containers""#,
            r#"unknown field "spec.containers[0].Image""#,
            r#"duplicate field "metadata.labels.a""#
        ]
    );
    assert_eq!((pod.spec.containers.len(), &*pod.spec.containers[0].name, &*pod.metadata.labels["a"]), (1, "b", "2"));
}

#[test]
fn text_in_place_of_a_schema_is_passed_over_with_a_complaint() {
    let mut schema = JSONSchemaProps::default();
    let findings = json::read_into(&mut schema, br#"{"items":"string"}"#).unwrap();
    assert_eq!(schema, JSONSchemaProps::default());
    assert_eq!(findings.complaints, [r#"ignored field "items""#]);
}

#[test]
fn items_that_are_neither_a_schema_nor_a_list_are_absent_in_protobuf_too() {
    let mut schema = Vec::new();
    wire::put_bytes(JSONSchemaProps::TYPE.field("items").unwrap().number, &[], &mut schema);
    assert_eq!(protobuf::decode(&schema), Ok(JSONSchemaProps::default()));
}

#[test]
fn a_value_of_the_wrong_type_is_refused_with_its_path() {
    let cases = [
        (r#"{"spec":{"priority":2147483648}}"#, "spec.priority"),
        (r#"{"spec":{"priority":1.5}}"#, "spec.priority"),
        (r#"{"spec":{"containers":[{"name":7}]}}"#, "spec.containers[0].name"),
        (r#"{"spec":{"containers":{}}}"#, "spec.containers"),
        (r#"{"spec":{"overhead":{"cpu":"lots"}}}"#, "spec.overhead.cpu"),
    ];
    for (body, path) in cases {
        let error = json::from_slice::<Pod>(body.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(path), "{error}");
    }
}

#[test]
fn embedded_json_keeps_its_bytes_and_is_shown_compact() {
    let revision: ControllerRevision = json::from_slice(b"{\"data\":{\"b\": \"x \\\" y\",\n\"a\": 1}}").unwrap();
    assert!(revision.data.0.contains(&b'\n'));
    assert!(text(&revision).contains(r#""data":{"b":"x \" y","a":1}"#));
}

#[test]
fn protobuf_cannot_smuggle_bytes_into_json() {
    let mut revision = ControllerRevision::default();
    revision.data.0 = br#"1,"revision":7"#.to_vec();
    assert!(protobuf::decode::<ControllerRevision>(&revision.encode()).is_err());
}

#[test]
fn nesting_is_bounded_in_every_encoding() {
    let mut nested = Vec::new();
    for _ in 0..2000 {
        let mut outer = Vec::new();
        wire::put_bytes(JSONSchemaProps::TYPE.field("not").unwrap().number, &nested, &mut outer);
        nested = outer;
    }
    let lists = "[".repeat(2000) + &"]".repeat(2000);
    let errors = [
        protobuf::decode::<JSONSchemaProps>(&nested).unwrap_err(),
        json::from_slice::<JSONSchemaProps>(r#"{"not":"#.repeat(2000).as_bytes()).unwrap_err(),
        json::from_slice::<ControllerRevision>(format!(r#"{{"data":{lists}}}"#).as_bytes()).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("limit of 120 levels")), "{errors:?}");
    assert!(yaml::parse(lists.as_bytes()).is_err());
}

#[test]
fn a_small_body_cannot_stand_for_a_huge_object() {
    let mut pod = Pod::default();
    pod.spec.containers.resize(100_000, Default::default());
    let json = format!(r#"{{"spec":{{"containers":[{}null]}}}}"#, "null,".repeat(100_000));
    let errors = [protobuf::decode::<Pod>(&pod.encode()).err(), json::from_slice::<Pod>(json.as_bytes()).err()];
    assert!(errors.into_iter().all(|error| error.unwrap().to_string().contains("limit of 100000 nested objects")));
}

#[test]
fn packed_integers_are_read() {
    let mut packed = Vec::new();
    wire::put_bytes(PodSecurityContext::TYPE.field("supplementalGroups").unwrap().number, &[1, 0x80, 1], &mut packed);
    assert_eq!(protobuf::decode::<PodSecurityContext>(&packed).unwrap().supplemental_groups, [1, 128]);
}

#[test]
fn envelopes_and_watch_frames_read_back() {
    let message = [7; 300];
    let (envelope, mut frame) = (Envelope::new(Pod::TYPE, &message), Vec::new());
    protobuf::write_watch_frame("ADDED", &envelope, &mut frame);
    assert_eq!(frame[..4], (frame.len() as u32 - 4).to_be_bytes());
    assert_eq!(protobuf::read_watch_frame(&frame[4..]), Ok(("ADDED", envelope)));
}

#[test]
fn stamping_changes_only_the_resource_version() {
    let body =
        br#"{"metadata":{"name":"a","namespace":"b","labels":{"x":"","y":"1"},"finalizers":["f"]},"data":{"k":"v"}}"#;
    let mut map: ConfigMap = json::from_slice(body).unwrap();
    let unstamped = map.encode();
    let object = Object::stamp(Object::stamp(&unstamped, Revision(9)).bytes(), Revision(10));
    map.metadata.resource_version = "10".into();
    assert_eq!(object, Object::new(&map));
    assert_eq!(object.unstamped(), unstamped);
    assert!(object.has_content(&unstamped) && !object.has_content(&unstamped[..unstamped.len() - 1]));
    assert_eq!((object.namespace(), object.name(), object.revision()), ("b", "a", Revision(10)));
    assert_eq!(object.meta().labels().collect::<Vec<_>>(), [("x", ""), ("y", "1")]);
    assert_eq!(object.meta().finalizers().collect::<Vec<_>>(), ["f"]);
}

#[test]
fn yaml_reads_as_people_save_it() {
    let saved = "\u{feff}on: yes\r\nquoted: 'yes'\r\nmode: 0644\r\nday: 2025-03-01\r\n8080: ~\r\nbig: 9007199254740993\r\n\
                 base: &base {a: 1}\r\nmore: {<<: *base, b: 2}\r\n";
    let (value, complaint) = yaml::parse(saved.as_bytes()).unwrap();
    let expected = json!({
        "on": true, "quoted": "yes", "mode": 420, "day": "2025-03-01", "8080": null, "big": 9_007_199_254_740_993_i64,
        "base": {"a": 1}, "more": {"a": 1, "b": 2},
    });
    assert_eq!((value, complaint), (expected, None));
}

#[test]
fn a_repeated_yaml_key_is_a_complaint_and_the_last_value_wins() {
    let (value, complaint) = yaml::parse(b"a: 1\na: 2\n").unwrap();
    assert_eq!((value, complaint.as_deref()), (json!({"a": 2}), Some(r#"line 2: key "a" already set in map"#)));
}

#[test]
fn yaml_aliases_are_bounded_by_their_expanded_size() {
    let document = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    assert!(yaml::parse(document.as_bytes()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damaged_protobuf_is_refused_or_gives_valid_json(damage: Vec<(prop::sample::Index, u8)>) {
        let body = json!({
            "metadata": {"name": "a", "creationTimestamp": "2025-03-01T10:00:00Z", "managedFields": [{"fieldsV1": {"f:a": {}}}]},
            "spec": {"containers": [{"resources": {"limits": {"cpu": 1}}, "livenessProbe": {"httpGet": {"port": "web"}}}]},
        });
        let mut bytes = json::from_value::<Pod>(&body).unwrap().encode();
        for (at, byte) in damage.into_iter().take(2) {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(pod) = protobuf::decode::<Pod>(&bytes) {
            prop_assert_eq!(json::from_value::<Pod>(&json::to_value(&pod).unwrap()).unwrap(), pod);
        }
    }
}

#[test]
fn a_number_with_all_its_digits_reads_as_the_nearest_double() {
    for text in ["0.9238829120510785", "51.248178375505404", "-93.31137037688033"] {
        assert_eq!(json::parse(text.as_bytes()).unwrap().as_f64(), text.parse().ok(), "{text}");
    }
}
