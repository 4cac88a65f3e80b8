//! Plays each file of `scenarios/` against a server of its own. A file is a list of [`Step`]s.

use std::collections::BTreeMap;

use coracle_api::yaml;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{Answer, Cluster, SERVER_ONLY, eventually, send, unprivileged};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Step {
    /// The rule that the step shows.
    rule: Option<String>,
    /// A method and a path, in which `~` stands for `/api/v1/namespaces/default`.
    send: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A string is sent as it is. A patch is a merge patch unless a header says otherwise.
    body: Option<Value>,
    /// Sends it again until the answer is right, for what the server does by itself.
    #[serde(default)]
    eventually: bool,
    /// Without it, any success will do.
    code: Option<u16>,
    /// What the answer must contain. `null` means absent, and a string between stars is a part of the text.
    expect: Option<Value>,
    expect_headers: Option<Value>,
    /// Names for values of the answer, by JSON pointer. Later steps use them as `$name`.
    #[serde(default)]
    remember: BTreeMap<String, String>,
}

macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            unprivileged(play(include_bytes!(concat!("scenarios/", stringify!($name), ".yaml"))));
        }
    )*};
}

scenarios![
    admission,
    autoscalers,
    custom_resources,
    deletion,
    documents,
    eviction,
    identity,
    ingress_secrets,
    network_user,
    lists,
    nodes,
    patches,
    pod_admission,
    policies,
    pod_security,
    quota,
    rbac,
    services,
    watches,
    writes
];

async fn play(file: &[u8]) {
    let cluster = Cluster::start(SERVER_ONLY);
    let (client, mut remembered) = (cluster.kube().await, Vec::<(String, String)>::new());
    for step in yaml::parse(file).expect("YAML").0.as_array().expect("a list of steps") {
        let text = remembered.iter().rev().fold(step.to_string(), |text, (name, value)| text.replace(name, value));
        let step: Step = serde_json::from_str(&text).expect("a step");
        let rule = step.rule.as_deref().unwrap_or_default();
        let answer = eventually(&format!("{rule}\n{text}"), async || {
            let answer = send(&client, request(&step)).await;
            let headers =
                answer.headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
            let headers = Value::from_iter(headers);
            let holds = step.code.map_or(answer.code < 300, |code| code == answer.code)
                && step.expect.as_ref().is_none_or(|expected| contains(&answer.body, expected))
                && step.expect_headers.as_ref().is_none_or(|expected| contains(&headers, expected));
            let Answer { code, body, .. } = &answer;
            assert!(holds || step.eventually, "{rule}\n{text}\ngave {code} {headers} {:.3000}", body.to_string());
            holds.then_some(answer)
        })
        .await;
        for (name, pointer) in step.remember {
            let value = answer.body.pointer(&pointer).and_then(Value::as_str).expect("text to remember");
            remembered.push((format!("${name}"), value.into()));
        }
    }
}

fn request(step: &Step) -> http::Request<Vec<u8>> {
    let (method, path) = step.send.split_once(' ').expect("a method and a path");
    let mut request = http::Request::builder().method(method).uri(path.replacen('~', "/api/v1/namespaces/default", 1));
    let usual_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let mut headers = BTreeMap::from([("content-type", usual_type), ("user-agent", "test/1")]);
    headers.extend(step.headers.iter().map(|(name, value)| (&**name, &**value)));
    for (name, value) in headers {
        request = request.header(name, value);
    }
    let body = step.body.as_ref().map(|body| body.as_str().map_or_else(|| body.to_string(), Into::into));
    request.body(body.unwrap_or_default().into_bytes()).expect("a valid request")
}

fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, field)| contains(&actual[key], field)),
        (Value::Array(actual), Value::Array(items)) => {
            actual.len() == items.len() && actual.iter().zip(items).all(|(actual, item)| contains(actual, item))
        }
        (Value::String(text), Value::String(pattern)) if pattern.starts_with('*') => {
            text.contains(pattern.trim_matches('*'))
        }
        _ => actual == expected,
    }
}
