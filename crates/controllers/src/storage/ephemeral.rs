//! Makes the claims of pods' ephemeral volumes. The garbage collector deletes them with their pods.

use coracle_api::core::{PersistentVolumeClaim, Pod};
use coracle_api::meta::ObjectMeta;
use coracle_api::{ApiError, Kind};
use coracle_client::{Cache, Key, Selection, reference_to};
use coracle_rules::storage::{check_owner, claim_name};

use super::all_decoded;
use crate::executor::{Controller, Executor};
use crate::ownership::controlled_by;
use crate::plan::{Action, Note, Plan};

pub async fn run(executor: Executor) {
    let pods = executor.informers.cache(Selection::all(), |pod: &Pod| {
        let ephemeral = pod.spec.volumes.iter().filter(|volume| volume.volume_source.ephemeral.is_some());
        let names = ephemeral.filter_map(|volume| claim_name(pod, volume));
        let claims = Vec::from_iter(names.map(|name| Key::new(&pod.metadata.namespace, &name)));
        (!claims.is_empty() && pod.metadata.deletion_timestamp.is_none()).then_some(claims)
    });
    crate::first_entry(&pods).await;
    let claims = executor.informers.cache_objects(PersistentVolumeClaim::RESOURCE, Selection::all(), |_| Some(()));
    let (queue, users) = (crate::queue_of(&pods), pods.index(|pod| pod.summary.clone()));
    let woken = queue.clone();
    claims.on_change(move |old, new| {
        let gone = old.filter(|_| new.is_none());
        gone.into_iter().flat_map(|claim| users.get(&claim.key)).for_each(|pod| woken.add(pod.key.clone()));
    });
    claims.synced().await;
    executor.run(Ephemeral { pods, claims }, queue).await;
}

struct Ephemeral {
    pods: Cache<Vec<Key>>,
    claims: Cache<()>,
}

impl Controller for Ephemeral {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(pod) = self.pods.get(key) else { return Ok(Plan::default()) };
        let claims = all_decoded(pod.summary.iter().filter_map(|claim| self.claims.get(claim)).collect())?;
        Ok(plan(&pod.object.decode()?, &claims))
    }
}

fn plan(pod: &Pod, claims: &[PersistentVolumeClaim]) -> Plan {
    let (mut plan, mut missing) = (Plan::about(reference_to(pod)), Vec::new());
    for volume in &pod.spec.volumes {
        let template = volume.volume_source.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref());
        let Some((template, name)) = template.zip(claim_name(pod, volume)) else { continue };
        let about = format!("ephemeral volume {}: ", volume.name);
        if let Some(claim) = claims.iter().find(|claim| claim.metadata.name == name) {
            let fault = check_owner(pod, claim).err().map(|why| Note::new("FailedBinding", about + &why));
            plan.warning = plan.warning.or(fault);
            continue;
        }
        let metadata = ObjectMeta {
            name,
            namespace: pod.metadata.namespace.clone(),
            labels: template.metadata.labels.clone(),
            annotations: template.metadata.annotations.clone(),
            owner_references: vec![controlled_by(pod)],
            ..Default::default()
        };
        let claim = PersistentVolumeClaim { metadata, spec: template.spec.clone(), ..Default::default() };
        missing.push(Action::create(claim).on_failure("FailedBinding", about));
    }
    plan.then(missing)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::World;

    #[test]
    fn a_claim_is_made_for_the_pod_and_a_namesake_is_never_taken_over() {
        let template = json!({"volumeClaimTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": {}}});
        let volumes = ["new", "taken"].map(|name| json!({"name": name, "ephemeral": template}));
        let mut world = World::default();
        world.add::<Pod>(json!({"metadata": {"name": "p"}, "spec": {"volumes": volumes}}));
        world.add::<PersistentVolumeClaim>(json!({"metadata": {"name": "p-taken"}}));
        assert_eq!(world.settle(|world| plan(&world.get("p"), &world.all())), ["create persistentvolumeclaims/p-new"]);
        let claim = world.get::<PersistentVolumeClaim>("p-new");
        assert_eq!((check_owner(&world.get("p"), &claim), &*claim.metadata.labels["a"]), (Ok(()), "b"));
        assert!(world.events[0].ends_with("(pod is not owner)"), "{:?}", world.events);
    }
}
