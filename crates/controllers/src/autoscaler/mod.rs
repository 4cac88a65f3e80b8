//! Sets the scale of each HorizontalPodAutoscaler's target from metrics.
//!
//! `sources` reads the metrics, `proposal` turns each into a number of replicas, `behavior` holds the largest of them
//! to the allowed pace, and `plan` writes the outcome.

mod behavior;
mod plan;
mod proposal;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::autoscaling::{CrossVersionObjectReference, HorizontalPodAutoscaler};
use coracle_api::autoscaling_v1::Scale;
use coracle_api::core::Pod;
use coracle_api::request::ResourceName;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Time};
use coracle_client::{Cache, Client, Key, Selection, WorkQueue};
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::behavior::History;
use self::plan::{Evidence, Observed, Setback};
use self::sources::Sources;
use crate::catalog::Catalog;
use crate::executor::{Controller, Executor};
use crate::labels::Labelled;
use crate::plan::{Failure, Plan};
use crate::pods::PodState;

pub async fn run(executor: Executor, catalog: Arc<Catalog>, pods: Cache<PodState>) {
    // The summary tells a change of the spec from the controller's own writes, which must not start another round.
    let autoscalers = executor
        .informers
        .cache(Selection::all(), |it: &HorizontalPodAutoscaler| Some((it.metadata.uid.clone(), it.spec.clone())));
    crate::first_entry(&autoscalers).await;
    let queue = WorkQueue::default();
    let woken = queue.clone();
    autoscalers.on_change(move |old, new| {
        if old.zip(new).is_none_or(|(old, new)| old.summary != new.summary) {
            old.or(new).into_iter().for_each(|entry| woken.add(entry.key.clone()));
        }
    });
    tokio::join!(autoscalers.synced(), pods.synced(), catalog.synced());
    let (client, pods) = (executor.client.clone(), Labelled::new(&pods, |_| true));
    executor.run(Autoscalers { client, catalog, autoscalers, pods, known: Mutex::default() }, queue).await;
}

struct Autoscalers {
    client: Client,
    catalog: Arc<Catalog>,
    autoscalers: Cache<(String, coracle_api::autoscaling::HorizontalPodAutoscalerSpec)>,
    pods: Labelled<PodState>,
    known: Mutex<HashMap<Key, Known>>,
}

/// What is remembered of an autoscaler between rounds.
#[derive(Default)]
struct Known {
    uid: String,
    selector: Option<Selector>,
    history: History,
}

impl Controller for Autoscalers {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.autoscalers.get(key) else {
            self.known.lock().remove(key);
            return Ok(Plan::default());
        };
        let autoscaler: HorizontalPodAutoscaler = entry.object.decode()?;
        let scale = self.scale(key.namespace(), &autoscaler.spec.scale_target_ref).await;
        let text = scale.as_ref().map_or("", |(_, scale)| &scale.status.selector);
        let selector = match text.parse::<Selector>() {
            Ok(selector) if !selector.is_empty() => Ok(selector),
            Ok(_) => Err(Setback::new("InvalidSelector", "the HPA target's scale is missing a selector")),
            Err(error) => Err(Setback::new("InvalidSelector", format!("the target's selector is faulty: {error}"))),
        };
        self.remember(key, &autoscaler.metadata.uid, selector.as_ref().ok());
        let evidence = match selector {
            Ok(selector) => self.gather(key, &autoscaler, &selector).await,
            Err(setback) => Err(setback),
        };
        let mut known = self.known.lock();
        let history = &mut known.entry(key.clone()).or_default().history;
        Ok(plan::plan(&Observed { autoscaler, scale, evidence }, history, Time::now()))
    }

    async fn report(&self, key: &Key, failure: &Failure) -> Result<Plan, ApiError> {
        let Some(entry) = self.autoscalers.get(key).filter(|_| failure.note.is_some()) else {
            return Ok(Plan::default());
        };
        Ok(plan::report_failed_rescale(entry.object.decode()?, &failure.error, Time::now()))
    }
}

impl Autoscalers {
    async fn scale(&self, namespace: &str, of: &CrossVersionObjectReference) -> Result<(ResourceName, Scale), String> {
        let resource = sources::resource_of(&self.catalog, of)?;
        let scale = self.client.collection(resource.clone(), namespace).subresource("scale").get(&of.name).await;
        Ok((resource, scale.map_err(|error| error.to_string())?.decode().map_err(|error| error.to_string())?))
    }

    fn remember(&self, key: &Key, uid: &str, selector: Option<&Selector>) {
        let mut all = self.known.lock();
        let known = all.entry(key.clone()).or_default();
        if known.uid != uid {
            *known = Known { uid: uid.into(), ..Known::default() };
        }
        known.selector = selector.cloned();
    }

    async fn gather(
        &self,
        key: &Key,
        autoscaler: &HorizontalPodAutoscaler,
        selector: &Selector,
    ) -> Result<Evidence, Setback> {
        let pods = self.pods.matching(key.namespace(), selector);
        let claims_a_pod = |selector: &Selector| pods.iter().any(|pod| selector.matches_object(&pod.object));
        let is_rival = |(other, known): &(&Key, &Known)| {
            *other != key && other.namespace() == key.namespace() && known.selector.as_ref().is_some_and(claims_a_pod)
        };
        let rival = self.known.lock().iter().filter(is_rival).map(|(other, _)| other.name().to_owned()).min();
        if let Some(rival) = rival {
            let message =
                format!("pods by selector {selector} are controlled by multiple HPAs: {rival:?} has them too");
            return Err(Setback::new("AmbiguousSelector", message));
        }
        let sources = Sources { client: &self.client, catalog: &self.catalog, namespace: key.namespace(), selector };
        let readings = join_all(autoscaler.spec.metrics.iter().map(|metric| sources.read(metric))).await;
        Ok(Evidence { pods: pods.iter().filter_map(|pod| pod.object.decode::<Pod>().ok()).collect(), readings })
    }
}
