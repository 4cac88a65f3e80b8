use std::fs;
use std::os::unix::fs::PermissionsExt;

use coracle_pki::Keys;
use coracle_store::{Backup, BadBackup, EtcdConfig, Filter, Home, Limits, OpenError, Start, Store};

use crate::{folder, put, value};

async fn open(home: &Home) -> Store {
    let store = home.open(None, Limits::default()).await.expect("the store opens");
    Keys::open(&home.keys_dir()).expect("the keys open");
    store
}

/// A backup of a cluster with one Secret and one other object.
async fn exported(home: &Home) -> (Store, Vec<u8>) {
    let store = open(home).await;
    put(&store.collection("secrets"), "a", "hunter2").await;
    put(&store.collection("things"), "a", "needle").await;
    let file = home.export(&store, Vec::new()).await.expect("a backup");
    (store, file)
}

#[tokio::test]
async fn a_restore_brings_back_objects_and_keys_at_later_revisions() {
    let (first, second) = (folder(), folder());
    let (store, file) = exported(&Home::new(first.path())).await;
    assert!(!file.windows(7).any(|window| window == b"hunter2"));
    let mut seen = put(&store.collection("things"), "later", "1").await.revision();
    let (home, backup) = (Home::new(second.path()), Backup::parse(file).unwrap());
    for is_replacing in [false, true] {
        assert_eq!(home.restore(&backup, None, is_replacing).await.unwrap().is_some(), is_replacing);
        let store = open(&home).await;
        let (things, secret) = (store.collection("things"), store.collection("secrets").get("", "a").unwrap());
        assert_eq!((value(&secret), things.snapshot().len()), ("hunter2", 1));
        assert!(secret.revision() > seen && things.watch(Start::After(seen), Filter::all()).is_err());
        seen = put(&things, "later", "2").await.revision();
        store.close();
        assert!(matches!(home.restore(&backup, None, false).await, Err(OpenError::Occupied { .. })));
    }
    for name in ["ca.key", "ca.crt", "sa.key", "front-proxy-ca.key", "secrets.key"] {
        let [old, new] = [&first, &second].map(|it| fs::read(it.path().join("keys").join(name)).unwrap());
        assert!(old == new, "{name}");
    }
}

#[tokio::test]
async fn a_backup_that_is_cut_short_altered_or_newer_is_refused() {
    let folder = folder();
    let (_, file) = exported(&Home::new(folder.path())).await;
    for at in 0..file.len() {
        let mut altered = file.clone();
        altered[at] ^= 1;
        assert!(Backup::parse(altered).is_err() && Backup::parse(file[..at].into()).is_err(), "at {at}");
    }
    assert_eq!(Backup::parse(b"Coracle backup\n\0\0\0\x07".into()).err(), Some(BadBackup::NewerFormat(7)));
}

#[tokio::test]
async fn a_backup_is_private_replaces_only_a_backup_and_is_named_when_the_store_is_damaged() {
    let folder = folder();
    let (home, path) = (Home::new(&folder.path().join("data")), folder.path().join("nightly"));
    let (store, file) = exported(&home).await;
    let backup = Backup::parse(file).unwrap();
    store.close();
    for _new_then_replacing in 0..2 {
        home.save(&backup, &path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let database = home.store_dir().join("store.db");
    home.save(&backup, &database).unwrap_err();
    for damaged in ["", &"garbage".repeat(1000)] {
        fs::write(&database, damaged).unwrap();
        let error = home.open(None, Limits::default()).await.err().unwrap().to_string();
        assert!(error.contains(&format!("restore --force {}", path.display())), "{error}");
        assert_eq!(fs::read_to_string(&database).unwrap(), damaged);
        home.restore(&backup, None, true).await.unwrap();
        assert_eq!(value(&open(&home).await.collection("things").get("", "a").unwrap()), "needle");
    }
}

#[tokio::test]
async fn a_restore_that_was_cut_short_is_finished_at_the_next_start() {
    let folder = folder();
    let home = Home::new(folder.path());
    exported(&home).await.0.close();
    // The store has been moved into place, and the keys have not.
    fs::create_dir(folder.path().join("restore.ready")).unwrap();
    fs::rename(home.keys_dir(), folder.path().join("restore.ready/keys")).unwrap();
    Keys::open(&home.keys_dir()).unwrap();
    assert_eq!(value(&open(&home).await.collection("secrets").get("", "a").unwrap()), "hunter2");
    assert!(folder.path().join("before-restore/keys/ca.key").exists());
}

#[tokio::test]
async fn an_embedded_cluster_is_not_left_behind_for_an_empty_etcd() {
    let folder = folder();
    let home = Home::new(folder.path());
    open(&home).await.close();
    assert!(matches!(
        home.open(Some(&EtcdConfig::default()), Limits::default()).await,
        Err(OpenError::NotInEtcd { .. })
    ));
}
