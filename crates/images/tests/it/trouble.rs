//! Registries whose trouble does not pass.

use std::convert::Infallible;
use std::time::Duration;

use coracle_images::Credential::{self, Anonymous};
use coracle_images::{Digest, Reference};
use futures_util::FutureExt;
use tokio::time::{advance, pause, resume, sleep};

use crate::fixtures::{TestStore, configuration, layer};
use crate::registry::{Fault, Registry};

type MakeFault = fn(usize) -> Fault;

/// A registry with an image whose only layer meets `faults`, and the digest of that layer.
async fn with_faults(faults: impl IntoIterator<Item = Fault>) -> (Registry, Reference, Digest) {
    let (registry, layers) = (Registry::start().await, [layer("f", "x")]);
    let (name, _) = registry.push("1", |all| all.manifest(configuration(&layers), layers.to_vec()));
    let digest = Digest::of(&layers[0]);
    registry.state().faults.insert(digest.to_string(), faults.into_iter().collect());
    (registry, name, digest)
}

/// Moves the clock by half a second at each turn, and leaves the sockets their turns between.
async fn hurry() -> Infallible {
    loop {
        sleep(Duration::from_millis(1)).await;
        pause();
        // The first poll moves the clock. To wait here would leave it paused if this future were dropped.
        advance(Duration::from_millis(500)).now_or_never();
        resume();
    }
}

#[tokio::test]
async fn a_download_is_given_up_after_a_few_tries_with_its_cause() {
    let cases: [(MakeFault, _, _); 4] = [
        (|_| Fault::Stall(0), "timed out", 4),
        (|_| Fault::Status(429), "429", 4),
        (|_| Fault::Break(0), "error", 4),
        // Each try gets a byte further.
        (|_| Fault::Break(1), "error", 101),
    ];
    for (fault, cause, tries) in cases {
        let ((registry, name, digest), store) = (with_faults((0..200).map(fault)).await, TestStore::new());
        let error = tokio::select! {
            pulled = store.pull(&name, &Anonymous) => pulled.unwrap_err().to_string(),
            never = hurry() => match never {},
        };
        assert!(error.contains(&format!("download {digest}")) && error.contains(cause), "{error}");
        assert_eq!((registry.requests_for(digest), store.count("layers")), (tries, 0), "{error}");
    }
}

#[tokio::test]
async fn a_layer_that_stalls_at_one_registry_still_comes_from_another() {
    let (stalling, stalled_name, digest) = with_faults([Fault::Stall(100)]).await;
    let ((_working, name, _), store) = (with_faults([]).await, TestStore::new());
    let other = async {
        while stalling.requests_for(digest) == 0 {
            sleep(Duration::from_millis(5)).await;
        }
        store.pull(&name, &Anonymous).await.unwrap()
    };
    tokio::select! {
        ended = store.pull(&stalled_name, &Anonymous) => panic!("{ended:?}"),
        image = other => assert_eq!((&*store.read(&image, "f"), stalling.requests_for(digest)), ("x", 1)),
    }
}

#[tokio::test]
async fn a_token_service_that_refuses_is_quoted() {
    let ((registry, name, _), store) = (with_faults([]).await, TestStore::new());
    registry.state().realm = Some(format!("http://{}/token", registry.host()));
    registry.state().faults.insert("token".into(), [Fault::Status(429)].into());
    let error = store.pull(&name, &Anonymous).await.unwrap_err().to_string();
    assert!(error.contains("no token was given") && error.contains("slow down"), "{error}");
}

#[tokio::test]
async fn no_answer_is_read_without_end() {
    for (flooded, code, cause) in [
        ("1", 200, "manifest is larger than 8388608 bytes"),
        ("1", 403, "403 Forbidden: xxx"),
        ("token", 200, "no token was given"),
        ("token", 403, "no token was given"),
    ] {
        let ((registry, name, _), store) = (with_faults([]).await, TestStore::new());
        registry.state().realm = Some(format!("http://{}/token", registry.host()));
        registry.state().faults.insert(flooded.into(), [Fault::Flood(code)].into());
        let error = store.pull(&name, &Anonymous).await.unwrap_err().to_string();
        assert!(error.contains(cause) && error.len() < 1200, "{error}");
    }
}

#[tokio::test]
async fn a_token_that_expires_during_a_pull_is_replaced() {
    let ((registry, name, _), store) = (with_faults([Fault::Expiry]).await, TestStore::new());
    registry.state().realm = Some(format!("http://{}/token", registry.host()));
    assert_eq!(store.read(&store.pull(&name, &Anonymous).await.unwrap(), "f"), "x");
    let asked = "/token?scope=repository%3Aapp%3Apull  ";
    assert_eq!(registry.state().heard.iter().filter(|request| *request == asked).count(), 2);
}

#[tokio::test]
async fn a_redirect_is_followed_without_the_password() {
    let (storage, _, digest) = with_faults([]).await;
    let redirect = || Fault::Redirect(format!("http://{}/{digest}", storage.host()));
    let (registry, name, _) = with_faults([redirect(), redirect()]).await;
    registry.state().authorization = Some("Basic YW5uOnJpZ2h0");
    let login = Credential::Basic { username: "ann".into(), password: "right".into() };
    TestStore::new().pull(&name, &login).await.unwrap();

    storage.state().realm = Some(format!("http://{}/token", storage.host()));
    assert!(TestStore::new().pull(&name, &login).await.unwrap_err().to_string().contains("Not authorized"));
    assert_eq!(storage.state().heard, [0; 2].map(|_| format!("/{digest}  ")));
}
