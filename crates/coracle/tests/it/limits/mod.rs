//! The server under the largest input that it takes, and just past that. It runs under a cap on memory and CPU time.

mod script;

use std::sync::Arc;

use coracle_api::yaml;
use coracle_testkit::soak;
use http::Request;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use self::script::{Server, TICK, run_capped, run_capped_with};
use crate::cluster::send;

/// Ten times the input may take this many times the CPU. Sorting and caches need some room; a square would take 100.
const MOST_GROWTH: f64 = 20.0;

fn cases<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let file = std::fs::read(format!("{}/tests/it/limits/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).expect("a file");
    serde_json::from_value(yaml::parse(&file).expect("YAML").0).expect("a list of cases")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    what: String,
    /// The largest size at which the script succeeds.
    most: usize,
    /// The code and a part of the message with which the next size is refused.
    refusal: (u16, String),
    /// Takes seconds in a debug build, so only the long form tries it.
    #[serde(default)]
    long: bool,
    script: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sized {
    what: String,
    size: usize,
    script: String,
}

#[test]
fn each_limit_admits_its_size_and_refuses_the_next() {
    run_capped(async |server| {
        for limit in cases::<Limit>("stated").into_iter().filter(|limit| soak(!limit.long, true)) {
            let Limit { what, most, refusal: (code, part), script, .. } = limit;
            let at = server.run(&what, &script, most).await;
            let past = server.try_run(&what, &script, most + 1).await;
            let (found, message) = past.refusal.clone().unwrap_or_default();
            server.expect(found == code && message.contains(&part), format!("{what}: past it came {found} {message}"));
            println!("{what}: {at} at the limit, {past} past it");
        }
    });
}

#[test]
fn causes_and_warnings_past_their_limits_are_left_out() {
    run_capped(async |server| {
        let pairs = String::from_iter((0..1000).map(|number| format!(r#""{number} ":"","#)));
        let body = format!(r#"{{{pairs}"metadata":{{"name":"a"}},"data":{{{pairs}"a":""}}}}"#);
        let request = Request::post("/api/v1/namespaces/default/configmaps").body(body.into_bytes());
        let answer = send(&server.client, request.unwrap()).await;
        let causes = answer.body["details"]["causes"].as_array().map(Vec::len);
        assert_eq!((answer.code, causes, answer.headers.get_all("warning").iter().count()), (422, Some(128), 80));
    });
}

/// In each, two parts of the input would multiply to gigabytes if one were copied for each item of the other.
#[test]
fn no_part_of_a_request_multiplies_another() {
    run_capped(async |server| {
        for Sized { what, size, script } in cases("products") {
            println!("{what}: {}", server.run(&what, &script, size).await);
        }
    });
}

#[test]
fn a_body_that_stalls_is_given_up() {
    run_capped(async |server| {
        let kubeconfig = server.cluster.kubeconfig();
        let mut tls = kubeconfig.client_config().unwrap();
        tls.alpn_protocols.clear();
        let socket = TcpStream::connect(kubeconfig.server.trim_start_matches("https://")).await.unwrap();
        let connecting = TlsConnector::from(Arc::new(tls)).connect("localhost".try_into().unwrap(), socket);
        let (mut stream, mut answer) = (connecting.await.unwrap(), [0; "HTTP/1.1 504".len()]);
        let path = format!("/api/v1/namespaces?timeout={}", soak("1s", "1h"));
        stream.write_all(format!("POST {path} HTTP/1.1\r\ncontent-length: 2\r\n\r\n{{").as_bytes()).await.unwrap();
        stream.read_exact(&mut answer).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&answer), "HTTP/1.1 504");
    });
}

/// The short form only keeps the scripts working.
async fn measure_growth(server: &mut Server, Sized { what, size, script }: Sized) {
    server.run(&what, &script, 3).await;
    if soak(true, false) {
        return;
    }
    let (usual, tenfold) = (server.run(&what, &script, size).await, server.run(&what, &script, 10 * size).await);
    let growth = tenfold.cpu.div_duration_f64(usual.cpu + TICK);
    println!("{what}: {usual} for {size}, {tenfold} for ten times that, {growth:.1} times the CPU");
    server.expect(growth <= MOST_GROWTH, format!("{what}: {growth:.1} times the CPU"));
}

#[test]
fn cost_grows_no_faster_than_the_input() {
    run_capped(async |server| {
        for case in cases("growth") {
            measure_growth(server, case).await;
        }
    });
}

/// Simulated nodes plan and report as real ones do.
#[test]
fn cost_grows_no_faster_than_a_pod_that_is_placed_and_run() {
    const LIFE: &str = "UNTIL-NONE ~/pods?fieldSelector=status.phase!=Running\nDELETE ~/pods\nUNTIL-NONE ~/pods?";
    run_capped_with(&["--without", "node", "--simulate", "10"], async |server| {
        for Sized { what, size, script: spec } in cases("pods") {
            let create = format!(r#"POST ~/pods {{"metadata":{{"generateName":"a"}},"spec":{{{}}}}}"#, spec.trim());
            let script = format!("{create}\n").repeat(soak(1, 10)) + LIFE;
            measure_growth(server, Sized { what, size, script }).await;
        }
    });
}

/// For the parsers of paths, queries and headers, which only a running server has. A panic gives a 500.
#[test]
fn no_path_query_or_header_is_an_internal_error() {
    const PATHS: &str = "/api/v1/namespaces/default/configmaps /api/v1/watch/namespaces/default/configmaps/a/b \
        /api/v1/namespaces/default/pods/a/log /api/v1/namespaces/default/pods/a/exec /api/v1/namespaces/default \
        /api/v1/namespaces/default/pods/https:a:1/proxy /api/v1/nodes/a/proxy /apis/apps/v1 /apis /openapi/v3/apis/a \
        /livez /readyz/ping /version /openid/v1/jwks";
    const KEYS: &str = "labelSelector fieldSelector continue limit resourceVersionMatch timeout timeoutSeconds dryRun \
        includeObject pretty gracePeriodSeconds fieldManager fieldValidation tailLines sinceTime exclude";
    const HEADERS: &str = "accept accept-encoding content-type authorization impersonate-user impersonate-group \
        impersonate-extra-%ff if-none-match user-agent x-forwarded-for audit-id";
    const PIECES: &str = "a / // . .. % %2F %00 %ff %C3%A9 = != , ; : ( ) * - 0 -1 1e9 9223372036854775807 h s \
        application/json ;q=NaN ;as=Table;g=meta.k8s.io;v=v1 application/yaml gzip Bearer+ e30.e30.e30 e30 \
        system:serviceaccount: metadata.name";
    run_capped(async |server: &mut Server| {
        let random = &mut StdRng::seed_from_u64(1);
        let one = |words: &'static str, random: &mut StdRng| *Vec::from_iter(words.split(' ')).choose(random).unwrap();
        let text = |random: &mut StdRng| String::from_iter((0..random.random_range(0..4)).map(|_| one(PIECES, random)));
        for _ in 0..soak(500, 20_000) {
            let tail = if random.random_ratio(1, 3) { text(random) } else { String::new() };
            let uri = format!("{}{tail}?{}={}", one(PATHS, random), one(KEYS, random), text(random));
            let request = Request::builder().method(one("GET GET GET HEAD POST PATCH", random)).uri(uri);
            let request = request.header(one(HEADERS, random), text(random).replace('+', " "));
            let request = request.body(Vec::new()).unwrap();
            let sent = format!("{request:?}");
            let answer = send(&server.client, request).await;
            assert_ne!(answer.code, 500, "{sent}: {}", answer.body);
        }
    });
}
