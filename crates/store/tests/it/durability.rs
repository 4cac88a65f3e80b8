//! Each test here runs itself again as a child process that writes to a store.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use coracle_api::Revision;
use coracle_store::{Filter, OpenError, Start, Store, WatchEnded, WriteError};
use coracle_testkit::soak;
use futures_util::{FutureExt, future::join_all};
use tokio::task::unconstrained;

use crate::{bytes, drain, folder, put, reopen, value};

const CHILD_FOLDER: &str = "CORACLE_TEST_STORE";

fn child(test: &str, folder: &Path, shell_setup: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{shell_setup}; exec \"$@\""), "sh"]).arg(env::current_exe().expect("a test program"));
    command.args(["--exact", &format!("durability::{test}"), "--nocapture"]).env(CHILD_FOLDER, folder);
    command.stdout(Stdio::piped());
    command
}

fn store_if_child() -> Option<Store> {
    env::var_os(CHILD_FOLDER).map(|folder| reopen(folder.as_ref()).expect("the parent has closed the store"))
}

#[tokio::test]
async fn a_killed_process_loses_no_acknowledged_write() {
    if let Some(store) = store_if_child() {
        let things = &store.collection("things");
        let write_on = |name| async move {
            loop {
                // Large enough to keep compactions and checkpoints going.
                let object = put(things, name, &name.repeat(20_000)).await;
                println!("\nacknowledged {name} {}", object.revision());
            }
        };
        join_all(["a", "b", "c", "d", "e", "f"].map(write_on)).await;
    }
    let folder = folder();
    let mut highest = Revision(0);
    for round in 0..12 {
        let mut writer = child("a_killed_process_loses_no_acknowledged_write", folder.path(), ":").spawn().unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut acknowledged = HashMap::new();
        for (count, line) in lines.filter(|line| line.starts_with("acknowledged")).enumerate() {
            let [_, name, revision] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let revision: Revision = revision.parse().unwrap();
            assert!(revision > highest, "revision {revision} was used twice");
            acknowledged.insert(name.to_owned(), revision);
            if count == round * 23 {
                assert!(matches!(reopen(folder.path()), Err(OpenError::Locked { .. })));
                writer.kill().unwrap();
            }
        }
        assert_eq!(writer.wait().unwrap().code(), None, "the writer ended by itself");
        let store = reopen(folder.path()).unwrap();
        for (name, revision) in acknowledged {
            let object = store.collection("things").get("", &name).unwrap();
            assert!(object.revision() >= revision && value(&object) == name.repeat(20_000), "{object:?} < {revision}");
        }
        highest = store.revision();
    }
}

#[tokio::test]
async fn a_write_that_the_disk_refuses_fails_and_the_store_goes_on() {
    if let Some(store) = store_if_child() {
        let things = store.collection("things");
        let mut watch = things.watch(Start::Now, Filter::all()).unwrap();
        let refused = things.create("", "large", bytes("", "large", &"x".repeat(3 << 20))).await;
        assert!(matches!(refused, Err(WriteError::Failed(_))), "{refused:?}");
        assert_eq!((things.get("", "large"), drain(&mut watch)), (None, vec![]));
        put(&things, "small", "1").await;
        return assert_eq!(drain(&mut watch).len(), 1);
    }
    let folder = folder();
    let test = "a_write_that_the_disk_refuses_fails_and_the_store_goes_on";
    let output = child(test, folder.path(), "trap '' XFSZ; ulimit -f 2000").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let snapshot = reopen(folder.path()).unwrap().collection("things").snapshot();
    assert!(snapshot.len() == 1 && snapshot.get("", "small").is_some());
}

#[tokio::test]
async fn files_and_memory_follow_the_live_data_on_a_slow_disk_with_a_stalled_watcher() {
    const UNDER_WAY: u64 = 500;
    let Some(store) = store_if_child() else {
        let (folder, test) = (folder(), "files_and_memory_follow_the_live_data_on_a_slow_disk_with_a_stalled_watcher");
        let slow = "strace -f --seccomp-bpf -o /dev/null -e fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=10ms";
        let mut child = child(test, folder.path(), &format!("set -- {slow} \"$@\""));
        return assert!(child.stdout(Stdio::inherit()).status().unwrap().success());
    };
    let peak_mebibytes = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok()).unwrap() >> 10
    };
    let (things, (updates, size)) = (store.collection("things"), soak((8000, 10_000), (1_000_000, 1000)));
    let (first, before) = (put(&things, "a", "").await.revision().0, peak_mebibytes());
    let (mut stalled, content) = (things.watch(Start::Now, Filter::all()).unwrap(), bytes("", "a", &"x".repeat(size)));
    let mut largest_files = 0;
    for base in (first..first + updates).step_by(UNDER_WAY as usize) {
        // Each expects the one before it, which is queued but need not be stored yet.
        let update = |revision| things.update("", "a", Revision(revision), content.clone());
        let mut batch = Vec::from_iter((base..base + UNDER_WAY).map(|it| Box::pin(unconstrained(update(it)))));
        let early = Vec::from_iter(batch.iter_mut().map(|update| update.now_or_never()));
        for (update, early) in batch.into_iter().zip(early) {
            (if let Some(outcome) = early { outcome } else { update.await }).unwrap();
        }
        let files = fs::read_dir(env::var_os(CHILD_FOLDER).unwrap()).unwrap();
        largest_files = largest_files.max(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() >> 20);
    }
    let growth = peak_mebibytes() - before;
    println!("{updates} updates of {size} bytes: files of at most {largest_files} MiB, {growth} MiB more memory");
    assert!(largest_files < 16 && growth < 48);
    assert_eq!(stalled.next().await.err(), Some(WatchEnded::Lagged));
    assert_eq!(things.get("", "a").unwrap().revision().0, first + updates);
}
