use coracle_images::Credential::{self, Anonymous};
use coracle_images::{Digest, Error, Origin};
use futures_util::future::try_join_all;

use crate::fixtures::{TestStore, configuration, gzip, layer};
use crate::registry::Registry;

#[tokio::test]
async fn a_pulled_image_is_found_by_tag_and_by_digest() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let layers = [layer("a", "plain"), layer("b", "gzip"), layer("c", "zstd")];
    let blobs = vec![layers[0].clone(), gzip(&layers[1]), zstd::encode_all(&layers[2][..], 1).unwrap()];
    let (name, digest) = registry.push("1", |all| all.manifest(configuration(&layers), blobs));

    let image = store.pull(&name, &Anonymous).await.unwrap();

    let folders = store.layer_folders(&image);
    let contents = folders.iter().zip(["a", "b", "c"]).map(|(folder, file)| std::fs::read(folder.join(file)).unwrap());
    assert_eq!(contents.collect::<Vec<_>>().concat(), b"plaingzipzstd");
    assert_eq!((&image.config.cmd[0][..], &image.config.user[..], image.origin), ("sh", "7", Origin::Pulled));
    let pinned = registry.name(&format!("@{digest}"));
    assert_eq!(image.pinned_name(), pinned.to_string());
    assert_eq!([store.get(&name).unwrap(), store.get(&pinned).unwrap()], [Some(image.clone()), Some(image)]);
}

#[tokio::test]
async fn an_index_gives_the_image_for_this_machine() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let [other, native] = ["other", "native"].map(|text| registry.state().blobs.image(&[layer("f", text)]));
    let (both, _) = registry.push("both", |all| all.index(&[("mips", &other), ("native", &native)]));
    let (foreign, _) = registry.push("foreign", |all| all.index(&[("mips", &other)]));

    assert_eq!(store.read(&store.pull(&both, &Anonymous).await.unwrap(), "f"), "native");
    assert!(store.pull(&foreign, &Anonymous).await.unwrap_err().to_string().contains("no match for platform"));
}

#[tokio::test]
async fn content_that_differs_from_its_digest_is_refused() {
    let layers = [layer("f", "x")];
    for damaged in ["manifest", "configuration", "layer"] {
        let (registry, store) = (Registry::start().await, TestStore::new());
        let (_, manifest) = registry.push("1", |all| all.image(&layers));
        registry.state().blobs.damage(match damaged {
            "manifest" => manifest,
            "configuration" => Digest::of(configuration(&layers).as_bytes()),
            _ => Digest::of(&gzip(&layers[0])),
        });
        let error = store.pull(&registry.name(&format!("@{manifest}")), &Anonymous).await.unwrap_err();
        assert!(matches!(error, Error::DigestMismatch { .. }), "{damaged}: {error}");
        assert_eq!((store.count("names"), store.count("layers")), (0, 0));
    }
}

#[tokio::test]
async fn a_layer_cannot_pose_as_another() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let (name, _) =
        registry.push("1", |all| all.manifest(configuration(&[layer("f", "true")]), vec![layer("f", "fake")]));
    assert!(matches!(store.pull(&name, &Anonymous).await, Err(Error::DigestMismatch { .. })));
    assert_eq!((store.count("layers"), store.count("scratch")), (0, 0));
}

#[tokio::test]
async fn a_blob_longer_than_announced_is_refused() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let layers = [layer("f", "x")];
    let (name, _) = registry.push("1", |all| all.image(&layers));
    registry.state().blobs.0.insert(Digest::of(&gzip(&layers[0])), vec![0; 1 << 20]);
    assert!(store.pull(&name, &Anonymous).await.unwrap_err().to_string().contains("is longer than"));
}

#[tokio::test]
async fn concurrent_pulls_share_images_and_layers() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let base: Vec<_> = (0..5).map(|number| layer("base", &number.to_string())).collect();
    let [one, two] =
        ["1", "2"].map(|tag| registry.push(tag, |all| all.image(&[&base[..], &[layer("f", tag)]].concat())).0);

    let images = try_join_all([&one, &two, &one, &two].map(|name| store.pull(name, &Anonymous))).await.unwrap();

    assert_eq!(images.iter().map(|image| store.read(image, "f")).collect::<String>(), "1212");
    assert_eq!(registry.requests_for("1"), 1);
    assert!(base.iter().all(|layer| registry.requests_for(Digest::of(&gzip(layer))) == 1));
}

#[tokio::test]
async fn pulling_again_follows_a_tag_that_has_moved() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    for content in ["old", "old", "new"] {
        let (name, _) = registry.push("1", |all| all.image(&[layer("f", content)]));
        assert_eq!(store.read(&store.pull(&name, &Anonymous).await.unwrap(), "f"), content);
    }
    assert_eq!(registry.requests_for(Digest::of(configuration(&[layer("f", "old")]).as_bytes())), 1);
    assert_eq!(store.count("layers"), 1);
}

#[tokio::test]
async fn one_credential_never_serves_another_pull() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let (name, _) = registry.push("1", |all| all.image(&[layer("f", "x")]));
    registry.state().authorization = Some("Basic YW5uOnJpZ2h0");
    let [right, wrong] =
        ["right", "wrong"].map(|word| Credential::Basic { username: "ann".into(), password: word.into() });

    let outcomes = tokio::join!(store.pull(&name, &right), store.pull(&name, &wrong), store.pull(&name, &Anonymous));

    assert!(matches!(outcomes, (Ok(_), Err(_), Err(_))), "{outcomes:?}");
}

#[tokio::test]
async fn an_unknown_tag_is_reported_in_the_words_of_the_registry() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let error = store.pull(&registry.name(":missing"), &Anonymous).await.unwrap_err().to_string();
    assert!(error.contains("app:missing") && error.contains("no such thing"), "{error}");
}
