use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use coracle_images::{Digest, Error, HostFile, HostImage};
use serde_json::{Value, json};
use tar::EntryType;

use crate::fixtures::{Blobs, Tar, TestStore, configuration, digest_of, docker_archive, gzip, layer, name};

fn oci_archive(blobs: &Blobs, mut entry: Value, annotations: Value) -> Vec<u8> {
    entry["annotations"] = annotations;
    let add =
        |archive: Tar, (digest, bytes): (&Digest, _)| archive.file(&format!("./blobs/sha256/{}", digest.hex()), bytes);
    blobs.0.iter().fold(Tar::new(), add).file("index.json", json!({"manifests": [entry]}).to_string()).bytes()
}

#[test]
fn both_formats_are_read_plain_and_compressed() {
    let (mut blobs, layers) = (Blobs::default(), [layer("f", "x")]);
    let image = blobs.image(&layers);
    let absent = json!({"digest": Digest::of(b"left out of the archive"), "size": 1});
    let index = blobs.index(&[("mips", &absent), ("native", &image)]);
    let containerd = json!({"io.containerd.image.name": "app:1", "org.opencontainers.image.ref.name": "1"});
    let podman = json!({"org.opencontainers.image.ref.name": "docker.io/library/app:1"});
    for plain in
        [docker_archive("app:1", &layers), oci_archive(&blobs, index, containerd), oci_archive(&blobs, image, podman)]
    {
        for archive in [gzip(&plain), zstd::encode_all(&plain[..], 1).unwrap(), plain] {
            let store = TestStore::new();
            store.import(&mut &archive[..], None).unwrap();
            assert_eq!(store.read(&store.get(&name("app:1")).unwrap().unwrap(), "f"), "x");
        }
    }
}

#[test]
fn an_archive_without_a_name_needs_one() {
    let (mut blobs, store) = (Blobs::default(), TestStore::new());
    let image = blobs.image(&[layer("f", "x")]);
    let archive = oci_archive(&blobs, image.clone(), json!({"org.opencontainers.image.ref.name": "latest"}));
    assert!(store.import(&mut &archive[..], None).unwrap_err().to_string().contains("has no name"));
    store.import(&mut &archive[..], Some(&name("given"))).unwrap();
    assert!(store.get(&name(&format!("given@{}", digest_of(&image)))).unwrap().is_some());
}

#[test]
fn a_layer_stored_once_may_be_used_twice() {
    let (store, layers) = (TestStore::new(), [layer("f", "x"), layer("f", "x")]);
    let index = json!([{"Config": "c.json", "RepoTags": ["a", "b"], "Layers": ["1/layer.tar", "2/layer.tar"]}]);
    let archive = Tar::new()
        .file("manifest.json", index.to_string())
        .file("c.json", configuration(&layers))
        .file("1/layer.tar", &layers[0])
        .link(EntryType::Symlink, "2/layer.tar", "../1/layer.tar");
    let images = store.import(&mut &archive.bytes()[..], None).unwrap();
    let folders = store.layer_folders(&images[1]);
    assert_ne!(folders[0], folders[1], "overlayfs refuses the same folder twice");
}

#[test]
fn a_damaged_blob_is_refused() {
    let (mut blobs, store, layers) = (Blobs::default(), TestStore::new(), [layer("f", "x")]);
    let image = blobs.image(&layers);
    blobs.damage(Digest::of(&gzip(&layers[0])));
    let outcome = store.import(&mut &oci_archive(&blobs, image, json!({}))[..], Some(&name("app")));
    assert!(matches!(outcome, Err(Error::DigestMismatch { .. })), "{outcome:?}");
    assert_eq!(store.count("layers"), 0);
}

#[test]
fn what_is_no_whole_archive_adds_no_image() {
    let (store, whole) = (TestStore::new(), docker_archive("app", &[layer("f", "x")]));
    for bytes in [&b""[..], b"text", &layer("f", "x"), &whole[..1500], &gzip(&whole)[..200]] {
        assert!(store.import(&mut &bytes[..], None).is_err());
    }
    assert_eq!(store.list().unwrap(), []);
}

#[test]
fn an_image_from_the_host_is_made_again_only_after_a_change() {
    let store = TestStore::new();
    let source = store.folder.path().join("page");
    let recipe = HostImage {
        files: vec![HostFile { source: source.clone(), target: "/www/page".into() }],
        ..Default::default()
    };
    let make = || store.import_from_host(&name("web"), &recipe).unwrap();
    let record =
        || fs::read_dir(store.folder.path().join("names")).unwrap().next().unwrap().unwrap().metadata().unwrap().ino();

    fs::write(&source, "one").unwrap();
    assert_eq!((make(), record()), (make(), record()));
    fs::write(&source, "another").unwrap();
    assert_eq!(store.read(&make(), "www/page"), "another");
    assert_eq!(store.count("layers"), 1);
}

#[test]
fn the_running_program_runs_from_its_own_image() {
    coracle_testkit::isolated(|_| {
        let store = TestStore::new();
        let image =
            store.import_from_host(&name("self"), &HostImage::of_running_program("/bin/self").unwrap()).unwrap();
        let mut command = Command::new("chroot");
        command.arg(store.top(&image, "")).args(&image.config.entrypoint).arg("--list");
        command.envs(image.config.env.iter().filter_map(|entry| entry.split_once('=')));
        let listed = command.output().unwrap().stdout;
        assert!(String::from_utf8_lossy(&listed).contains("runs_from_its_own_image"));
    });
}
