//! Walks everything that the server says it serves, as callers who have been granted nothing.

use std::collections::BTreeSet;

use coracle_pki::{Identity, Keys};
use serde_json::{Value, json};

use crate::cluster::{Cluster, SERVER_ONLY, unprivileged};
use crate::outside::Api;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// What docs/security.md promises to anyone, and what it adds for anyone who is authenticated.
const PUBLIC: [&str; 4] = ["/healthz", "/livez", "/readyz", "/version"];
const ABOUT_ONESELF: [&str; 3] = ["selfsubjectreviews", "selfsubjectaccessreviews", "selfsubjectrulesreviews"];
/// Those that the index of paths need not list.
const OTHER_PATHS: [&str; 10] = [
    "/",
    "/.well-known/openid-configuration",
    "/debug/flags/log-level",
    "/healthz/../metrics",
    "/livez/ping",
    "/metrics",
    "/no/such/path",
    "/openapi/v3/api/v1",
    "/openid/v1/jwks",
    "//readyz",
];

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Every path of every resource and subresource in discovery, whether or not it has the verb in question.
async fn resource_paths(admin: &Api, documents: &BTreeSet<String>) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for root in documents
        .iter()
        .filter(|path| *path == "/api/v1" || (path.starts_with("/apis/") && path.matches('/').count() == 3))
    {
        let listed = admin.ok(&format!("GET {root}"), Value::Null).await;
        for resource in listed["resources"].as_array().expect("a list of resources") {
            let scope = if resource["namespaced"] == true { "/namespaces/default" } else { "" };
            let name = resource["name"].as_str().expect("a name");
            paths.extend(match name.split_once('/') {
                Some((plural, part)) => vec![format!("{root}{scope}/{plural}/default/{part}")],
                None => vec![
                    format!("{root}/{name}"),
                    format!("{root}{scope}/{name}"),
                    format!("{root}{scope}/{name}?watch=1"),
                    format!("{root}{scope}/{name}/default"),
                    format!("{root}/watch{scope}/{name}"),
                ],
            });
        }
    }
    paths
}

async fn let_through(user: &Api, paths: impl Iterator<Item = &String>) -> BTreeSet<String> {
    let mut passed = BTreeSet::new();
    for line in paths.flat_map(|path| METHODS.map(|method| format!("{method} {path}"))) {
        if user.code_of(&line).await != 403 {
            passed.insert(line);
        }
    }
    passed
}

#[test]
fn every_route_refuses_those_without_rights_except_the_public_ones() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let admin = Api::of(&cluster).await;
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": "a.test", "scope": "Namespaced", "names": {"plural": "bs", "kind": "B"},
            "versions": [version]});
        let definition = json!({"metadata": {"name": "bs.a.test"}, "spec": spec});
        admin.ok("POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        crate::cluster::eventually("it is served", async || {
            (admin.code_of("GET /apis/a.test/v1").await == 200).then_some(())
        })
        .await;

        let index = admin.ok("GET /", Value::Null).await;
        let documents = BTreeSet::from_iter(texts(&index["paths"]).chain(OTHER_PATHS).map(str::to_owned));
        let resources = resource_paths(&admin, &documents).await;
        for expected in
            ["/api/v1/namespaces/default/pods/default/exec", "/apis/a.test/v1/namespaces/default/bs/default/status"]
        {
            assert!(resources.contains(expected), "{expected}");
        }

        let mut open = BTreeSet::from_iter(PUBLIC.map(|path| format!("GET {path}")));
        let anonymous = Api::bearing(&cluster, "").await;
        assert_eq!(let_through(&anonymous, documents.union(&resources)).await, open);

        let discovery = documents.iter().filter(|path| path.starts_with("/api") || path.starts_with("/openapi"));
        open.extend(discovery.map(|path| format!("GET {path}")));
        let is_about_oneself =
            |path: &&String| !path.contains("/watch/") && ABOUT_ONESELF.iter().any(|it| path.contains(it));
        open.extend(resources.iter().filter(is_about_oneself).map(|path| format!("POST {path}")));
        let keys = Keys::open(&cluster.data_dir().join("keys")).expect("the cluster's keys");
        let credential = keys.authority.issue_client(&Identity::new("nobody", &[])).expect("a certificate");
        let nobody = Api::showing(&cluster, Some(credential), None).await;
        assert_eq!(let_through(&nobody, documents.union(&resources)).await, open);

        assert_eq!(Api::bearing(&cluster, "forged").await.code_of("GET /version").await, 401);
    });
}
