//! Talking to one registry with one credential.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use crate::digest::Hasher;
use crate::error::Context;
use crate::manifest::{Descriptor, Document, MAX_INDEX_DEPTH, Manifest, check_document_size, nested_too_deeply};
use crate::reference::Version;
use crate::{Digest, Error, Reference, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest silence. A layer that keeps arriving may take any time.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const MANIFEST_TIMEOUT: Duration = Duration::from_secs(90);
const WRITE_BUFFER_BYTES: usize = 256 << 10;
const MANIFEST_TYPES: &[&str] =
    &[OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

/// Who pulls. It has no `Debug`, so that a password cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Credential {
    #[default]
    Anonymous,
    Basic {
        username: String,
        password: String,
    },
}

/// `oci-client` keeps the first credential that it is given for a registry, so each has a client of its own.
#[derive(Clone)]
pub(crate) struct Registry {
    client: oci_client::Client,
    auth: RegistryAuth,
}

impl Registry {
    /// Blocks while it reads the system's root certificates.
    pub fn new(name: &Reference, credential: Credential) -> Result<Self> {
        // The HTTP client takes the process's default provider. An error means that there is one already.
        let _ = Arc::unwrap_or_clone(coracle_pki::tls::provider()).install_default();
        let mut config = ClientConfig {
            protocol: ClientProtocol::Https,
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: concat!("coracle/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if name.is_on_loopback() {
            config.protocol = ClientProtocol::Http;
            // The only way to turn off the environment's proxy is to name one that applies to no host.
            config.http_proxy = Some("http://localhost".into());
            config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
        }
        let auth = match credential {
            Credential::Anonymous => RegistryAuth::Anonymous,
            Credential::Basic { username, password } => RegistryAuth::Basic(username, password),
        };
        Ok(Self { client: config.try_into().doing("set up a registry client")?, auth })
    }

    /// The document that `name` leads to, with its digest.
    pub async fn document(&self, name: &Reference) -> Result<(Digest, Document)> {
        let (remote, action) = (remote(name), format!("fetch the manifest of {name}"));
        let request = self.client.pull_manifest_raw(&remote, &self.auth, MANIFEST_TYPES);
        let (bytes, _) = tokio::time::timeout(MANIFEST_TIMEOUT, request).await.doing(&action)?.doing(&action)?;
        let digest = Digest::of(&bytes);
        if let Version::Digest(expected) = name.version() {
            expected.verify(digest)?;
        }
        Ok((digest, Document::parse(&bytes)?))
    }

    /// Follows indexes down to the manifest for this machine.
    pub async fn manifest(&self, name: &Reference, mut document: Document) -> Result<Manifest> {
        for _ in 0..MAX_INDEX_DEPTH {
            match document {
                Document::Manifest(manifest) => return Ok(manifest),
                Document::Index(entry) => (_, document) = self.document(&name.at(entry.digest)).await?,
            }
        }
        Err(nested_too_deeply())
    }

    pub async fn configuration(&self, name: &Reference, blob: &Descriptor) -> Result<Vec<u8>> {
        check_document_size(blob.size, "configuration")?;
        let mut bytes = Vec::new();
        self.copy_blob(name, blob, &mut bytes).await?;
        Ok(bytes)
    }

    /// Fills `file` with a layer and rewinds it.
    pub async fn download(&self, name: &Reference, blob: &Descriptor, file: File) -> Result<File> {
        let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, tokio::fs::File::from_std(file));
        self.copy_blob(name, blob, &mut writer).await?;
        let mut file = writer.into_inner().into_std().await;
        file.rewind().doing("read a downloaded layer")?;
        Ok(file)
    }

    async fn copy_blob(
        &self,
        name: &Reference,
        blob: &Descriptor,
        target: &mut (dyn AsyncWrite + Send + Unpin),
    ) -> Result<()> {
        let action = format!("download {} of {name}", blob.digest);
        // Given only the digest, the client does not try other addresses that a manifest names.
        let digest = blob.digest.to_string();
        let mut chunks = self.client.pull_blob_stream(&remote(name), digest.as_str()).await.doing(&action)?.stream;
        let (mut hasher, mut left) = (Hasher::default(), blob.size);
        while let Some(chunk) = chunks.try_next().await.doing(&action)? {
            left = left.checked_sub(chunk.len() as u64).ok_or_else(|| {
                Error::InvalidImage(format!("{digest} is longer than the {} bytes in its manifest", blob.size))
            })?;
            hasher.update(&chunk);
            target.write_all(&chunk).await.doing(&action)?;
        }
        target.flush().await.doing(&action)?;
        blob.digest.verify(hasher.finish())
    }
}

fn remote(name: &Reference) -> oci_client::Reference {
    let (registry, repository) = (name.registry().to_owned(), name.repository().to_owned());
    match name.version() {
        Version::Tag(tag) => oci_client::Reference::with_tag(registry, repository, tag.clone()),
        Version::Digest(digest) => oci_client::Reference::with_digest(registry, repository, digest.to_string()),
    }
}
