//! Writes ConfigMaps and Secrets, and knows what may be found of them afterwards.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use coracle_api::{
    AnyKind, ApiError, Kind, Revision,
    core::{ConfigMap, Secret},
};
use coracle_client::{Client, Collection, Selection};
use futures_util::future::try_join_all;
use rand::{RngExt, rngs::StdRng};

const NAMES: [&str; 4] = ["map-a", "map-b", "secret-a", "secret-b"];
const WRITES_EACH: usize = 6;
const CONTENT: &str = "content";

/// A seed of an object's content, or `None` where there is no object.
type State = Option<u32>;

#[derive(Clone)]
pub struct Objects {
    /// The acknowledged state of each, and those of writes that got no answer.
    possible: BTreeMap<&'static str, BTreeSet<State>>,
    /// The highest that any client has seen.
    revision: Revision,
}

impl Default for Objects {
    fn default() -> Self {
        Self { possible: NAMES.map(|name| (name, [None].into())).into(), revision: Revision(0) }
    }
}

impl Objects {
    /// Takes the states of `other` to be possible too.
    pub fn admit(&mut self, other: &Self) {
        self.possible.iter_mut().for_each(|(name, states)| states.extend(&other.possible[name]));
    }

    pub fn restore(&mut self, backed_up: &Self, is_certain: bool) {
        if is_certain {
            self.possible.values_mut().for_each(BTreeSet::clear);
        }
        self.admit(backed_up);
    }

    /// Returns whether the server has answered.
    pub async fn check(&mut self, client: &Client) -> Result<bool> {
        for (name, states) in &mut self.possible {
            let Some((found, revision)) = answer(collection(client, name).list(&Selection::named(name)).await)? else {
                return Ok(false);
            };
            let found = found.first().map(|object| object.meta().annotation(CONTENT).unwrap_or_default());
            let Some(&state) = states.iter().find(|state| state.map(content).as_deref() == found) else {
                bail!(
                    "{name} holds {:?}, and one of {states:?} was acknowledged",
                    found.map(|it| it.split(' ').next())
                );
            };
            ensure!(revision >= self.revision, "it is at revision {revision}, and {} was acknowledged", self.revision);
            (*states, self.revision) = ([state].into(), revision);
        }
        Ok(true)
    }

    /// Has one writer for each object, which [`Self::check`] has just seen. Returns whether all were answered.
    pub async fn change(&mut self, client: &Client, random: &mut StdRng) -> Result<bool> {
        let writers = self.possible.iter_mut().map(|(name, states)| {
            let script: [(bool, u32); WRITES_EACH] =
                std::array::from_fn(|_| (random.random_ratio(1, 5), random.random()));
            async move {
                let mut revisions = Vec::new();
                for (deletes, seed) in script {
                    let exists = !states.contains(&None);
                    let next = (!(deletes && exists)).then_some(seed);
                    states.insert(next);
                    let Some(revision) = answer(write(client, name, exists, next).await)? else { break };
                    revisions.push(revision);
                    *states = [next].into();
                }
                anyhow::Ok(revisions)
            }
        });
        let answers = try_join_all(writers).await?.concat();
        let mut revisions = Vec::from_iter(answers.iter().flatten().copied());
        revisions.sort();
        for revision in revisions {
            ensure!(revision > self.revision, "revision {revision} was used twice");
            self.revision = revision;
        }
        Ok(answers.len() == NAMES.len() * WRITES_EACH)
    }
}

/// Up to 110 kB, so that the store compacts and checkpoints often.
fn content(seed: u32) -> String {
    format!("{seed} ").repeat(1 + seed as usize % 10_000)
}

fn collection(client: &Client, name: &str) -> Collection {
    client.collection(if name.starts_with("map") { ConfigMap::RESOURCE } else { Secret::RESOURCE }, "default")
}

async fn write(client: &Client, name: &str, exists: bool, state: State) -> Result<Option<Revision>, ApiError> {
    let collection = collection(client, name);
    let Some(seed) = state else { return collection.delete(name, Default::default()).await.map(|_| None) };
    let mut object: Box<dyn AnyKind> =
        if name.starts_with("map") { Box::new(ConfigMap::default()) } else { Box::new(Secret::default()) };
    object.metadata_mut().name = name.into();
    object.metadata_mut().annotations.insert(CONTENT.into(), content(seed));
    let written = if exists { collection.update(object).await } else { collection.create(object).await };
    Ok(Some(written?.revision()))
}

/// `None` if the server has died. A refusal is an error.
fn answer<T>(outcome: Result<T, ApiError>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code() == 503 => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
