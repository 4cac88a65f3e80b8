//! Between a custom object as it is stored and as one version of its resource shows it.
//!
//! Stored bytes end with their version and a digest of the schema that pruned and defaulted them. While that schema
//! stands they are handed out untouched, as those of built-in kinds are.

use std::sync::{Arc, OnceLock};

use coracle_api::{
    ApiError, Custom as Decoded, Message, Object, protobuf,
    table::MessageType,
    wire::{self, Fields, Value},
};
use coracle_kinds::custom::{Definition, Version};
use ring::digest::{SHA256, digest};
use tokio_util::sync::CancellationToken;

use super::conversion::Converter;
use crate::services::Services;

/// The protobuf numbers that follow the metadata and the content.
const VERSION: u32 = 3;
const SCHEMA_DIGEST: u32 = 4;
const DIGEST_BYTES: usize = 8;

/// What the versions of one resource share.
pub struct Versions {
    all: Vec<(Arc<Version>, OnceLock<Vec<u8>>)>,
    storage: usize,
    /// Without one, versions differ only in their name and their schema.
    converter: Option<Converter>,
    retired: CancellationToken,
}

impl Versions {
    pub fn new(definition: &Definition, services: &Services, retired: CancellationToken) -> Result<Self, ApiError> {
        let storage = definition.versions.iter().position(|version| version.outline.storage);
        Ok(Self {
            all: definition.versions.iter().map(|version| (version.clone(), OnceLock::new())).collect(),
            storage: storage.ok_or_else(|| ApiError::internal("the definition has no storage version"))?,
            converter: Converter::of(&definition.outline, services),
            retired,
        })
    }

    pub fn storage_name(&self) -> &str {
        &self.all[self.storage].0.outline.name
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|(version, _)| version.outline.name == name)
    }

    fn digest(&self, index: usize) -> &[u8] {
        let (version, known) = &self.all[index];
        known.get_or_init(|| digest(&SHA256, version.schema_bytes()).as_ref()[..DIGEST_BYTES].to_vec())
    }

    /// Each object comes with the name of the version that its content has.
    async fn convert(&self, objects: &mut [(&str, Decoded)], wanted: &Version) -> Result<(), ApiError> {
        let mut foreign: Vec<_> = objects.iter_mut().filter(|(version, _)| *version != wanted.outline.name).collect();
        if let Some(converter) = &self.converter {
            Box::pin(converter.convert(&mut foreign, &wanted.outline.name)).await?;
        }
        foreign.into_iter().for_each(|(_, object)| wanted.prune(&mut object.content));
        Ok(())
    }
}

/// One version of a custom resource.
pub struct Custom {
    versions: Arc<Versions>,
    index: usize,
    r#type: &'static MessageType,
}

/// The version of stored bytes, and the digest of their schema.
fn origin(stored: &Object) -> (&str, &[u8]) {
    let field = |number| Fields(stored.bytes()).get(number).unwrap_or(Value::Varint(0));
    (field(VERSION).text(), field(SCHEMA_DIGEST).bytes())
}

impl Custom {
    pub fn new(versions: Arc<Versions>, index: usize, r#type: &'static MessageType) -> Self {
        Self { versions, index, r#type }
    }

    pub fn version(&self) -> &Version {
        &self.versions.all[self.index].0
    }

    /// Ends when the definition is deleted or changes what it serves.
    pub async fn retired(&self) {
        self.versions.retired.cancelled().await;
    }

    /// Whether the object was written in this very version, under its present schema.
    pub fn is_native(&self, stored: &Object) -> bool {
        origin(stored) == (&*self.version().outline.name, self.versions.digest(self.index))
    }

    /// Whether this version shows the object's content as it is stored.
    pub fn shows_as_stored(&self, stored: &Object) -> bool {
        let (versions, (name, digest)) = (&self.versions, origin(stored));
        versions.position(name).is_some_and(|written| {
            (written == self.index || versions.converter.is_none())
                && [written, self.index].into_iter().all(|index| versions.digest(index) == digest)
        })
    }

    pub async fn load(&self, stored: &[&Object]) -> Result<Vec<Decoded>, ApiError> {
        let mut objects = Vec::with_capacity(stored.len());
        for stored in stored {
            let (mut object, (name, digest)) = (Decoded::blank(self.r#type), origin(stored));
            protobuf::decode_canonical_into(&mut object, stored.bytes())?;
            if let Some(written) = self.versions.position(name).filter(|it| self.versions.digest(*it) != digest) {
                self.versions.all[written].0.normalize(&mut object.content);
            }
            objects.push((name, object));
        }
        self.versions.convert(&mut objects, self.version()).await?;
        Ok(objects.into_iter().map(|(_, object)| object).collect())
    }

    pub async fn encode(&self, object: &Decoded) -> Result<Vec<u8>, ApiError> {
        let (versions, mut objects) = (&self.versions, [(&*self.version().outline.name, object.clone())]);
        let storage = &versions.all[versions.storage].0;
        versions.convert(&mut objects, storage).await?;
        let [(_, mut object)] = objects;
        storage.normalize(&mut object.content);
        object.metadata.resource_version.clear();
        let mut bytes = object.encode();
        wire::put_bytes(VERSION, storage.outline.name.as_bytes(), &mut bytes);
        wire::put_bytes(SCHEMA_DIGEST, versions.digest(versions.storage), &mut bytes);
        Ok(bytes)
    }
}

/// Whether encoded bytes are the stored object but for the digest, which is not worth a revision.
pub fn holds(stored: &Object, bytes: &[u8]) -> bool {
    stored.has_content(&[&bytes[..bytes.len().saturating_sub(DIGEST_BYTES)], origin(stored).1].concat())
}
