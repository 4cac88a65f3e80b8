//! Fetching documents and blobs from one registry, through passing trouble.

mod session;

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue, RANGE};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use self::session::{Refusal, Session, read_past};
use crate::digest::Hasher;
use crate::error::Context;
use crate::manifest::{
    Descriptor, Document, MAX_DOCUMENT_BYTES, MAX_INDEX_DEPTH, Manifest, check_document_size, nested_too_deeply,
};
use crate::progress::Meter;
use crate::reference::Version;
use crate::registries::Endpoint;
use crate::{Digest, Error, Reference, Result};

const MANIFEST_TIMEOUT: Duration = Duration::from_secs(90);
/// Before each retry. They start over whenever a download has got further.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(4)];
/// For one blob, however far each has got.
const MOST_RETRIES: usize = 100;
/// A proxy may answer with a whole page, and the cause goes into a pod's status.
const LONGEST_CAUSE: usize = 1024;
const WRITE_BUFFER_BYTES: usize = 256 << 10;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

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

#[derive(Clone)]
pub(crate) struct Registry(Arc<Session>);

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
        Session::new(endpoint).map(Arc::new).map(Self)
    }

    pub fn host(&self) -> &str {
        &self.0.endpoint.host
    }

    /// The document that `name` leads to, with its digest.
    pub async fn document(&self, name: &Reference) -> Result<(Digest, Document)> {
        let action = format!("fetch the manifest of {name}");
        let late = |_| failed(&action, format!("the registry has not delivered it within {MANIFEST_TIMEOUT:?}"));
        let mut pauses = PAUSES.into_iter();
        let (bytes, announced) = loop {
            let answer = tokio::time::timeout(MANIFEST_TIMEOUT, self.ask_for_document(name)).await.map_err(late)?;
            match judged(answer, &action) {
                Ok(answer) => break answer,
                // A mirror that is in trouble is passed over at once.
                Err(setback) => setback.wait(pauses.next().filter(|_| !self.0.endpoint.is_mirror)).await?,
            }
        };
        check_document_size(bytes.len() as u64, "manifest")?;
        let digest = Digest::of(&bytes);
        announced.map_or(Ok(()), |announced| announced.verify(digest))?;
        if let Version::Digest(expected) = name.version() {
            expected.verify(digest)?;
        }
        Ok((digest, Document::parse(&bytes)?))
    }

    /// Its bytes, and the digest that the registry says they have.
    async fn ask_for_document(&self, name: &Reference) -> Result<(Vec<u8>, Option<Digest>), Refusal> {
        let path = match name.version() {
            Version::Tag(tag) => format!("manifests/{tag}"),
            Version::Digest(digest) => format!("manifests/{digest}"),
        };
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES))]);
        let response = self.0.get(name, &path, headers).await?;
        let announced = response.headers().get("docker-content-digest").and_then(|it| it.to_str().ok());
        let announced = announced.and_then(|text| text.to_owned().try_into().ok());
        Ok((read_past(response, MAX_DOCUMENT_BYTES).await?, announced))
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
        let (digest, offset) = (blob.digest, transfer.received);
        let range = HeaderValue::try_from(format!("bytes={offset}-")).ok().filter(|_| offset > 0);
        let headers = HeaderMap::from_iter(range.map(|range| (RANGE, range)));
        let mut response = judged(self.0.get(name, &format!("blobs/{digest}"), headers).await, action)?;
        let mut repeated = if response.status() == StatusCode::PARTIAL_CONTENT { 0 } else { offset };
        loop {
            let chunk = response.chunk().await.doing(action);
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

fn judged<T>(result: Result<T, Refusal>, action: &str) -> Result<T, Setback> {
    let may_pass = result.as_ref().is_err_and(Refusal::may_pass);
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
