//! Pulling: layers are downloaded side by side and unpacked in order.

use std::fs::File;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::error::Context;
use crate::in_flight::InFlight;
use crate::manifest::{Configuration, Descriptor, Layer};
use crate::registry::Registry;
use crate::store::Adding;
use crate::{Credential, Digest, Image, ImageStore, Origin, Reference, Result};

const PARALLEL_DOWNLOADS: usize = 3;

/// What concurrent pulls share. Nothing in it outlives them, so an idle node has no HTTP client.
#[derive(Default)]
pub(crate) struct Pulls {
    images: InFlight<(Reference, Credential), OnceCell<Result<Image>>>,
    registries: InFlight<(String, Credential), OnceCell<Registry>>,
    layers: InFlight<Digest, Mutex<()>>,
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
        let outcome = self.pulls.images.join((name.clone(), credential.clone()));
        // Boxed, so that callers whose image is present do not carry the state of a pull.
        outcome.get_or_init(|| Box::pin(self.pull_alone(name, credential))).await.clone()
    }

    async fn pull_alone(&self, name: &Reference, credential: &Credential) -> Result<Image> {
        let shared_registry = self.pulls.registries.join((name.registry().to_owned(), credential.clone()));
        let (owned_name, credential) = (name.clone(), credential.clone());
        let connect = || blocking(move || Registry::new(&owned_name, credential));
        let registry = shared_registry.get_or_try_init(connect).await?;

        let (digest, document) = registry.document(name).await?;
        if let Some(present) = self.get(name)?.filter(|image| image.digest == Some(digest)) {
            return Ok(present);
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
            layers: configuration.chain_ids(),
            config: configuration.run,
        };

        let store = self.clone();
        let adding = Arc::new(blocking(move || store.start_adding()).await?);
        self.pull_layers(registry, name, manifest.layers, configuration.layers.into(), &adding).await?;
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
    ) -> Result<()> {
        // Each download is a task, so that it goes on while a lower layer is unpacked.
        let downloads = blobs.into_iter().enumerate().map(|(position, blob)| {
            let download = self.clone().download(registry.clone(), name.clone(), blob, layers[position].chain_id);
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
    ) -> Result<Option<Download>> {
        let claim = self.pulls.layers.join(chain_id).lock_owned().await;
        if self.has_layer(chain_id) {
            return Ok(None);
        }
        let file = registry.download(&name, &blob, self.scratch_file()?).await?;
        Ok(Some(Download { file, claim }))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("finish a pull")?
}
