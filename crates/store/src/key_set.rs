//! All of a cluster's keys, as they are kept in a backup and in etcd.

use std::path::Path;

use coracle_pki::{Error, KeyFiles, SecretKeys, files};
use prost::Message;

#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct KeySet {
    #[prost(bytes = "vec", tag = "1")]
    files: Vec<u8>,
    #[prost(string, tag = "2")]
    secrets: String,
}

/// Each function takes the path of the key of Secrets. The other keys lie beside it.
impl KeySet {
    pub fn read(key_file: &Path) -> Result<Self, Error> {
        Ok(Self { files: KeyFiles::read(files::parent(key_file))?.to_bytes(), secrets: files::read(key_file)? })
    }

    pub fn write(&self, key_file: &Path) -> Result<(), Error> {
        KeyFiles::from_bytes(&self.files)?.write(files::parent(key_file))?;
        if files::read_if_present(key_file)?.as_ref() == Some(&self.secrets) {
            return Ok(());
        }
        files::write(key_file, &self.secrets)
    }

    pub fn secrets(&self, key_file: &Path) -> Result<SecretKeys, Error> {
        SecretKeys::parse(key_file, &self.secrets)
    }

    /// Whether the folder has an authority or a token key that is not this cluster's.
    pub fn would_replace_others(&self, key_file: &Path) -> Result<bool, Error> {
        let folder = files::parent(key_file);
        let exists = ["ca.key", "sa.key"].iter().any(|name| folder.join(name).exists());
        Ok(exists && KeyFiles::read(folder)?.to_bytes() != self.files)
    }
}
