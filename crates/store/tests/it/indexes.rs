use coracle_store::{EventKind, Filter, IndexedField, Limits, Range, Start};

use crate::{bytes, drain, open, put, value};

const VALUE: IndexedField = IndexedField { path: "value", read: |object| value(object).into() };

#[tokio::test]
async fn an_index_shows_just_the_objects_of_a_value_after_every_write() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    put(&things, "early", "1").await;
    things.index_by(VALUE);
    let writes = [("a", Some("")), ("a", Some("1")), ("b", Some("1")), ("b", Some("1")), ("a", Some("2")), ("a", None)];
    for (name, new) in writes {
        match (new, things.get("", name)) {
            (None, Some(old)) => drop(things.delete("", name, old.revision(), bytes("", name, "1")).await.unwrap()),
            _ => drop(put(&things, name, new.unwrap()).await),
        }
        let all = things.snapshot();
        for wanted in ["1", "2"] {
            let expected = Vec::from_iter(all.iter(&Range::all()).filter(|it| value(it) == wanted).cloned());
            let narrowed = things.snapshot_where(|path| (path == VALUE.path).then_some(wanted));
            assert_eq!(Vec::from_iter(narrowed.iter(&Range::all()).cloned()), expected);
            assert_eq!(narrowed.revision(), all.revision());
            let filter = Filter::all().field(VALUE.path, wanted, VALUE.read);
            let initial = drain(&mut things.watch(Start::WithInitialEvents, filter).unwrap());
            assert_eq!(initial, Vec::from_iter(expected.into_iter().map(|it| (EventKind::Added, it))));
        }
        // The empty value is not indexed.
        assert_eq!([Some(""), None].map(|wanted| things.snapshot_where(|_| wanted).len()), [all.len(); 2]);
    }
}
