//! Publishes the `cluster-info` ConfigMap from the first bootstrap token on, and signs it with each token.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use coracle_api::core::{ConfigMap, Secret};
use coracle_api::discovery::EndpointSlice;
use coracle_api::{ApiError, Time};
use coracle_client::{Cache, Key, Selection, WorkQueue};
use coracle_pki::{Kubeconfig, detached_signature};
use coracle_rules::bootstrap_token::{self, Token};
use coracle_rules::membership::cluster_info::{KUBECONFIG, NAME, NAMESPACE, SETTINGS};
use coracle_rules::membership::servers;

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

/// Without this label the ConfigMap is a user's, and is only signed.
const OWN: (&str, &str) = ("app.kubernetes.io/managed-by", "coracle");
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

pub struct Facts {
    pub authority_pem: String,
    pub settings: String,
}

pub async fn run(executor: Executor, facts: Facts) {
    let in_namespace = |namespace| executor.informers.in_namespace(namespace);
    let of_tokens = Selection::all().field("type", bootstrap_token::TYPE);
    let tokens = in_namespace(bootstrap_token::NAMESPACE).cache(of_tokens, |secret: &Secret| Token::of(secret));
    let map = in_namespace(NAMESPACE).cache(Selection::named(NAME), |map: &ConfigMap| Some(map.clone()));
    tokio::select! {
        () = crate::first_entry(&tokens) => {}
        () = crate::first_entry(&map) => {}
    }
    let first_server = |slice: &EndpointSlice| servers(slice).first().copied();
    let server = in_namespace("default").cache(Selection::named("kubernetes"), first_server);
    let queue = WorkQueue::default();
    crate::wake(&queue, &tokens, |_| [Key::new(NAMESPACE, NAME)]);
    crate::wake(&queue, &map, |_| [Key::new(NAMESPACE, NAME)]);
    crate::wake(&queue, &server, |_| [Key::new(NAMESPACE, NAME)]);
    tokio::join!(tokens.synced(), map.synced(), server.synced());
    executor.run(Publisher { facts, tokens, map, server }, queue).await;
}

struct Publisher {
    facts: Facts,
    tokens: Cache<Token>,
    map: Cache<ConfigMap>,
    server: Cache<SocketAddr>,
}

impl Controller for Publisher {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let tokens = Vec::from_iter(self.tokens.list().iter().map(|token| token.summary.clone()));
        let server = self.server.list().first().map(|slice| slice.summary);
        Ok(plan(self.map.get(key).map(|map| map.summary.clone()), &tokens, server, &self.facts, Time::now()))
    }
}

fn plan(existing: Option<ConfigMap>, tokens: &[Token], server: Option<SocketAddr>, facts: &Facts, now: Time) -> Plan {
    let mut map = existing.clone().unwrap_or_default();
    if existing.is_none() {
        (map.metadata.namespace, map.metadata.name) = (NAMESPACE.into(), NAME.into());
        map.metadata.labels = BTreeMap::from([(OWN.0.into(), OWN.1.into())]);
    }
    if let Some(server) = server.filter(|_| map.metadata.labels.get(OWN.0).is_some_and(|manager| manager == OWN.1)) {
        map.data.insert(KUBECONFIG.into(), Kubeconfig::public(&format!("https://{server}"), &facts.authority_pem));
        map.data.insert(SETTINGS.into(), facts.settings.clone());
    }
    let Some(signed) = map.data.get(KUBECONFIG).cloned() else { return Plan::default() };
    map.data.retain(|key, _| !key.starts_with(SIGNATURE_PREFIX));
    for Token { id, secret, .. } in tokens.iter().filter(|token| token.signs && token.is_valid(now)) {
        map.data.insert(format!("{SIGNATURE_PREFIX}{id}"), detached_signature(id, secret, &signed));
    }
    Plan::default().then(match existing {
        Some(existing) => (existing != map).then(|| Action::update(map)),
        None => (!tokens.is_empty()).then(|| Action::create(map)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, World};

    fn keys_after(world: &mut World, tokens: &[(&str, bool, i64)]) -> Vec<String> {
        let token = |&(id, signs, life): &(&str, bool, i64)| Token {
            id: id.into(),
            signs,
            expiry: Some(NOW.plus_seconds(life)),
            ..Token::default()
        };
        let facts = Facts { authority_pem: "pem".into(), settings: "{}".into() };
        let (tokens, server) = (Vec::from_iter(tokens.iter().map(token)), "10.0.0.1:6443".parse().ok());
        world.settle(|world| plan(world.all().pop(), &tokens, server, &facts, *NOW));
        world.all::<ConfigMap>().into_iter().flat_map(|map| map.data.into_keys()).collect()
    }

    #[test]
    fn it_appears_with_the_first_token_and_is_signed_by_those_that_may() {
        let mut world = World::default();
        assert_eq!(keys_after(&mut world, &[]), [""; 0]);
        let tokens = [("a", true, 9), ("b", false, 9), ("c", true, 0)];
        assert_eq!(keys_after(&mut world, &tokens), [SETTINGS, "jws-kubeconfig-a", KUBECONFIG]);
        assert!(world.get::<ConfigMap>(NAME).data[KUBECONFIG].contains("https://10.0.0.1:6443"));
        assert_eq!(keys_after(&mut world, &[]), [SETTINGS, KUBECONFIG]);
    }

    #[test]
    fn one_of_a_users_is_signed_as_it_is() {
        let mut world = World::default();
        world.add::<ConfigMap>(json!({"metadata": {"name": NAME}, "data": {KUBECONFIG: "mine"}}));
        assert_eq!(keys_after(&mut world, &[("a", true, 9)]), ["jws-kubeconfig-a", KUBECONFIG]);
        assert_eq!(world.get::<ConfigMap>(NAME).data[KUBECONFIG], "mine");
    }
}
