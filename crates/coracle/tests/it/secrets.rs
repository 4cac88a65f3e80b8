//! Secrets and tokens stay out of the cluster's files and out of its log.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_api::authentication::TokenRequest;
use coracle_api::core::{Secret, ServiceAccount};
use coracle_api::json;
use coracle_client::Client;
use coracle_pki::Kubeconfig;
use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{Cluster, SERVER_ONLY, eventually, unprivileged};
use crate::outside::{Api, Server, reply, secure};

const PASSWORD: &str = "correct-horse-battery";

async fn create_secret(cluster: &Cluster) {
    let secret: Secret =
        json::from_value(&json!({"metadata": {"name": "a"}, "stringData": {"key": PASSWORD}})).expect("a Secret");
    cluster.client().api("default").create(&secret).await.expect("a valid Secret");
}

/// Adds a webhook for Secrets that may fail, and does, with their data as its message.
async fn add_tattling_webhook(cluster: &Cluster) -> Server {
    let (tls, ca_bundle) = secure(None);
    let server = Server::start(Ipv4Addr::LOCALHOST, Some(tls), |_, body| async move {
        reply(500, &[], json::parse(&body).expect("a review")["request"]["object"]["data"].to_string())
    });
    let server = server.await;
    let webhook = json!({
        "name": "tattler.example.com", "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port), "caBundle": ca_bundle},
        "rules": [{"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}],
    });
    let create = "POST /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    Api::of(cluster).await.ok(create, json!({"metadata": {"name": "a"}, "webhooks": [webhook]})).await;
    server
}

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).expect("a file")).contains(text),
    }
}

fn refusal(cluster: &Cluster, arguments: &[&str]) -> String {
    let output = cluster.command(arguments);
    assert!(!output.status.success(), "{arguments:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn a_secret_is_encrypted_on_disk_with_a_key_that_can_be_rotated() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        create_secret(&cluster).await;
        assert!(!holds(&cluster.data_dir(), PASSWORD));
        assert!(refusal(&cluster, &["secrets", "rotate-key"]).contains("the cluster is running"));
        cluster.stop(Signal::KILL);

        let key_file = cluster.data_dir().join("keys/secrets.key");
        let former = fs::read_to_string(&key_file).unwrap();
        assert!(cluster.command(&["secrets", "rotate-key"]).status.success());
        assert!(!holds(&cluster.data_dir(), former.trim()));

        let (current, up) = (fs::read(&key_file).unwrap(), [&["up", "--port", "0"], SERVER_ONLY].concat());
        fs::write(&key_file, former).unwrap();
        assert!(refusal(&cluster, &up).contains("encrypted with another key"));
        fs::remove_file(&key_file).unwrap();
        assert!(refusal(&cluster, &up).contains("secrets.key is missing") && !key_file.exists());

        fs::write(&key_file, current).unwrap();
        cluster.restart();
        let secret: Secret = cluster.client().api("default").get("a").await.unwrap();
        assert_eq!(secret.data["key"], PASSWORD.as_bytes());
    });
}

#[test]
fn the_most_detailed_logs_show_no_secret_and_no_token() {
    unprivileged(async {
        let [log, policy] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        fs::write(&policy, "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: RequestResponse}]}").unwrap();
        let flags =
            ["--without", "node", "--log-level", "debug", "--audit-policy-file", policy.path().to_str().unwrap()];
        let mut cluster = Cluster::start_logging(&flags, log.reopen().unwrap().into());
        let _webhook = add_tattling_webhook(&cluster).await;
        create_secret(&cluster).await;
        let accounts = cluster.client().api::<ServiceAccount>("default");
        let request = async || accounts.create_subresource("default", "token", &TokenRequest::default()).await.ok()?;
        let token = eventually("a token", request).await.decode::<TokenRequest>().unwrap().status.token;
        for token in [&token, &format!("{token}x"), PASSWORD] {
            let login = Kubeconfig { credential: None, token: Some(token.into()), ..cluster.kubeconfig() };
            Client::https(&login).unwrap().api::<Secret>("default").get("a").await.unwrap_err();
        }
        let api = Api::of(&cluster).await;
        for (path, body) in [
            ("/apis/authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": token}})),
            ("/api/v1/namespaces/default/secrets", json!({"metadata": {"name": "b"}, "data": {"key": PASSWORD}})),
            ("/api/v1/namespaces/default/secrets", json!({"metadata": {"name": "b"}, "data": PASSWORD})),
        ] {
            api.ask(&format!("POST {path}"), body).await;
        }
        let audit_log = cluster.data_dir().join("audit.log");
        eventually("both refusals are audited", async || {
            (fs::read_to_string(&audit_log).ok()?.matches("BadRequest").count() >= 2).then_some(())
        })
        .await;
        cluster.stop(Signal::TERM);

        let key = fs::read_to_string(cluster.data_dir().join("keys/secrets.key")).unwrap();
        let signature = token.rsplit('.').next().unwrap();
        assert!(holds(log.path(), "cannot authenticate") && holds(log.path(), "tattler.example.com"));
        for hidden in [PASSWORD, &BASE64_STANDARD.encode(PASSWORD), signature, key.trim(), "PRIVATE KEY"] {
            assert!(!holds(log.path(), hidden) && !holds(&audit_log, hidden), "{hidden}");
        }
    });
}
