//! Holds the deletion of claims, volumes and attribute classes for as long as they are in use.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::request::Target;
use coracle_api::storage::VolumeAttributesClass;
use coracle_api::table::Resource;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Index, Key, Selection, WorkQueue};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Operation, Plan};

/// A kind of object that a finalizer protects.
trait Protected: Send + Sync + 'static {
    const RESOURCE: &Resource;
    const FINALIZER: &str;

    fn is_in_use(&self, object: &Object) -> impl Future<Output = Result<bool, ApiError>> + Send;
}

struct Protector<P> {
    protected: P,
    objects: Cache<()>,
}

impl<P: Protected> Controller for Protector<P> {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.objects.get(key) else { return Ok(Plan::default()) };
        let object = &entry.object;
        let is_needed = object.meta().deletion_timestamp().is_none() || self.protected.is_in_use(object).await?;
        plan(P::RESOURCE, object, P::FINALIZER, is_needed)
    }
}

/// It updates the whole object, since the roles of these controllers do not let them patch.
fn plan(resource: &'static Resource, object: &Object, finalizer: &str, is_needed: bool) -> Result<Plan, ApiError> {
    let is_protected = object.meta().finalizers().any(|it| it == finalizer);
    if is_protected == is_needed || (is_needed && object.meta().deletion_timestamp().is_some()) {
        return Ok(Plan::default());
    }
    let mut changed = object.decode_as(resource.message)?;
    let finalizers = &mut changed.metadata_mut().finalizers;
    finalizers.retain(|it| it != finalizer);
    finalizers.extend(is_needed.then(|| finalizer.into()));
    let target = Target::new(resource, object.namespace(), object.name());
    Ok(Plan::default().then([Action::new(target, Operation::Update(changed))]))
}

async fn protect<P: Protected>(executor: Executor, protected: P, queue: WorkQueue<Key>) {
    let objects = executor.informers.cache_objects(P::RESOURCE, Selection::all(), |_| Some(()));
    crate::wake(&queue, &objects, |entry| [entry.key.clone()]);
    objects.synced().await;
    executor.run(Protector { protected, objects }, queue).await;
}

/// The objects of kind `K` that use protected objects, as told by a function that gives the keys of those.
struct Users<K> {
    client: Client,
    uses: fn(&K) -> Vec<Key>,
    by_used: Index<Vec<Key>, Key>,
    _cache: Cache<Vec<Key>>,
}

impl<K: Kind> Users<K> {
    fn new(executor: &Executor, queue: &WorkQueue<Key>, uses: fn(&K) -> Vec<Key>) -> Self {
        let cache =
            executor.informers.cache(Selection::all(), move |it| Some(uses(it)).filter(|used| !used.is_empty()));
        let by_used = cache.index(|user| user.summary.clone());
        crate::wake(queue, &cache, |user| user.summary.clone());
        Self { client: executor.client.clone(), uses, by_used, _cache: cache }
    }

    /// A cache is believed when it has a user. That there is none, only the server can tell.
    async fn any_of(&self, object: &Object) -> Result<bool, ApiError> {
        let key = Key::of(object);
        if self.by_used.count(&key) > 0 {
            return Ok(true);
        }
        let (live, _) = self.client.collection(K::RESOURCE, key.namespace()).list(&Selection::all()).await?;
        Ok(live.iter().any(|user| user.decode().is_ok_and(|user| (self.uses)(&user).contains(&key))))
    }
}

pub async fn run_for_claims(executor: Executor) {
    let queue = WorkQueue::default();
    let pods = Users::new(&executor, &queue, claims_of_pod);
    protect(executor, Claims(pods), queue).await;
}

struct Claims(Users<Pod>);

impl Protected for Claims {
    const RESOURCE: &Resource = PersistentVolumeClaim::RESOURCE;
    const FINALIZER: &str = "kubernetes.io/pvc-protection";

    async fn is_in_use(&self, claim: &Object) -> Result<bool, ApiError> {
        self.0.any_of(claim).await
    }
}

fn claims_of_pod(pod: &Pod) -> Vec<Key> {
    if pod.spec.node_name.is_empty() {
        return Vec::new();
    }
    // A pod that has stopped lets go of its own claims, since a foreground deletion has it wait for them.
    let has_stopped = pod.metadata.deletion_grace_period_seconds == Some(0);
    let names = pod.spec.volumes.iter().filter_map(|volume| match &volume.volume_source {
        source if source.ephemeral.is_some() => {
            (!has_stopped).then(|| format!("{}-{}", pod.metadata.name, volume.name))
        }
        source => source.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone()),
    });
    names.map(|name| Key::new(&pod.metadata.namespace, &name)).collect()
}

pub async fn run_for_volumes(executor: Executor) {
    protect(executor, Volumes, WorkQueue::default()).await;
}

struct Volumes;

impl Protected for Volumes {
    const RESOURCE: &Resource = PersistentVolume::RESOURCE;
    const FINALIZER: &str = "kubernetes.io/pv-protection";

    async fn is_in_use(&self, volume: &Object) -> Result<bool, ApiError> {
        Ok(volume.decode::<PersistentVolume>()?.status.phase == "Bound")
    }
}

pub async fn run_for_attribute_classes(executor: Executor) {
    let queue = WorkQueue::default();
    let volumes =
        Users::new(&executor, &queue, |it: &PersistentVolume| classes([&it.spec.volume_attributes_class_name]));
    let claims = Users::new(&executor, &queue, classes_of_claim);
    protect(executor, AttributeClasses { volumes, claims }, queue).await;
}

struct AttributeClasses {
    volumes: Users<PersistentVolume>,
    claims: Users<PersistentVolumeClaim>,
}

impl Protected for AttributeClasses {
    const RESOURCE: &Resource = VolumeAttributesClass::RESOURCE;
    const FINALIZER: &str = "kubernetes.io/vac-protection";

    async fn is_in_use(&self, class: &Object) -> Result<bool, ApiError> {
        Ok(self.volumes.any_of(class).await? || self.claims.any_of(class).await?)
    }
}

fn classes_of_claim(PersistentVolumeClaim { spec, status, .. }: &PersistentVolumeClaim) -> Vec<Key> {
    let target = status.modify_volume_status.as_ref().map(|it| it.target_volume_attributes_class_name.clone());
    classes([&spec.volume_attributes_class_name, &status.current_volume_attributes_class_name, &target])
}

fn classes<const N: usize>(names: [&Option<String>; N]) -> Vec<Key> {
    names.into_iter().flatten().map(|name| Key::new("", name)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, object};

    #[test]
    fn the_finalizer_is_added_while_that_is_allowed_and_removed_when_not_needed() {
        let deleted = Some(NOW.to_string());
        let cases = [
            (&["other"][..], None, true, "other guard"),
            (&["guard"], None, true, ""),
            (&["guard"], deleted.clone(), true, ""),
            (&["guard", "other"], deleted.clone(), false, "other"),
            (&["other"], deleted, true, ""),
        ];
        for (finalizers, deleted, is_needed, expected) in cases {
            let metadata = json!({"name": "a", "finalizers": finalizers, "deletionTimestamp": deleted});
            let volume = object::<PersistentVolume>(json!({"metadata": metadata}));
            let planned = plan(PersistentVolume::RESOURCE, &volume, "guard", is_needed).unwrap();
            let written = planned.stages.iter().flatten().find_map(|action| match &action.operation {
                Operation::Update(changed) => Some(changed.metadata().finalizers.join(" ")),
                _ => None,
            });
            assert_eq!(written.unwrap_or_default(), expected);
        }
    }

    #[test]
    fn a_pod_uses_its_claims_once_it_is_scheduled() {
        let volumes = json!([
            {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
            {"name": "b", "ephemeral": {}},
            {"name": "c", "emptyDir": {}},
        ]);
        for (node, grace, expected) in [("", None, "[]"), ("n", None, "[ns/data, ns/p-b]"), ("n", Some(0), "[ns/data]")]
        {
            let metadata = json!({"name": "p", "deletionGracePeriodSeconds": grace});
            let pod = object::<Pod>(json!({"metadata": metadata, "spec": {"nodeName": node, "volumes": volumes}}));
            assert_eq!(format!("{:?}", claims_of_pod(&pod.decode().unwrap())), expected);
        }
    }
}
