//! Establishes CustomResourceDefinitions, and clears away the objects of those that are deleted.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use coracle_api::{
    ApiError, Kind, Time,
    apiextensions::CustomResourceDefinition,
    apiregistration::{APIService, APIServiceSpec},
    meta::DeleteOptions,
    request::{Action, Body, Target},
};
use coracle_client::Backoff;
use coracle_kinds::apiextensions::conditions::{CLEANUP_FINALIZER, settled_status};
use coracle_store::{Filter, Range, Start, Watch};
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{join_all, select_all},
    stream,
};
use tokio::time::sleep;

use super::fixtures::metadata;
use crate::{
    catalog::Defined,
    pipeline::{Pipeline, own_options},
};

const RETRIES: Backoff = Backoff { first: Duration::from_millis(10), longest: Duration::from_secs(30) };
const CONCURRENT_DELETES: usize = 64;
const MANAGED: (&str, &str) = ("kube-aggregator.kubernetes.io/automanaged", "true");
/// Upstream's priorities for the group and the version of any custom resource.
const PRIORITIES: (i32, i32) = (1000, 100);

/// Runs until the store closes.
pub async fn keep(pipeline: &Pipeline) {
    // Apart, so that deleting many objects does not hold up a new definition.
    tokio::join!(follow(pipeline, || establish(pipeline)), follow(pipeline, || clear(pipeline)));
}

/// What a pass over the definitions leaves to be done.
#[derive(Default)]
struct Remainder {
    /// It is run again after an event on any of these.
    awaited: Vec<Watch>,
    has_failed: bool,
}

impl Remainder {
    fn note(&mut self, outcome: Result<(), ApiError>) {
        let Err(error) = outcome else { return };
        self.has_failed = true;
        if !error.is_conflict() && !error.is_not_found() && error.code() != 503 {
            tracing::warn!("cannot look after a custom resource definition: {error}");
        }
    }
}

async fn follow<F: Future<Output = Remainder>>(pipeline: &Pipeline, pass: impl Fn() -> F) {
    let (definitions, mut failures) = (&pipeline.catalog.of(CustomResourceDefinition::RESOURCE).collection, 0_u32);
    while pipeline.store.is_open()
        && let Ok(changes) = definitions.watch(Start::Now, Filter::all())
    {
        let Remainder { mut awaited, has_failed } = pass().await;
        failures = if has_failed { failures.saturating_add(1) } else { 0 };
        awaited.push(changes);
        tokio::select! {
            _ = select_all(awaited.iter_mut().map(|watch| watch.next().boxed())) => {}
            () = sleep(RETRIES.delay(failures)), if has_failed => {}
        }
    }
}

async fn establish(pipeline: &Pipeline) -> Remainder {
    let (definitions, mut remainder) = (&pipeline.catalog.definitions, Remainder::default());
    let mut all = definitions.all();
    for index in 0..all.len() {
        let (defined, outline) = (&all[index], &all[index].definition.outline);
        let rivals = if outline.spec.names == outline.status.accepted_names { &[][..] } else { &all };
        let rivals = rivals.iter().map(|other| &other.definition.outline);
        let rivals =
            rivals.filter(|it| it.spec.group == outline.spec.group && it.metadata.name != outline.metadata.name);
        let status = settled_status(outline, rivals.map(|it| &it.status.accepted_names), Time::now());
        if status != outline.status {
            remainder.note(write_status(pipeline, defined, |definition| definition.status = status).await);
            // The next ones must see which names it has taken.
            if let Ok(Some(fresh)) = definitions.get(defined.stored.name()) {
                all[index] = fresh;
            }
        }
    }
    register_groups(pipeline, &all).await.into_iter().for_each(|outcome| remainder.note(outcome));
    remainder
}

async fn write_status(
    pipeline: &Pipeline,
    defined: &Defined,
    change: impl FnOnce(&mut CustomResourceDefinition),
) -> Result<(), ApiError> {
    let mut definition = Box::new(defined.stored.decode()?);
    change(&mut definition);
    let target = Target::new(CustomResourceDefinition::RESOURCE, "", defined.stored.name()).subresource("status");
    pipeline.act(target, Action::Update(Body::Typed(definition), own_options())).await.map(drop)
}

/// Keeps a local APIService for each group and version that is served.
async fn register_groups(pipeline: &Pipeline, all: &[Arc<Defined>]) -> Vec<Result<(), ApiError>> {
    let served = all.iter().flat_map(|defined| defined.served());
    let mut missing: BTreeSet<_> = served.map(|it| (it.resource.version, it.resource.group)).collect();
    let existing = pipeline.catalog.of(APIService::RESOURCE).collection.snapshot();
    let mut requests = Vec::new();
    for service in existing.iter(&Range::all()) {
        let is_wanted = missing.iter().find(|it| service.name().split_once('.') == Some(**it)).copied();
        if is_wanted.map(|it| missing.remove(&it)).is_none() && service.meta().label(MANAGED.0) == Some(MANAGED.1) {
            requests.push((service.name(), Action::Delete(DeleteOptions::default())));
        }
    }
    for (version, group) in missing {
        let (metadata, (group_priority_minimum, version_priority)) =
            (metadata("", &format!("{version}.{group}"), &[MANAGED]), PRIORITIES);
        let (group, version) = (group.into(), version.into());
        let spec = APIServiceSpec { group, version, group_priority_minimum, version_priority, ..Default::default() };
        let service = Box::new(APIService { metadata, spec, ..APIService::default() });
        requests.push(("", Action::Create(Body::Typed(service), own_options())));
    }
    let send = |(name, action)| pipeline.act(Target::new(APIService::RESOURCE, "", name), action);
    let sent = Vec::from_iter(requests.into_iter().map(send));
    join_all(sent).await.into_iter().map(|outcome| outcome.map(drop)).collect()
}

async fn clear(pipeline: &Pipeline) -> Remainder {
    let mut remainder = Remainder::default();
    for defined in pipeline.catalog.definitions.all() {
        let meta = defined.stored.meta();
        if meta.deletion_timestamp().is_some() && meta.finalizers().any(|name| name == CLEANUP_FINALIZER) {
            let outcome = clear_one(pipeline, &defined).await.map(|awaited| remainder.awaited.extend(awaited));
            remainder.note(outcome);
        }
    }
    remainder
}

/// Gives a watch of the objects if some are still there.
async fn clear_one(pipeline: &Pipeline, defined: &Defined) -> Result<Option<Watch>, ApiError> {
    pipeline.catalog.definitions.finish_creates().await;
    let Some((served, objects)) =
        defined.storage().map(|it| (it, it.collection.snapshot())).filter(|it| !it.1.is_empty())
    else {
        let release =
            |it: &mut CustomResourceDefinition| it.metadata.finalizers.retain(|name| name != CLEANUP_FINALIZER);
        return write_status(pipeline, defined, release).await.map(|()| None);
    };
    let changes =
        served.collection.watch(Start::After(objects.revision()), Filter::all()).map_err(ApiError::expired)?;
    let unmarked = objects.iter(&Range::all()).filter(|it| it.meta().deletion_timestamp().is_none());
    let deletes = stream::iter(Vec::from_iter(unmarked.cloned())).map(|object| pipeline.purge(served, object));
    deletes.buffer_unordered(CONCURRENT_DELETES).try_collect::<()>().await?;
    Ok(Some(changes))
}
