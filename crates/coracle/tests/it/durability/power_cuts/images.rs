//! Images to import, and what may be found of them afterwards.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use coracle_images::ImageStore;
use coracle_testkit::RootFs;

use crate::durability::tree;

/// The files of a small layer are synced one by one, and a large one's all at once.
const FILES: [usize; Images::COUNT] = [4, 140];

pub struct Images {
    layers: [BTreeMap<PathBuf, Vec<u8>>; Self::COUNT],
    /// Whether each is there. It is unknown after a command that was cut short.
    promised: [Option<bool>; Self::COUNT],
}

impl Images {
    pub const COUNT: usize = 2;
    pub const LARGE: usize = 1;

    pub fn new() -> Self {
        let layers = std::array::from_fn(|image| {
            let root = RootFs::with_programs(&[]);
            (0..FILES[image]).for_each(|file| root.add_file(&format!("/srv/{file}"), &format!("{file} ").repeat(700)));
            root.write_archive(&Self::archive(image), &Self::name(image), &[]);
            tree(root.path())
        });
        Self { layers, promised: [Some(false); Self::COUNT] }
    }

    pub fn name(image: usize) -> String {
        format!("example.test/files:{image}")
    }

    pub fn archive(image: usize) -> PathBuf {
        format!("/run/image-{image}.tar").into()
    }

    pub fn is_promised(&self, image: usize) -> bool {
        self.promised[image] == Some(true)
    }

    pub fn promise(&mut self, image: usize, is_there: Option<bool>) {
        self.promised[image] = is_there;
    }

    pub fn check(&self, data: &Path) -> Result<()> {
        let folder = coracle_node::images_folder(data);
        if self.promised == [Some(false); Self::COUNT] && !folder.exists() {
            return Ok(());
        }
        for layer in fs::read_dir(folder.join("layers")).into_iter().flatten() {
            ensure!(self.layers.contains(&tree(&layer?.path())), "a layer is torn");
        }
        let store = ImageStore::open(&folder)?;
        for (image, promised) in self.promised.into_iter().enumerate() {
            let found = store.get(&Self::name(image).parse()?)?;
            ensure!(
                promised.is_none_or(|is_there| is_there == found.is_some()),
                "image {image} is not as acknowledged"
            );
            let is_whole = |found| tree(&store.layer_folders(&found)[0]) == self.layers[image];
            ensure!(found.is_none_or(is_whole), "image {image} has lost its layer");
        }
        Ok(())
    }
}
