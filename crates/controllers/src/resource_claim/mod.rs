//! Makes the ResourceClaims that pods ask for by template, and frees claims when their pods are done.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::Pod;
use coracle_api::resource::{ResourceClaim, ResourceClaimTemplate};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Entry, Index, Key, Selection, WorkQueue};

use self::plan::{Stock, pods_of};
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Pod(Key),
    Claim(Key),
}

/// The keys of what an object refers to.
type Mentions = Vec<Key>;

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    // A pod mentions claims and templates alike: the rare namesake costs one empty plan.
    let pods = informers.cache(Selection::all(), |Pod { metadata, spec, status }: &Pod| {
        let asked =
            spec.resource_claims.iter().flat_map(|it| [&it.resource_claim_name, &it.resource_claim_template_name]);
        let names = asked.chain(status.resource_claim_statuses.iter().map(|it| &it.resource_claim_name)).flatten();
        (!spec.resource_claims.is_empty()).then(|| names.map(|name| Key::new(&metadata.namespace, name)).collect())
    });
    let claims = informers.cache(Selection::all(), |claim: &ResourceClaim| {
        Some(pods_of(claim).map(|(name, _)| Key::new(&claim.metadata.namespace, name)).collect())
    });
    let templates = informers.cache_objects(ResourceClaimTemplate::RESOURCE, Selection::all(), |_| Some(Vec::new()));
    let mentions = |entry: &Entry<Mentions>| entry.summary.clone();
    let (users, by_pod, queue) = (pods.index(mentions), claims.index(mentions), WorkQueue::default());
    follow(&queue, &pods, Some(Item::Pod), by_pod.clone(), Item::Claim);
    follow(&queue, &claims, Some(Item::Claim), users.clone(), Item::Pod);
    follow(&queue, &templates, None, users, Item::Pod);
    // A new claim is not yet mentioned by the pod that it was made for.
    let woken = queue.clone();
    claims.on_change(move |_, new| {
        new.iter().flat_map(|it| &it.summary).for_each(|pod| woken.add(Item::Pod(pod.clone())))
    });
    tokio::join!(pods.synced(), claims.synced(), templates.synced());
    let client = executor.client.clone();
    executor.run(ResourceClaims { client, pods, claims, templates, by_pod }, queue).await;
}

/// Queues each object that changes, and those that mention it.
fn follow(
    queue: &WorkQueue<Item>,
    cache: &Cache<Mentions>,
    itself: Option<fn(Key) -> Item>,
    mentioning: Index<Mentions, Key>,
    other: fn(Key) -> Item,
) {
    let queue = queue.clone();
    cache.on_change(move |old, new| {
        let Some(entry) = new.or(old) else { return };
        let others = mentioning.get(&entry.key).into_iter().map(|it| other(it.key.clone()));
        others.chain(itself.map(|item| item(entry.key.clone()))).for_each(|item| queue.add(item));
    });
}

struct ResourceClaims {
    client: Client,
    pods: Cache<Mentions>,
    claims: Cache<Mentions>,
    templates: Cache<Mentions>,
    by_pod: Index<Mentions, Key>,
}

impl Controller for ResourceClaims {
    type Key = Item;

    async fn plan(&self, item: &Item) -> Result<Plan, ApiError> {
        match item {
            Item::Pod(key) => self.plan_pod(key),
            Item::Claim(key) => self.plan_claim(key).await,
        }
    }
}

impl ResourceClaims {
    fn plan_pod(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(pod) = self.pods.get(key) else { return Ok(Plan::default()) };
        let claims = pod.summary.iter().filter_map(|claim| self.claims.get(claim)).chain(self.by_pod.get(key));
        let templates = pod.summary.iter().filter_map(|template| self.templates.get(template));
        let stock = Stock {
            claims: claims.map(|it| it.object.decode()).collect::<Result<_, _>>()?,
            templates: templates.map(|it| it.object.decode()).collect::<Result<_, _>>()?,
        };
        Ok(plan::for_pod(&pod.object.decode()?, &stock))
    }

    async fn plan_claim(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.claims.get(key) else { return Ok(Plan::default()) };
        let (claim, mut pods): (ResourceClaim, _) = (entry.object.decode()?, BTreeMap::new());
        for (name, uid) in BTreeSet::from_iter(pods_of(&claim)) {
            if let Some(pod) = self.find_pod(&Key::new(key.namespace(), name), uid).await? {
                pods.insert(uid.to_owned(), pod.decode()?);
            }
        }
        Ok(plan::for_claim(&claim, &pods))
    }

    /// A cache is believed when it has the pod. That it is gone, only the server can tell.
    async fn find_pod(&self, key: &Key, uid: &str) -> Result<Option<Object>, ApiError> {
        let is_it = |pod: &Object| pod.meta().uid() == uid;
        match self.pods.get(key).map(|pod| pod.object.clone()).filter(is_it) {
            None => Ok(self.client.collection(Pod::RESOURCE, key.namespace()).get_opt(key.name()).await?.filter(is_it)),
            cached => Ok(cached),
        }
    }
}
