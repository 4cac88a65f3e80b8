//! What every namespace has from the start: the `default` ServiceAccount and the cluster's CA certificate.

use std::collections::BTreeMap;

use coracle_api::core::{ConfigMap, Namespace, ServiceAccount};
use coracle_api::meta::ObjectMeta;
use coracle_api::{AnyKind, ApiError, Kind, Object};
use coracle_client::{Cache, Key, Selection};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

/// An object of a fixed name that belongs in every namespace.
pub trait Furnishing: Send + Sync + 'static {
    type Kind: Kind;
    const NAME: &str;

    /// Puts right whatever must be so about the object.
    fn mend(&self, object: &mut Self::Kind);
}

pub struct DefaultAccount;

impl Furnishing for DefaultAccount {
    type Kind = ServiceAccount;
    const NAME: &str = "default";

    fn mend(&self, _: &mut ServiceAccount) {}
}

/// The certificate as PEM.
pub struct RootCa(pub String);

impl Furnishing for RootCa {
    type Kind = ConfigMap;
    const NAME: &str = "kube-root-ca.crt";

    fn mend(&self, map: &mut ConfigMap) {
        map.data = BTreeMap::from([("ca.crt".into(), self.0.clone())]);
        let description = map.metadata.annotations.entry("kubernetes.io/description".into()).or_default();
        if description.is_empty() {
            *description =
                "The CA certificates with which pods verify the API server at kubernetes.default.svc.".into();
        }
    }
}

pub async fn run<F: Furnishing>(executor: Executor, furnishing: F) {
    let is_active = |it: &Object| it.meta().deletion_timestamp().is_none().then_some(());
    let namespaces = executor.informers.cache_objects(Namespace::RESOURCE, Selection::all(), is_active);
    let is_it = |it: &Object| (it.name() == F::NAME).then_some(());
    let existing = executor.informers.cache_objects(F::Kind::RESOURCE, Selection::all(), is_it);
    let queue = crate::queue_of(&namespaces);
    crate::wake(&queue, &existing, |entry| [Key::new("", entry.key.namespace())]);
    tokio::join!(namespaces.synced(), existing.synced());
    executor.run(Furnisher { furnishing, namespaces, existing }, queue).await;
}

struct Furnisher<F> {
    furnishing: F,
    namespaces: Cache<()>,
    existing: Cache<()>,
}

impl<F: Furnishing> Controller for Furnisher<F> {
    type Key = Key;

    async fn plan(&self, namespace: &Key) -> Result<Plan, ApiError> {
        if self.namespaces.get(namespace).is_none() {
            return Ok(Plan::default());
        }
        let existing = self.existing.get(&Key::new(namespace.name(), F::NAME));
        Ok(plan(&self.furnishing, namespace.name(), existing.map(|it| it.object.decode()).transpose()?))
    }
}

fn plan<F: Furnishing>(furnishing: &F, namespace: &str, existing: Option<F::Kind>) -> Plan {
    let mut wanted = existing.clone().unwrap_or_default();
    furnishing.mend(&mut wanted);
    Plan::default().then(match existing {
        Some(existing) => (existing != wanted).then(|| Action::update(wanted)),
        None => {
            let ObjectMeta { name, namespace: place, .. } = wanted.metadata_mut();
            (*name, *place) = (F::NAME.into(), namespace.into());
            Some(Action::create(wanted))
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{World, outline};

    #[test]
    fn a_missing_account_is_created_and_an_existing_one_left_alone() {
        assert_eq!(outline(&plan(&DefaultAccount, "ns", None)), "create serviceaccounts/default");
        let customized = ServiceAccount { automount_service_account_token: Some(false), ..Default::default() };
        assert_eq!(outline(&plan(&DefaultAccount, "ns", Some(customized))), "");
    }

    #[test]
    fn the_certificate_is_put_right_and_other_annotations_stay() {
        let mut world = World::default();
        let metadata = json!({"name": RootCa::NAME, "annotations": {"mine": "kept"}});
        world.add::<ConfigMap>(json!({"metadata": metadata, "data": {"ca.crt": "wrong", "extra": "x"}}));
        let steps = world.settle(|world| plan(&RootCa("right".into()), "ns", world.all().pop()));
        assert_eq!(steps, ["update configmaps/kube-root-ca.crt"]);
        let map = world.get::<ConfigMap>(RootCa::NAME);
        assert_eq!(map.data, BTreeMap::from([("ca.crt".into(), "right".into())]));
        assert_eq!(map.metadata.annotations["mine"], "kept");
    }
}
