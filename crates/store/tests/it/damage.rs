//! Files that a failing disk has changed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use coracle_api::{Object, Revision};
use coracle_store::{Limits, OpenError, Range, Store};
use coracle_testkit::soak;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{bytes, folder, open, put, reopen};

const PAGE: usize = 16384;
const SECTOR: usize = 512;

type Files = BTreeMap<OsString, Vec<u8>>;

fn files(folder: &Path) -> Files {
    let entries = fs::read_dir(folder).expect("the folder exists").map(|entry| entry.expect("an entry"));
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).expect("a file"))).collect()
}

fn contents(store: &Store) -> (Revision, [Vec<Object>; 2]) {
    let objects = |name| store.collection(name).snapshot().iter(&Range::all()).cloned().collect();
    (store.revision(), ["things", "secrets"].map(objects))
}

/// It has several leaves, objects that overflow them, obsolete rows and free pages.
async fn used_store(folder: &Path) -> Store {
    let store = reopen(folder).expect("a new store opens");
    let (things, secrets) = (store.collection("things"), store.collection("secrets"));
    for number in 0..40 {
        let (collection, size) = (if number % 4 == 0 { &secrets } else { &things }, [900, 2500, 20_000][number % 3]);
        put(collection, &(number % 30).to_string(), &"x".repeat(size)).await;
    }
    let gone = put(&things, "gone", "").await;
    things.delete("", "gone", gone.revision(), bytes("", "gone", "")).await.expect("it exists");
    store.close();
    let freed = "CREATE TABLE spare AS SELECT zeroblob(50000); DROP TABLE spare;";
    rusqlite::Connection::open(folder.join("store.db")).and_then(|it| it.execute_batch(freed)).expect("valid SQL");
    store
}

/// Most bytes are objects' or unused, so the few that give the file its structure are aimed at.
fn damage(file: &mut Vec<u8>, random: &mut StdRng) -> String {
    let (page, anywhere) = (random.random_range(0..file.len() / PAGE) * PAGE, random.random_range(0..file.len()));
    let at = match random.random_range(0..10) {
        0 => {
            file.truncate(if random.random() { page } else { anywhere });
            return format!("cut to {} bytes", file.len());
        }
        1 => {
            let (length, filler) = (if random.random() { SECTOR } else { PAGE }, [0, 0xff][random.random_range(0..2)]);
            file[anywhere / length * length..][..length].fill(filler);
            return format!("{length} bytes of {filler} around {anywhere}");
        }
        2 => {
            file.copy_within(page..page + PAGE, anywhere / PAGE * PAGE);
            return format!("the page at {page} over that around {anywhere}");
        }
        3 | 4 => random.random_range(0..112),
        5 | 6 => page + random.random_range(0..24),
        7 => page + PAGE - random.random_range(1..260),
        _ => anywhere,
    };
    let bit = 1 << random.random_range(0..8);
    file[at] ^= bit;
    format!("bit {bit} at {at}")
}

#[tokio::test]
async fn any_damage_is_harmless_or_refused_untouched() {
    let (original, mut refused) = (folder(), 0);
    let (expected, sound) = (contents(&used_store(original.path()).await), files(original.path()));
    let rounds = soak(100, 10_000);
    for seed in 0..rounds {
        let (folder, mut damaged) = (folder(), sound.clone());
        let database = damaged.get_mut(&OsString::from("store.db")).unwrap();
        let what = damage(database, &mut StdRng::seed_from_u64(seed));
        damaged.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        match reopen(folder.path()) {
            Ok(store) => {
                assert!(contents(&store) == expected, "{what}: it opens with other contents");
                let written = store.collection("things").create("", "new", bytes("", "new", &"x".repeat(70_000))).await;
                assert_eq!(written.err(), None, "{what}");
            }
            // Damage to the format's number cannot always be told from a newer format.
            Err(OpenError::Damaged { .. } | OpenError::NewerFormat { .. }) => {
                assert!(files(folder.path()) == damaged, "{what}: the files have changed");
                refused += 1;
            }
            Err(other) => panic!("{what}: {other}"),
        }
    }
    println!("{refused} of {rounds} damaged files were refused, and the others opened whole");
    assert!(refused > rounds / 3);
}

#[tokio::test]
async fn a_lost_database_is_not_replaced_by_an_empty_one() {
    let (store, live) = open(Limits::default());
    put(&store.collection("things"), "a", "1").await;
    let killed = folder();
    fs::copy(live.path().join("store.db-wal"), killed.path().join("store.db-wal")).unwrap();
    let before = files(killed.path());
    assert!(matches!(reopen(killed.path()), Err(OpenError::Damaged { .. })));
    assert!(files(killed.path()) == before);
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
