//! An operator written with the `kube` crate's Controller, and the life of its custom resource.

use std::{fs, sync::Arc, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, WatchEvent},
    runtime::{
        Controller,
        controller::Action,
        finalizer::{self, Event, finalizer},
        watcher,
    },
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually, unprivileged};

/// The object comes before its definition, and both before their namespace.
const MANIFESTS: &str = r#"
apiVersion: example.com/v1
kind: Greeting
metadata: {name: first, namespace: shop}
spec: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: greetings, kind: Greeting}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {whom: {type: string, default: world}}}
          status: {type: object, properties: {observedGeneration: {type: integer}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
"#;

fn greetings() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Greeting"))
}

/// Runs `test` on a cluster that has applied the manifests.
fn with_greetings(test: impl AsyncFnOnce(&mut Cluster, Client)) {
    unprivileged(async {
        let file = tempfile::NamedTempFile::new().expect("a scratch file");
        fs::write(&file, MANIFESTS).expect("room for it");
        let path = file.path().to_str().expect("a plain name");
        let mut cluster = Cluster::start(&["--without", "node,scheduler", "--apply", path]);
        let client = cluster.kube().await;
        test(&mut cluster, client).await;
    });
}

async fn apply<K>(api: &Api<K>, name: &str, object: Value) -> kube::Result<K>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    api.patch(name, &PatchParams::apply("operator").force(), &Patch::Apply(object)).await
}

/// Keeps a ConfigMap for each Greeting, and leaves that to the garbage collector when the Greeting goes.
async fn reconcile(greeting: Arc<DynamicObject>, client: Arc<Client>) -> Result<Action, finalizer::Error<kube::Error>> {
    let api = Api::<DynamicObject>::namespaced_with((*client).clone(), "shop", &greetings());
    finalizer(&api, "example.com/farewell", greeting, async |event| {
        if let Event::Apply(greeting) = event {
            let name = greeting.name_any();
            let metadata = json!({"name": name, "ownerReferences": [greeting.controller_owner_ref(&greetings())]});
            let data = json!({"whom": greeting.data["spec"]["whom"]});
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
            apply(&Api::<ConfigMap>::namespaced((*client).clone(), "shop"), &name, map).await?;
            let status = json!({"status": {"observedGeneration": greeting.metadata.generation}});
            api.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await?;
        }
        Ok(Action::await_change())
    })
    .await
}

#[test]
fn an_operator_reconciles_its_objects_and_what_they_own_is_collected() {
    with_greetings(async |_, client| {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), "shop", &greetings());
        let maps = Api::<ConfigMap>::namespaced(client.clone(), "shop");
        let retry = |_, _: &_, _| Action::requeue(Duration::from_millis(50));
        let controller = Controller::new_with(api.clone(), watcher::Config::default(), greetings())
            .owns(maps.clone(), watcher::Config::default())
            .run(reconcile, retry, Arc::new(client));
        tokio::spawn(controller.for_each(async |_| {}));
        let greeted = async |whom: &str| {
            eventually(whom, async || maps.get_opt("first").await.unwrap()?.data.filter(|it| it["whom"] == whom)).await
        };

        greeted("world").await;
        api.patch("first", &PatchParams::default(), &Patch::Merge(json!({"spec": {"whom": "you"}}))).await.unwrap();
        greeted("you").await;
        let observed = async || api.get("first").await.ok().filter(|it| it.data["status"]["observedGeneration"] == 2);
        assert_eq!(eventually("the status follows", observed).await.finalizers(), ["example.com/farewell"]);
        maps.delete("first", &Default::default()).await.unwrap();
        greeted("you").await;

        api.delete("first", &Default::default()).await.unwrap();
        eventually("the owned map is collected", async || maps.get_opt("first").await.unwrap().is_none().then_some(()))
            .await;
        assert!(api.get_opt("first").await.unwrap().is_none());
    });
}

#[test]
fn objects_outlast_a_restart_and_go_with_their_namespace() {
    with_greetings(async |cluster, _| {
        cluster.stop(Signal::KILL);
        cluster.restart_with(&["--without", "node,scheduler"]);
        let client = cluster.kube().await;
        let everywhere = Api::<DynamicObject>::all_with(client.clone(), &greetings());
        assert_eq!(everywhere.list(&Default::default()).await.unwrap().items[0].data["spec"]["whom"], "world");

        let namespaces = Api::<Namespace>::all(client);
        namespaces.delete("shop", &Default::default()).await.unwrap();
        eventually("the namespace goes", async || namespaces.get_opt("shop").await.unwrap().is_none().then_some(()))
            .await;
        assert!(everywhere.list(&Default::default()).await.unwrap().items.is_empty());
    });
}

#[test]
fn deleting_the_definition_deletes_its_objects_and_then_ends_their_watches() {
    with_greetings(async |_, client| {
        let api = Api::<DynamicObject>::all_with(client.clone(), &greetings());
        let events = api.watch(&Default::default(), "0").await.unwrap();
        let definitions = Api::<CustomResourceDefinition>::all(client);
        definitions.delete("greetings.example.com", &Default::default()).await.unwrap();
        let events: Vec<_> = events.collect().await;
        assert!(matches!(events[..], [Ok(WatchEvent::Added(_)), Ok(WatchEvent::Deleted(_))]), "{events:?}");
    });
}
