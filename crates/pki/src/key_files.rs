//! The files behind [`Keys`](crate::Keys), as they travel in a backup or to another server.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, files};

/// No other name is read or written, wherever the set came from.
pub(crate) const NAMES: [&str; 5] = ["ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key"];

#[derive(Deserialize, Serialize)]
pub struct KeyFiles(BTreeMap<String, String>);

impl KeyFiles {
    /// Those that exist in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let read = |name: &str| Ok(files::read_if_present(&folder.join(name))?.map(|text| (name.to_owned(), text)));
        NAMES.into_iter().map(read).filter_map(Result::transpose).collect::<Result<_, _>>().map(Self)
    }

    /// Replaces those in `folder` that differ.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        files::create_folder(folder)?;
        for (path, text) in NAMES.into_iter().filter_map(|name| Some((folder.join(name), self.0.get(name)?))) {
            if files::read_if_present(&path)?.as_ref() != Some(text) {
                files::write(&path, text)?;
            }
        }
        Ok(())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a map of strings can be written as JSON")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        // The parser's own errors may quote the text, which is secret.
        serde_json::from_slice(bytes).map_err(|_| Error::unusable("cluster's keys", "they are not in a known form"))
    }
}
