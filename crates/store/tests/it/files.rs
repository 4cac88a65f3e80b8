use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use coracle_store::{Limits, OpenError};
use futures_util::future::join_all;

use crate::{bytes, folder, open, put, reopen, value};

fn metadata(folder: &Path) -> Vec<fs::Metadata> {
    let entries = fs::read_dir(folder).expect("the folder exists");
    entries.map(|entry| entry.and_then(|entry| entry.metadata()).expect("the files stay")).collect()
}

fn mebibytes(folder: &Path) -> u64 {
    metadata(folder).iter().map(fs::Metadata::len).sum::<u64>() >> 20
}

#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    let parent = folder();
    let folder = parent.path().join("new/file:store?mode=ro");
    let store = reopen(&folder).unwrap();
    put(&store.collection("secrets"), "a", "1").await;
    let modes: Vec<_> = metadata(&folder).iter().map(|file| file.permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600; 3]);
}

#[test]
fn a_store_is_open_once_at_a_time() {
    let folder = folder();
    for _fresh_then_existing in 0..2 {
        let _store = reopen(folder.path()).unwrap();
        assert!(matches!(reopen(folder.path()), Err(OpenError::Locked { .. })));
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (store, folder) = open(Limits::default());
    store.close();
    let path = folder.path().join("store.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(matches!(reopen(folder.path()), Err(OpenError::NewerFormat { found: 99, .. })));
    assert!(fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn the_files_follow_the_live_data() {
    let (store, folder) = open(Limits::default());
    let (things, large) = (store.collection("things"), "x".repeat(100 << 10));
    for _ in 0..300 {
        put(&things, "kept", &large).await;
    }
    assert!(mebibytes(folder.path()) < 10, "{} MiB after updates", mebibytes(folder.path()));

    let names: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    let objects = join_all(names.iter().map(|name| put(&things, name, &large))).await;
    assert!(mebibytes(folder.path()) > 28);
    for object in objects {
        things.delete("", object.name(), object.revision(), bytes("", object.name(), "")).await.unwrap();
    }
    let revision = store.revision();
    store.close();
    assert!(mebibytes(folder.path()) < 10, "{} MiB after deletes", mebibytes(folder.path()));

    let store = reopen(folder.path()).unwrap();
    let snapshot = store.collection("things").snapshot();
    assert_eq!((snapshot.revision(), snapshot.len()), (revision, 1));
    assert!(value(snapshot.get("", "kept").unwrap()) == large);
}

#[tokio::test]
async fn compacting_after_a_delete_keeps_its_revision() {
    let (store, folder) = open(Limits::default());
    let things = store.collection("things");
    let large = put(&things, "a", &"x".repeat(3 << 20)).await;
    let deleted = things.delete("", "a", large.revision(), bytes("", "a", "")).await.unwrap();
    store.close();
    let rows = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    assert_eq!(rows.query_one("SELECT count(*) FROM log", [], |row| row.get(0)), Ok(1));
    drop(rows);
    assert_eq!(reopen(folder.path()).unwrap().revision(), deleted.revision());
}
