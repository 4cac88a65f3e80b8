//! Encrypts Secrets on their way to a backend and decrypts them on their way back, so memory holds only plain objects.
//!
//! Each load brings the files to one state: every Secret is sealed with the current key, no other version of one is
//! left, and the key file holds no other key. Its steps are ordered so that the next load can finish any that a crash
//! cut short. Rotating is therefore only adding a key before a load, and migrating plain data is only a load.

use std::path::Path;

use coracle_api::{Kind, Revision, core::Secret};
use coracle_pki::{SecretKeys, UnsealError};

use crate::backend::{Backend, Erasable, Record, Stored, Take};
use crate::{OpenError, WriteError};

pub(crate) struct Encrypted<B> {
    inner: B,
    keys: SecretKeys,
}

impl<B: Erasable> Encrypted<B> {
    /// The backend must be open already, for its lock also guards the key file.
    pub fn new(inner: B, key_file: &Path) -> Result<Self, OpenError> {
        Ok(Self { inner, keys: SecretKeys::read(key_file)? })
    }

    pub fn rotate_key(mut self) -> Result<(), OpenError> {
        // A key file that does not fit the data must stay as it is.
        self.load(&mut |_| Ok(()))?;
        self.keys.add()?;
        self.load(&mut |_| Ok(()))
    }
}

impl<B: Erasable> Backend for Encrypted<B> {
    fn revision(&self) -> Revision {
        self.inner.revision()
    }

    fn load(&mut self, take: Take<'_>) -> Result<(), OpenError> {
        let (keys, mut resealed) = (&self.keys, Vec::new());
        self.inner.load(&mut |stored| {
            if !is_secret(stored.collection) {
                return take(stored);
            }
            let plain = keys.unseal(stored.key, stored.bytes).map_err(|cause| unreadable(keys, stored.key, cause))?;
            if plain.is_stale {
                resealed.push((stored.key.to_owned(), stored.revision, keys.seal(stored.key, &plain.bytes)?));
            }
            take(Stored { bytes: &plain.bytes, ..stored })
        })?;
        self.keys.save()?;
        if !resealed.is_empty() || self.keys.has_former() || self.inner.needs_rewrite() {
            let collection = Secret::RESOURCE.name;
            let resealed =
                resealed.iter().map(|(key, revision, bytes)| Stored { collection, key, revision: *revision, bytes });
            self.inner.rewrite(&Vec::from_iter(resealed))?;
        }
        self.keys.retire_former();
        Ok(self.keys.save()?)
    }

    fn commit(&mut self, records: &[Record<'_>]) -> Result<(), WriteError> {
        if !records.iter().any(|record| is_secret(record.collection)) {
            return self.inner.commit(records);
        }
        let seal = |record: &Record<'_>| {
            record
                .bytes
                .filter(|_| is_secret(record.collection))
                .map(|bytes| self.keys.seal(record.key, bytes))
                .transpose()
        };
        let sealed: Vec<_> = records
            .iter()
            .map(seal)
            .collect::<Result<_, _>>()
            .map_err(|cause| WriteError::Failed(cause.to_string()))?;
        let records = records
            .iter()
            .zip(&sealed)
            .map(|(record, sealed)| Record { bytes: sealed.as_deref().or(record.bytes), ..*record });
        self.inner.commit(&Vec::from_iter(records))
    }

    fn compact(&mut self) -> Result<(), String> {
        self.inner.compact()
    }
}

pub(crate) fn is_secret(collection: &str) -> bool {
    collection == Secret::RESOURCE.name
}

pub(crate) fn unreadable(keys: &SecretKeys, secret: &str, cause: UnsealError) -> OpenError {
    let path = keys.path().into();
    match cause {
        UnsealError::NoKeys => OpenError::MissingKey { path },
        UnsealError::UnknownKey => OpenError::WrongKey { path },
        UnsealError::Forged => OpenError::ForgedSecret { secret: secret.into() },
    }
}
