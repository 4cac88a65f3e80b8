//! Secrets at rest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use coracle_api::Revision;
use coracle_store::{Backup, Home, Limits, OpenError, Store};
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use crate::{bytes, folder, key_file, put, reopen, value};

/// The contents of each file. An empty log file is as good as none.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).expect("the folder exists").map(|entry| entry.expect("an entry").path());
    paths.map(|path| (path.clone(), fs::read(path).expect("a file"))).filter(|(_, bytes)| !bytes.is_empty()).collect()
}

fn is_on_disk(folder: &Path, needle: &[u8]) -> bool {
    files(folder).values().any(|bytes| bytes.windows(needle.len()).any(|window| window == needle))
}

fn secret(folder: &Path, name: &str) -> (String, Revision) {
    let object = reopen(folder).expect("the store opens").collection("secrets").get("", name).expect("the secret");
    (value(&object).into(), object.revision())
}

/// The end of what is stored for the newest write.
fn ciphertext(folder: &Path) -> Vec<u8> {
    let connection = Connection::open(folder.join("store.db")).expect("a database");
    let newest = "SELECT substr(bytes, -16) FROM log ORDER BY revision DESC LIMIT 1";
    connection.query_one(newest, [], |row| row.get(0)).expect("a row")
}

async fn store_with_a_secret(folder: &Path) -> (String, Revision) {
    let store = reopen(folder).expect("a new store opens");
    ("hunter2".into(), put(&store.collection("secrets"), "a", "hunter2").await.revision())
}

#[tokio::test]
async fn only_secrets_are_encrypted_and_they_survive_a_restart() {
    let folder = folder();
    let store = reopen(folder.path()).unwrap();
    let (secrets, things) = (store.collection("secrets"), store.collection("things"));
    let (written, _) = tokio::join!(put(&secrets, "a", "hunter2"), put(&things, "a", "public"));
    assert!(!is_on_disk(folder.path(), b"hunter2") && is_on_disk(folder.path(), b"public"));
    store.close();
    assert_eq!(secret(folder.path(), "a"), ("hunter2".into(), written.revision()));
}

/// A store of format 1, killed with plain secrets in live rows, obsolete rows, free pages and the write-ahead log.
fn write_format_one(folder: &Path, live: &str) {
    let connection = Connection::open(folder.join("store.db")).expect("a database");
    let run = |sql| connection.execute_batch(sql).expect("valid SQL");
    let insert = |revision: i64, collection: &str, name: &str, value: Option<&str>| {
        let (key, bytes) = (format!("/{name}"), value.map(|value| bytes("", name, value).to_vec()));
        let parts =
            [&revision.to_be_bytes(), collection.as_bytes(), key.as_bytes(), bytes.as_deref().unwrap_or_default()];
        let row = (revision, collection, &key, crc32fast::hash(&parts.concat()), &bytes);
        connection.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?)", row).expect("a new row");
    };
    run("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
         CREATE TABLE log (revision INTEGER PRIMARY KEY, collection TEXT NOT NULL, key TEXT NOT NULL,
                           checksum INTEGER NOT NULL, bytes BLOB) STRICT;");
    insert(2, "secrets", "b", Some(&"hunter2 freed ".repeat(20_000)));
    insert(3, "secrets", "b", Some("hunter2 obsolete"));
    insert(4, "things", "a", Some("public"));
    run("DELETE FROM log WHERE revision = 2; PRAGMA wal_checkpoint(TRUNCATE);");
    insert(5, "secrets", "a", Some(live).filter(|live| !live.is_empty()));
    insert(6, "secrets", "b", None);
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).expect("a known setting");
}

#[test]
fn plain_secrets_are_migrated_and_leave_no_trace() {
    for live in ["hunter2 live", ""] {
        let folder = folder();
        write_format_one(folder.path(), live);
        assert!(is_on_disk(folder.path(), b"hunter2 freed") && is_on_disk(folder.path(), b"hunter2 obsolete"));
        for _migrated_then_reopened in 0..2 {
            let store = reopen(folder.path()).unwrap();
            assert!(!is_on_disk(folder.path(), b"hunter2"), "{live:?}");
            assert_eq!(store.revision(), Revision(6));
            assert_eq!(value(&store.collection("things").get("", "a").unwrap()), "public");
            assert_eq!(store.collection("secrets").snapshot().len(), usize::from(!live.is_empty()));
        }
        assert!(live.is_empty() || secret(folder.path(), "a") == (live.into(), Revision(5)));
    }
}

#[tokio::test]
async fn a_migration_first_makes_a_backup_that_can_be_restored() {
    let (old, new) = (folder(), folder());
    write_format_one(old.path(), "hunter2 live");
    reopen(old.path()).unwrap();
    let backup = Backup::parse(fs::read(old.path().join("format-1.backup")).unwrap()).unwrap();
    assert_eq!((backup.revision(), backup.object_count()), (Revision(6), 2));
    let home = Home::new(new.path());
    home.restore(&backup, None, false).await.unwrap();
    let store = home.open(None, Limits::default()).await.unwrap();
    assert_eq!(value(&store.collection("secrets").get("", "a").unwrap()), "hunter2 live");
}

#[tokio::test]
async fn erasing_that_was_cut_short_is_finished() {
    let folder = folder();
    store_with_a_secret(folder.path()).await;
    let traces = "CREATE TABLE erasure_due (unused ANY); CREATE TABLE gone (text TEXT);
                  INSERT INTO gone VALUES ('a plain trace'); DROP TABLE gone;";
    Connection::open(folder.path().join("store.db")).unwrap().execute_batch(traces).unwrap();
    assert!(is_on_disk(folder.path(), b"a plain trace"));
    let _store = reopen(folder.path()).unwrap();
    assert!(!is_on_disk(folder.path(), b"a plain trace"));
}

#[tokio::test]
async fn a_rotation_that_stops_at_any_step_is_finished_by_the_next_start() {
    let folder = folder();
    let (path, database) = (folder.path(), folder.path().join("store.db"));
    let expected = store_with_a_secret(path).await;
    let state = || (fs::read_to_string(key_file(path)).unwrap(), fs::read(&database).unwrap());
    let ((old_key, old_data), old_ciphertext) = (state(), ciphertext(path));
    fs::write(key_file(path).with_added_extension("new"), &old_key).unwrap();
    Store::rotate_key(path, &key_file(path)).unwrap();
    let (new_key, new_data) = state();
    assert!(!is_on_disk(path, old_key.as_bytes()) && !is_on_disk(path, &old_ciphertext));

    let both = [&*new_key, &*old_key].concat();
    for (keys, data) in [(&both, &old_data), (&both, &new_data), (&new_key, &new_data)] {
        fs::write(key_file(path), keys).unwrap();
        fs::write(&database, data).unwrap();
        assert_eq!(secret(path, "a"), expected);
        assert!(state().0 == new_key && !is_on_disk(path, &old_ciphertext));
        assert_eq!(secret(path, "a"), expected);
    }
}

#[tokio::test]
async fn a_missing_wrong_or_damaged_key_is_refused_and_nothing_changes() {
    let (folder, other) = (folder(), folder());
    let (path, key_file) = (folder.path(), key_file(folder.path()));
    let expected = store_with_a_secret(path).await;
    store_with_a_secret(other.path()).await;
    let (right, wrong) = (fs::read(&key_file).unwrap(), fs::read(crate::key_file(other.path())).unwrap());
    for (key, complaint) in
        [(None, "is missing"), (Some(&wrong[..]), "another key"), (Some(&right[..20]), "is damaged")]
    {
        key.map_or_else(|| fs::remove_file(&key_file), |key| fs::write(&key_file, key)).unwrap();
        let before = files(path);
        let errors: [Option<OpenError>; 2] = [reopen(path).err(), Store::rotate_key(path, &key_file).err()];
        for error in errors.map(|error| error.expect("a refusal").to_string()) {
            assert!(error.contains(complaint) && error.contains("secrets.key"), "{error}");
        }
        assert!(files(path) == before, "{complaint}");
    }
    fs::write(&key_file, right).unwrap();
    assert_eq!(secret(path, "a"), expected);
}
