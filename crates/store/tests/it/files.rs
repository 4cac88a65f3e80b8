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
async fn a_damaged_file_is_refused_untouched() {
    let (store, folder) = open(Limits::default());
    put(&store.collection("things"), "a", "needle").await;
    store.close();
    let path = folder.path().join("store.db");
    let sound = fs::read(&path).unwrap();
    let in_object = sound.windows(6).position(|window| window == b"needle").unwrap();
    let (in_header, in_tree) = (0, in_object / 16384 * 16384);
    for offset in [in_header, in_tree, in_object] {
        let mut damaged = sound.clone();
        damaged[offset] ^= 0x40;
        fs::write(&path, &damaged).unwrap();
        assert!(matches!(reopen(folder.path()), Err(OpenError::Damaged { .. })), "at {offset}");
        assert!(fs::read(&path).unwrap() == damaged && !path.with_extension("db-wal").exists());
    }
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

#[tokio::test]
async fn damage_in_the_log_of_a_killed_process_is_told_from_a_torn_write() {
    let (store, live) = open(Limits::default());
    let things = store.collection("things");
    for (name, value) in [("a", "early"), ("b", "other"), ("c", "final")] {
        put(&things, name, value).await;
    }
    let sound = fs::read(live.path().join("store.db-wal")).unwrap();
    let place = |needle: &[u8]| sound.windows(5).position(|window| window == needle).unwrap();
    for (offset, survivors) in [(place(b"early"), None), (17, None), (place(b"final"), Some(2))] {
        let (killed, mut log) = (folder(), sound.clone());
        log[offset] ^= 0x40;
        fs::copy(live.path().join("store.db"), killed.path().join("store.db")).unwrap();
        fs::write(killed.path().join("store.db-wal"), &log).unwrap();
        match reopen(killed.path()) {
            Ok(store) => assert_eq!(Some(store.collection("things").snapshot().len()), survivors),
            Err(error) => {
                assert!(matches!(error, OpenError::Damaged { .. }) && survivors.is_none(), "{error}");
                assert!(fs::read(killed.path().join("store.db-wal")).unwrap() == log);
            }
        }
    }
}
