use coracle_api::{Excerpt, Object, core::Pod, json, yaml};

fn pod(fields: &str) -> Pod {
    json::from_value(&yaml::parse(format!("{{{fields}}}").as_bytes()).expect("YAML").0).expect("a pod")
}

#[test]
fn an_excerpt_has_the_chosen_fields_whole_and_no_others() {
    let volumes = "volumes: [{name: a, emptyDir: {}}, {name: b, secret: {secretName: s}}]";
    let spec = format!("spec: {{{volumes}, nodeName: n1, securityContext: {{runAsUser: 1, fsGroup: 2}}}}");
    let object = Object::new(&pod(&format!("metadata: {{name: p, labels: {{a: b, c: d}}}}, {spec}")));
    let cases: [(&[&str], &str); 6] = [
        (&[], ""),
        (&["spec"], &spec),
        (&["spec.volumes"], &format!("spec: {{{volumes}}}")),
        (
            &["metadata.labels", "spec.nodeName", "metadata.uid"],
            "metadata: {labels: {a: b, c: d}}, spec: {nodeName: n1}",
        ),
        (&["spec.securityContext.fsGroup"], "spec: {securityContext: {fsGroup: 2}}"),
        (&["status.phase", "spec.affinity.nodeAffinity"], ""),
    ];
    for (paths, expected) in cases {
        assert_eq!(Excerpt::<Pod>::of(paths).read(&object).unwrap(), pod(expected), "{paths:?}");
    }
}

#[test]
#[should_panic = "Pod has no field spec.volume"]
fn a_path_must_name_a_field() {
    Excerpt::<Pod>::of(&["spec.volume"]);
}
