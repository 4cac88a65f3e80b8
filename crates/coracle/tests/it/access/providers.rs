//! OIDC providers and webhooks, played by a server on loopback.

use std::{
    fs,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use coracle_api::Time;
use coracle_pki::{Authority, Identity, Keys, Kubeconfig};
use http::request::Parts;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    cluster::{Cluster, SERVER_ONLY, unprivileged},
    outside::{Api, Server, json_reply, reply, secure},
};

struct Provider {
    /// Its URL, its authority, and a certificate that it accepts.
    access: Kubeconfig,
    folder: TempDir,
    calls: Arc<AtomicUsize>,
    _server: Server,
}

impl Provider {
    /// `answer` takes a call's URL and body. Where it gives null, the server fails.
    async fn start(
        needs_certificate: bool,
        answer: impl Fn(&str, &Value) -> Value + Clone + Send + Sync + 'static,
    ) -> Self {
        let (clients, calls) = (Authority::generate().expect("an authority"), Arc::<AtomicUsize>::default());
        let (tls, bundle) = secure(needs_certificate.then_some(clients.certificate_pem()));
        let counted = calls.clone();
        let handle = move |head: Parts, body: Bytes| {
            counted.fetch_add(1, Ordering::Relaxed);
            let url = format!("https://{}{}", head.headers["host"].to_str().expect("text"), head.uri);
            let answer = answer(&url, &serde_json::from_slice(&body).unwrap_or_default());
            async move { if answer.is_null() { reply(500, &[], "") } else { json_reply(&answer) } }
        };
        let server = Server::start(Ipv4Addr::LOCALHOST, Some(tls), handle).await;
        let authority = String::from_utf8(BASE64_STANDARD.decode(bundle).expect("base64")).expect("PEM");
        let credential = clients.issue_client(&Identity::new("cluster", &[])).expect("a certificate");
        let access = Kubeconfig::new(format!("https://127.0.0.1:{}", server.port), authority, credential);
        Self { access, folder: TempDir::new().expect("a scratch folder"), calls, _server: server }
    }

    fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }

    fn kubeconfig(&self) -> String {
        let path = self.folder.path().join("kubeconfig");
        self.access.write(&path).expect("a written file");
        path.display().to_string()
    }

    fn configuration(&self, kind: &str, mut content: Value) -> String {
        (content["apiVersion"], content["kind"]) = ("apiserver.config.k8s.io/v1".into(), kind.into());
        let path = self.folder.path().join(kind);
        fs::write(&path, content.to_string()).expect("a written file");
        path.display().to_string()
    }
}

fn start_with(flag: &str, file: &str) -> Cluster {
    Cluster::start(&[SERVER_ONLY, &[flag, file]].concat())
}

#[test]
fn an_id_token_counts_if_its_issuer_signed_it_for_this_cluster_and_it_is_current() {
    unprivileged(async {
        let [key, foreign] = [(); 2].map(|()| Keys::generate().expect("keys").tokens);
        let published = key.jwks();
        let provider =
            Provider::start(false, move |url, _| match url.strip_suffix("/.well-known/openid-configuration") {
                Some(issuer) => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}),
                None => published.clone(),
            });
        let provider = provider.await;
        let issuer = json!({"url": provider.access.server, "audiences": ["k8s"],
            "certificateAuthority": provider.access.authority_pem});
        let mappings = json!({"username": {"claim": "sub", "prefix": "id:"}, "groups": {"expression": "claims.teams"}});
        let anonymous = json!({"enabled": true, "conditions": [{"path": "/readyz"}]});
        let content = json!({"jwt": [{"issuer": issuer, "claimMappings": mappings}], "anonymous": anonymous});
        let cluster =
            start_with("--authentication-config", &provider.configuration("AuthenticationConfiguration", content));
        assert_eq!(provider.calls(), 0);

        let now = Time::now().seconds();
        let claims = json!({"iss": provider.access.server, "aud": ["a", "k8s"], "sub": "ann", "exp": now + 600,
            "teams": ["ops"]});
        let ann = Api::bearing(&cluster, &key.sign(&claims).expect("a token")).await;
        assert_eq!(ann.identity().await, json!({"username": "id:ann", "groups": ["ops", "system:authenticated"]}));
        let faults = [
            ("aud", json!("a")),
            ("iss", json!("https://other")),
            ("exp", json!(now - 1)),
            ("exp", Value::Null),
            ("nbf", json!(now + 900)),
        ];
        let faulty = faults.map(|(claim, value)| {
            let mut claims = claims.clone();
            claims[claim] = value;
            key.sign(&claims)
        });
        for token in faulty.into_iter().chain([foreign.sign(&claims)]) {
            assert_eq!(Api::bearing(&cluster, &token.expect("a token")).await.code_of("GET /version").await, 401);
        }
        let stranger = Api::bearing(&cluster, "").await;
        assert_eq!([stranger.code_of("GET /readyz").await, stranger.code_of("GET /version").await], [200, 401]);
    });
}

#[test]
fn a_token_webhook_is_asked_once_about_each_token_and_never_about_the_clusters_own() {
    unprivileged(async {
        let webhook = Provider::start(true, |_, review| match review["spec"]["token"].as_str() {
            Some("good") => json!({"status": {"authenticated": true, "user": {"username": "ann"}}}),
            Some("bad") => json!({"status": {"user": {"username": "ann"}}}),
            _ => Value::Null,
        });
        let webhook = webhook.await;
        let cluster = start_with("--authentication-token-webhook-config-file", &webhook.kubeconfig());
        let admin = Api::of(&cluster).await;
        admin.ok("POST ~/serviceaccounts", json!({"metadata": {"name": "web"}})).await;
        let own = admin.ok("POST ~/serviceaccounts/web/token", json!({"spec": {"audiences": ["vault"]}})).await;
        let own = own["status"]["token"].as_str().expect("a token");
        for (token, code, calls) in [(own, 401, 0), ("good", 200, 1), ("bad", 401, 2), ("failing", 401, 4)] {
            let user = Api::bearing(&cluster, token).await;
            assert_eq!(
                ([user.code_of("GET /api").await, user.code_of("GET /api").await], webhook.calls()),
                ([code; 2], calls)
            );
        }
        let review = json!({"spec": {"token": "good", "audiences": ["vault"]}});
        let review = admin.ok("POST /apis/authentication.k8s.io/v1/tokenreviews", review).await;
        assert_eq!(review["status"]["authenticated"], Value::Null);
    });
}

async fn authorizer() -> Provider {
    let answer = |_: &str, review: &Value| match review["spec"]["resourceAttributes"]["resource"].as_str() {
        Some("pods") => json!({"status": {"allowed": true}}),
        Some("secrets") => json!({"status": {"allowed": false, "denied": true, "reason": "too secret"}}),
        Some("services") => Value::Null,
        _ => json!({"status": {"allowed": false}}),
    };
    Provider::start(true, answer).await
}

async fn codes_for(cluster: &Cluster, user: &str, paths: [&str; 4]) -> [u16; 4] {
    let (admin, mut codes) = (Api::of(cluster).await, [0; 4]);
    for (path, code) in paths.iter().zip(&mut codes) {
        *code = admin.ask_with(&format!("GET ~/{path}"), &[("impersonate-user", user)], Value::Null).await.code;
    }
    codes
}

#[test]
fn an_authorization_webhook_decides_what_rbac_leaves_open_and_is_not_asked_twice() {
    unprivileged(async {
        let webhook = authorizer().await;
        let cluster = start_with("--authorization-webhook-config-file", &webhook.kubeconfig());
        assert_eq!(
            codes_for(&cluster, "ann", ["pods", "pods", "configmaps", "configmaps"]).await,
            [200, 200, 403, 403]
        );
        assert_eq!(webhook.calls(), 2);
        assert_eq!(codes_for(&cluster, "bob", ["pods", "secrets", "services", "services"]).await, [200, 403, 500, 500]);
        assert_eq!(webhook.calls(), 6);
    });
}

#[test]
fn a_webhook_ahead_of_rbac_can_deny_what_its_conditions_match() {
    const READS_ALL: &str = "system:kube-controller-manager";
    unprivileged(async {
        let webhook = authorizer().await;
        let settings = json!({
            "timeout": "30s", "subjectAccessReviewVersion": "v1", "failurePolicy": "Deny",
            "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": webhook.kubeconfig()},
            "matchConditions": [{"expression": "has(request.resourceAttributes)"},
                {"expression": "request.resourceAttributes.name == ''"}],
        });
        let built_in = |r#type: &str| json!({"type": r#type, "name": r#type.to_lowercase()});
        let mut content = json!({"authorizers": [{"type": "Webhook", "name": "guard", "webhook": settings},
            built_in("Node"), built_in("RBAC")]});
        let mut cluster =
            start_with("--authorization-config", &webhook.configuration("AuthorizationConfiguration", content.clone()));
        assert_eq!(
            codes_for(&cluster, READS_ALL, ["configmaps", "secrets", "secrets/a", "services"]).await,
            [200, 403, 404, 500]
        );
        assert_eq!(Api::bearing(&cluster, "").await.code_of("GET /readyz").await, 200);
        assert_eq!(webhook.calls(), 3);

        cluster.stop(rustix::process::Signal::TERM);
        content["authorizers"][0]["webhook"]["timout"] = "1s".into();
        let file = webhook.configuration("AuthorizationConfiguration", content);
        let failed = cluster.command(&[&["up", "--port", "0", "--authorization-config", &file], SERVER_ONLY].concat());
        let complaint = String::from_utf8_lossy(&failed.stderr);
        assert!(!failed.status.success() && complaint.contains(&file) && complaint.contains("timout"), "{complaint}");
    });
}
