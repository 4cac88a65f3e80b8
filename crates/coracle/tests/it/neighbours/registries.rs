//! Pods whose registry is in trouble, beside one whose registry is not.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use coracle_api::core::{Event, Pod};
use coracle_client::Selection;
use coracle_testkit::start_registry;
use rustix::net::sockopt::set_socket_linger;

use crate::{
    cluster::{eventually, privileged},
    node::Bench,
};

/// A registry at `127.0.0.1:5001` that goes wrong as the repository's name says. Gives the repositories asked for.
fn start_faulty_registry() -> Arc<Mutex<Vec<String>>> {
    let (listener, asked) =
        (TcpListener::bind("127.0.0.1:5001").expect("a free port"), Arc::<Mutex<Vec<_>>>::default());
    let log = asked.clone();
    thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = Vec::from_iter(head);
            let repository = head.first().and_then(|line| line.split('/').nth(2)).unwrap_or_default();
            log.lock().expect("no panic").push(repository.to_owned());
            let mut answer = |status: &str, body: &str| {
                _ = write!(
                    client,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            };
            match repository {
                "limits" => {
                    answer("429 No", r#"{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull rate limit"}]}"#)
                }
                "lies" => answer(&format!("200 OK\r\ndocker-content-digest: sha256:{}", "0".repeat(64)), "{}"),
                "resets" => set_socket_linger(&client, Some(Duration::ZERO)).expect("a socket option"),
                "stalls" => stalled.push(client),
                _ => answer("200 OK", "{}"),
            }
        }
    });
    asked
}

#[test]
fn a_registry_in_trouble_is_named_in_events_asked_a_few_times_and_holds_up_nobody_else() {
    privileged(async {
        let (bench, asked) = (Bench::start(), start_faulty_registry());
        start_registry();
        let requests = |name: &str| asked.lock().unwrap().iter().filter(|it| *it == name).count();
        let create = async |name: &str, port: u16| {
            let container = format!("{{name: a, image: '127.0.0.1:{port}/{name}:1'}}");
            bench.create::<Pod>(&format!("metadata: {{name: {name}}}, spec: {{containers: [{container}]}}")).await;
        };
        for name in ["stalls", "limits", "resets", "lies"] {
            create(name, 5001).await;
        }
        eventually("a pull stalls", async || (requests("stalls") == 1).then_some(())).await;
        create("public", 5000).await;
        assert!(bench.event("public", "Pulled").await.starts_with("Successfully pulled"));

        for (name, cause, tries) in [
            ("lies", "expected content with digest", 1),
            ("limits", "pull rate limit", 4),
            ("resets", "reset by peer", 4),
        ] {
            let failures = Selection::all().field("involvedObject.name", name).field("reason", "Failed");
            let of_pull = |event: &Event| event.message.starts_with("Failed to pull");
            let found = async || bench.api::<Event>().list(&failures).await.ok()?.into_iter().find(of_pull);
            let event = eventually("the pull fails", found).await.message;
            assert!(event.contains(cause), "{event}");
            // On a slow machine the pod's next pull may have begun.
            assert!((tries..=2 * tries).contains(&requests(name)), "{name}: {}", requests(name));
        }
        assert!(bench.event("stalls", "Pulling").await.contains("stalls:1"));
        bench.delete("stalls", None).await;
        assert_eq!(requests("stalls"), 1);
    });
}
