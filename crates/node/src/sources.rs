//! The ConfigMaps and Secrets that pods refer to. The node asks for each by name, and never lists a namespace.

use coracle_api::core::{ConfigMap, Secret};
use coracle_api::table::Resource;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Informers, Key, Selection};
use coracle_volumes::{Data, Source, SourceKind};
use tokio::sync::watch;

fn resource(source: &Source) -> &'static Resource {
    match source.kind {
        SourceKind::ConfigMap => ConfigMap::RESOURCE,
        SourceKind::Secret => Secret::RESOURCE,
    }
}

fn data(source: &Source, object: &Object) -> Result<Data, ApiError> {
    Ok(match source.kind {
        SourceKind::Secret => object.decode::<Secret>()?.data,
        SourceKind::ConfigMap => {
            let map: ConfigMap = object.decode()?;
            map.data.into_iter().map(|(key, text)| (key, text.into_bytes())).chain(map.binary_data).collect()
        }
    })
}

/// What the source holds at this moment, or nothing if it does not exist.
pub async fn fetch(client: &Client, namespace: &str, source: &Source) -> Result<Option<Data>, ApiError> {
    let object = client.collection(resource(source), namespace).get_opt(&source.name).await?;
    object.map(|object| data(source, &object)).transpose()
}

/// A source that is being watched. All pods that follow one source share a watch and its bytes.
pub struct Followed {
    source: Source,
    key: Key,
    cache: Cache<()>,
}

impl Followed {
    pub fn new(informers: &Informers, namespace: &str, source: &Source, changed: watch::Sender<()>) -> Self {
        let selection = Selection::named(&source.name);
        let cache = informers.in_namespace(namespace).cache_objects(resource(source), selection, |_| Some(()));
        cache.on_change(move |_, _| changed.send_replace(()));
        Self { source: source.clone(), key: Key::new(namespace, &source.name), cache }
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }

    pub fn data(&self) -> Result<Option<Data>, ApiError> {
        if !self.cache.is_synced() {
            return Err(ApiError::unavailable(format_args!(
                "cannot read {} {}",
                resource(&self.source).kind,
                self.key
            )));
        }
        self.cache.get(&self.key).map(|entry| data(&self.source, &entry.object)).transpose()
    }
}
