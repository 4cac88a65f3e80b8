use coracle_api::Revision;
use coracle_store::{Limits, Range, WriteError};
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::{bytes, open, put, value};

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_increments_are_all_counted() {
    let (store, _folder) = open(Limits::default());
    let counters = store.collection("counters");
    put(&counters, "n", "0").await;
    let tasks = (0..8).map(|_| {
        let counters = counters.clone();
        tokio::spawn(async move {
            let mut made = 0;
            while made < 20 {
                let old = counters.get("", "n").unwrap();
                let new = bytes("", "n", &(value(&old).parse::<u32>().unwrap() + 1).to_string());
                match counters.update("", "n", old.revision(), new).await {
                    Ok(_) => made += 1,
                    Err(error) => assert!(matches!(error, WriteError::Conflict { .. }), "{error}"),
                }
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
    assert_eq!(value(&counters.get("", "n").unwrap()), "160");
}

#[tokio::test]
async fn a_queued_write_is_made_though_its_caller_has_gone() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let next = store.revision().next();
    drop(things.create("", "a", bytes("", "a", "1")).now_or_never());
    store.reached(next).await;
    assert_eq!(things.get("", "a").unwrap().revision(), next);
}

#[tokio::test]
async fn more_writes_than_the_queue_holds_wait_their_turn() {
    let (store, _folder) = open(Limits::default());
    let (things, large) = (store.collection("things"), "x".repeat(1 << 20));
    let names: Vec<_> = (0..40).map(|n| n.to_string()).collect();
    join_all(names.iter().map(|name| put(&things, name, &large))).await;
    assert_eq!(things.snapshot().iter(&Range::all()).count(), names.len());
}

#[tokio::test]
async fn a_closed_store_refuses_writes_and_still_reads() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let object = put(&things, "a", "1").await;
    store.close();
    assert_eq!(things.delete("", "a", Revision(2), bytes("", "a", "1")).await, Err(WriteError::Closed));
    assert_eq!(things.get("", "a"), Some(object));
}
