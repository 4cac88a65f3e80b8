//! The API over TLS on loopback, for a pod that has not started.

use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use coracle_api::authentication::TokenReview;
use coracle_api::authorization::SubjectAccessReview;
use coracle_api::request::{self, Action, Body, Request};
use coracle_api::{ApiError, Object};
use coracle_client::{Client, Discovery, Transport};
use coracle_pki::tls::{ClientCertificate, client_config, server_config};
use coracle_pki::{Authority, Credential, Identity};
use coracle_runtime::{
    Connection, ContainerConfig, ContainerId, Detail, ExecConfig, Result, SandboxConfig, SandboxId, SandboxStatus,
    SandboxUsage, Session, Streams,
};
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use super::*;

struct PendingPod;

impl Pods for PendingPod {
    fn get(&self, namespace: &str, name: &str) -> Option<Pod> {
        self.list().pop().filter(|pod| pod.metadata.namespace == namespace && pod.metadata.name == name)
    }

    fn list(&self) -> Vec<Pod> {
        let metadata = json!({"namespace": "shop", "name": "web", "uid": "u"});
        let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app"}]}});
        vec![coracle_api::json::from_value(&pod).unwrap()]
    }
}

struct NoSandboxes;

#[rustfmt::skip]
#[async_trait::async_trait]
impl Runtime for NoSandboxes {
    fn name(&self) -> &str { "none" }
    fn sandboxes(&self) -> Vec<SandboxStatus> { Vec::new() }
    fn watch(&self, _: &SandboxId) -> Result<watch::Receiver<SandboxStatus>> { unreachable!() }
    async fn run_sandbox(&self, _: SandboxConfig) -> Result<SandboxId> { unreachable!() }
    async fn network_namespace(&self, _: &SandboxId) -> Result<Option<OwnedFd>> { unreachable!() }
    async fn stop_sandbox(&self, _: &SandboxId) -> Result<()> { unreachable!() }
    async fn remove_sandbox(&self, _: &SandboxId) -> Result<()> { unreachable!() }
    async fn run_container(&self, _: &SandboxId, _: ContainerConfig) -> Result<ContainerId> { unreachable!() }
    async fn resize(&self, _: &SandboxId, _: coracle_runtime::Resize) -> Result<()> { unreachable!() }
    async fn stop_container(&self, _: &ContainerId, _: Duration) -> Result<()> { unreachable!() }
    async fn remove_container(&self, _: &ContainerId) -> Result<()> { unreachable!() }
    async fn usage(&self, _: &SandboxId, _: Detail) -> Result<SandboxUsage> { unreachable!() }
    async fn exec(&self, _: &ContainerId, _: ExecConfig) -> Result<Session> { unreachable!() }
    async fn attach(&self, _: &ContainerId, _: Streams) -> Result<Session> { unreachable!() }
    async fn connect(&self, _: &SandboxId, _: u16) -> Result<Box<dyn Connection>> { unreachable!() }
}

#[async_trait::async_trait]
impl Reports for NoSandboxes {
    async fn serve(&self, _: &dyn Pods, path: &[&str], _: &Query) -> Option<Reply> {
        matches!(path, ["stats" | "metrics" | "configz", ..]).then(|| reply::text("a report"))
    }
}

/// An API server to which the token `t` belongs to the user `get:pods`, and a user's name says what it may do.
struct Reviews;

type Answer<T> = std::result::Result<T, ApiError>;

impl Transport for Reviews {
    fn call(&self, request: Request) -> BoxFuture<'_, Answer<request::Reply>> {
        let Action::Create(Body::Typed(mut review), _) = request.action else { unreachable!() };
        if let Some(TokenReview { spec, status, .. }) = review.downcast_mut() {
            (status.authenticated, status.user.username) = (spec.token == "t", "get:pods".into());
        } else if let Some(SubjectAccessReview { spec, status, .. }) = review.downcast_mut() {
            let wanted =
                spec.resource_attributes.as_ref().filter(|it| it.resource == "nodes" && it.name == "n").unwrap();
            status.allowed = ["server", &format!("{}:{}", wanted.verb, wanted.subresource)].contains(&&*spec.user);
        }
        Box::pin(async move { Ok(request::Reply::Created(Object::new(&*review))) })
    }

    fn discover(&self) -> BoxFuture<'_, Answer<Discovery>> {
        unreachable!()
    }
}

/// Sends one request to a new server of `authority`. It may end in `with` and a bearer token.
async fn ask(authority: &Authority, credential: Option<&Credential>, request: &str) -> io::Result<String> {
    let (trusted, address) = (authority.certificate_pem(), Ipv4Addr::LOCALHOST);
    let serving = authority.issue_server("node", &[], &[address.into()]).unwrap();
    let tls = server_config(&serving, trusted, ClientCertificate::Optional).unwrap();
    let listener = TcpListener::bind((address, 0)).await.unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let exchange = async {
        let connector = tokio_rustls::TlsConnector::from(Arc::new(client_config(trusted, credential).unwrap()));
        let (mut socket, mut answer) = (connector.connect(address.into(), socket).await?, String::new());
        let (request, token) = request.split_once(" with ").unwrap_or((request, ""));
        let head = format!("{request} HTTP/1.1\r\nauthorization: Bearer {token}\r\nconnection: close\r\n\r\n");
        socket.write_all(head.as_bytes()).await?;
        socket.read_to_string(&mut answer).await.map(|_| answer)
    };
    let gate = Gate { client: Client::new(Arc::new(Reviews)), node_name: "n".into() };
    tokio::select! {
        () = serve(listener, &tls, gate, Arc::new(PendingPod), Arc::new(NoSandboxes), Arc::new(NoSandboxes)) => unreachable!(),
        answer = exchange => answer,
    }
}

fn client_of(authority: &Authority) -> Credential {
    authority.issue_client(&Identity::new("server", &[])).unwrap()
}

#[tokio::test]
async fn only_certificates_of_the_cluster_get_in() {
    let [own, foreign] = [(); 2].map(|()| Authority::generate().unwrap());
    assert!(ask(&own, Some(&client_of(&own)), "GET /healthz").await.unwrap().ends_with("ok"));
    assert!(ask(&own, Some(&client_of(&foreign)), "GET /healthz").await.is_err());
}

#[tokio::test]
async fn every_call_needs_a_user_with_the_right_to_it() {
    let authority = Authority::generate().unwrap();
    for (user, request, status) in [
        (None, "GET /healthz", 401),
        (None, "GET /other", 401),
        (None, "GET /pods with forged", 401),
        (None, "GET /pods with t", 200),
        (None, "GET /healthz with t", 403),
        (Some("nobody"), "GET /pods", 403),
        (Some("get:pods"), "GET /containerLogs/shop/web/app", 403),
        (Some("get:proxy"), "GET /pods", 200),
        (Some("get:stats"), "GET /stats/summary", 200),
        (Some("get:stats"), "GET /metrics/resource", 403),
        (Some("get:metrics"), "GET /metrics/resource", 200),
        (Some("get:metrics"), "GET /configz", 403),
        (Some("get:proxy"), "GET /exec/shop/web/app", 403),
        (Some("get:proxy"), "GET //%65xec/shop/web/app", 403),
        (Some("create:proxy"), "GET /exec/shop/web/app", 400),
    ] {
        let credential = user.map(|user| authority.issue_client(&Identity::new(user, &[])).unwrap());
        let answer = ask(&authority, credential.as_ref(), request).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{user:?} {request}: {answer}");
    }
}

#[tokio::test]
async fn each_answer_has_its_status_and_names_the_cause() {
    let authority = Authority::generate().unwrap();
    for (request, status, text) in [
        ("GET /pods", 200, r#""name":"web""#),
        ("DELETE /pods", 405, "DELETE"),
        ("GET /other", 404, "no path"),
        ("GET /containerLogs/shop/gone/app", 404, r#"pod "gone" does not exist"#),
        ("GET /containerLogs/shop/web/..%2Fother", 404, r#""../other" in pod "web" not found"#),
        ("GET /containerLogs/shop/web/app", 400, "is not available"),
        ("POST /exec/shop/web/app?command=ls", 400, "at least 1 of"),
        ("POST /exec/shop/web/app?output=1", 400, "needs a command"),
        ("POST /exec/shop/web/u/app?output=1&command=ls", 500, r#"container not found ("app")"#),
        ("POST /attach/shop/web/other-uid/app?output=1", 404, "does not exist"),
        ("GET /portForward/shop/web?port=80,0", 400, "from 1 to 65535"),
        ("GET /portForward/shop/web?port=80", 500, "is not running"),
    ] {
        let answer = ask(&authority, Some(&client_of(&authority)), request).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(text), "{request}: {answer}");
    }
}
