//! The tokens that the cluster itself vouches for, and the controllers behind them.

use coracle_api::core::Secret;
use serde_json::{Value, json};

use crate::cluster::{Cluster, SERVER_ONLY, eventually, unprivileged};
use crate::outside::Api;

const WITH_CONTROLLERS: &[&str] = &["--without", "node,scheduler"];

#[test]
fn a_requested_token_has_its_accounts_rights_until_its_object_is_gone() {
    unprivileged(async {
        let cluster = Cluster::start(WITH_CONTROLLERS);
        let admin = Api::of(&cluster).await;
        admin.ok("POST ~/serviceaccounts", json!({"metadata": {"name": "web"}})).await;
        admin.ok("POST ~/secrets", json!({"metadata": {"name": "anchor"}})).await;
        let holder = async |spec: Value| {
            let issued = admin.ok("POST ~/serviceaccounts/web/token", json!({"spec": spec})).await;
            Api::bearing(&cluster, issued["status"]["token"].as_str().expect("a token")).await
        };
        assert_eq!(holder(json!({"audiences": ["vault"]})).await.code_of("GET /version").await, 401);
        let web = holder(json!({"boundObjectRef": {"kind": "Secret", "name": "anchor"}})).await;
        let discovery = web.ok("GET /.well-known/openid-configuration", Value::Null).await;
        assert!(discovery["jwks_uri"].as_str().is_some_and(|url| url.ends_with("/openid/v1/jwks")));
        assert_eq!(web.ok("GET /openid/v1/jwks", Value::Null).await["keys"][0]["alg"], "ES256");

        let (role, subject) =
            (json!({"kind": "ClusterRole", "name": "edit"}), json!({"kind": "ServiceAccount", "name": "web"}));
        let binding = json!({"metadata": {"name": "web"}, "roleRef": role, "subjects": [subject]});
        admin.ok("POST /apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings", binding).await;
        eventually("edit has what view has", async || (web.code_of("GET ~/pods").await == 200).then_some(())).await;
        let code_as = async |headers: &[_]| web.ask_with("GET /version", headers, Value::Null).await.code;
        let neighbour = ("impersonate-user", "system:serviceaccount:default:default");
        assert_eq!(code_as(&[neighbour]).await, 200);
        assert_eq!(code_as(&[("impersonate-user", "system:serviceaccount:kube-system:default")]).await, 403);
        assert_eq!(code_as(&[("impersonate-user", "admin")]).await, 403);
        for more in ["impersonate-group", "impersonate-uid", "impersonate-extra-a"] {
            assert_eq!(code_as(&[neighbour, (more, "system:masters")]).await, 403);
        }
        admin.ok("DELETE ~/secrets/anchor", Value::Null).await;
        assert_eq!(web.code_of("GET ~/pods").await, 401);
    });
}

#[test]
fn a_token_secret_is_filled_counts_while_it_holds_the_token_and_goes_with_its_account() {
    unprivileged(async {
        let cluster = Cluster::start(WITH_CONTROLLERS);
        let (admin, secrets) = (Api::of(&cluster).await, cluster.client().api::<Secret>("default"));
        admin.ok("POST ~/serviceaccounts", json!({"metadata": {"name": "web"}})).await;
        let metadata = json!({"name": "t", "annotations": {"kubernetes.io/service-account.name": "web"}});
        admin.ok("POST ~/secrets", json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"})).await;
        let token = eventually("it is filled", async || secrets.get("t").await.ok()?.data.remove("token")).await;
        let web = Api::bearing(&cluster, str::from_utf8(&token).expect("text")).await;
        assert_eq!(web.identity().await["username"], "system:serviceaccount:default:web");

        admin.ok("PATCH ~/secrets/t", json!({"stringData": {"token": "other"}})).await;
        assert_eq!(web.code_of("GET /version").await, 401);
        admin.ok("DELETE ~/serviceaccounts/web", Value::Null).await;
        eventually("it is deleted", async || (admin.code_of("GET ~/secrets/t").await == 404).then_some(())).await;
    });
}

#[test]
fn a_bootstrap_token_counts_only_while_its_secret_says_so_and_is_cleared_away() {
    const SECRET: &str = "/api/v1/namespaces/kube-system/secrets/bootstrap-token-abcdef";
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let (admin, joiner) = (Api::of(&cluster).await, Api::bearing(&cluster, "abcdef.0123456789abcdef").await);
        let fields = json!({"token-id": "abcdef", "token-secret": "0123456789abcdef",
            "expiration": "2999-01-01T00:00:00Z",
            "usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:rack-1"});
        let secret = json!({"metadata": {"name": "bootstrap-token-abcdef"}, "type": "bootstrap.kubernetes.io/token"});
        admin.ok("POST /api/v1/namespaces/kube-system/secrets", secret).await;
        for (key, fault) in [
            ("token-secret", "0123456789abcdee"),
            ("token-id", "abcdee"),
            ("usage-bootstrap-authentication", "false"),
            ("auth-extra-groups", "system:masters"),
            ("expiration", "soon"),
            ("expiration", "2001-01-01T00:00:00Z"),
        ] {
            admin.ok(&format!("PATCH {SECRET}"), json!({"stringData": fields})).await;
            let groups = ["system:bootstrappers", "system:bootstrappers:rack-1", "system:authenticated"];
            assert_eq!(joiner.identity().await, json!({"username": "system:bootstrap:abcdef", "groups": groups}));
            admin.ok(&format!("PATCH {SECRET}"), json!({"stringData": {key: fault}})).await;
            assert_eq!(joiner.code_of("GET /version").await, 401, "{key}");
        }
        cluster.stop(rustix::process::Signal::TERM);
        cluster.restart_with(WITH_CONTROLLERS);
        let admin = Api::of(&cluster).await;
        eventually("it is deleted", async || (admin.code_of(&format!("GET {SECRET}")).await == 404).then_some(()))
            .await;
    });
}
