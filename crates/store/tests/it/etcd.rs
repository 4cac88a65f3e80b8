//! The store on a real etcd, which `cargo xtask interop etcd-store` runs.

use std::path::Path;
use std::time::Duration;

use coracle_store::{
    Backup, EtcdConfig, EventKind, Filter, Home, Limits, OpenError, Start, Store, WatchEnded, WriteError,
};
use coracle_testkit::Daemon;
use tokio::runtime::{Builder, Runtime};

use crate::{bytes, drain, folder, model, put, value};

/// Runs a test on a private machine, beside an etcd of one member.
fn with_etcd(test: impl FnOnce(&mut Daemon)) {
    if coracle_testkit::in_suite("etcd-store") {
        coracle_testkit::isolated(|machine| {
            let flags = "--unsafe-no-fsync --heartbeat-interval=20 --election-timeout=100";
            let mut etcd = Daemon::etcd(&machine.scratch().join("etcd"), flags);
            wait_for(&etcd, "ready to serve client requests");
            test(&mut etcd);
        });
    }
}

fn wait_for(etcd: &Daemon, text: &str) {
    while !etcd.output().contains(text) {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().expect("a runtime")
}

/// The first member does not exist.
pub fn config(prefix: &str) -> EtcdConfig {
    let urls = vec!["http://127.0.0.1:1".into(), "http://127.0.0.1:2379".into()];
    EtcdConfig { urls, prefix: prefix.into(), ..EtcdConfig::default() }
}

pub async fn open(folder: &Path, config: &EtcdConfig, limits: Limits) -> Store {
    Home::new(folder).open(Some(config), limits).await.expect("the store opens")
}

/// A server with a folder of its own.
async fn server(config: &EtcdConfig) -> Store {
    open(folder().path(), config, Limits::default()).await
}

#[test]
fn two_servers_together_behave_like_the_model() {
    with_etcd(|_| model::check(24, true));
}

#[test]
fn a_turn_is_overtaken_only_by_a_write_in_the_same_scope() {
    with_etcd(|_| {
        runtime().block_on(async {
            let config = config("/turns");
            let (one, other) = tokio::join!(server(&config), server(&config));
            let (one, other) = (one.collection("things"), other.collection("things"));
            for (name, scope, outcome) in [("a", "same", Err(WriteError::Overtaken)), ("b", "another", Ok(()))] {
                let (turn, rival) = (one.turn("same").await.unwrap(), format!("rival-{name}"));
                other.turn(scope).await.unwrap().create("", &rival, bytes("", &rival, "1")).await.unwrap();
                assert_eq!(turn.create("", name, bytes("", name, "1")).await.map(drop), outcome);
                assert!(one.get("", &rival).is_some());
            }
        });
    });
}

#[test]
fn a_server_that_slept_through_a_compaction_ends_its_watches_and_reads_again() {
    with_etcd(|etcd| {
        let (asleep, config) = (runtime(), config("/gap"));
        let store = asleep.block_on(server(&config));
        let things = store.collection("things");
        let before = asleep.block_on(put(&things, "gone", "1")).revision();
        let mut watch = things.watch(Start::Now, Filter::all()).unwrap();
        etcd.restart();
        runtime().block_on(async {
            let limits = Limits { history_age: Duration::from_millis(50), ..Limits::default() };
            let things = open(folder().path(), &config, limits).await.collection("things");
            things.delete("", "gone", before, bytes("", "gone", "1")).await.unwrap();
            // etcd was at 1 before the cluster was founded.
            let compacted = format!("\"compact-revision\":{}", put(&things, "new", "2").await.revision().next());
            while !etcd.output().contains(&compacted) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        });
        asleep.block_on(store.catch_up()).unwrap();
        assert_eq!((things.get("", "gone"), things.snapshot().len()), (None, 1));
        assert_eq!(asleep.block_on(watch.next()).unwrap_err(), WatchEnded::Lagged);
        assert!(things.watch(Start::After(before), Filter::all()).is_err());
    });
}

#[test]
fn without_etcd_watches_end_and_nothing_is_taken_for_current_until_it_is_back() {
    with_etcd(|etcd| {
        runtime().block_on(async {
            let store = server(&config("/outage")).await;
            let things = store.collection("things");
            let before = put(&things, "a", "1").await.revision();
            let mut watch = things.watch(Start::Now, Filter::all()).unwrap();
            etcd.kill();
            assert!(store.catch_up().await.is_err() && !store.is_reachable());
            assert_eq!(watch.next().await.unwrap_err(), WatchEnded::CutOff);
            assert!(matches!(things.create("", "b", bytes("", "b", "1")).await, Err(WriteError::Unreachable(_))));

            etcd.restart();
            while store.catch_up().await.is_err() {}
            let mut watch = things.watch(Start::After(before), Filter::all()).unwrap();
            let written = put(&things, "a", "2").await;
            assert_eq!(drain(&mut watch), [(EventKind::Modified, written)]);
        });
    });
}

#[test]
fn a_restore_replaces_a_cluster_only_when_asked_and_shuts_its_servers_out() {
    with_etcd(|_| {
        runtime().block_on(async {
            let (first, second, config) = (folder(), folder(), config("/restore"));
            let neighbour = server(&self::config("/restore/nested")).await;
            let store = open(first.path(), &config, Limits::default()).await;
            let (secrets, large) = (store.collection("secrets"), "x".repeat(600 << 10));
            for number in 0..250 {
                put(&secrets, &number.to_string(), if number < 3 { &large } else { "hunter2" }).await;
            }
            let backup = Backup::parse(Home::new(first.path()).export(&store, Vec::new()).await.unwrap()).unwrap();
            let last = put(&secrets, "later", "1").await.revision();

            let home = Home::new(second.path());
            assert!(matches!(home.restore(&backup, Some(&config), false).await, Err(OpenError::Occupied { .. })));
            assert_eq!(std::fs::read_dir(second.path()).unwrap().count(), 0);
            home.restore(&backup, Some(&config), true).await.unwrap();
            assert_eq!(secrets.create("", "late", bytes("", "late", "1")).await, Err(WriteError::Closed));
            assert!(store.failure().await.contains("restored"));

            let secrets = open(first.path(), &config, Limits::default()).await.collection("secrets");
            let restored = secrets.get("", "249").unwrap();
            assert_eq!((secrets.snapshot().len(), value(&restored)), (250, "hunter2"));
            assert!(restored.revision() > last && secrets.watch(Start::After(last), Filter::all()).is_err());
            assert_eq!(value(&put(&secrets, "0", "changed").await), "changed");
            assert_eq!(value(&put(&neighbour.collection("things"), "a", "spared").await), "spared");
        });
    });
}

#[test]
fn keys_are_shared_and_a_folder_keeps_to_its_cluster() {
    with_etcd(|_| {
        runtime().block_on(async {
            let (first, second, keys) = (folder(), folder(), folder());
            let with_key = |letter: &str| {
                std::fs::write(keys.path().join(letter), letter.repeat(42) + "A=\n").unwrap();
                EtcdConfig { encryption_key: Some(keys.path().join(letter)), ..config("/keys") }
            };
            let refusal = async |folder: &Path, config: Option<EtcdConfig>| {
                Home::new(folder).open(config.as_ref(), Limits::default()).await.err().unwrap().to_string()
            };
            let store = open(first.path(), &config("/keys"), Limits::default()).await;
            put(&store.collection("secrets"), "a", "hunter2").await;
            let other = open(second.path(), &with_key("a"), Limits::default()).await;
            assert_eq!(value(&other.collection("secrets").get("", "a").unwrap()), "hunter2");
            let [ours, theirs] = [&first, &second].map(|it| std::fs::read(it.path().join("keys/ca.key")).unwrap());
            assert!(ours == theirs);

            assert!(refusal(first.path(), Some(config("/keys"))).await.contains("--etcd-encryption-key"));
            assert!(refusal(first.path(), Some(with_key("b"))).await.contains("does not decrypt"));
            assert!(refusal(first.path(), None).await.contains("is in etcd"));
            assert!(refusal(first.path(), Some(config("/empty"))).await.contains("does not hold"));
            server(&config("/other")).await;
            assert!(refusal(first.path(), Some(config("/other"))).await.contains("another cluster"));
        });
    });
}
