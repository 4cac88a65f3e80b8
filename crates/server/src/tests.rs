//! What needs concurrency or a crash to show. The rules themselves are in the program's scenario tests.

use std::collections::BTreeSet;

use coracle_api::{
    Kind, Object, autoscaling, autoscaling_v1,
    core::{
        ConfigMap, Container, Endpoints, Namespace, Pod, PodSpec, ResourceQuota, Service, ServiceAccount, ServicePort,
        ServiceSpec,
    },
    discovery::EndpointSlice,
    json,
    meta::{DeleteOptions, ObjectMeta},
    networking::{IPAddress, ServiceCIDR},
    policy::{Eviction, PodDisruptionBudget},
};
use coracle_client::{Client, Selection};
use coracle_pki::Identity;
use coracle_store::{Filter, Start, Watch};
use futures_util::future::join_all;
use tempfile::TempDir;

use crate::{AccessFiles, Config, Server};

/// A data folder whose range has room for 29 Services beside `kubernetes`.
pub struct Scratch(TempDir, pub AccessFiles);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap(), AccessFiles::default())
    }

    pub async fn open(&self) -> Server {
        let config = Config {
            data_dir: self.0.path().into(),
            address: "192.0.2.1:6443".parse().unwrap(),
            host_name: "test".into(),
            extra_names: Vec::new(),
            etcd: None,
            service_ranges: vec!["10.96.0.0/27".parse().unwrap()],
            cluster_domain: "cluster.local".into(),
            runs_controllers: false,
            runs_scheduler: false,
            seats: crate::DEFAULT_SEATS,
            audit: None,
            runs_node: false,
            access: self.1.clone(),
        };
        Server::open(config).await.unwrap()
    }

    pub fn client(server: &Server) -> Client {
        server.client(Identity::new("test", &["system:masters"]), "test")
    }
}

pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: name.into(), ..ObjectMeta::default() }
}

fn service(name: &str, cluster_ip: &str, node_port: i32) -> Service {
    let ports = vec![ServicePort { port: 80, node_port, ..ServicePort::default() }];
    let spec =
        ServiceSpec { r#type: "NodePort".into(), cluster_ip: cluster_ip.into(), ports, ..ServiceSpec::default() };
    Service { metadata: named(name), spec, ..Service::default() }
}

/// Creates them all at once, and returns those that were accepted.
async fn race(client: &Client, services: impl Iterator<Item = Service>) -> Vec<Service> {
    let create = async |service| client.api::<Service>("default").create(&service).await.ok()?.decode().ok();
    join_all(services.map(create)).await.into_iter().flatten().collect()
}

async fn recorded(client: &Client) -> BTreeSet<String> {
    client.api::<IPAddress>("").list(&Selection::all()).await.unwrap().into_iter().map(|it| it.metadata.name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_services_fill_the_range_and_share_nothing() {
    let scratch = Scratch::new();
    let client = Scratch::client(&scratch.open().await);
    let made = race(&client, (0..40).map(|n| service(&format!("s{n}"), "", 0))).await;
    assert_eq!(made.len(), 29);
    assert_eq!(BTreeSet::from_iter(made.iter().map(|it| it.spec.ports[0].node_port)).len(), 29);
    let addresses = made.into_iter().map(|it| it.spec.cluster_ip).chain(["10.96.0.1".into()]);
    assert_eq!(recorded(&client).await, addresses.collect());
    assert_eq!(recorded(&client).await.len(), 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racers_for_one_address_port_or_name_one_wins_and_the_others_keep_nothing() {
    let scratch = Scratch::new();
    let client = Scratch::client(&scratch.open().await);
    assert_eq!(race(&client, (0..9).map(|n| service(&format!("a{n}"), "10.96.0.5", 0))).await.len(), 1);
    assert_eq!(race(&client, (0..9).map(|n| service(&format!("b{n}"), "", 30001))).await.len(), 1);
    assert_eq!(race(&client, (0..9).map(|n| service("c", "", 30010 + n))).await.len(), 1);
    assert_eq!(recorded(&client).await.len(), 4);
    assert_eq!(race(&client, (0..9).map(|n| service(&format!("d{n}"), "", 30010 + n))).await.len(), 8);
}

#[tokio::test]
async fn a_start_repairs_what_a_crash_left() {
    let scratch = Scratch::new();
    let server = scratch.open().await;
    let client = Scratch::client(&server);
    race(&client, [service("kept", "10.96.0.2", 30002), service("lost", "10.96.0.3", 30003)].into_iter()).await;
    client.api::<IPAddress>("").delete("10.96.0.2", DeleteOptions::default()).await.unwrap();
    // Straight from the store, which is how a crash before the release of its address looks.
    let services = &server.pipeline.catalog.of(Service::RESOURCE).collection;
    let lost: Object = services.get("default", "lost").unwrap();
    services.delete("default", "lost", lost.revision(), lost.unstamped().into()).await.unwrap();
    server.pipeline.store.close();

    let client = Scratch::client(&scratch.open().await);
    assert_eq!(recorded(&client).await, ["10.96.0.1".into(), "10.96.0.2".into()].into());
    let wishes = [service("a", "10.96.0.2", 0), service("b", "", 30002), service("c", "10.96.0.3", 30003)];
    let made = race(&client, wishes.into_iter()).await;
    assert_eq!(Vec::from_iter(made.iter().map(|it| &it.metadata.name)), ["c"]);
}

#[tokio::test]
async fn the_endpoint_is_there_only_while_the_server_serves() {
    let scratch = Scratch::new();
    let is_published = |server: &Server| {
        !server.pipeline.catalog.get::<Endpoints>("default", "kubernetes").unwrap().unwrap().subsets.is_empty()
    };
    let crashed = scratch.open().await;
    assert!(!is_published(&crashed));
    crashed.upkeep.publish().await;
    assert!(is_published(&crashed));
    crashed.pipeline.store.close();

    let server = scratch.open().await;
    assert!(!is_published(&server));
    server.upkeep.publish().await;
    server.close().await;
    assert!(!is_published(&server));
}

#[tokio::test]
async fn the_servers_own_objects_come_back_when_they_are_deleted() {
    let scratch = Scratch::new();
    let server = scratch.open().await;
    let delete_each = async {
        let objects = [
            (Service::RESOURCE, "default", "kubernetes"),
            (Endpoints::RESOURCE, "default", "kubernetes"),
            (EndpointSlice::RESOURCE, "default", "kubernetes"),
            (IPAddress::RESOURCE, "", "10.96.0.1"),
            (ServiceCIDR::RESOURCE, "", "kubernetes"),
        ];
        for (resource, namespace, name) in objects {
            let collection = &server.pipeline.catalog.of(resource).collection;
            let mut watch = collection.watch(Start::Now, Filter::all()).unwrap();
            let appears = async |watch: &mut Watch| {
                while collection.get(namespace, name).is_none() {
                    watch.next().await.unwrap();
                }
            };
            appears(&mut watch).await;
            let client = Scratch::client(&server).collection(resource, namespace);
            client.delete(name, DeleteOptions::default()).await.unwrap();
            appears(&mut watch).await;
        }
    };
    tokio::select! {
        biased;
        () = server.upkeep.run() => panic!("the store is open"),
        () = delete_each => assert!(server.upkeep.checks().all(|(_, passes)| passes)),
    }
}

fn pod(name: &str) -> Pod {
    let containers = vec![Container { name: "a".into(), image: "a".into(), ..Container::default() }];
    Pod { metadata: named(name), spec: PodSpec { containers, ..PodSpec::default() }, ..Pod::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_evictions_stay_within_the_budget() {
    let scratch = Scratch::new();
    let client = Scratch::client(&scratch.open().await);
    let (pods, budgets) = (client.api::<Pod>("default"), client.api::<PodDisruptionBudget>("default"));
    let (first, accounts) = (pod("first"), client.api::<ServiceAccount>("default"));
    let account = ServiceAccount { metadata: named("default"), ..ServiceAccount::default() };
    // The pod is sent first, and waits for its account.
    tokio::try_join!(biased; pods.create(&first), accounts.create(&account)).unwrap();
    let names = Vec::from_iter((0..12).map(|n| format!("p{n}")));
    for name in &names {
        pods.create(&pod(name)).await.unwrap();
        pods.modify_status(name, |pod| pod.status.phase = "Running".into()).await.unwrap();
    }
    let mut budget = PodDisruptionBudget { metadata: named("all"), ..PodDisruptionBudget::default() };
    budget.spec.selector = Some(Box::default());
    budgets.create(&budget).await.unwrap();
    let count = |it: &mut PodDisruptionBudget| (it.status.observed_generation, it.status.disruptions_allowed) = (1, 5);
    budgets.modify_status("all", count).await.unwrap();

    let evict = async |name: &String| {
        let eviction = Eviction { metadata: named(name), delete_options: None };
        pods.create_subresource(name, "eviction", &eviction).await.err().map(|error| error.code())
    };
    assert_eq!(Vec::from_iter(join_all(names.iter().map(evict)).await.into_iter().flatten()), [429; 7]);
    assert_eq!(budgets.get("all").await.unwrap().status.disrupted_pods.len(), 5);
}

#[tokio::test]
async fn a_create_that_races_the_end_of_its_namespace_leaves_nothing() {
    let scratch = Scratch::new();
    let client = Scratch::client(&scratch.open().await);
    let (namespaces, maps) = (client.api::<Namespace>(""), client.api::<ConfigMap>("brief"));
    namespaces.create(&Namespace { metadata: named("brief"), ..Namespace::default() }).await.unwrap();
    let map = ConfigMap { metadata: named("late"), ..ConfigMap::default() };
    let (ended, _) = tokio::join!(biased; namespaces.delete("brief", DeleteOptions::default()), maps.create(&map));
    ended.unwrap();
    assert_eq!(maps.get_opt("late").await.unwrap(), None);
}

#[tokio::test]
async fn creates_that_race_through_two_versions_share_one_quota() {
    fn autoscaler<K: Kind>(name: &str) -> K {
        let target = serde_json::json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let spec = serde_json::json!({"scaleTargetRef": target, "maxReplicas": 2});
        json::from_value(&serde_json::json!({"metadata": {"name": name}, "spec": spec})).unwrap()
    }
    let scratch = Scratch::new();
    let client = Scratch::client(&scratch.open().await);
    let quotas = client.api::<ResourceQuota>("default");
    quotas.create(&ResourceQuota { metadata: named("one"), ..ResourceQuota::default() }).await.unwrap();
    let limit = ("count/horizontalpodautoscalers.autoscaling".to_owned(), "1".parse().unwrap());
    quotas.modify_status("one", |quota| quota.status.hard = [limit.clone()].into()).await.unwrap();

    let old = client.api::<autoscaling_v1::HorizontalPodAutoscaler>("default");
    let new = client.api::<autoscaling::HorizontalPodAutoscaler>("default");
    let (first, second) = (autoscaler("a"), autoscaler("b"));
    let (first, second) = tokio::join!(biased; old.create(&first), new.create(&second));
    first.unwrap();
    assert_eq!(second.unwrap_err().code(), 403);
}
