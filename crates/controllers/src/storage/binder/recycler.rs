//! The reclaim policy `Recycle`: a pod empties the released volume, which is then offered again.

use coracle_api::core::{Affinity, NodeAffinity, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::{ApiError, DecodeError, json};
use coracle_client::{Client, Key, Selection, reference_to};
use serde_json::json;

use super::volume::{is_recyclable, is_released, set_phase, unbind};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Event, Plan};

/// Whoever could make a pod of the same name there could pass a volume on with its data.
const NAMESPACE: &str = "kube-system";
const IMAGE: &str = "docker.io/library/busybox:1.37";
const VOLUME: &str = "recycler.coracle.dev/volume";
/// The uid of the claim whose data the pod removes.
const CLAIM: &str = "recycler.coracle.dev/claim";
const SCRIPT: &str = "if grep ' /scrub/' /proc/mounts; then echo 'something is mounted in the volume'; exit 1; fi; \
                      find /scrub -mindepth 1 -delete";

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    let volumes = informers.cache(Selection::all(), |it: &PersistentVolume| is_recyclable(it).then_some(()));
    crate::first_entry(&volumes).await;
    let pods = informers.cache(Selection::all(), |Pod { metadata, .. }: &Pod| {
        metadata.annotations.get(VOLUME).filter(|_| metadata.namespace == NAMESPACE).map(|name| Key::new("", name))
    });
    let queue = crate::queue_of(&volumes);
    let woken = queue.clone();
    pods.on_change(move |old, new| new.or(old).into_iter().for_each(|pod| woken.add(pod.summary.clone())));
    let recycler = Recycler(executor.client.clone());
    executor.run(recycler, queue).await;
}

struct Recycler(Client);

impl Controller for Recycler {
    type Key = Key;

    /// It deletes data, so it goes by no cache.
    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(volume) = self.0.api::<PersistentVolume>("").get_opt(key.name()).await? else {
            return Ok(Plan::default());
        };
        let pod = self.0.api::<Pod>(NAMESPACE).get_opt(&pod_name(&volume)).await?;
        let is_due = is_recyclable(&volume) && is_released(&volume);
        let mut former = volume.spec.claim_ref.as_deref().filter(|it| is_due && !it.uid.is_empty());
        // The phase is behind when an administrator has just given the volume to another claim.
        if let Some(named) = former.filter(|it| !it.name.is_empty()) {
            let claim = self.0.api::<PersistentVolumeClaim>(&named.namespace).get_opt(&named.name).await?;
            former = former.filter(|_| claim.is_none_or(|it| it.metadata.uid != named.uid));
        }
        Ok(plan(&volume, former.map(|it| it.uid.as_str()), pod.as_ref())?)
    }
}

/// `former` is the uid of the claim whose data is to go, if any is.
fn plan(volume: &PersistentVolume, former: Option<&str>, pod: Option<&Pod>) -> Result<Plan, DecodeError> {
    let (plan, name) = (Plan::about(reference_to(volume)), format!("{NAMESPACE}/{}", pod_name(volume)));
    let Some(pod) = pod else {
        let start = |pod| Action::create(pod).on_success("RecyclerPod", format!("The pod {name} empties the volume"));
        let scrubber = former.map(|claim| scrubber(volume, claim)).transpose()?;
        return Ok(plan.then(scrubber.map(|pod| start(pod).on_failure("VolumeFailedRecycle", ""))));
    };
    let dismiss = pod.metadata.deletion_timestamp.is_none().then(|| Action::delete(pod));
    Ok(match pod.status.phase.as_str() {
        _ if pod.metadata.annotations.get(CLAIM).map(String::as_str) != former => plan.then(dismiss),
        "Succeeded" => plan.then([unbind(volume).on_success("VolumeRecycled", "Volume recycled")]).then(dismiss),
        "Failed" => {
            let message = format!("The pod {name} could not empty the volume: see its log, and delete it to try again");
            let failure = Event::warning("VolumeFailedRecycle", &message);
            plan.then(set_phase(volume, "Failed", &message).map(|action| action.announce([failure])))
        }
        _ => plan,
    })
}

fn pod_name(volume: &PersistentVolume) -> String {
    format!("recycler-for-{}", volume.metadata.uid)
}

fn scrubber(volume: &PersistentVolume, claim: &str) -> Result<Pod, DecodeError> {
    let PersistentVolume { metadata, spec, .. } = volume;
    let owner = json!({"apiVersion": "v1", "kind": "PersistentVolume", "name": metadata.name, "uid": metadata.uid});
    let mount = json!({"name": "scrub", "mountPath": "/scrub"});
    let container = json!({"name": "scrub", "image": IMAGE, "command": ["sh", "-c", SCRIPT], "volumeMounts": [mount]});
    let mut pod: Pod = json::from_value(&json!({
        "metadata": {
            "name": pod_name(volume),
            "namespace": NAMESPACE,
            "annotations": {VOLUME: metadata.name, CLAIM: claim},
            "ownerReferences": [owner],
        },
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [container],
            "volumes": [{"name": "scrub"}],
        },
    }))?;
    let (source, given) = (&mut pod.spec.volumes[0].volume_source, &spec.persistent_volume_source);
    (source.host_path, source.nfs) = (given.host_path.clone(), given.nfs.clone());
    let required = spec.node_affinity.as_ref().and_then(|it| it.required.clone());
    let near = NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..Default::default() };
    pod.spec.affinity = Some(Affinity { node_affinity: Some(near.into()), ..Default::default() }.into());
    Ok(pod)
}
