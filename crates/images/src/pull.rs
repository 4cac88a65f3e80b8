//! Pulling: layers are downloaded side by side and unpacked in order.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::error::Context;
use crate::in_flight::InFlight;
use crate::manifest::{Configuration, Descriptor, Layer};
use crate::progress::Meter;
use crate::registries::{Endpoint, Registries};
use crate::registry::Registry;
use crate::store::Adding;
use crate::{Credential, Digest, Error, Image, ImageStore, Origin, Progress, Reference, Result};

const PARALLEL_DOWNLOADS: usize = 3;

/// What concurrent pulls share. Nothing in it outlives them, so an idle node has no HTTP client.
#[derive(Default)]
pub(crate) struct Pulls {
    images: InFlight<(Reference, Credential), Pull>,
    registries: InFlight<Endpoint, OnceCell<Registry>>,
    /// By host too, or a registry that stalls would hold up the same layer from one that works.
    layers: InFlight<(String, Digest), Mutex<()>>,
}

#[derive(Default)]
struct Pull {
    outcome: OnceCell<Result<Image>>,
    meter: Arc<Meter>,
}

/// A downloaded layer. Other pulls that need it wait until this is dropped.
struct Download {
    file: File,
    claim: OwnedMutexGuard<()>,
}

impl ImageStore {
    /// Asks the registry what `name` is and fetches whatever part of it is missing. Dropping the future cancels the
    /// pull, or hands it to another caller who waits for the same one.
    pub async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image> {
        let pull = self.pulls.images.join((name.clone(), credential.clone()));
        // Boxed, so that callers whose image is present do not carry the state of a pull.
        pull.outcome.get_or_init(|| Box::pin(self.pull_alone(name, credential, &pull.meter))).await.clone()
    }

    /// Of a pull that is under way.
    pub fn progress(&self, name: &Reference, credential: &Credential) -> Progress {
        self.pulls.images.join((name.clone(), credential.clone())).meter.read()
    }

    /// Has pulls follow `file`, which each of them reads anew.
    pub fn with_registries(mut self, file: &Path) -> Self {
        self.registries_file = Some(file.into());
        self
    }

    async fn pull_alone(&self, name: &Reference, credential: &Credential, meter: &Arc<Meter>) -> Result<Image> {
        let registries = self.registries_file.as_deref().map(Registries::read).transpose()?.unwrap_or_default();
        let mut failures = Vec::new();
        for endpoint in registries.endpoints(name.registry(), credential) {
            let (host, is_mirror) = (endpoint.host.clone(), endpoint.is_mirror);
            // What a mirror gives, it gives to the whole node.
            let puller = if is_mirror { &Credential::Anonymous } else { credential };
            match self.pull_from(endpoint, name, puller, meter).await {
                Ok(image) => return Ok(image),
                Err(error) if is_mirror => {
                    tracing::info!(mirror = host, %error, "passing over a mirror");
                    failures.push(format!("the mirror {host}: {error}"));
                }
                Err(error) if failures.is_empty() => return Err(error),
                Err(error) => failures.insert(0, error.to_string()),
            }
        }
        Err(Error::Failed { action: format!("pull {name}"), cause: failures.join("; ") })
    }

    async fn pull_from(
        &self,
        endpoint: Endpoint,
        name: &Reference,
        puller: &Credential,
        meter: &Arc<Meter>,
    ) -> Result<Image> {
        let shared_registry = self.pulls.registries.join(endpoint.clone());
        let registry = shared_registry.get_or_try_init(|| blocking(move || Registry::new(endpoint))).await?;

        let (digest, document) = registry.document(name).await?;
        if let Some(mut present) = self.get(name)?.filter(|image| image.digest == Some(digest)) {
            if present.is_open_to(puller) {
                return Ok(present);
            }
            present.open_to(puller);
            let store = self.clone();
            return blocking(move || store.amend(&present).map(|()| present)).await;
        }
        let manifest = registry.manifest(name, document).await?;
        let configuration = registry.configuration(name, &manifest.config).await?;
        let configuration = Configuration::parse(&configuration, manifest.layers.len())?;
        let image = Image {
            name: name.clone(),
            id: configuration.id,
            digest: Some(digest),
            size: manifest.layers.iter().fold(0, |sum, blob| blob.size.saturating_add(sum)),
            origin: Origin::Pulled,
            logins: Vec::from_iter(puller.fingerprint(configuration.id)),
            layers: configuration.chain_ids(),
            config: configuration.run,
        };

        meter.start(image.size);
        let store = self.clone();
        let adding = Arc::new(blocking(move || store.start_adding()).await?);
        self.pull_layers(registry, name, manifest.layers, configuration.layers.into(), &adding, meter).await?;
        let store = self.clone();
        blocking(move || store.publish(std::slice::from_ref(&image), adding).map(|()| image)).await
    }

    async fn pull_layers(
        &self,
        registry: &Registry,
        name: &Reference,
        blobs: Vec<Descriptor>,
        layers: Arc<[Layer]>,
        adding: &Arc<Adding>,
        meter: &Arc<Meter>,
    ) -> Result<()> {
        // Each download is a task, so that it goes on while a lower layer is unpacked.
        let downloads = blobs.into_iter().enumerate().map(|(position, blob)| {
            let chain_id = layers[position].chain_id;
            let download = self.clone().download(registry.clone(), name.clone(), blob, chain_id, meter.clone());
            AbortOnDropHandle::new(tokio::spawn(download))
        });
        let mut downloads = stream::iter(downloads).buffered(PARALLEL_DOWNLOADS).enumerate();
        while let Some((position, download)) = downloads.next().await {
            let Some(Download { mut file, claim }) = download.doing("download a layer")?? else { continue };
            let (store, layers, adding) = (self.clone(), layers.clone(), adding.clone());
            blocking(move || {
                let _claim = claim;
                store.unpack_layer(&layers[..=position], &mut file, None, &adding)
            })
            .await?;
        }
        Ok(())
    }

    /// Gives nothing if the layer is in the store, perhaps after waiting for another pull to put it there.
    async fn download(
        self,
        registry: Registry,
        name: Reference,
        blob: Descriptor,
        chain_id: Digest,
        meter: Arc<Meter>,
    ) -> Result<Option<Download>> {
        let claim = self.pulls.layers.join((registry.host().into(), chain_id)).lock_owned().await;
        if self.has_layer(chain_id) {
            meter.advance(blob.size);
            return Ok(None);
        }
        let file = registry.download(&name, &blob, self.scratch_file()?, &meter).await?;
        Ok(Some(Download { file, claim }))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("finish a pull")?
}
