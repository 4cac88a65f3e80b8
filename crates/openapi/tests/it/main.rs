use std::collections::HashSet;

use coracle_api::meta::APIGroup;
use coracle_api::table::{RESOURCES, Resource};
use coracle_api::wire::Fields;
use coracle_openapi::discovery::{self, Root};
use coracle_openapi::{v2, v3};
use serde_json::{Value, json};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/{namespace}/deployments/{name}";

fn all() -> Vec<&'static Resource> {
    RESOURCES.iter().collect()
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("a document is JSON")
}

fn apps() -> Value {
    parse(&v3::document(&all(), &|_| None, "apis/apps/v1").expect("apps/v1 is served"))
}

/// Every value of `key`, at any depth.
fn collect<'a>(value: &'a Value, key: &str, found: &mut Vec<&'a Value>) {
    match value {
        Value::Object(fields) => {
            found.extend(fields.get(key));
            fields.values().for_each(|field| collect(field, key, found));
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, key, found)),
        _ => {}
    }
}

fn texts<'a>(value: &'a Value, key: &str) -> Vec<&'a str> {
    let mut found = Vec::new();
    collect(value, key, &mut found);
    found.into_iter().filter_map(Value::as_str).collect()
}

fn assert_references_resolve(document: &Value) {
    for target in texts(document, "$ref") {
        assert!(document.pointer(&target[1..]).is_some(), "{target} is missing");
    }
}

fn groups(resources: &[&'static Resource]) -> Vec<APIGroup> {
    discovery::groups(&discovery::aggregated(resources, Root::Groups)).groups
}

#[test]
fn the_first_version_of_a_group_is_preferred() {
    let group = groups(&all()).into_iter().find(|group| group.name == "autoscaling").unwrap();
    assert_eq!(group.preferred_version.group_version, "autoscaling/v2");
    assert_eq!(group.versions.len(), 2);
}

#[test]
fn what_is_not_served_has_no_document() {
    let core: Vec<_> = all().into_iter().filter(|resource| resource.group.is_empty()).collect();
    assert_eq!(groups(&core), []);
    assert_eq!(discovery::resource_list(&core, "", "v2"), None);
    assert_eq!(v3::document(&core, &|_| None, "apis/apps/v1"), None);
}

#[test]
fn a_subresource_names_the_group_of_a_foreign_body() {
    let list = discovery::resource_list(&all(), "apps", "v1").unwrap();
    let body = |name: &str| {
        let found = list.resources.iter().find(|resource| resource.name == name).unwrap();
        [&found.group, &found.version, &found.kind].map(String::as_str)
    };
    assert_eq!(body("deployments/scale"), ["autoscaling", "v1", "Scale"]);
    assert_eq!(body("deployments/status"), ["", "", "Deployment"]);
}

#[test]
fn aggregated_discovery_agrees_with_the_plain_lists() {
    let mut count = 0;
    for group in [Root::Core, Root::Groups].into_iter().flat_map(|root| discovery::aggregated(&all(), root).items) {
        for version in group.versions {
            let plain = discovery::resource_list(&all(), &group.metadata.name, &version.version).unwrap();
            let names = version.resources.iter().flat_map(|it| {
                let below = it.subresources.iter().map(|below| format!("{}/{}", it.resource, below.subresource));
                [it.resource.clone()].into_iter().chain(below)
            });
            assert!(names.eq(plain.resources.into_iter().map(|resource| resource.name)));
            count += version.resources.len();
        }
    }
    assert_eq!(count, RESOURCES.len());
}

#[test]
fn each_document_in_the_index_stands_alone() {
    let served: Vec<_> = all().into_iter().filter(|resource| resource.group == "policy").collect();
    let index = parse(&v3::index(&served, Vec::new()));
    let links = texts(&index, "serverRelativeURL");
    assert!(links.contains(&"/openapi/v3/apis/policy/v1"));
    for link in links {
        assert_references_resolve(&parse(&v3::document(&served, &|_| None, &link["/openapi/v3/".len()..]).unwrap()));
    }
}

#[test]
fn a_patch_operation_has_what_kubectl_looks_for() {
    let patch = &apps()["paths"][DEPLOYMENT]["patch"];
    assert_eq!(patch["operationId"], "patchAppsV1NamespacedDeployment");
    assert_eq!(
        patch["x-kubernetes-group-version-kind"],
        json!({ "group": "apps", "version": "v1", "kind": "Deployment" })
    );
    assert_eq!(texts(&patch["parameters"], "name"), ["dryRun", "fieldManager", "fieldValidation", "force"]);
    assert!(patch["requestBody"]["content"]["application/strategic-merge-patch+json"].is_object());
}

#[test]
fn a_field_has_its_merge_rules_and_defaults() {
    let mut ports = apps()["components"]["schemas"]["io.k8s.api.core.v1.Container"]["properties"]["ports"].take();
    ports.as_object_mut().unwrap().remove("description").unwrap();
    let expected = json!({
        "type": "array",
        "items": { "default": {}, "allOf": [{ "$ref": "#/components/schemas/io.k8s.api.core.v1.ContainerPort" }] },
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["containerPort", "protocol"],
        "x-kubernetes-patch-strategy": "merge",
        "x-kubernetes-patch-merge-key": "containerPort",
    });
    assert_eq!(ports, expected);
}

#[test]
fn version_2_is_complete_and_described() {
    let document = parse(&v2::json(&all(), &|_| None, &Default::default()));
    assert_references_resolve(&document);
    let ids = texts(&document["paths"], "operationId");
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len());
    assert!(!texts(&document, "description").contains(&""));
    for message in RESOURCES.iter().flat_map(|resource| resource.list.into_iter().chain([resource.message])) {
        let schema = &document["definitions"][message.name];
        assert!(schema["properties"]["kind"]["description"].is_string(), "{message:?} is not described");
    }
}

#[test]
fn the_protobuf_form_has_the_paths_and_definitions_of_the_json() {
    let (document, bytes) = (
        parse(&v2::json(&all(), &|_| None, &Default::default())),
        v2::protobuf(&all(), &|_| None, &Default::default()),
    );
    let at = |bytes, path: &[u32]| path.iter().fold(bytes, |bytes, &number| Fields(bytes).get(number).unwrap().bytes());
    for (key, outer, inner) in [("paths", 8, 2), ("definitions", 9, 1)] {
        let entries = Fields(at(&bytes[..], &[outer])).all(inner);
        let names: HashSet<_> = entries.map(|entry| at(entry.bytes(), &[1])).collect();
        assert_eq!(names, document[key].as_object().unwrap().keys().map(String::as_bytes).collect());
    }
    let mut paths = Fields(at(&bytes[..], &[8])).all(2).map(|entry| entry.bytes());
    let deployment = paths.find(|entry| at(entry, &[1]) == DEPLOYMENT.as_bytes()).unwrap();
    let query = Fields(at(deployment, &[2, 8])).all(8).skip(1).map(|parameter| at(parameter.bytes(), &[1, 2, 3, 4]));
    assert!(query.eq(["dryRun", "fieldManager", "fieldValidation", "force"].map(str::as_bytes)));
}
