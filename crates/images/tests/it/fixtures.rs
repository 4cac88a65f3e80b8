//! Layers, images and stores for the tests.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;

use coracle_images::{Digest, Image, ImageStore, Reference, Result};
use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

pub fn name(text: &str) -> Reference {
    text.parse().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A tar archive whose entries belong to the current user, with paths stored as they are given.
pub struct Tar(tar::Builder<Vec<u8>>);

impl Tar {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn entry(mut self, kind: EntryType, path: &str, content: &[u8], edit: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(rustix::process::geteuid().as_raw().into());
        header.set_gid(rustix::process::getegid().as_raw().into());
        edit(&mut header);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, path, content.as_ref(), |_| {})
    }

    pub fn folder(self, path: &str, mode: u32) -> Self {
        self.entry(EntryType::Directory, path, b"", |header| header.set_mode(mode))
    }

    pub fn link(self, kind: EntryType, path: &str, target: &str) -> Self {
        self.entry(kind, path, b"", |header| header.set_link_name_literal(target).unwrap())
    }

    /// Applies to the next entry.
    pub fn pax(mut self, key: &str, value: &[u8]) -> Self {
        self.0.append_pax_extensions([(key, value)]).unwrap();
        self
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }
}

pub fn layer(path: &str, content: &str) -> Vec<u8> {
    Tar::new().file(path, content).bytes()
}

pub fn configuration(layers: &[Vec<u8>]) -> String {
    let diff_ids: Vec<_> = layers.iter().map(|layer| Digest::of(layer)).collect();
    json!({"config": {"Cmd": ["sh"], "Entrypoint": null, "User": "7"}, "rootfs": {"diff_ids": diff_ids}}).to_string()
}

pub fn docker_archive(name: &str, layers: &[Vec<u8>]) -> Vec<u8> {
    let paths: Vec<_> = (0..layers.len()).map(|number| format!("{number}/layer.tar")).collect();
    let index = json!([{"Config": "config.json", "RepoTags": [name], "Layers": paths}]);
    let archive = paths.iter().zip(layers).fold(Tar::new(), |archive, (path, layer)| archive.file(path, layer));
    archive.file("config.json", configuration(layers)).file("manifest.json", index.to_string()).bytes()
}

/// Content by digest. Each method gives the descriptor of what it added.
#[derive(Default)]
pub struct Blobs(pub HashMap<Digest, Vec<u8>>);

impl Blobs {
    pub fn add(&mut self, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let descriptor = json!({"digest": Digest::of(&bytes), "size": bytes.len()});
        self.0.insert(Digest::of(&bytes), bytes);
        descriptor
    }

    pub fn manifest(&mut self, configuration: String, blobs: Vec<Vec<u8>>) -> Value {
        let layers: Vec<_> = blobs.into_iter().map(|blob| self.add(blob)).collect();
        let manifest = json!({"schemaVersion": 2, "config": self.add(configuration), "layers": layers});
        self.add(manifest.to_string())
    }

    pub fn image(&mut self, layers: &[Vec<u8>]) -> Value {
        self.manifest(configuration(layers), layers.iter().map(|layer| gzip(layer)).collect())
    }

    /// An index of `(architecture, image)`, where `native` stands for this machine's.
    pub fn index(&mut self, images: &[(&str, &Value)]) -> Value {
        let native = coracle_images::architecture();
        let entry = |(architecture, image): &(&str, &Value)| {
            let platform = json!({"os": "linux", "architecture": architecture.replace("native", native)});
            json!({"digest": image["digest"], "size": image["size"], "platform": platform})
        };
        self.add(json!({"schemaVersion": 2, "manifests": images.iter().map(entry).collect::<Vec<_>>()}).to_string())
    }

    /// Changes one bit of a blob. In a gzipped layer it is one that only the blob's own digest covers.
    pub fn damage(&mut self, digest: Digest) {
        self.0.get_mut(&digest).unwrap()[4] ^= 1;
    }
}

pub fn digest_of(descriptor: &Value) -> Digest {
    serde_json::from_value(descriptor["digest"].clone()).unwrap()
}

pub struct TestStore {
    pub folder: TempDir,
    store: ImageStore,
}

impl TestStore {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let store = ImageStore::open(folder.path()).unwrap().with_registries(&folder.path().join("registries.yaml"));
        Self { store, folder }
    }

    /// Writes `registries.yaml`, or a file that it names.
    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }

    pub fn add(&self, name: &str, layers: &[Vec<u8>]) -> Result<Image> {
        Ok(self.import(&mut docker_archive(name, layers).as_slice(), None)?.remove(0))
    }

    /// Where `path` is in the image's highest layer.
    pub fn top(&self, image: &Image, path: &str) -> PathBuf {
        self.layer_folders(image).pop().unwrap().join(path)
    }

    pub fn read(&self, image: &Image, path: &str) -> String {
        fs::read_to_string(self.top(image, path)).unwrap()
    }

    pub fn count(&self, part: &str) -> usize {
        fs::read_dir(self.folder.path().join(part)).unwrap().count()
    }
}

impl Deref for TestStore {
    type Target = ImageStore;

    fn deref(&self) -> &ImageStore {
        &self.store
    }
}
