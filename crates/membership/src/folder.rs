//! What a machine keeps of its membership.

use std::path::{Path, PathBuf};

use coracle_pki::{Error, NodeKey, files};

#[derive(Clone, Copy)]
pub enum Item {
    Authority,
    Certificate,
    /// Their URLs, one to a line, so that a start does not depend on the server that was first joined.
    Servers,
    Settings,
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn of(data_dir: &Path) -> Self {
        Self(data_dir.join("membership"))
    }

    pub fn has_joined(&self) -> bool {
        self.path(Item::Certificate).exists()
    }

    pub fn key(&self) -> Result<NodeKey, Error> {
        files::create_folder(&self.0)?;
        NodeKey::open(&self.0.join("node.key"))
    }

    pub fn read(&self, item: Item) -> Result<Option<String>, Error> {
        files::read_if_present(&self.path(item))
    }

    pub fn write(&self, item: Item, text: &str) -> Result<(), Error> {
        if self.read(item)?.as_deref() == Some(text) { Ok(()) } else { files::write(&self.path(item), text) }
    }

    fn path(&self, item: Item) -> PathBuf {
        self.0.join(match item {
            Item::Authority => "ca.crt",
            Item::Certificate => "node.crt",
            Item::Servers => "servers",
            Item::Settings => "settings.json",
        })
    }
}
