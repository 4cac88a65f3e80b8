//! A registry of images on the loopback of a private machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::rootfs::{architecture, sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// The user `ann` with the password `right`.
const LOGIN: &str = "Basic YW5uOnJpZ2h0";

/// Serves one image without files under every name at `127.0.0.1:5000`. All but `public` need `ann`'s login.
pub fn start_registry() {
    let layer = "\0".repeat(1024);
    let digest = |blob: &str| format!("sha256:{}", sha256(blob.as_bytes()));
    let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let configuration = json!({"architecture": architecture(), "os": "linux", "rootfs": rootfs}).to_string();
    let describe = |kind: &str, blob: &str| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(blob), "size": blob.len()});
    let (config, layers) = (describe("config.v1+json", &configuration), [describe("layer.v1.tar", &layer)]);
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).to_string();
    let listener = TcpListener::bind("127.0.0.1:5000").expect("listening for pulls");
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut reader = BufReader::new(&client);
            // A client may try TLS first, and would wait for an answer to its greeting.
            let is_http = reader.fill_buf().is_ok_and(|bytes| bytes.first().is_some_and(u8::is_ascii_uppercase));
            let head: String = reader
                .lines()
                .take(if is_http { 100 } else { 0 })
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_admitted = head.contains("/v2/public/") || head.contains(LOGIN);
            let status = if is_admitted { "200 OK" } else { "401 No\r\nwww-authenticate: Basic realm=\"test\"" };
            let body =
                [&configuration, &layer].into_iter().find(|blob| head.contains(&digest(blob))).unwrap_or(&manifest);
            let (length, digest, body) = (body.len(), digest(body), if head.starts_with("HEAD") { "" } else { body });
            _ = write!(
                client,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: {MANIFEST}\r\n\
                 docker-content-digest: {digest}\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        }
    });
}
