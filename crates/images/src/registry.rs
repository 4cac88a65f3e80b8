//! Talking to one registry with one credential.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use oci_client::RegistryOperation;
use oci_client::client::{BlobResponse, Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use crate::digest::Hasher;
use crate::error::Context;
use crate::manifest::{Descriptor, Document, MAX_INDEX_DEPTH, Manifest, check_document_size, nested_too_deeply};
use crate::progress::Meter;
use crate::reference::{Version, is_loopback};
use crate::registries::Endpoint;
use crate::{Digest, Error, Reference, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest silence. A layer that keeps arriving may take any time.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const MANIFEST_TIMEOUT: Duration = Duration::from_secs(90);
/// Before each retry. They start over whenever a download has got further.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(4)];
/// For one blob, however far each has got.
const MOST_RETRIES: usize = 100;
/// A proxy may answer with a whole page, and the cause goes into a pod's status.
const LONGEST_CAUSE: usize = 1024;
const WRITE_BUFFER_BYTES: usize = 256 << 10;
const MANIFEST_TYPES: &[&str] =
    &[OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

/// Who pulls. It has no `Debug`, so that a password cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Credential {
    /// No login but the node's own, if it has one for the registry.
    #[default]
    Anonymous,
    Basic {
        username: String,
        password: String,
    },
}

impl Credential {
    pub(crate) fn fingerprint(&self, salt: Digest) -> Option<Digest> {
        let Self::Basic { username, password } = self else { return None };
        Some(Digest::of(format!("{salt} {} {username}{password}", username.len()).as_bytes()))
    }
}

/// `oci-client` keeps the first credential that it is given for a registry, so each has a client of its own.
#[derive(Clone)]
pub(crate) struct Registry {
    client: oci_client::Client,
    auth: RegistryAuth,
    endpoint: Arc<Endpoint>,
}

/// A failed request.
struct Setback {
    error: Error,
    may_pass: bool,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, may_pass: false }
    }
}

/// A blob on its way.
struct Transfer<'a> {
    target: &'a mut (dyn AsyncWrite + Send + Unpin),
    meter: &'a Meter,
    hasher: Hasher,
    received: u64,
}

impl Registry {
    /// Blocks while it reads root certificates.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        // The HTTP client takes the process's default provider. An error means that there is one already.
        let _ = Arc::unwrap_or_clone(coracle_pki::tls::provider()).install_default();
        let settings = &endpoint.settings;
        let mut config = ClientConfig {
            protocol: if endpoint.is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            accept_invalid_certificates: settings.insecure_skip_verify,
            extra_root_certificates: settings.ca.as_deref().map(read_authorities).transpose()?.unwrap_or_default(),
            http_proxy: settings.proxy.clone(),
            https_proxy: settings.proxy.clone(),
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: concat!("coracle/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if is_loopback(&endpoint.host) && settings.proxy.is_none() {
            // The only way to turn off the environment's proxy is to name one that applies to no host.
            config.http_proxy = Some("http://localhost".into());
            config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
        }
        let auth = match endpoint.credential.clone() {
            Credential::Anonymous => RegistryAuth::Anonymous,
            Credential::Basic { username, password } => RegistryAuth::Basic(username, password),
        };
        let client = config.try_into().doing(format_args!("set up a client for {}", endpoint.host))?;
        Ok(Self { client, auth, endpoint: Arc::new(endpoint) })
    }

    pub fn host(&self) -> &str {
        &self.endpoint.host
    }

    /// Logs in, and gives the document that `name` leads to, with its digest.
    pub async fn first_document(&self, name: &Reference) -> Result<(Digest, Document)> {
        self.document(name, true).await
    }

    async fn document(&self, name: &Reference, logs_in: bool) -> Result<(Digest, Document)> {
        let (remote, action) = (self.remote(name), format!("fetch the manifest of {name}"));
        let late = |_| failed(&action, format!("the registry has not delivered it within {MANIFEST_TIMEOUT:?}"));
        let mut pauses = PAUSES.into_iter();
        let bytes = loop {
            let request = self.ask_for_document(&remote, logs_in, &action);
            match tokio::time::timeout(MANIFEST_TIMEOUT, request).await.map_err(late)? {
                Ok(bytes) => break bytes,
                // A mirror that is in trouble is passed over at once.
                Err(setback) => setback.wait(pauses.next().filter(|_| !self.endpoint.is_mirror)).await?,
            }
        };
        let digest = Digest::of(&bytes);
        if let Version::Digest(expected) = name.version() {
            expected.verify(digest)?;
        }
        Ok((digest, Document::parse(&bytes)?))
    }

    /// The client would log in by itself, but it hides a failure of that behind the 401 that follows.
    async fn ask_for_document(
        &self,
        remote: &oci_client::Reference,
        logs_in: bool,
        action: &str,
    ) -> Result<Vec<u8>, Setback> {
        let login =
            if logs_in { self.client.auth(remote, &self.auth, RegistryOperation::Pull).await } else { Ok(None) };
        if let Err(OciDistributionError::RequestError(_)) = login {
            return judged(login.map(|_| Vec::new()), action);
        }
        match (self.client.pull_manifest_raw(remote, &self.auth, MANIFEST_TYPES).await, login) {
            (Err(refusal @ OciDistributionError::UnauthorizedError { .. }), Err(cause)) => {
                Err(failed(action, format!("{refusal}, since no token was given: {cause}")).into())
            }
            (answer, _) => judged(answer.map(|(bytes, _)| bytes.into()), action),
        }
    }

    /// Follows indexes down to the manifest for this machine.
    pub async fn manifest(&self, name: &Reference, mut document: Document) -> Result<Manifest> {
        for _ in 0..MAX_INDEX_DEPTH {
            match document {
                Document::Manifest(manifest) => return Ok(manifest),
                Document::Index(entry) => (_, document) = self.document(&name.at(entry.digest), false).await?,
            }
        }
        Err(nested_too_deeply())
    }

    pub async fn configuration(&self, name: &Reference, blob: &Descriptor) -> Result<Vec<u8>> {
        check_document_size(blob.size, "configuration")?;
        let mut bytes = Vec::new();
        self.copy_blob(name, blob, &mut bytes, &Meter::default()).await?;
        Ok(bytes)
    }

    /// Fills `file` with a layer and rewinds it.
    pub async fn download(&self, name: &Reference, blob: &Descriptor, file: File, meter: &Meter) -> Result<File> {
        let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, tokio::fs::File::from_std(file));
        self.copy_blob(name, blob, &mut writer, meter).await?;
        let mut file = writer.into_inner().into_std().await;
        file.rewind().doing("read a downloaded layer")?;
        Ok(file)
    }

    async fn copy_blob(
        &self,
        name: &Reference,
        blob: &Descriptor,
        target: &mut (dyn AsyncWrite + Send + Unpin),
        meter: &Meter,
    ) -> Result<()> {
        let action = format!("download {} of {name}", blob.digest);
        let mut transfer = Transfer { target, meter, hasher: Hasher::default(), received: 0 };
        let (mut pauses, mut reached, mut retries) = (PAUSES.into_iter(), 0, 0..MOST_RETRIES);
        while let Err(setback) = self.resume(name, blob, &mut transfer, &action).await {
            if transfer.received > reached {
                (pauses, reached) = (PAUSES.into_iter(), transfer.received);
            }
            setback.wait(retries.next().and(pauses.next())).await?;
        }
        transfer.target.flush().await.doing(&action)?;
        blob.digest.verify(transfer.hasher.finish())
    }

    /// Fetches what is still missing of a blob.
    async fn resume(
        &self,
        name: &Reference,
        blob: &Descriptor,
        transfer: &mut Transfer<'_>,
        action: &str,
    ) -> Result<(), Setback> {
        // Given only the digest, the client does not try other addresses that a manifest names.
        let (remote, digest) = (self.remote(name), blob.digest.to_string());
        let response = match transfer.received {
            0 => self.client.pull_blob_stream(&remote, digest.as_str()).await.map(BlobResponse::Full),
            offset => self.client.pull_blob_stream_partial(&remote, digest.as_str(), offset, None).await,
        };
        let (mut chunks, mut repeated) = match judged(response, action)? {
            BlobResponse::Full(whole) => (whole.stream, transfer.received),
            BlobResponse::Partial(rest) => (rest.stream, 0),
        };
        loop {
            let chunk = chunks.try_next().await.doing(action);
            let may_pass = transfer.received < blob.size;
            let Some(chunk) = chunk.map_err(|error| Setback { error, may_pass })? else { return Ok(()) };
            let news = &chunk[repeated.min(chunk.len() as u64) as usize..];
            repeated = repeated.saturating_sub(chunk.len() as u64);
            transfer.received += news.len() as u64;
            if transfer.received > blob.size {
                let excess = format!("{digest} is longer than the {} bytes in its manifest", blob.size);
                return Err(Error::InvalidImage(excess).into());
            }
            transfer.hasher.update(news);
            transfer.target.write_all(news).await.doing(action)?;
            transfer.meter.advance(news.len() as u64);
        }
    }

    fn remote(&self, name: &Reference) -> oci_client::Reference {
        let (registry, repository) = (name.registry().to_owned(), self.endpoint.prefix.clone() + name.repository());
        let mut remote = match name.version() {
            Version::Tag(tag) => oci_client::Reference::with_tag(registry, repository, tag.clone()),
            Version::Digest(digest) => oci_client::Reference::with_digest(registry, repository, digest.to_string()),
        };
        if self.endpoint.is_mirror {
            remote.set_mirror_registry(self.endpoint.host.clone());
        }
        remote
    }
}

impl Setback {
    /// Gives the error unless another try is due.
    async fn wait(self, pause: Option<Duration>) -> Result<()> {
        let Some(pause) = pause.filter(|_| self.may_pass) else { return Err(self.error) };
        tracing::debug!(error = %self.error, "asking a registry again");
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

fn judged<T>(result: Result<T, OciDistributionError>, action: &str) -> Result<T, Setback> {
    let may_pass = match &result {
        Err(OciDistributionError::ServerError { code, .. }) => matches!(code, 408 | 429 | 500 | 502..=504),
        Err(OciDistributionError::RegistryError { envelope, .. }) => {
            envelope.errors.iter().any(|error| error.code == OciErrorCode::Toomanyrequests)
        }
        // A wrong address or certificate should be reported at once.
        Err(OciDistributionError::RequestError(error)) => !error.is_connect() && !error.is_builder(),
        _ => false,
    };
    let worded = |error| match error {
        Error::Failed { cause, .. } => failed(action, cause),
        other => other,
    };
    result.doing(action).map_err(|error| Setback { error: worded(error), may_pass })
}

fn failed(action: &str, mut cause: String) -> Error {
    cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
    Error::Failed { action: action.into(), cause }
}

fn read_authorities(file: &Path) -> Result<Vec<Certificate>> {
    let action = format!("read the authorities in {}", file.display());
    let blocks = pem::parse_many(std::fs::read(file).doing(&action)?).doing(&action)?;
    let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
    let certificate = |block: pem::Pem| Certificate { encoding: CertificateEncoding::Der, data: block.into_contents() };
    let found: Vec<_> = certificates.map(certificate).collect();
    if found.is_empty() {
        Err(Error::Failed { action, cause: "it has no certificate in PEM form".into() })
    } else {
        Ok(found)
    }
}
