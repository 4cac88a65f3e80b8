//! Under `cargo xtask interop` this compares the default roles with those of upstream's server.

use std::collections::BTreeSet;

use coracle_api::{
    Kind, json,
    rbac::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use coracle_client::{Client, Selection};
use serde_json::Value;

use crate::{
    cluster::{Cluster, SERVER_ONLY, unprivileged},
    control_plane::ControlPlane,
};

const OUR_OWN: [&str; 3] =
    ["system:coracle:", "system:controller:token-secret-controller", "system:controller:disk-controller"];

/// One line for each thing that the objects say, however their rules are grouped.
async fn facts<K: Kind>(client: &Client) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for object in client.api::<K>("").list(&Selection::all()).await.expect("a list") {
        let (meta, object) = (object.metadata().clone(), json::to_value(&object).expect("JSON"));
        if OUR_OWN.iter().any(|own| meta.name.starts_with(own)) {
            continue;
        }
        let subject = format!("{} {}/{}", K::RESOURCE.kind, meta.namespace, meta.name);
        let fixed = ["roleRef", "subjects", "aggregationRule"].map(|field| object[field].to_string());
        facts.insert(format!("{subject} {:?} {:?} {fixed:?}", meta.labels, meta.annotations));
        // Those of an aggregated role follow from the rest.
        let rules = object["rules"].as_array().filter(|_| object["aggregationRule"].is_null());
        facts.extend(rules.into_iter().flatten().flat_map(|rule| permissions(&subject, rule)));
    }
    facts
}

fn permissions(subject: &str, rule: &Value) -> Vec<String> {
    let lists = ["verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"];
    lists.iter().filter_map(|list| rule[list].as_array()).fold(vec![subject.into()], |lines, items| {
        lines.iter().flat_map(|line| items.iter().map(move |item| format!("{line} {item}"))).collect()
    })
}

async fn all_facts(client: Client) -> BTreeSet<String> {
    let of_roles = &facts::<ClusterRole>(&client).await | &facts::<Role>(&client).await;
    &of_roles | &(&facts::<ClusterRoleBinding>(&client).await | &facts::<RoleBinding>(&client).await)
}

#[test]
fn a_control_plane_grants_what_our_server_grants_alone_and_the_roles_of_our_own_parts() {
    unprivileged(async {
        let (plane, alone) = (ControlPlane::start(false).await, Cluster::start(SERVER_ONLY));
        let (theirs, ours) = (all_facts(plane.client()).await, all_facts(alone.client()).await);
        assert!(ours.contains(r#"ClusterRole /system:public-info-viewer "get" "/version""#));
        assert_eq!((&theirs - &ours, &ours - &theirs), Default::default(), "lacking, and extra");
    });
}
