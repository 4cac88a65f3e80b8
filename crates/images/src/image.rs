use serde::{Deserialize, Deserializer, Serialize};

use crate::{Credential, Digest, Reference};

const MOST_LOGINS: usize = 100;

/// An image under one name. This is also the record on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: Reference,
    /// The digest of the configuration, which is the same under every name.
    pub id: Digest,
    /// The digest of the manifest or index that the name led to. Docker's older archives have none.
    pub digest: Option<Digest>,
    pub config: ImageConfig,
    /// The bytes of its layers as they arrived.
    pub size: u64,
    pub origin: Origin,
    /// The fingerprints of the pods' logins to which the registry has given it. None if it needs no pod's login.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) logins: Vec<Digest>,
    /// Chain ids, lowest layer first.
    pub(crate) layers: Vec<Digest>,
}

impl Image {
    /// An image that no store holds and that has no files.
    pub fn without_layers(name: Reference, config: ImageConfig) -> Self {
        let id = Digest::of(name.to_string().as_bytes());
        Self { name, id, digest: None, config, size: 0, origin: Origin::Pulled, logins: Vec::new(), layers: Vec::new() }
    }

    /// Whether someone with this credential is known to have the right to it. Anyone else must ask the registry.
    pub fn is_open_to(&self, credential: &Credential) -> bool {
        self.logins.is_empty() || credential.fingerprint(self.id).is_some_and(|login| self.logins.contains(&login))
    }

    /// Notes that the registry has given it to someone with this credential.
    pub fn open_to(&mut self, credential: &Credential) {
        match credential.fingerprint(self.id) {
            Some(login) => self.logins.insert(0, login),
            None => self.logins.clear(),
        }
        self.logins.truncate(MOST_LOGINS);
    }

    /// What a container's status shows as `imageID`.
    pub fn pinned_name(&self) -> String {
        self.digest.map_or_else(|| self.id.to_string(), |digest| self.name.at(digest).to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Pulled,
    /// No registry is known to have it, so it could not be fetched again.
    Imported,
}

/// What an image says about how to run it. Empty means not set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    #[serde(deserialize_with = "null_as_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub cmd: Vec<String>,
    /// `NAME=value` entries.
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<String>,
    /// `user` or `user:group`, each a name or a number.
    #[serde(deserialize_with = "null_as_default")]
    pub user: String,
    #[serde(deserialize_with = "null_as_default")]
    pub working_dir: String,
    #[serde(deserialize_with = "null_as_default")]
    pub stop_signal: String,
}

/// Tools written in Go spell an empty list as `null`.
pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}
