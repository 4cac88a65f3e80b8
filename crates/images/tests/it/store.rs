use std::{fs, thread};

use coracle_images::{Error, ImageStore};

use crate::fixtures::{TestStore, layer, name};

#[test]
fn another_user_of_the_folder_sees_changes_at_once() {
    let store = TestStore::new();
    let other = ImageStore::open(store.folder.path()).unwrap();
    assert_eq!(other.get(&name("app")).unwrap(), None);
    let image = store.add("app", &[layer("f", "x")]).unwrap();
    assert_eq!(other.list().unwrap(), [image]);
    other.remove(&name("app")).unwrap();
    assert!(matches!(store.remove(&name("app")), Err(Error::NotFound(_))));
}

#[test]
fn removing_an_image_keeps_the_layers_that_another_has() {
    let store = TestStore::new();
    store.add("upper", &[layer("f", "base"), layer("f", "top")]).unwrap();
    let lower = store.add("lower", &[layer("f", "base")]).unwrap();
    store.remove(&name("upper")).unwrap();
    assert_eq!((store.count("layers"), &store.read(&lower, "f")[..]), (1, "base"));
}

#[test]
fn layers_stay_until_their_last_holder_lets_go() {
    let store = TestStore::new();
    let image = store.add("app", &[layer("f", "x")]).unwrap();
    for holder in ["one", "../two"] {
        store.hold(&image, holder).unwrap();
    }
    store.remove(&name("app")).unwrap();
    store.release("one").unwrap();
    assert_eq!(store.read(&image, "f"), "x");
    store.release("../two").unwrap();
    assert_eq!(store.count("layers"), 0);
    assert!(matches!(store.hold(&image, "late"), Err(Error::NotFound(_))));
}

#[test]
fn what_a_crash_left_behind_is_swept_up() {
    let store = TestStore::new();
    fs::create_dir_all(store.folder.path().join("scratch/half/layer")).unwrap();
    fs::create_dir(store.folder.path().join("layers/nameless")).unwrap();
    store.add("app", &[layer("f", "x")]).unwrap();
    assert_eq!((store.count("scratch"), store.count("layers")), (0, 1));
}

#[test]
fn an_image_has_its_layers_whatever_is_removed_meanwhile() {
    let store = &TestStore::new();
    thread::scope(|scope| {
        for own in ["a", "b", "c"] {
            scope.spawn(move || {
                for _ in 0..15 {
                    let image = store.add(own, &[layer("f", "shared")]).unwrap();
                    assert_eq!(store.read(&image, "f"), "shared");
                    store.remove(&name(own)).unwrap();
                }
            });
        }
    });
}
