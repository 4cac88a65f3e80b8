//! Scripts of requests whose size is a parameter, and what they cost the server.
//!
//! Each line is `VERB PATH BODY`, and one that starts with a space goes on with the line before. It must succeed, or
//! give the code that stands before it. `VERB@alice` is sent as that user, and [`request`] lists the verbs.
//! `UNTIL-NONE` waits for a list to be empty.
//!
//! `<[x]>` is `x` as often as the size says, with commas between, and `<(x)>` the same without. In them `$i` counts
//! from 1. `$name` is a name that no other run has, and a namespace of it exists. The tables have the rest.

use std::{fmt, fs, time::Duration};

use coracle_testkit::soak;
use http::Request;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::Value;

use crate::cluster::{Answer, Cluster, SERVER_ONLY, block_on, eventually, send};

/// The kernel refuses the server more than this. It counts what the allocator has only reserved.
const MEMORY_CAP: u64 = 4 << 30;
/// No script may make it hold more than this.
const MOST_RESIDENT_MIB: u64 = 768;
/// The kernel ends the server when one script has taken this much CPU, however busy the machine is.
const CPU_CAP_SECONDS: u64 = 120;

/// The unit in which the kernel tells CPU time, rounded down.
pub const TICK: Duration = Duration::from_millis(10);

const SHORTHANDS: [(&str, &str); 8] = [
    ("~/", "/api/v1/namespaces/$name/"),
    ("~apps/", "/apis/apps/v1/namespaces/$name/"),
    ("~rbac/", "/apis/rbac.authorization.k8s.io/v1/namespaces/$name/"),
    ("~things", "/apis/$name.example.com/v1/namespaces/$name/things"),
    ("$thing", r#""apiVersion":"$name.example.com/v1","kind":"Thing","metadata":{"name":"a"}"#),
    ("$named", r#""metadata":{"name":"a"}"#),
    ("$containers", r#""containers":[{"name":"a","image":"a"}]"#),
    ("$free", r#"{"type":"object","x-kubernetes-preserve-unknown-fields":true}"#),
];

const REPEATED: [(&str, &str, usize); 4] = [
    ("$kib", "k", 1024),
    ("$maps", r#"{"type":"object","maxProperties":1,"additionalProperties":"#, 100),
    ("$keys", r#"{"a":"#, 100),
    ("$ends", "}", 100),
];

const SET_UP: &str = r#"POST /api/v1/namespaces {"metadata":{"name":"$name"}}
POST ~/serviceaccounts {"metadata":{"name":"default"}}"#;

pub struct Server {
    pub cluster: Cluster,
    pub client: kube::Client,
    runs: usize,
    faults: Vec<String>,
}

pub struct Outcome {
    /// The first answer that was not as the script says, which ends it.
    pub refusal: Option<(u16, String)>,
    pub cpu: Duration,
    resident_mib: u64,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ms and {} MiB", self.cpu.as_millis(), self.resident_mib)
    }
}

/// Runs a test against a server of its own, and fails it at the end for all that was not as expected.
pub fn run_capped(test: impl AsyncFnOnce(&mut Server)) {
    run_capped_with(SERVER_ONLY, test);
}

pub fn run_capped_with(flags: &[&str], test: impl AsyncFnOnce(&mut Server)) {
    let test = async {
        let cluster = Cluster::start(flags);
        let mut server = Server { client: cluster.kube().await, cluster, runs: 0, faults: Vec::new() };
        server.cap(Resource::Data, MEMORY_CAP);
        test(&mut server).await;
        assert!(server.faults.is_empty(), "{}", server.faults.join("\n"));
    };
    if rustix::process::geteuid().is_root() {
        coracle_testkit::isolated_within(Duration::from_mins(soak(10, 120)), |_| block_on(test));
    } else {
        block_on(test);
    }
}

impl Server {
    pub fn expect(&mut self, holds: bool, otherwise: String) {
        self.faults.extend((!holds).then_some(otherwise));
    }

    pub async fn run(&mut self, what: &str, script: &str, size: usize) -> Outcome {
        let outcome = self.try_run(what, script, size).await;
        self.expect(outcome.refusal.is_none(), format!("{what}, at {size}: {:?}", outcome.refusal));
        outcome
    }

    pub async fn try_run(&mut self, what: &str, script: &str, size: usize) -> Outcome {
        self.runs += 1;
        // A controller may have made the account already.
        assert!(matches!(self.play(SET_UP, 0).await, None | Some((409, _))));
        // This sets the peak of resident memory to what is held now.
        fs::write(self.fact("clear_refs"), "5").expect("the server runs");
        let before = self.cpu();
        self.cap(Resource::Cpu, before.as_secs() + CPU_CAP_SECONDS);
        let refusal = self.play(script, size).await;
        let status = fs::read_to_string(self.fact("status")).expect("the server runs");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        let resident_mib = peak.and_then(|kib| kib.parse::<u64>().ok()).expect("a peak") >> 10;
        self.expect(resident_mib <= MOST_RESIDENT_MIB, format!("{what}, at {size}: {resident_mib} MiB"));
        Outcome { refusal, cpu: self.cpu().saturating_sub(before), resident_mib }
    }

    fn fact(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.cluster.pid().as_raw_nonzero())
    }

    fn cap(&self, resource: Resource, most: u64) {
        prlimit(Some(self.cluster.pid()), resource, Rlimit { current: Some(most), maximum: None }).expect("a cap");
    }

    fn cpu(&self) -> Duration {
        let stat = fs::read_to_string(self.fact("stat")).expect("the server runs");
        let ticks = stat.rsplit(") ").next().into_iter().flat_map(|fields| fields.split(' ').skip(11).take(2));
        ticks.map(|ticks| TICK * ticks.parse::<u32>().expect("a number")).sum()
    }

    async fn play(&self, script: &str, size: usize) -> Option<(u16, String)> {
        let mut last = Value::Null;
        for line in script.replace("\n ", " ").lines() {
            if let Some(path) = line.strip_prefix("UNTIL-NONE ") {
                let list = || request(&self.expand(&format!("GET {path}&limit=1"), 0), &last);
                eventually(line, async || send(&self.client, list()).await.body["items"][0].is_null().then_some(()))
                    .await;
                continue;
            }
            let coded = line.split_once(' ').and_then(|(code, rest)| Some((Some(code.parse::<u16>().ok()?), rest)));
            let (wanted, line) = coded.unwrap_or((None, line));
            let Answer { code, body, .. } = send(&self.client, request(&self.expand(line, size), &last)).await;
            if wanted.map_or(code >= 300, |wanted| wanted != code) {
                let message = body["message"].as_str().unwrap_or_default();
                // What is wrong stands last, after a path and a value that may be long.
                let end = &message[message.floor_char_boundary(message.len().saturating_sub(600))..];
                return Some((code, format!("{end} (from {line:.40})")));
            }
            if line.starts_with("DEFINE") {
                let list = || request(&self.expand("GET ~things", 0), &last);
                eventually("the kind is served", async || (send(&self.client, list()).await.code == 200).then_some(()))
                    .await;
            }
            // An answer that comes in pieces is given as a stream of one.
            last = body.get(0).cloned().unwrap_or(body);
        }
        None
    }

    fn expand(&self, line: &str, size: usize) -> String {
        let line = line.strip_prefix("DEFINE ").map_or(line.into(), definition);
        let line = SHORTHANDS.iter().fold(line, |line, (short, long)| line.replace(short, long));
        let repeated = REPEATED.map(|(short, piece, times)| (short, piece.repeat(times)));
        let line = repeated.iter().fold(line, |line, (short, long)| line.replace(short, long));
        let line = line.replace("$name", &format!("run-{}", self.runs));
        repeat(&repeat(&line, ["<[", "]>", ","], size), ["<(", ")>", ""], size)
    }
}

/// `DEFINE` takes the schema of a Thing's `spec`.
fn definition(spec: &str) -> String {
    let head = r#"POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions {"metadata":{"name":"things.$name.example.com"},
        "spec":{"group":"$name.example.com","scope":"Namespaced","names":{"plural":"things","kind":"Thing"},
        "versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":"#;
    [head, spec, "}}}}]}}"].concat()
}

fn repeat(text: &str, [open, close, between]: [&str; 3], size: usize) -> String {
    let Some((before, rest)) = text.split_once(open) else { return text.into() };
    let (item, after) = rest.split_once(close).expect("a repetition ends");
    let repeated = match item.contains("$i") || !between.is_empty() {
        true => Vec::from_iter((1..=size).map(|number| item.replace("$i", &number.to_string()))).join(between),
        false => item.repeat(size),
    };
    [before, &repeated, &repeat(after, [open, close, between], size)].concat()
}

/// `last` is the previous answer.
fn request(line: &str, last: &Value) -> Request<Vec<u8>> {
    let mut parts = line.splitn(3, ' ');
    let [verb, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let (verb, user) = verb.split_once('@').map_or((verb, None), |(verb, user)| (verb, Some(user)));
    let (method, header, media_type) = match verb {
        "GET" | "POST" | "PUT" | "DELETE" => (verb, "content-type", "application/json"),
        "PUT-BACK" => ("PUT", "content-type", "application/json"),
        "POST-YAML" => ("POST", "content-type", "application/yaml"),
        "GET-YAML" => ("GET", "accept", "application/yaml"),
        "GET-TABLE" => ("GET", "accept", "application/json;as=Table;g=meta.k8s.io;v=v1"),
        "MERGE" => ("PATCH", "content-type", "application/merge-patch+json"),
        "STRATEGIC" => ("PATCH", "content-type", "application/strategic-merge-patch+json"),
        "JSON-PATCH" => ("PATCH", "content-type", "application/json-patch+json"),
        "APPLY" => ("PATCH", "content-type", "application/apply-patch+yaml"),
        _ => panic!("{verb} is not a verb"),
    };
    let request = Request::builder().method(method).uri(path).header(header, media_type).header("user-agent", "test");
    let request = user.into_iter().fold(request, |request, user| request.header("impersonate-user", user));
    request.body(if verb == "PUT-BACK" { last.to_string() } else { body.into() }.into_bytes()).expect("a request")
}
