//! The form in which objects are stored, watched and cached.

use std::{fmt, num::ParseIntError, str::FromStr, sync::Arc};

use crate::{
    AnyKind, DecodeError, Described, Time,
    meta::{ObjectMeta, OwnerReference},
    preload::preload,
    protobuf,
    table::MessageType,
    wire::{self, Fields, Value},
};

/// A position in the cluster's one sequence of writes. Its decimal form is the resource version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub u64);

impl Revision {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Revision {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// One object as canonical protobuf, in one allocation that every clone shares.
///
/// The allocation starts with the revision, so that comparing versions needs no parsing.
#[derive(Clone, PartialEq, Eq)]
pub struct Object(Arc<[u8]>);

const REVISION_BYTES: usize = size_of::<u64>();
const METADATA: u32 = 1;

/// The protobuf numbers of `ObjectMeta`.
mod number {
    pub const NAME: u32 = 1;
    pub const NAMESPACE: u32 = 3;
    pub const UID: u32 = 5;
    pub const RESOURCE_VERSION: u32 = 6;
    pub const GENERATION: u32 = 7;
    pub const CREATION_TIMESTAMP: u32 = 8;
    pub const DELETION_TIMESTAMP: u32 = 9;
    pub const LABELS: u32 = 11;
    pub const ANNOTATIONS: u32 = 12;
    pub const OWNER_REFERENCES: u32 = 13;
    pub const FINALIZERS: u32 = 14;
}

impl Object {
    /// Encodes a struct. Its revision is zero unless it has a resource version.
    pub fn new(kind: &dyn AnyKind) -> Self {
        let revision: Revision = kind.metadata().resource_version.parse().unwrap_or_default();
        let mut bytes = Vec::with_capacity(2048);
        bytes.extend_from_slice(&revision.0.to_le_bytes());
        kind.write(&mut bytes);
        Self(bytes.into())
    }

    /// Takes canonical bytes that have no resource version.
    pub fn unversioned(canonical: &[u8]) -> Self {
        Self([&[0; REVISION_BYTES], canonical].concat().into())
    }

    /// Takes an object from a server, whose bytes need not be canonical.
    pub fn from_foreign(r#type: &'static MessageType, message: &[u8]) -> Result<Self, DecodeError> {
        let mut kind = blank(r#type)?;
        protobuf::decode_stored_into(&mut *kind, message)?;
        Ok(Self::new(&*kind))
    }

    /// Gives canonical bytes the resource version of `revision`, in place of any that they have.
    pub fn stamp(canonical: &[u8], revision: Revision) -> Self {
        let parts = Unstamped::of(canonical);
        let mut version = Vec::with_capacity(24);
        wire::put_bytes(number::RESOURCE_VERSION, itoa::Buffer::new().format(revision.0).as_bytes(), &mut version);
        let mut bytes = Vec::with_capacity(canonical.len() + 40);
        bytes.extend_from_slice(&revision.0.to_le_bytes());
        parts.write(&version, &mut bytes);
        Self(bytes.into())
    }

    /// The canonical bytes without the resource version, as they go to disk.
    pub fn unstamped(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len());
        Unstamped::of(self.bytes()).write(&[], &mut bytes);
        bytes
    }

    /// Whether `canonical` is this object, apart from the resource version.
    pub fn has_content(&self, canonical: &[u8]) -> bool {
        Unstamped::of(self.bytes()) == Unstamped::of(canonical)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[REVISION_BYTES..]
    }

    /// Has the processor fetch it, because it is about to be read.
    pub fn preload(&self) {
        preload(&self.0);
    }

    pub fn revision(&self) -> Revision {
        Revision(self.0.first_chunk().copied().map_or(0, u64::from_le_bytes))
    }

    pub fn meta(&self) -> Meta<'_> {
        Meta(split_metadata(self.bytes()).0)
    }

    pub fn name(&self) -> &str {
        self.meta().name()
    }

    /// Empty for an object of the cluster's scope.
    pub fn namespace(&self) -> &str {
        self.meta().namespace()
    }

    /// Every kind can also be decoded as `PartialObjectMetadata`.
    pub fn decode<K: Described>(&self) -> Result<K, DecodeError> {
        self.preload();
        let mut kind = K::default();
        protobuf::decode_canonical_into(&mut kind, self.bytes())?;
        Ok(kind)
    }

    pub fn decode_as(&self, r#type: &'static MessageType) -> Result<Box<dyn AnyKind>, DecodeError> {
        self.preload();
        let mut kind = blank(r#type)?;
        protobuf::decode_canonical_into(&mut *kind, self.bytes())?;
        Ok(kind)
    }
}

fn blank(r#type: &'static MessageType) -> Result<Box<dyn AnyKind>, DecodeError> {
    r#type.blank().ok_or_else(|| DecodeError::new(format!("{} is not a kind of object", r#type.kind)))
}

impl AsRef<[u8]> for Object {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}@{}", self.namespace(), self.name(), self.revision())
    }
}

/// The metadata, which canonical bytes begin with unless it is empty, and what follows it.
fn split_metadata(canonical: &[u8]) -> (&[u8], &[u8]) {
    let mut fields = Fields(canonical);
    match fields.next() {
        Some((METADATA, metadata)) => (metadata.bytes(), fields.rest()),
        _ => (&[], canonical),
    }
}

/// Canonical bytes, cut around the resource version.
#[derive(PartialEq)]
struct Unstamped<'a> {
    metadata_before: &'a [u8],
    metadata_after: &'a [u8],
    body: &'a [u8],
}

impl<'a> Unstamped<'a> {
    fn of(canonical: &'a [u8]) -> Self {
        let (metadata, body) = split_metadata(canonical);
        let from = |number: u32| {
            let (mut fields, mut rest) = (Fields(metadata), metadata);
            while fields.next().is_some_and(|(found, _)| found < number) {
                rest = fields.rest();
            }
            metadata.len() - rest.len()
        };
        let (start, end) = (from(number::RESOURCE_VERSION), from(number::RESOURCE_VERSION + 1));
        Self { metadata_before: &metadata[..start], metadata_after: &metadata[end..], body }
    }

    fn write(&self, version: &[u8], out: &mut Vec<u8>) {
        wire::put_header(METADATA, self.metadata_before.len() + version.len() + self.metadata_after.len(), out);
        for part in [self.metadata_before, version, self.metadata_after, self.body] {
            out.extend_from_slice(part);
        }
    }
}

/// An object's metadata, read in place.
#[derive(Clone, Copy)]
pub struct Meta<'a>(&'a [u8]);

impl<'a> Meta<'a> {
    pub fn name(self) -> &'a str {
        self.text(number::NAME)
    }

    pub fn namespace(self) -> &'a str {
        self.text(number::NAMESPACE)
    }

    pub fn uid(self) -> &'a str {
        self.text(number::UID)
    }

    pub fn generation(self) -> i64 {
        self.values(number::GENERATION).next().map_or(0, Value::bits).cast_signed()
    }

    pub fn creation_timestamp(self) -> Option<Time> {
        self.time(number::CREATION_TIMESTAMP)
    }

    pub fn deletion_timestamp(self) -> Option<Time> {
        self.time(number::DELETION_TIMESTAMP)
    }

    /// In the order of their keys.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs(number::LABELS)
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.look_up(number::LABELS, key)
    }

    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.look_up(number::ANNOTATIONS, key)
    }

    pub fn owner_references(self) -> impl Iterator<Item = OwnerReference> {
        self.values(number::OWNER_REFERENCES).filter_map(|owner| protobuf::decode(owner.bytes()).ok())
    }

    /// The owner that manages this object.
    pub fn controller(self) -> Option<OwnerReference> {
        self.owner_references().find(|owner| owner.controller == Some(true))
    }

    pub fn finalizers(self) -> impl Iterator<Item = &'a str> {
        self.values(number::FINALIZERS).map(Value::text)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn decode(self) -> Result<ObjectMeta, DecodeError> {
        let mut metadata = ObjectMeta::default();
        protobuf::decode_canonical_into(&mut metadata, self.0)?;
        Ok(metadata)
    }

    /// The fields of `ObjectMeta` are declared in the order of their numbers, so the search can stop early.
    fn values(self, number: u32) -> impl Iterator<Item = Value<'a>> {
        let reached = Fields(self.0).skip_while(move |(found, _)| *found < number);
        reached.map_while(move |(found, value)| (found == number).then_some(value))
    }

    fn text(self, number: u32) -> &'a str {
        self.values(number).next().map_or("", Value::text)
    }

    fn time(self, number: u32) -> Option<Time> {
        Time::read(self.values(number).next()?.bytes()).ok()
    }

    fn look_up(self, number: u32, key: &str) -> Option<&'a str> {
        self.values(number).find_map(|entry| {
            let mut parts = Fields(entry.bytes()).map(|(_, value)| value);
            (parts.next()?.bytes() == key.as_bytes()).then(|| parts.next().map_or("", Value::text))
        })
    }

    fn pairs(self, number: u32) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.values(number).map(|entry| {
            let mut texts = Fields(entry.bytes()).map(|(_, value)| value.text());
            (texts.next().unwrap_or_default(), texts.next().unwrap_or_default())
        })
    }
}
