//! A backup: a cluster's keys, and its objects at one revision.
//!
//! The file is [`MARK`], the format's number, one [`Contents`] message, and a CRC-32 of all that. Numbers are big-endian.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use coracle_api::Revision;
use coracle_pki::files;
use prost::Message;

use crate::OpenError;
use crate::encrypted::is_secret;
use crate::key_set::KeySet;

const MARK: &[u8] = b"Coracle backup\n";
const FORMAT: u32 = 1;
/// More writes than a cluster makes between two backups.
const LEAP: u64 = 1_000_000_000;

#[derive(Message)]
#[prost(skip_debug)]
struct Contents {
    #[prost(uint64, tag = "1")]
    revision: u64,
    #[prost(message, optional, tag = "2")]
    keys: Option<KeySet>,
    #[prost(message, repeated, tag = "3")]
    items: Vec<Item>,
}

/// An object as a backend holds it, so a Secret is encrypted.
#[derive(Message)]
pub(crate) struct Item {
    #[prost(string, tag = "1")]
    pub collection: String,
    #[prost(string, tag = "2")]
    pub key: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub bytes: Bytes,
}

/// A backup that has been found whole.
pub struct Backup {
    file: Bytes,
    revision: Revision,
    keys: KeySet,
    items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadBackup {
    #[error("it is not a backup of Coracle")]
    Foreign,
    #[error("it has format {0}, and this program reads only up to {FORMAT}; use a newer Coracle")]
    NewerFormat(u32),
    #[error("it is damaged or incomplete")]
    Damaged,
}

impl Backup {
    pub fn parse(file: Vec<u8>) -> Result<Self, BadBackup> {
        let file = Bytes::from(file);
        let rest = file.strip_prefix(MARK).ok_or(BadBackup::Foreign)?;
        let (&format, rest) = rest.split_first_chunk().ok_or(BadBackup::Damaged)?;
        if u32::from_be_bytes(format) > FORMAT {
            return Err(BadBackup::NewerFormat(u32::from_be_bytes(format)));
        }
        let (message, &checksum) = rest.split_last_chunk().ok_or(BadBackup::Damaged)?;
        if crc32fast::hash(&file[..file.len() - checksum.len()]) != u32::from_be_bytes(checksum) {
            return Err(BadBackup::Damaged);
        }
        let Contents { revision, keys, items } =
            Contents::decode(file.slice_ref(message)).map_err(|_| BadBackup::Damaged)?;
        Ok(Self { file, revision: Revision(revision), keys: keys.ok_or(BadBackup::Damaged)?, items })
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn object_count(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn items(&self) -> &[Item] {
        &self.items
    }

    pub(crate) fn keys(&self) -> &KeySet {
        &self.keys
    }

    /// Beyond any revision that a client can have seen, with room below it for one for each object. The clock keeps a
    /// second restore of the same backup ahead of the first, even if that one's store is lost.
    pub(crate) fn revision_after_restore(&self, replaced: Revision) -> Revision {
        let milliseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Revision(self.revision.max(replaced).0.max(milliseconds) + LEAP + self.items.len() as u64)
    }

    /// Writes a file of mode 0600, whole or not at all. It replaces only another backup, or an empty file.
    pub(crate) fn save(&self, path: &Path) -> io::Result<()> {
        if let Ok(existing) = fs::metadata(path) {
            let mut start = Vec::new();
            if existing.is_file() {
                File::open(path)?.take(MARK.len() as u64).read_to_end(&mut start)?;
            }
            if !existing.is_file() || !MARK.starts_with(&start) {
                return Err(io::Error::other("it exists, and is not a backup"));
            }
        }
        let mut draft = tempfile::NamedTempFile::new_in(files::parent(path))?;
        draft.write_all(&self.file)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        files::sync_parent(path)
    }
}

/// Writes a backup piece by piece. Protobuf messages that follow one another are read as one.
pub(crate) struct Packer<W> {
    out: W,
    checksum: crc32fast::Hasher,
    secrets: coracle_pki::SecretKeys,
}

impl<W: Write> Packer<W> {
    pub fn new(out: W, key_file: &Path, revision: Revision) -> Result<Self, OpenError> {
        let keys = KeySet::read(key_file)?;
        let mut packer = Self { out, checksum: crc32fast::Hasher::new(), secrets: keys.secrets(key_file)? };
        let contents = Contents { revision: revision.0, keys: Some(keys), items: Vec::new() };
        packer.write(&[MARK, &FORMAT.to_be_bytes(), &contents.encode_to_vec()].concat())?;
        Ok(packer)
    }

    /// Takes an object's plain bytes.
    pub fn add(&mut self, collection: &str, key: &str, bytes: Vec<u8>) -> Result<(), OpenError> {
        let bytes = if is_secret(collection) { self.secrets.seal(key, &bytes)? } else { bytes };
        let item = Item { collection: collection.into(), key: key.into(), bytes: bytes.into() };
        self.write(&Contents { items: vec![item], ..Contents::default() }.encode_to_vec())
    }

    pub fn finish(mut self) -> Result<(), OpenError> {
        self.write(&self.checksum.clone().finalize().to_be_bytes())?;
        self.out.flush().map_err(OpenError::Backup)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), OpenError> {
        self.checksum.update(bytes);
        self.out.write_all(bytes).map_err(OpenError::Backup)
    }
}
