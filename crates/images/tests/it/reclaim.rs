use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use coracle_images::Credential::Anonymous;

use crate::fixtures::{TestStore, layer};
use crate::registry::Registry;

#[tokio::test]
async fn the_longest_unused_go_first_and_imported_or_held_images_never() {
    let (registry, store) = (Registry::start().await, TestStore::new());
    let imported = store.add("imported", &[layer("f", "base")]).unwrap();
    let mut pulled = Vec::new();
    for tag in ["held", "recent", "stale"] {
        let (name, _) = registry.push(tag, |all| all.image(&[layer("f", "base"), layer("f", &tag.repeat(5000))]));
        pulled.push(store.pull(&name, &Anonymous).await.unwrap());
    }
    for record in fs::read_dir(store.folder.path().join("names")).unwrap() {
        File::open(record.unwrap().path()).unwrap().set_modified(UNIX_EPOCH).unwrap();
    }
    store.hold(&pulled[0], "running").unwrap();
    store.hold(&pulled[1], "ended").unwrap();
    store.release("ended").unwrap();

    let first = store.reclaim(1, Duration::ZERO).unwrap();
    assert!(first.images == pulled[2..] && first.bytes >= 25_000, "{first:?}");
    assert_eq!(store.reclaim(u64::MAX, Duration::from_secs(3600)).unwrap().images, []);
    assert_eq!(store.reclaim(u64::MAX, Duration::ZERO).unwrap().images, pulled[1..2]);
    assert_eq!((store.list().unwrap(), store.count("layers")), (vec![pulled[0].clone(), imported], 2));
}
