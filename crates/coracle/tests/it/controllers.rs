//! The controllers, driven through the HTTPS client. There is no node: the tests report for the pods themselves.

mod roles;
mod scheduler;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::apps::{Deployment, ReplicaSet};
use coracle_api::authentication::TokenRequest;
use coracle_api::core::{
    ConfigMap, Event, Namespace, Node, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount,
};
use coracle_api::discovery::EndpointSlice;
use coracle_api::meta::DeleteOptions;
use coracle_api::{Kind, Object, json};
use coracle_client::{Api, Client, Discovery, Informers, Patch, Selection};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::cluster::unprivileged;
use crate::control_plane::ControlPlane;

const PATIENCE: Duration = Duration::from_secs(60);
const NAMESPACE: &str = "space";
const HOLD: &str = "example.com/hold";

/// A cluster, and a namespace in it that is ready for pods.
struct Space {
    client: Client,
    plane: ControlPlane,
}

fn with_space(test: impl AsyncFnOnce(Space)) {
    run(false, test);
}

fn with_scheduled_space(test: impl AsyncFnOnce(Space)) {
    run(true, test);
}

fn run(has_scheduler: bool, test: impl AsyncFnOnce(Space)) {
    unprivileged(async {
        let plane = ControlPlane::start(has_scheduler).await;
        let space = Space { client: plane.client(), plane };
        space.create::<Namespace>(json!({"metadata": {"name": NAMESPACE}})).await;
        space.until(|accounts: &[ServiceAccount]| accounts.len() == 1).await;
        test(space).await;
    });
}

fn namespace_of<K: Kind>() -> &'static str {
    if K::RESOURCE.namespaced { NAMESPACE } else { "" }
}

impl Space {
    fn api<K: Kind>(&self) -> Api<K> {
        self.client.api(namespace_of::<K>())
    }

    async fn create<K: Kind>(&self, value: Value) -> Object {
        self.api::<K>()
            .create(&json::from_value(&value).expect("the JSON fits the kind"))
            .await
            .expect("the server accepts it")
    }

    async fn merge<K: Kind>(&self, name: &str, patch: Value) {
        self.api::<K>().patch(name, Patch::Merge(patch)).await.expect("the server accepts it");
    }

    async fn set_finalizers<K: Kind>(&self, name: &str, finalizers: &[&str]) {
        self.merge::<K>(name, json!({"metadata": {"finalizers": finalizers}})).await;
    }

    async fn delete<K: Kind>(&self, name: &str, propagation: &str) {
        let propagation_policy = Some(propagation.into());
        let options = DeleteOptions { propagation_policy, grace_period_seconds: Some(0), ..Default::default() };
        self.api::<K>().delete(name, options).await.expect("the server accepts it");
    }

    /// Waits until `holds` is true of all objects of a kind, and returns them.
    async fn until<K: Kind>(&self, holds: impl Fn(&[K]) -> bool) -> Vec<K> {
        let informers = Informers::new(self.client.clone()).in_namespace(namespace_of::<K>());
        let cache = informers.cache(Selection::all(), |object: &K| Some(object.clone()));
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        cache.on_change(move |_, _| signal.notify_one());
        tokio::time::timeout(PATIENCE, cache.synced()).await.expect("the list arrives");
        loop {
            let objects: Vec<K> = cache.list().iter().map(|entry| entry.summary.clone()).collect();
            if holds(&objects) {
                return objects;
            }
            assert!(tokio::time::timeout(PATIENCE, changed.notified()).await.is_ok(), "stuck at {:?}", names(&objects));
        }
    }

    async fn until_none<K: Kind>(&self) {
        self.until(<[K]>::is_empty).await;
    }

    async fn report_ready(&self, pod: &str) {
        let status =
            json!({"phase": "Running", "podIP": "10.244.9.9", "conditions": [{"type": "Ready", "status": "True"}]});
        self.api::<Pod>()
            .patch_status(pod, Patch::Merge(json!({"status": status})))
            .await
            .expect("the server accepts it");
    }
}

fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image, "ports": [{"name": "web", "containerPort": 8080}]}]})
}

fn workload(replicas: i32, spec: Value) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"metadata": {"name": "web"}, "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

fn owned_by(name: &str, owners: &[&Object]) -> Value {
    let reference = |owner: &&Object| {
        let (name, uid) = (owner.name(), owner.meta().uid());
        json!({"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid, "blockOwnerDeletion": true})
    };
    json!({"metadata": {"name": name, "ownerReferences": Vec::from_iter(owners.iter().map(reference))}})
}

fn names<K: Kind>(objects: &[K]) -> Vec<&str> {
    objects.iter().map(|object| object.metadata().name.as_str()).collect()
}

#[test]
fn the_https_client_speaks_every_verb() {
    with_space(async |space| {
        let secrets = space.api::<Secret>();
        let stale: Secret = space.create::<Secret>(json!({"metadata": {"name": "a"}})).await.decode().unwrap();
        secrets.modify("a", |secret| secret.metadata.labels = [("k".into(), "v".into())].into()).await.unwrap();
        assert!(secrets.update(&stale).await.unwrap_err().is_conflict());

        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}});
        secrets.patch("b", Patch::Apply { object, manager: "test".into(), force: true }).await.unwrap();
        assert_eq!(names(&secrets.list(&Selection::all().labels("k in (v)")).await.unwrap()), ["a"]);
        secrets.patch("a", Patch::Json(json!([{"op": "remove", "path": "/metadata/labels"}]))).await.unwrap();
        secrets.patch("b", Patch::Strategic(json!({"metadata": {"labels": {"k": "v"}}}))).await.unwrap();
        assert_eq!(names(&secrets.list(&Selection::all().labels("k")).await.unwrap()), ["b"]);
        space.delete::<Secret>("a", "Background").await;
        assert_eq!(secrets.get_opt("a").await.unwrap(), None);

        let accounts = space.api::<ServiceAccount>();
        let reply = accounts.create_subresource("default", "token", &TokenRequest::default()).await.unwrap();
        assert_eq!(reply.unwrap().decode::<TokenRequest>().unwrap().status.token.split('.').count(), 3);

        let discovered = space.client.discover().await.unwrap().resources;
        let is_discovered =
            |kind: &str, group: &str| discovered.iter().any(|it| it.kind == kind && it.name.group == group);
        assert!(Discovery::built_in().resources.iter().all(|it| is_discovered(&it.kind, &it.name.group)));
    });
}

#[test]
fn a_namespace_keeps_its_account_and_certificate() {
    with_space(async |space| {
        let has_certificate = |maps: &[ConfigMap]| maps.iter().any(|map| map.data["ca.crt"].contains("CERTIFICATE"));
        space.until(has_certificate).await;
        space.merge::<ConfigMap>("kube-root-ca.crt", json!({"data": {"ca.crt": "forged"}})).await;
        space.delete::<ServiceAccount>("default", "Background").await;
        space.until(has_certificate).await;
        space.until(|accounts: &[ServiceAccount]| names(accounts) == ["default"]).await;
    });
}

#[test]
fn a_deployment_rolls_out_and_takes_its_pods_with_it() {
    with_space(async |space| {
        space.create::<Deployment>(workload(2, pod_spec("v1"))).await;
        for (revision, image) in [("1", "v1"), ("2", "v2"), ("3", "v1")] {
            space.merge::<Deployment>("web", workload(2, pod_spec(image))).await;
            let is_starting = |pod: &&Pod| pod.spec.containers[0].image == image && pod.status.phase == "Pending";
            for _ in 0..2 {
                let pods = space.until(|pods: &[Pod]| pods.iter().any(|pod| is_starting(&pod))).await;
                space.report_ready(&pods.iter().find(is_starting).unwrap().metadata.name).await;
            }
            let is_complete = |Deployment { status, .. }: &Deployment| {
                [status.replicas, status.updated_replicas, status.available_replicas] == [2; 3]
            };
            let has_revision = |it: &Deployment| it.metadata.annotations.values().any(|value| value == revision);
            space.until(|all: &[Deployment]| all.iter().any(|it| is_complete(it) && has_revision(it))).await;
        }
        space
            .until(|events: &[Event]| events.iter().any(|event| event.message.starts_with("Scaled down replica set")))
            .await;
        assert_eq!(space.api::<ReplicaSet>().list(&Selection::all()).await.unwrap().len(), 2);
        space.delete::<Deployment>("web", "Foreground").await;
        space.until_none::<Deployment>().await;
        assert_eq!(space.api::<Pod>().list(&Selection::all()).await.unwrap(), []);
    });
}

#[test]
fn a_replica_set_makes_each_pod_once_and_its_successor_adopts_them() {
    with_space(async |space| {
        let is_full = |sets: &[ReplicaSet]| sets.iter().any(|set| set.status.replicas == 40);
        space.create::<ReplicaSet>(workload(40, pod_spec("v1"))).await;
        space.until(is_full).await;
        let first = space.api::<Pod>().list(&Selection::all()).await.unwrap();
        space.delete::<ReplicaSet>("web", "Orphan").await;
        space.until_none::<ReplicaSet>().await;
        space.create::<ReplicaSet>(workload(40, pod_spec("v2"))).await;
        space.until(is_full).await;
        let second = space.api::<Pod>().list(&Selection::all()).await.unwrap();
        assert_eq!((first.len(), names(&first)), (40, names(&second)));
        space.delete::<ReplicaSet>("web", "Background").await;
        space.until_none::<Pod>().await;
    });
}

#[test]
fn refused_pods_show_on_the_deployment_until_they_are_admitted() {
    with_space(async |space| {
        let mut spec = pod_spec("v1");
        spec["serviceAccountName"] = "late".into();
        space.create::<Deployment>(workload(3, spec)).await;
        let is_failing =
            |it: &Deployment| it.status.conditions.iter().any(|condition| condition.reason == "FailedCreate");
        space.until(|all: &[Deployment]| is_failing(&all[0])).await;
        space
            .until(|events: &[Event]| events.iter().any(|event| event.reason == "FailedCreate" && event.count > 1))
            .await;
        space.create::<ServiceAccount>(json!({"metadata": {"name": "late"}})).await;
        space.until(|all: &[Deployment]| all[0].status.replicas == 3 && !is_failing(&all[0])).await;
    });
}

#[test]
fn an_object_lives_as_long_as_one_of_its_owners() {
    with_space(async |space| {
        let first = space.create::<Secret>(owned_by("first", &[])).await;
        let second = space.create::<Secret>(owned_by("second", &[])).await;
        space.create::<Secret>(owned_by("shared", &[&first, &second])).await;
        space.delete::<Secret>("first", "Background").await;
        space.until(|all: &[Secret]| all.iter().any(|it| it.metadata.owner_references.len() == 1)).await;

        space.create::<Secret>(owned_by("first", &[])).await;
        space.create::<Secret>(owned_by("late", &[&first])).await;
        space.delete::<Secret>("second", "Background").await;
        space.until(|all: &[Secret]| names(all) == ["first"]).await;
    });
}

#[test]
fn foreground_deletion_gets_through_a_circle_of_owners() {
    with_space(async |space| {
        let a = space.create::<Secret>(owned_by("a", &[])).await;
        let b = space.create::<Secret>(owned_by("b", &[&a])).await;
        let c = space.create::<Secret>(owned_by("c", &[&b])).await;
        space.merge::<Secret>("a", owned_by("a", &[&c])).await;
        space.delete::<Secret>("a", "Foreground").await;
        space.until_none::<Secret>().await;
    });
}

#[test]
fn a_namespace_goes_after_its_pods_and_then_everything_else() {
    with_space(async |space| {
        space.create::<Pod>(json!({"metadata": {"name": "held", "finalizers": [HOLD]}, "spec": pod_spec("v1")})).await;
        space.create::<Secret>(json!({"metadata": {"name": "needed"}})).await;
        space.create::<Deployment>(workload(3, pod_spec("v1"))).await;
        space.delete::<Namespace>(NAMESPACE, "Background").await;
        space.until(|all: &[Namespace]| all.iter().any(|it| !it.status.conditions.is_empty())).await;
        assert!(space.api::<Secret>().get("needed").await.is_ok());

        space.set_finalizers::<Pod>("held", &[]).await;
        space.until(|all: &[Namespace]| !names(all).contains(&NAMESPACE)).await;
        assert_eq!(space.api::<Secret>().list(&Selection::all()).await.unwrap(), []);
        assert_eq!(space.api::<Event>().list(&Selection::all()).await.unwrap(), []);
    });
}

#[test]
fn a_service_follows_its_pods_and_their_node() {
    with_space(async |space| {
        let ports = json!([{"port": 80, "targetPort": "web"}]);
        space
            .create::<Service>(
                json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": ports}}),
            )
            .await;
        let mut spec = pod_spec("v1");
        spec["nodeName"] = "late".into();
        space.create::<Pod>(json!({"metadata": {"name": "a", "labels": {"app": "web"}}, "spec": spec})).await;
        space.report_ready("a").await;
        space.create::<Node>(json!({"metadata": {"name": "late"}})).await;
        let slices = space.until(|all: &[EndpointSlice]| all.len() == 1 && all[0].endpoints.len() == 1).await;
        assert_eq!((&*slices[0].endpoints[0].addresses[0], slices[0].ports[0].port), ("10.244.9.9", Some(8080)));

        space.merge::<Pod>("a", json!({"metadata": {"labels": {"app": "other"}}})).await;
        space.until(|all: &[EndpointSlice]| all.len() == 1 && all[0].endpoints.is_empty()).await;
        space.delete::<Service>("web", "Background").await;
        space.until_none::<EndpointSlice>().await;
    });
}

#[test]
fn a_node_is_tainted_while_it_is_not_ready() {
    with_space(async |space| {
        space.create::<Node>(json!({"metadata": {"name": "moody"}})).await;
        for (status, taints) in [("True", 0), ("False", 1), ("True", 0)] {
            let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
            space.api::<Node>().patch_status("moody", Patch::Merge(patch)).await.unwrap();
            space
                .until(|all: &[Node]| {
                    all.iter().any(|it| it.metadata.name == "moody" && it.spec.taints.len() == taints)
                })
                .await;
        }
    });
}

#[test]
fn a_claim_outlasts_its_deletion_while_a_pod_uses_it() {
    with_space(async |space| {
        let mut pod = pod_spec("v1");
        pod["nodeName"] = "somewhere".into();
        pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "used"}}]);
        space.create::<Pod>(json!({"metadata": {"name": "user"}, "spec": pod})).await;
        for name in ["used", "unused"] {
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
            space.create::<PersistentVolumeClaim>(json!({"metadata": {"name": name}, "spec": spec})).await;
            space.delete::<PersistentVolumeClaim>(name, "Background").await;
        }
        space.until(|all: &[PersistentVolumeClaim]| names(all) == ["used"]).await;
        space.delete::<Pod>("user", "Background").await;
        space.until_none::<PersistentVolumeClaim>().await;
    });
}

#[test]
fn work_that_a_crash_interrupts_is_finished_without_a_pod_too_many() {
    with_space(async |mut space| {
        space.create::<Deployment>(workload(150, pod_spec("v1"))).await;
        space.until(|pods: &[Pod]| !pods.is_empty()).await;
        space.plane.crash();
        space.client = space.plane.client();
        space.until(|all: &[Deployment]| all[0].status.replicas == 150).await;
        assert_eq!(space.api::<Pod>().list(&Selection::all()).await.unwrap().len(), 150);
        let deletions = Selection::all().field("reason", "SuccessfulDelete");
        assert_eq!(space.api::<Event>().list(&deletions).await.unwrap(), []);
    });
}
