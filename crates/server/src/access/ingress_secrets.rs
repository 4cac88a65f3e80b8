//! A node's ingress controller may read the Secrets that Ingresses name for TLS, each by its name, and no others.

use std::collections::HashMap;

use coracle_api::{Object, authentication::UserInfo, networking::Ingress};
use coracle_rules::membership::NETWORK_USER;

use super::{
    Attributes,
    derived::{Derived, Index},
};

/// How often each Secret is named, by its namespace and name.
#[derive(Default)]
pub struct IngressSecrets(HashMap<(String, String), usize>);

impl Index for IngressSecrets {
    fn insert(&mut self, ingress: &Object) {
        named_by(ingress).for_each(|secret| *self.0.entry(secret).or_default() += 1);
    }

    fn remove(&mut self, ingress: &Object) {
        for secret in named_by(ingress) {
            if let Some(count @ 2..) = self.0.remove(&secret) {
                self.0.insert(secret, count - 1);
            }
        }
    }
}

/// An empty name would stand for every Secret of the namespace.
fn named_by(ingress: &Object) -> impl Iterator<Item = (String, String)> {
    let entries = ingress.decode::<Ingress>().into_iter().flat_map(|ingress| ingress.spec.tls);
    entries.filter(|tls| !tls.secret_name.is_empty()).map(|tls| (ingress.namespace().into(), tls.secret_name))
}

/// Whether this is some node's service proxy, DNS, network policy or ingress.
pub fn is_network(user: &UserInfo) -> bool {
    user.username == NETWORK_USER || user.groups.iter().any(|group| group == NETWORK_USER)
}

pub fn allow(named: &Derived<IngressSecrets>, user: &UserInfo, wanted: &Attributes) -> bool {
    let Attributes { verb, group, resource, subresource, namespace, .. } = *wanted;
    matches!((group, resource, subresource, verb), ("", "secrets", "", "get" | "list" | "watch"))
        && is_network(user)
        && named.read().0.contains_key(&(namespace.into(), wanted.name.to_string()))
}
