//! Objects that must always be there.

use std::time::Duration;

use coracle_api::{
    AnyKind, ApiError, Kind,
    meta::ObjectMeta,
    request::{Action, Body, Target},
    table::Resource,
};
use coracle_client::Backoff;
use coracle_store::{Filter, Start, Watch};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::pipeline::{Pipeline, own_options};

const RETRIES: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(30) };

/// Takes the stored object and the wanted one.
type Mend = Box<dyn Fn(&mut dyn AnyKind, &dyn AnyKind) + Send + Sync>;

/// Some objects of one kind.
pub struct Fixtures {
    /// Names their readiness check.
    pub name: &'static str,
    resource: &'static Resource,
    wanted: Vec<Box<dyn AnyKind>>,
    mend: Option<Mend>,
}

impl Fixtures {
    /// Objects that users may change as they like.
    pub fn new<K: Kind>(name: &'static str, wanted: impl IntoIterator<Item = K>) -> Self {
        let wanted = wanted.into_iter().map(|object| Box::new(object) as _).collect();
        Self { name, resource: K::RESOURCE, wanted, mend: None }
    }

    /// An object of which `mend` copies the parts that are the server's into the stored one.
    pub fn mended<K: Kind>(name: &'static str, wanted: K, mend: fn(&mut K, &K)) -> Self {
        Self::all_mended(name, [wanted], mend)
    }

    pub fn all_mended<K: Kind>(name: &'static str, wanted: impl IntoIterator<Item = K>, mend: fn(&mut K, &K)) -> Self {
        let mend = move |stored: &mut dyn AnyKind, wanted: &dyn AnyKind| {
            if let (Some(stored), Some(wanted)) = (stored.downcast_mut(), wanted.downcast_ref()) {
                mend(stored, wanted);
            }
        };
        Self { mend: Some(Box::new(mend)), ..Self::new(name, wanted) }
    }

    pub fn exist(&self, pipeline: &Pipeline) -> bool {
        let collection = &pipeline.catalog.of(self.resource).collection;
        self.wanted.iter().map(|it| it.metadata()).all(|meta| collection.get(&meta.namespace, &meta.name).is_some())
    }

    pub async fn ensure(&self, pipeline: &Pipeline) -> Result<(), ApiError> {
        try_join_all(self.wanted.iter().map(|wanted| self.ensure_one(pipeline, &**wanted))).await.map(drop)
    }

    /// Ensures the objects after each change to them, until the store closes.
    pub async fn keep(&self, pipeline: &Pipeline) {
        while let Some(mut watch) = self.watch(pipeline) {
            self.insist(pipeline).await;
            while watch.next().await.is_ok() {
                self.insist(pipeline).await;
            }
        }
    }

    fn watch(&self, pipeline: &Pipeline) -> Option<Watch> {
        let names = Vec::from_iter(self.wanted.iter().map(|wanted| wanted.metadata().name.clone()));
        let filter = Filter::all().matching(move |object| names.iter().any(|name| name == object.name()));
        let watch = pipeline.catalog.of(self.resource).collection.watch(Start::Now, filter);
        watch.ok().filter(|_| pipeline.store.is_open())
    }

    async fn insist(&self, pipeline: &Pipeline) {
        let mut failures = 0;
        while let Err(error) = self.ensure(pipeline).await
            && pipeline.store.is_open()
        {
            if !error.is_conflict() && !error.is_already_exists() {
                tracing::warn!(check = self.name, "cannot restore an object of the cluster's own: {error}");
            }
            sleep(RETRIES.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }

    async fn ensure_one(&self, pipeline: &Pipeline, wanted: &dyn AnyKind) -> Result<(), ApiError> {
        let (served, ObjectMeta { namespace, name, .. }) = (pipeline.catalog.of(self.resource), wanted.metadata());
        let (name, action) = match (served.collection.get(namespace, name), &self.mend) {
            (None, _) => ("", Action::Create(Body::Typed(wanted.boxed_clone()), own_options())),
            (Some(_), None) => return Ok(()),
            (Some(stored), Some(mend)) => {
                let mut mended = served.load(&stored).await?;
                mend(&mut *mended, wanted);
                if stored.has_content(&mended.encode()) {
                    return Ok(());
                }
                (&**name, Action::Update(Body::Typed(mended), own_options()))
            }
        };
        pipeline.act(Target::new(self.resource, namespace, name), action).await.map(drop)
    }
}

pub fn metadata(namespace: &str, name: &str, labels: &[(&str, &str)]) -> ObjectMeta {
    let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    ObjectMeta { namespace: namespace.into(), name: name.into(), labels, ..ObjectMeta::default() }
}
