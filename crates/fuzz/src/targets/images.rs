//! Importing images. Nothing outside the store changes, and an image is there whole or not at all.
//!
//! It is all done by one thread whose root is an empty file system, so a fault can harm nothing else.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{LazyLock, mpsc},
    thread,
};

use coracle_images::{Digest, ImageStore};
use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::{Target, seeds};

const STORE: &str = "/store";
const OUTSIDE: [&str; 2] = ["/outside", "/outside/file"];
const BLOCK_BYTES: usize = 512;

pub const LAYERS: Target = Target {
    name: "layers",
    check: |input| import_confined(image_of(&Vec::from_iter(input.split(|byte| *byte == b'#').map(layer_of)))),
    writes_files: true,
    examples: || {
        seeds::texts(&[
            "5 d\n0 d/f\n2 s /outside\n#0 s/file\n1 h d/f\n0 d/.wh.f\n0 .wh..wh..opq",
            "2 s ../../../../outside\n5 s\n2 t /outside/file\n1 h t\n0 h\n#1 g t\n5 t/d",
            "x SCHILY.xattr.user.a b\n0 f\n3 c\n6 p\n4 b\n0 c/f\n5 a/b/\n2 a a\n0 a/.wh..wh..opq\ng a b",
            "x path long/name\n0 f\nx linkpath /\n2 r\n5 r/d\n1 long r/long/name\n#0 r/.wh.d\n0 long/",
        ])
    },
    words: &[
        "\n0 \n1 \n2 \n5 \n3 \nS \nx # / .. ../ . /outside /outside/file /proc/self/cwd /store .wh. .wh..wh..opq size",
    ],
};

pub const ARCHIVES: Target = Target {
    name: "archives",
    check: |input| {
        let archive = with_right_checksums(input);
        import_confined(image_of(std::slice::from_ref(&archive)));
        import_confined(archive);
    },
    writes_files: true,
    examples: || {
        let layers = Vec::from_iter((LAYERS.examples)().iter().map(|script| layer_of(script)));
        [layers, vec![image_of(&[layer_of(b"0 f")]), oci_image()]].concat()
    },
    words: &["77777777777 00000000000 ustar\0 index.json manifest.json ../ /outside/file null \"manifests\": S L K x"],
};

/// Each line is an entry: the letter of its type, its path, and where it links to. For `x` they are a key and a value
/// that apply to the next. A fuzzer gets much further with this than with blocks that are mostly zeros.
fn layer_of(script: &[u8]) -> Vec<u8> {
    let mut layer = Builder::new(Vec::new());
    for line in script.split(|byte| *byte == b'\n') {
        let mut words = line.split(|byte| *byte == b' ');
        let [kind, path, link] = [(); 3].map(|()| words.next().unwrap_or_default());
        match kind {
            [] => {}
            b"x" => layer.append_pax_extensions([(&*String::from_utf8_lossy(path), link)]).expect("it is in memory"),
            [kind, ..] => append(&mut layer, EntryType::new(*kind), path, link, b""),
        }
    }
    layer.into_inner().expect("it is in memory")
}

fn append(archive: &mut Builder<Vec<u8>>, kind: EntryType, path: &[u8], link: &[u8], content: &[u8]) {
    let mut header = Header::new_gnu();
    let fields = header.as_old_mut();
    fields.name.iter_mut().zip(path).chain(fields.linkname.iter_mut().zip(link)).for_each(|(to, from)| *to = *from);
    header.set_entry_type(kind);
    header.set_size(content.len() as u64);
    header.set_mode(0o4777);
    header.set_uid(7);
    header.set_device_major(1).and(header.set_device_minor(3)).expect("a GNU header has them");
    header.set_cksum();
    archive.append(&header, content).expect("it is in memory");
}

fn archive_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    files.into_iter().for_each(|(path, bytes)| append(&mut archive, EntryType::Regular, path.as_bytes(), b"", &bytes));
    archive.into_inner().expect("it is in memory")
}

/// In Docker's format.
fn image_of(layers: &[Vec<u8>]) -> Vec<u8> {
    let paths = Vec::from_iter((0..layers.len()).map(|number| number.to_string()));
    let config = json!({"rootfs": {"diff_ids": Vec::from_iter(layers.iter().map(|layer| Digest::of(layer)))}});
    let index = json!([{"Config": "config", "RepoTags": ["app"], "Layers": paths}]);
    let documents =
        [("config", config), ("manifest.json", index)].map(|(path, it)| (path.into(), it.to_string().into()));
    archive_of(paths.into_iter().zip(layers.iter().cloned()).chain(documents))
}

fn oci_image() -> Vec<u8> {
    let descriptor = |bytes: &[u8]| json!({"digest": Digest::of(bytes), "size": bytes.len()});
    let config = json!({"rootfs": {}}).to_string().into_bytes();
    let manifest = json!({"config": descriptor(&config)}).to_string().into_bytes();
    let mut entry = descriptor(&manifest);
    entry["annotations"] = json!({"io.containerd.image.name": "app:1"});
    let blobs = [config, manifest].map(|blob| (format!("blobs/sha256/{}", Digest::of(&blob).hex()), blob));
    archive_of(blobs.into_iter().chain([("index.json".into(), json!({"manifests": [entry]}).to_string().into())]))
}

fn with_right_checksums(input: &[u8]) -> Vec<u8> {
    let mut archive = input.to_vec();
    for block in archive.as_chunks_mut::<BLOCK_BYTES>().0 {
        let mut header = Header::from_byte_slice(block).clone();
        if header.as_gnu().is_some() || header.as_ustar().is_some() {
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    archive
}

fn import_confined(archive: Vec<u8>) {
    type Job = (Vec<u8>, mpsc::Sender<()>);
    static CONFINED: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::spawn(move || {
            coracle_testkit::enter_empty_root().expect("images are only unpacked in an empty root, which takes root");
            fs::create_dir(OUTSIDE[0]).and_then(|()| fs::write(OUTSIDE[1], "untouched")).expect("there is room");
            for (archive, done) in queue {
                check_import(&archive);
                _ = done.send(());
            }
        });
        jobs
    });
    let (done, outcome) = mpsc::channel();
    assert!(CONFINED.send((archive, done)).is_ok() && outcome.recv().is_ok(), "the confined thread has panicked");
}

fn check_import(mut archive: &[u8]) {
    let outside = || {
        let state =
            |it: fs::Metadata| (it.ino(), it.mode(), it.uid(), it.nlink(), it.len(), it.mtime(), it.mtime_nsec());
        let entries = ["/", OUTSIDE[0]].map(|folder| fs::read_dir(folder).map(Iterator::count).ok());
        (OUTSIDE.map(|path| fs::symlink_metadata(path).map(state).ok()), entries)
    };
    let store = ImageStore::open(Path::new(STORE)).expect("there is room");
    let before = outside();
    let imported = store.import(&mut archive, None).unwrap_or_default();
    assert_eq!(outside(), before);

    let listed = store.list().expect("the store can be read");
    assert!(imported.iter().all(|image| listed.iter().any(|other| other.name == image.name)));
    assert!(listed.iter().flat_map(|image| store.layer_folders(image)).all(|layer| layer.is_dir()));
    fs::remove_dir_all(STORE).expect("what was unpacked can be removed");
}
