//! Registries behind TLS, tokens, mirrors, proxies and bad connections.

use std::time::Duration;

use coracle_images::Credential::{self, Anonymous};
use coracle_images::{Digest, Progress};
use coracle_pki::Authority;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::fixtures::{TestStore, configuration, layer, name};
use crate::registry::{Fault, Registry};

const ANN: &str = "Basic YW5uOnJpZ2h0";

fn login(username: &str, password: &str) -> Credential {
    Credential::Basic { username: username.into(), password: password.into() }
}

#[tokio::test]
async fn a_registry_with_a_private_authority_and_tokens_takes_the_right_login() {
    let (authority, store) = (Authority::generate().unwrap(), TestStore::new());
    let registry = Registry::start_with_tls(&authority).await;
    let ((name, _), host) = (registry.push("1", |all| all.image(&[layer("f", "x")])), registry.host());
    registry.state().authorization = Some(ANN);
    registry.state().realm = Some(format!("https://{host}/token"));
    store.write("ca.pem", &[Authority::generate().unwrap().certificate_pem(), authority.certificate_pem()].concat());
    store.write("other.pem", Authority::generate().unwrap().certificate_pem());
    store.write("empty.pem", "");

    for (settings, credential, complaint) in [
        ("ca: other.pem", login("ann", "right"), "certificate"),
        ("ca: empty.pem", Anonymous, "empty.pem: it has no certificate"),
        ("ca: ca.pem", login("ann", "wrong"), "Not authorized"),
        ("ca: ca.pem", login("ann", "right"), ""),
        ("ca: ca.pem", Anonymous, "Not authorized"),
        ("insecureSkipVerify: true, username: ann, password: right", Anonymous, ""),
    ] {
        store.write("registries.yaml", &format!("'{host}': {{{settings}}}"));
        match store.pull(&name, &credential).await {
            Ok(image) => assert_eq!((&*store.read(&image, "f"), complaint), ("x", ""), "{settings}"),
            Err(error) => {
                assert!(!complaint.is_empty() && error.to_string().contains(complaint), "{settings}: {error}")
            }
        }
    }
}

#[tokio::test]
async fn an_image_is_open_only_to_those_whom_the_registry_has_let_in() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let (name, digest) = registry.push("1", |all| all.image(&[layer("f", "x")]));
    let all = [login("ann", "right"), login("bob", "own"), Anonymous];
    for (puller, expected) in all.iter().zip([[true, false, false], [true, true, false], [true; 3]]) {
        store.pull(&name, puller).await.unwrap();
        let image = store.get(&registry.name(&format!("@{digest}"))).unwrap().unwrap();
        assert_eq!(all.each_ref().map(|credential| image.is_open_to(credential)), expected);
    }
    assert_eq!(registry.requests_for(Digest::of(configuration(&[layer("f", "x")]).as_bytes())), 1);
}

#[tokio::test]
async fn mirrors_are_asked_in_order_and_then_the_registry() {
    let (origin, mirror, store) = (Registry::start().await, Registry::start().await, TestStore::new());
    let [both, rare] = ["both", "rare"].map(|tag| origin.push(tag, |all| all.image(&[layer("f", "origin")])).0);
    mirror.push("both", |all| all.image(&[layer("f", "mirror")]));
    origin.state().authorization = Some(ANN);
    mirror.state().realm = Some(format!("http://{}/token", mirror.host()));
    store.write(
        "registries.yaml",
        &format!("'{}': {{mirrors: ['127.0.0.1:1', '{}/hub']}}", origin.host(), mirror.host()),
    );

    for (name, expected) in [(&both, "mirror"), (&rare, "origin")] {
        assert_eq!(store.read(&store.pull(name, &login("ann", "right")).await.unwrap(), "f"), expected);
    }
    let heard = mirror.state().heard.join("\n");
    assert!(heard.contains("/v2/hub/app/manifests/both?ns=127.0.0.1") && !heard.contains(ANN), "{heard}");
    let error = store.pull(&rare, &Anonymous).await.unwrap_err().to_string();
    assert!(
        ["Not authorized", "the mirror 127.0.0.1:1:", "no such thing"].iter().all(|it| error.contains(it)),
        "{error}"
    );
}

#[tokio::test]
async fn a_proxy_carries_the_connections_to_a_registry_that_has_no_address_here() {
    let (authority, store) = (Authority::generate().unwrap(), TestStore::new());
    let registry = Registry::start_with_tls(&authority).await;
    registry.push("1", |all| all.image(&[layer("f", "x")]));
    let (proxy, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), registry.host());
    store.write("ca.pem", authority.certificate_pem());
    store.write(
        "registries.yaml",
        &format!("registry.test: {{ca: ca.pem, proxy: 'http://{}'}}", proxy.local_addr().unwrap()),
    );
    tokio::spawn(async move {
        loop {
            let (mut client, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            assert!(head.starts_with("CONNECT registry.test:443 "), "{head}");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    assert_eq!(store.read(&store.pull(&name("registry.test/app:1"), &Anonymous).await.unwrap(), "f"), "x");
}

#[tokio::test]
async fn passing_trouble_is_waited_out_and_a_broken_download_goes_on_where_it_was() {
    let layers = [layer("f", "x")];
    for ignores_ranges in [false, true] {
        let (registry, store) = (Registry::start().await, TestStore::new());
        let (name, _) = registry.push("1", |all| all.manifest(configuration(&layers), layers.to_vec()));
        let breaks = [Fault::Status(429), Fault::Break(300), Fault::Break(400), Fault::Break(500), Fault::Break(600)];
        registry.state().ignores_ranges = ignores_ranges;
        registry.state().faults =
            [("1".into(), [Fault::Status(503)].into()), (Digest::of(&layers[0]).to_string(), breaks.into())].into();

        assert_eq!(store.read(&store.pull(&name, &Anonymous).await.unwrap(), "f"), "x");
        assert!(registry.state().heard.iter().any(|request| request.contains("bytes=")));
    }
}

#[tokio::test]
async fn a_refusal_is_not_asked_about_again() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let (name, _) = registry.push("1", |all| all.image(&[layer("f", "x")]));
    registry.state().faults.insert("1".into(), [Fault::Status(403)].into());
    assert!(store.pull(&name, &Anonymous).await.unwrap_err().to_string().contains("403"));
}

#[tokio::test]
async fn layers_arrive_side_by_side_and_their_bytes_are_counted() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let layers = ["a", "b", "c"].map(|file| layer(file, "x"));
    let (name, _) = registry.push("1", |all| all.manifest(configuration(&layers), layers.to_vec()));
    registry.state().faults =
        layers.iter().map(|it| (Digest::of(it).to_string(), [Fault::Stall(100)].into())).collect();
    let counted = async {
        while store.progress(&name, &Anonymous) != (Progress { done: 300, total: layers.concat().len() as u64 }) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        ended = store.pull(&name, &Anonymous) => panic!("{ended:?}"),
        () = counted => assert_eq!(store.progress(&name, &Anonymous), Progress::default()),
    }
}
