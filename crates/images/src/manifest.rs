//! The JSON documents of the OCI image format, of which Docker's are a dialect.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Context;
use crate::image::null_as_default;
use crate::{Digest, Error, ImageConfig, Result};

pub const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
/// How many documents may lie between a name and its image.
pub const MAX_INDEX_DEPTH: usize = 4;
/// The most that overlayfs can stack.
const MAX_LAYERS: usize = 500;

pub fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    check_document_size(bytes.len() as u64, what)?;
    serde_json::from_slice(bytes).doing(format_args!("read the image's {what}"))
}

pub fn check_document_size(size: u64, what: &str) -> Result<()> {
    if size > MAX_DOCUMENT_BYTES {
        return Err(Error::InvalidImage(format!("the image's {what} is larger than {MAX_DOCUMENT_BYTES} bytes")));
    }
    Ok(())
}

pub fn nested_too_deeply() -> Error {
    Error::InvalidImage(format!("the image's indexes are nested more than {MAX_INDEX_DEPTH} deep"))
}

#[derive(Clone, Deserialize)]
pub struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    pub fn may_run_here(&self) -> bool {
        self.platform.as_ref().is_none_or(Platform::is_native)
    }
}

#[derive(Deserialize)]
pub struct Index {
    pub manifests: Vec<Descriptor>,
}

pub struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// What lies behind a name or an entry of an index.
pub enum Document {
    /// An index, of which this is the entry for this machine.
    Index(Descriptor),
    Manifest(Manifest),
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Either {
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }
        match parse(bytes, "manifest")? {
            Either { manifests: Some(entries), config: None, .. } => native_entry(entries).map(Self::Index),
            Either { manifests: None, config: Some(config), layers } => {
                Ok(Self::Manifest(Manifest { config, layers: layers.unwrap_or_default() }))
            }
            _ => Err(Error::InvalidImage("the manifest is in neither the OCI format nor Docker's schema 2".into())),
        }
    }
}

fn native_entry(entries: Vec<Descriptor>) -> Result<Descriptor> {
    // A named platform beats none, and the plain variant runs on every processor of its kind.
    let rank = |entry: &Descriptor| (entry.platform.is_none(), entry.platform.as_ref().map(|p| p.variant.clone()));
    let native = entries.into_iter().filter(Descriptor::may_run_here);
    native.min_by_key(rank).ok_or_else(|| {
        Error::InvalidImage(format!("no match for platform linux/{} in the image's index", architecture()))
    })
}

/// This machine's, as Go and therefore images and nodes name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "loongarch64" => "loong64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        other => other,
    }
}

#[derive(Clone, Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Platform {
    fn is_native(&self) -> bool {
        self.os == "linux" && self.architecture == architecture()
    }
}

/// A layer as the configuration knows it.
#[derive(Clone, Copy)]
pub struct Layer {
    /// The digest of the uncompressed archive.
    pub diff_id: Digest,
    /// The identity of this layer together with all below it.
    pub chain_id: Digest,
}

pub struct Configuration {
    pub id: Digest,
    pub run: ImageConfig,
    pub layers: Vec<Layer>,
}

impl Configuration {
    /// Reads the configuration of an image whose manifest lists `layer_count` layers.
    pub fn parse(bytes: &[u8], layer_count: usize) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            config: Option<ImageConfig>,
            rootfs: RootFs,
        }
        #[derive(Deserialize)]
        struct RootFs {
            diff_ids: Option<Vec<Digest>>,
        }
        let file: File = parse(bytes, "configuration")?;
        let diff_ids = file.rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != layer_count {
            let counts = format!("{layer_count} layers in its manifest and {} in its configuration", diff_ids.len());
            return Err(Error::InvalidImage(format!("the image has {counts}")));
        }
        if layer_count > MAX_LAYERS {
            return Err(Error::InvalidImage(format!("the image has more than {MAX_LAYERS} layers")));
        }
        let layers = diff_ids.into_iter().scan(None, |below: &mut Option<Digest>, diff_id| {
            let chain_id = below.map_or(diff_id, |below| Digest::of(format!("{below} {diff_id}").as_bytes()));
            *below = Some(chain_id);
            Some(Layer { diff_id, chain_id })
        });
        Ok(Self { id: Digest::of(bytes), run: file.config.unwrap_or_default(), layers: layers.collect() })
    }

    pub fn chain_ids(&self) -> Vec<Digest> {
        self.layers.iter().map(|layer| layer.chain_id).collect()
    }
}
