//! Keeps a copy of each static pod in the API, for people and the scheduler to see.

use coracle_api::core::{Node, Pod};
use coracle_api::meta::{DeleteOptions, ObjectMeta, OwnerReference, Preconditions};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Key, Selection, WorkQueue, caught};

use super::MIRROR;
use crate::context::Context;

/// Never returns.
pub async fn keep(node: &Context) {
    let selection = Selection::all().field("spec.nodeName", &node.config.name);
    let mirrors = node.informers.cache_objects(Pod::RESOURCE, selection, |pod| pod.meta().annotation(MIRROR).map(drop));
    mirrors.synced().await;
    let queue = WorkQueue::<Key>::default();
    let (for_mirrors, for_pods) = (queue.clone(), queue.clone());
    mirrors.on_change(move |old, new| old.or(new).into_iter().for_each(|mirror| for_mirrors.add(mirror.key.clone())));
    node.static_pods.on_change(move |key| for_pods.add(key.clone()));
    loop {
        let work = queue.next().await;
        if let Err(error) = caught(reconcile(node, &mirrors, work.key())).await.unwrap_or_else(|it| Err(it.into())) {
            if !error.is_conflict() && !error.is_not_found() {
                tracing::warn!(%error, pod = %work.key(), "cannot show a static pod in the API");
            }
            work.retry();
        }
    }
}

#[derive(Debug)]
enum Write {
    Create(Pod),
    Status(Pod),
    Delete(ObjectMeta),
}

fn plan(pod: Option<Pod>, mirror: Option<Pod>) -> Option<Write> {
    let Some(mut mirror) = mirror else { return pod.map(Write::Create) };
    let shows = |pod: &Pod| mirror.metadata.annotations.get(MIRROR) == Some(&pod.metadata.uid);
    let Some(Pod { mut status, .. }) = pod.filter(|pod| shows(pod) && mirror.metadata.deletion_timestamp.is_none())
    else {
        return Some(Write::Delete(mirror.metadata));
    };
    // The mirror remembers across restarts of the node, and admission may have changed its class.
    status.start_time = mirror.status.start_time.or(status.start_time);
    status.qos_class.clone_from(&mirror.status.qos_class);
    let is_news = !status.conditions.is_empty() || !status.reason.is_empty();
    (is_news && status != mirror.status).then(|| {
        mirror.status = status;
        Write::Status(mirror)
    })
}

async fn reconcile(node: &Context, mirrors: &Cache<()>, key: &Key) -> Result<(), ApiError> {
    let decode = |object: Option<Object>| object.as_ref().map(Object::decode::<Pod>).transpose();
    let pod = decode(node.static_pods.get(key).map(|entry| entry.object.clone()))?;
    let mirror = decode(mirrors.get(key).map(|entry| entry.object.clone()))?;
    let pods = |meta: &ObjectMeta| node.client.api::<Pod>(&meta.namespace);
    let written = match plan(pod, mirror) {
        None => return Ok(()),
        Some(Write::Status(mirror)) => pods(&mirror.metadata).update_status(&mirror).await?,
        Some(Write::Create(pod)) => {
            let owner = node.client.api::<Node>("").get(&node.config.name).await?;
            pods(&pod.metadata).create(&mirror_of(pod, owner.metadata)).await?
        }
        Some(Write::Delete(meta)) => {
            let preconditions = Some(Box::new(Preconditions { uid: Some(meta.uid.clone()), ..Default::default() }));
            let options = DeleteOptions { grace_period_seconds: Some(0), preconditions, ..Default::default() };
            return pods(&meta).delete(&meta.name, options).await.map(drop);
        }
    };
    mirrors.caught_up(written.revision()).await;
    Ok(())
}

fn mirror_of(Pod { metadata, spec, .. }: Pod, node: ObjectMeta) -> Pod {
    let ObjectMeta { name, namespace, labels, mut annotations, uid, .. } = metadata;
    annotations.insert(MIRROR.into(), uid);
    let owner_references = vec![OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: node.name,
        uid: node.uid,
        controller: Some(true),
        ..Default::default()
    }];
    let metadata = ObjectMeta { name, namespace, labels, annotations, owner_references, ..Default::default() };
    Pod { metadata, spec, ..Default::default() }
}
