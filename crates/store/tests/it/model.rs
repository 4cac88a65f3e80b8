//! Random sessions with the store, compared with a model that keeps every state that there ever was.
//!
//! This is the contract of both kinds of store. On etcd, every other write goes through a second server.

use std::collections::BTreeMap;

use coracle_api::{Object, Revision};
use coracle_store::{EventKind, Filter, Limits, Range, ReadError, Start, Store, Watch, WriteError};
use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use proptest::{collection, option};

use crate::{bytes, drain, etcd, folder, value};

const COLLECTIONS: &[&str] = &["pods", "deployments.apps"];
/// These sort differently alone and in front of a slash.
const NAMESPACES: &[&str] = &["a", "a-b", "a0"];
const NAMES: &[&str] = &["x", "x-y"];
const VALUES: &[&str] = &["red", "green", "blue"];

type Text = &'static str;
type Objects = BTreeMap<String, Object>;
type Events = Vec<(EventKind, Object)>;

#[derive(Clone, Copy, Debug)]
enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
struct Write {
    verb: Verb,
    place: (Text, Text),
    value: Text,
    stale: bool,
}

#[derive(Clone, Copy, Debug)]
struct Selection {
    namespace: Option<Text>,
    name: Option<Text>,
    value: Option<Text>,
    not_value: Option<Text>,
}

/// `back` counts from two revisions in the future.
#[derive(Clone, Debug)]
enum Step {
    /// Queued together, so that they tend to share a commit.
    Write(Vec<Write>),
    List {
        back: u64,
        namespace: Option<Text>,
        after: Option<(Text, Text)>,
    },
    /// Without `back` it asks for initial events.
    Watch {
        back: Option<u64>,
        selection: Selection,
    },
    ReadWatches,
    Reopen,
}

fn step() -> impl Strategy<Value = (Text, Step)> {
    let maybe = |among| option::weighted(0.3, select(among));
    let place = || (select(NAMESPACES), select(NAMES));
    let verb = select(&[Verb::Create, Verb::Update, Verb::Update, Verb::Delete]);
    let write = (verb, place(), select(VALUES), prop::bool::weighted(0.1))
        .prop_map(|(verb, place, value, stale)| Write { verb, place, value, stale });
    let selection = (maybe(NAMESPACES), maybe(NAMES), maybe(VALUES), maybe(VALUES))
        .prop_map(|(namespace, name, value, not_value)| Selection { namespace, name, value, not_value });
    let step = prop_oneof![
        20 => collection::vec(write, 1..6).prop_map(Step::Write),
        8 => (0..20u64, maybe(NAMESPACES), option::of(place())).prop_map(|(back, namespace, after)| Step::List { back, namespace, after }),
        6 => (option::of(0..20u64), selection).prop_map(|(back, selection)| Step::Watch { back, selection }),
        3 => Just(Step::ReadWatches),
        1 => Just(Step::Reopen),
    ];
    (select(COLLECTIONS), step)
}

impl Selection {
    fn filter(self) -> Filter {
        let mut filter = Filter::all().namespace(self.namespace.unwrap_or_default());
        if let Some(name) = self.name {
            filter = filter.name(name);
        }
        if let Some(wanted) = self.value {
            filter = filter.field("value", wanted, |object| value(object).into());
        }
        filter.matching(move |object| Some(value(object)) != self.not_value)
    }

    fn passes(self, object: &Object) -> bool {
        self.namespace.is_none_or(|namespace| namespace == object.namespace())
            && self.name.is_none_or(|name| name == object.name())
            && self.value.is_none_or(|wanted| wanted == value(object))
            && self.not_value != Some(value(object))
    }
}

#[derive(Default)]
struct Model {
    /// Each write's collection, the object written, and that collection afterwards.
    log: Vec<(Text, Object, Objects)>,
}

impl Model {
    fn revision(&self) -> Revision {
        Revision(1 + self.log.len() as u64)
    }

    fn at(&self, collection: Text, revision: Revision) -> Objects {
        let last = self.log.iter().rfind(|(name, object, _)| *name == collection && object.revision() <= revision);
        last.map(|(_, _, objects)| objects.clone()).unwrap_or_default()
    }

    /// Returns the revision that the write expects, and its outcome.
    fn write(&mut self, collection: Text, write: &Write) -> (Revision, Result<Object, WriteError>) {
        let (mut objects, (namespace, name)) = (self.at(collection, self.revision()), write.place);
        let key = format!("{namespace}/{name}");
        let current = objects.get(&key).map(Object::revision);
        let expected = current.filter(|_| !write.stale).unwrap_or(Revision(1));
        let object = Object::stamp(&bytes(namespace, name, write.value), self.revision().next());
        match (write.verb, current) {
            (Verb::Create, Some(_)) => return (expected, Err(WriteError::AlreadyExists)),
            (Verb::Update | Verb::Delete, None) => return (expected, Err(WriteError::NotFound)),
            (_, Some(current)) if write.stale => return (expected, Err(WriteError::Conflict { current })),
            (Verb::Delete, _) => objects.remove(&key),
            _ => objects.insert(key, object.clone()),
        };
        self.log.push((collection, object.clone(), objects));
        (expected, Ok(object))
    }

    fn events(&self, collection: Text, after: Revision, selection: Selection) -> Events {
        let later = self.log.iter().filter(|(name, object, _)| *name == collection && object.revision() > after);
        let events = later.filter_map(|(_, object, objects)| {
            let key = format!("{}/{}", object.namespace(), object.name());
            let before = self.at(collection, Revision(object.revision().0 - 1)).remove(&key);
            match (before.filter(|before| selection.passes(before)), objects.get(&key)) {
                (None, Some(_)) if selection.passes(object) => Some((EventKind::Added, object.clone())),
                (None, _) => None,
                (Some(_), None) => Some((EventKind::Deleted, object.clone())),
                (Some(_), _) if selection.passes(object) => Some((EventKind::Modified, object.clone())),
                (Some(before), _) => Some((EventKind::Deleted, Object::stamp(before.bytes(), object.revision()))),
            }
        });
        events.collect()
    }
}

struct Watching {
    watch: Watch,
    collection: Text,
    selection: Selection,
    initial: Events,
    after: Revision,
}

struct Session {
    store: Store,
    rival: Option<Store>,
    opened_at: Revision,
    /// Whether the history is large enough to reach back to the opening.
    keeps_all: bool,
    model: Model,
    watches: Vec<Watching>,
}

impl Session {
    fn revision_back(&self, back: u64) -> Revision {
        Revision((self.model.revision().0 + 2).saturating_sub(back))
    }

    fn check_expiry(&self, revision: Revision, expired: bool) {
        let may_expire = revision < if self.keeps_all { self.opened_at } else { self.model.revision() };
        assert!(if expired { may_expire } else { revision >= self.opened_at }, "{revision} expired: {expired}");
    }

    async fn write(&mut self, name: Text, writes: &[Write]) {
        let (expectations, outcomes): (Vec<_>, Vec<_>) =
            writes.iter().map(|write| self.model.write(name, write)).unzip();
        let servers = [self.rival.as_ref().unwrap_or(&self.store), &self.store].map(|store| store.collection(name));
        let requests = writes.iter().zip(expectations).zip(servers.iter().cycle());
        let requests = requests.map(|((write, expected), collection)| async move {
            let (namespace, name) = write.place;
            let bytes = bytes(namespace, name, write.value);
            match write.verb {
                Verb::Create => collection.create(namespace, name, bytes).await,
                Verb::Update => collection.update(namespace, name, expected, bytes).await,
                Verb::Delete => collection.delete(namespace, name, expected, bytes).await,
            }
        });
        if self.rival.is_none() {
            return assert_eq!(join_all(requests).await, outcomes);
        }
        // etcd orders concurrent writes as it likes.
        for (request, outcome) in requests.zip(outcomes) {
            assert_eq!(request.await, outcome);
        }
        self.store.catch_up().await.expect("etcd answers");
    }

    fn list(&self, name: Text, revision: Revision, namespace: Option<Text>, after: Option<(Text, Text)>) {
        let snapshot = match self.store.collection(name).snapshot_at(revision) {
            Err(ReadError::Future { .. }) => return assert!(revision > self.model.revision()),
            Err(ReadError::Expired(_)) => return self.check_expiry(revision, true),
            Ok(snapshot) => snapshot,
        };
        assert!((self.opened_at..=self.model.revision()).contains(&revision));
        let (mut range, mut expected) =
            (Range::namespace(namespace.unwrap_or_default()), self.model.at(name, revision));
        expected.retain(|_, object| namespace.is_none_or(|namespace| namespace == object.namespace()));
        if let Some((namespace, name)) = after {
            range = range.after(namespace, name);
            expected.retain(|key, _| *key > format!("{namespace}/{name}"));
        }
        assert_eq!(Vec::from_iter(snapshot.iter(&range)), Vec::from_iter(expected.values()));
    }

    fn watch(&mut self, collection: Text, from: Option<Revision>, selection: Selection) {
        let after = from.unwrap_or(self.model.revision());
        let existing = self.model.at(collection, after).into_values();
        let initial = existing.filter(|object| from.is_none() && selection.passes(object));
        let initial = initial.map(|object| (EventKind::Added, object)).collect();
        let start = from.map_or(Start::WithInitialEvents, Start::After);
        let watch = self.store.collection(collection).watch(start, selection.filter());
        self.check_expiry(after, watch.is_err());
        self.watches.extend(watch.map(|watch| Watching { watch, collection, selection, initial, after }));
    }

    fn read_watches(&mut self) {
        for Watching { watch, collection, selection, initial, after } in &mut self.watches {
            let expected: Events = initial.drain(..).chain(self.model.events(collection, *after, *selection)).collect();
            assert_eq!(drain(watch), expected, "{selection:?} after {after}");
            *after = self.model.revision().max(*after);
            assert_eq!(watch.revision(), Some(*after));
        }
    }
}

async fn run(steps: Vec<(Text, Step)>, keeps_all: bool, on_etcd: bool) {
    let (folder, rival_folder) = (folder(), folder());
    let limits = Limits { history_bytes: if keeps_all { usize::MAX } else { 500 }, ..Limits::default() };
    let config = etcd::config(&folder.path().to_string_lossy());
    let open = async || match on_etcd {
        true => etcd::open(folder.path(), &config, limits).await,
        false => Store::open_with(folder.path(), &crate::key_file(folder.path()), limits).expect("the store opens"),
    };
    let rival = if on_etcd { Some(etcd::open(rival_folder.path(), &config, limits).await) } else { None };
    let (store, model, watches) = (open().await, Model::default(), Vec::new());
    let mut session = Session { store, rival, opened_at: Revision(1), keeps_all, model, watches };
    for (name, step) in steps {
        match step {
            Step::Write(writes) => session.write(name, &writes).await,
            Step::List { back, namespace, after } => session.list(name, session.revision_back(back), namespace, after),
            Step::Watch { back, selection } => {
                session.watch(name, back.map(|back| session.revision_back(back)), selection)
            }
            Step::ReadWatches => session.read_watches(),
            Step::Reopen => {
                session.read_watches();
                session.watches.clear();
                session.store.close();
                (session.store, session.opened_at) = (open().await, session.model.revision());
            }
        }
        assert_eq!(session.store.revision(), session.model.revision());
        session.list(name, session.model.revision(), None, None);
    }
    session.read_watches();
}

pub fn check(cases: u32, on_etcd: bool) {
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let outcome =
        TestRunner::new(config).run(&(collection::vec(step(), 1..150), any::<bool>()), |(steps, keeps_all)| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(tokio::task::unconstrained(run(steps, keeps_all, on_etcd)));
            Ok(())
        });
    outcome.unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn the_store_behaves_like_the_model() {
    check(64, false);
}
