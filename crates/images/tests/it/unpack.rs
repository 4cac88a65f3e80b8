use std::ffi::CString;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use coracle_testkit::isolated;
use rustix::mount::{MountFlags, mount};
use tar::EntryType::{Char, Fifo, Link, Regular, Symlink};

use crate::fixtures::{Tar, TestStore, layer};

/// Every path below `root`, in order.
fn listing(root: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            paths.extend(listing(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        }
        paths.push(name);
    }
    paths.sort();
    paths
}

fn mounted(store: &TestStore, layers: [Tar; 2]) -> PathBuf {
    let folders = store.layer_folders(&store.add("app", &layers.map(Tar::bytes)).unwrap());
    let options = CString::new(format!("lowerdir={}:{}", folders[1].display(), folders[0].display())).unwrap();
    let target = tempfile::tempdir().unwrap().keep();
    mount("overlay", &target, "overlay", MountFlags::RDONLY, &*options).unwrap();
    target
}

#[test]
fn whiteouts_hide_lower_layers_and_never_their_own() {
    isolated(|_| {
        let store = TestStore::new();
        let lower = || Tar::new().file("d/old", "").file("f", "");
        for (upper, expected) in [
            (&[".wh.f"][..], &["d", "d/old"][..]),
            (&[".wh.d"], &["f"]),
            (&["d/.wh..wh..opq", "d/new"], &["d", "d/new", "f"]),
            (&["d/new", "d/.wh..wh..opq"], &["d", "d/new", "f"]),
            (&[".wh.d", "d/new"], &["d", "d/new", "f"]),
            (&["d/new", ".wh.d"], &["d", "d/new", "f"]),
            (&["f", ".wh.f", ".wh.d", "d"], &["d", "f"]),
            (&["d/new", ".wh..wh..opq"], &["d", "d/new"]),
        ] {
            let layer = upper.iter().fold(Tar::new(), |layer, path| layer.file(path, ""));
            assert_eq!(listing(&mounted(&store, [lower(), layer])), expected, "{upper:?}");
        }
    });
}

#[test]
fn owners_modes_times_devices_and_attributes_are_restored() {
    isolated(|_| {
        let bind_service = [[1, 0, 0, 2], [0, 4, 0, 0], [0; 4], [0; 4], [0; 4]].concat();
        let layer = Tar::new()
            .pax("SCHILY.xattr.trusted.overlay.opaque", b"y")
            .entry(tar::EntryType::Directory, "d", b"", |header| header.set_mtime(1234))
            .pax("SCHILY.xattr.security.capability", &bind_service)
            .entry(Regular, "d/program", b"", |header| {
                header.set_uid(70_000);
                header.set_gid(5);
                header.set_mode(0o4750);
            })
            .entry(Char, "null", b"", |header| {
                header.set_device_major(1).and(header.set_device_minor(3)).unwrap();
            })
            .entry(Fifo, "fifo", b"", |_| {});
        let store = TestStore::new();
        let root = store.top(&store.add("app", &[layer.bytes()]).unwrap(), "");
        let stat = |path| fs::symlink_metadata(root.join(path)).unwrap();
        let xattr = |path, name| rustix::fs::getxattr(root.join(path), name, &mut [0; 64]).ok();

        let program = stat("d/program");
        assert_eq!((program.uid(), program.gid(), program.mode() & 0o7777), (70_000, 5, 0o4750));
        assert_eq!(xattr("d/program", "security.capability"), Some(bind_service.len()));
        assert_eq!((stat("d").mtime(), xattr("d", "trusted.overlay.opaque")), (1234, None));
        assert_eq!(stat("null").rdev(), rustix::fs::makedev(1, 3));
        assert!(stat("fifo").file_type().is_fifo());
    });
}

#[test]
fn a_folder_that_is_only_implied_keeps_the_mode_from_below() {
    let store = TestStore::new();
    let image = store.add("app", &[Tar::new().folder("tmp", 0o1777).bytes(), layer("tmp/new/f", "")]).unwrap();
    let mode = |path| fs::metadata(store.top(&image, path)).unwrap().mode() & 0o7777;
    assert_eq!([mode(""), mode("tmp"), mode("tmp/new")], [0o755, 0o1777, 0o755]);
}

#[test]
fn links_are_resolved_within_the_image() {
    let store = TestStore::new();
    let upper = Tar::new()
        .folder("usr/lib", 0o755)
        .link(Symlink, "lib", "/usr/lib")
        .file("lib/f", "own")
        .link(Link, "same", "/lib/f")
        .link(Link, "inherited", "low");
    let image = store.add("app", &[layer("low", "lower"), upper.bytes()]).unwrap();
    assert_eq!(["usr/lib/f", "same", "inherited"].map(|path| store.read(&image, path)), ["own", "own", "lower"]);
    assert_eq!(fs::metadata(store.top(&image, "same")).unwrap().nlink(), 2);
}

#[test]
fn an_archive_cannot_touch_anything_outside_its_layer() {
    let store = TestStore::new();
    let (outside, file) = (store.folder.path().join("outside"), store.folder.path().join("outside/f"));
    fs::create_dir(&outside).unwrap();
    fs::write(&file, "untouched").unwrap();
    let state =
        || [&outside, &file].map(|path| fs::metadata(path).map(|m| (m.mode(), m.nlink(), m.len(), m.mtime())).ok());
    let before = state();

    for folder in [outside.to_str().unwrap(), "../../../outside"] {
        let file = &format!("{folder}/f");
        let through = || Tar::new().link(Symlink, "out", folder);
        for layer in [
            Tar::new().file(file, "x"),
            Tar::new().link(Link, "hard", file).file("hard", "x"),
            Tar::new().link(Symlink, "soft", file).file("soft", "x"),
            Tar::new().link(Symlink, "soft", file).link(Link, "hard", "soft"),
            Tar::new().folder("out", 0o755).link(Symlink, "out", folder),
            Tar::new().file(".wh...", ""),
            through().folder("out", 0o777),
            through().file("out/f", "x"),
            through().file("out/new/f", "x"),
            through().file("out/.wh.f", ""),
            through().link(Link, "hard", "out/f"),
        ] {
            let outcome = store.add("app", &[layer.bytes()]);
            assert_eq!((state(), listing(&outside)), (before, vec!["f".to_owned()]), "{outcome:?}");
        }
    }
}

#[test]
fn an_oversized_header_is_refused() {
    let layer = Tar::new().pax("comment", &vec![b'x'; 2 << 20]).file("f", "");
    assert!(TestStore::new().add("app", &[layer.bytes()]).unwrap_err().to_string().contains("header is longer"));
}

#[test]
fn a_sparse_file_makes_no_room_for_an_oversized_header() {
    let hole = |header: &mut tar::Header| {
        let gnu = header.as_gnu_mut().unwrap();
        gnu.sparse[0].set_offset(1 << 30);
        gnu.sparse[0].set_length(0);
        gnu.set_real_size(1 << 30);
    };
    let layer = Tar::new().entry(tar::EntryType::GNUSparse, ".", b"", hole).pax("comment", &vec![b'x'; 2 << 20]);
    let refusal = TestStore::new().add("app", &[layer.file("f", "").bytes()]).unwrap_err();
    assert!(refusal.to_string().contains("header is longer"), "{refusal}");
}

#[test]
fn links_cannot_nest_folders_deeper_than_a_path_can_name() {
    let nested = |links: usize| {
        let step = |layer: Tar, number: usize| {
            let deeper = format!("{number}{}", "/d".repeat(900));
            let layer = layer.pax("path", deeper.as_bytes()).folder("long", 0o755);
            layer.pax("linkpath", deeper.as_bytes()).link(Symlink, &(number + 1).to_string(), "long")
        };
        let store = TestStore::new();
        let outcome = store.add("app", &[(0..links).fold(Tar::new(), step).bytes()]);
        (outcome.map(drop).map_err(|refusal| refusal.to_string().contains("name too long")), store.count("layers"))
    };
    assert_eq!([nested(2), nested(30)], [(Ok(()), 1), (Err(true), 0)]);
}

#[test]
fn an_image_may_have_500_layers_and_documents_of_8_mib() {
    let store = TestStore::new();
    // Each layer is synced, so the limit itself is left to the long form.
    let layers = |count| vec![layer("f", ""); count];
    store.add("app", &layers(coracle_testkit::soak(2, 500))).unwrap();
    assert!(store.add("app", &layers(501)).unwrap_err().to_string().contains("more than 500 layers"));

    let import = |bytes: usize| {
        let index = r#"[{"Config": "config.json", "RepoTags": ["padded"], "Layers": []}]"#;
        let index = index.to_owned() + &" ".repeat(bytes - index.len());
        let archive = Tar::new().file("config.json", crate::fixtures::configuration(&[])).file("manifest.json", index);
        store.import(&mut archive.bytes().as_slice(), None)
    };
    import(8 << 20).unwrap();
    assert!(import((8 << 20) + 1).unwrap_err().to_string().contains("larger than 8388608 bytes"));
}
