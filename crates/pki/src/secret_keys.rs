//! The keys that Secrets are encrypted with at rest.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use ring::rand::{self, RandomlyConstructable, SystemRandom};

use crate::{Error, files};

/// Sealed bytes are this, the key's identifier, a random nonce, and the AES-256-GCM ciphertext with its tag. Neither
/// protobuf nor JSON can begin with a zero.
const MARK: &[u8] = b"\0\x01";
const ID_BYTES: usize = 8;
const KEY_BYTES: usize = 32;

/// The contents of a key file: one key on each line, in Base64. The first seals, and any of them unseals.
pub struct SecretKeys {
    path: PathBuf,
    keys: Vec<Key>,
    is_saved: bool,
}

struct Key {
    bytes: [u8; KEY_BYTES],
    id: [u8; ID_BYTES],
    cipher: LessSafeKey,
}

/// Bytes as they were before they were sealed.
pub struct Unsealed {
    pub bytes: Vec<u8>,
    /// They were not sealed with the current key, or not at all.
    pub is_stale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnsealError {
    /// The key file does not exist.
    NoKeys,
    UnknownKey,
    /// The bytes were changed, or sealed for another place.
    Forged,
}

impl SecretKeys {
    /// Reads the file. If there is none, a key is made, which [`Self::save`] writes.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let Some(text) = files::read_if_present(path)? else {
            return Ok(Self { path: path.into(), keys: vec![Key::new(random()?)], is_saved: false });
        };
        Self::parse(path, &text)
    }

    /// The keys in `text`, which is or was the contents of `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let parse = |line| Some(Key::new(BASE64_STANDARD.decode(line).ok()?.try_into().ok()?));
        let keys = text.split_whitespace().map(parse).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let keys = keys.ok_or_else(|| Error::damaged(path, "each line must be a key of 32 bytes in Base64"))?;
        Ok(Self { path: path.into(), keys, is_saved: true })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the keys durable. Nothing that they sealed may be stored before that.
    pub fn save(&mut self) -> Result<(), Error> {
        if !self.is_saved {
            let lines = self.keys.iter().map(|key| BASE64_STANDARD.encode(key.bytes) + "\n");
            files::create_folder(files::parent(&self.path))?;
            files::write(&self.path, &lines.collect::<String>())?;
            self.is_saved = true;
        }
        Ok(())
    }

    /// Makes a new key the current one.
    pub fn add(&mut self) -> Result<(), Error> {
        self.keys.insert(0, Key::new(random()?));
        self.is_saved = false;
        Ok(())
    }

    pub fn has_former(&self) -> bool {
        self.keys.len() > 1
    }

    /// Forgets all keys but the current one.
    pub fn retire_former(&mut self) {
        self.is_saved &= !self.has_former();
        self.keys.truncate(1);
    }

    /// The result can be unsealed only for the same `place`.
    pub fn seal(&self, place: &str, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let (key, nonce) = (&self.keys[0], random::<[u8; NONCE_LEN]>()?);
        let mut sealed = [MARK, &key.id, &nonce, bytes].concat();
        let body = &mut sealed[MARK.len() + ID_BYTES + NONCE_LEN..];
        let tag = key.cipher.seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::from(place), body);
        sealed.extend(tag.map_err(|_| Error::unusable("encryption key", "the object is too large"))?.as_ref());
        Ok(sealed)
    }

    /// Bytes that were never sealed are returned as they are.
    pub fn unseal(&self, place: &str, stored: &[u8]) -> Result<Unsealed, UnsealError> {
        let Some(sealed) = stored.strip_prefix(MARK) else {
            return Ok(Unsealed { bytes: stored.into(), is_stale: true });
        };
        let (id, rest) = sealed.split_first_chunk().ok_or(UnsealError::Forged)?;
        let (&nonce, ciphertext) = rest.split_first_chunk().ok_or(UnsealError::Forged)?;
        let unknown = if self.is_saved { UnsealError::UnknownKey } else { UnsealError::NoKeys };
        let age = self.keys.iter().position(|key| key.id == *id).ok_or(unknown)?;
        let mut bytes = ciphertext.to_vec();
        let opened =
            self.keys[age].cipher.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(place), &mut bytes);
        let length = opened.map_err(|_| UnsealError::Forged)?.len();
        bytes.truncate(length);
        Ok(Unsealed { bytes, is_stale: age > 0 })
    }
}

impl Key {
    fn new(bytes: [u8; KEY_BYTES]) -> Self {
        let id = *digest(&SHA256, &bytes).as_ref().first_chunk().expect("a digest is longer than an identifier");
        Self {
            bytes,
            id,
            cipher: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).expect("the length is right")),
        }
    }
}

fn random<T: RandomlyConstructable>() -> Result<T, Error> {
    let random = rand::generate(&SystemRandom::new());
    Ok(random.map_err(|_| Error::unusable("system's random numbers", "the kernel gives none"))?.expose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealed_bytes_open_only_unchanged_and_in_their_place() {
        let folder = tempfile::tempdir().unwrap();
        let keys = SecretKeys::read(&folder.path().join("key")).unwrap();
        let sealed = keys.seal("a/b", b"text").unwrap();
        assert_ne!(sealed, keys.seal("a/b", b"text").unwrap());
        assert_eq!(keys.unseal("a/b", &sealed).unwrap().bytes, b"text");
        assert_eq!(keys.unseal("a/c", &sealed).err(), Some(UnsealError::Forged));
        for index in MARK.len()..sealed.len() {
            let mut changed = sealed.clone();
            changed[index] ^= 1;
            assert!(keys.unseal("a/b", &changed).is_err() && keys.unseal("a/b", &sealed[..index]).is_err(), "{index}");
        }
    }
}
