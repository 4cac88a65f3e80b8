//! Panics that are set off on purpose, in parts that run in the test's own process.

use std::{
    collections::BTreeSet,
    net::Ipv4Addr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use coracle_api::{
    ApiError,
    apps::Deployment,
    coordination::Lease,
    core::{ConfigMap, Event},
    request::{Reply, Request},
};
use coracle_client::{Client, Discovery, Informers, Selection, Transport};
use coracle_node::{SimulatedNode, network::Stack};
use coracle_pki::{Identity, Keys, Kubeconfig};
use coracle_server::Server;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::{Metadata, Subscriber, span};

use crate::{
    cluster::{Cluster, SERVER_ONLY, eventually, privileged, unprivileged},
    node::Bench,
};

/// Panics, on its caller's task, at the first request of each sort that a part makes.
struct Treacherous {
    part: String,
    client: Client,
    sprung: Arc<Mutex<BTreeSet<String>>>,
}

impl Transport for Treacherous {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        let (verb, target) = (request.action.verb(), &request.target);
        let sort = format!("{} {verb} {}/{}", self.part, target.resource.plural, target.subresource);
        let is_first = self.sprung.lock().expect("no panic under the lock").insert(sort.clone());
        assert!(!is_first, "on purpose: {sort}");
        Box::pin(self.client.call(request))
    }

    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>> {
        Box::pin(self.client.discover())
    }
}

fn simulated_node() -> SimulatedNode {
    let [pod_range, cluster_pod_range, service_range] =
        ["10.244.0.0/24", "10.244.0.0/16", "10.96.0.0/16"].map(|range| range.parse().expect("a range"));
    let real = coracle_node::Config {
        name: "real".into(),
        data_dir: Default::default(),
        address: Ipv4Addr::LOCALHOST.into(),
        second_address: None,
        stacks: vec![Stack { pod_range, cluster_pod_range, service_range }],
        network_options: Default::default(),
        dns_address: Ipv4Addr::new(10, 96, 0, 10).into(),
        cluster_domain: "cluster.local".into(),
        api_port: 0,
        settings: Default::default(),
    };
    SimulatedNode::all(&["1".parse().expect("a group")], &real).expect("one node").remove(0)
}

#[test]
fn a_deployment_comes_up_although_every_part_panics_at_every_sort_of_request() {
    unprivileged(async {
        let (bench, sprung) = (Bench::on(Cluster::start(SERVER_ONLY)), Arc::<Mutex<BTreeSet<_>>>::default());
        let (keys, client) = (Keys::open(&bench.cluster.data_dir().join("keys")).unwrap(), bench.cluster.client());
        let client_for = |part: &str| {
            Client::new(Arc::new(Treacherous { part: part.into(), client: client.clone(), sprung: sprung.clone() }))
        };
        let [of_controllers, of_scheduler] = ["controllers", "scheduler"].map(|part| Informers::new(client_for(part)));
        let never = CancellationToken::new;
        let parts = async {
            tokio::join!(
                coracle_controllers::run(&client_for, &of_controllers, &keys, Default::default(), never()),
                coracle_scheduler::run(Default::default(), client_for("scheduler"), &of_scheduler, never()),
                simulated_node().run(client_for("node")),
            )
        };
        let roll_out = async {
            let template = "{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}";
            let spec = format!("{{replicas: 3, selector: {{matchLabels: {{app: a}}}}, template: {template}}}");
            bench.create::<Deployment>(&format!("metadata: {{name: web}}, spec: {spec}")).await;
            let is_up = |web: &Deployment| (web.status.replicas, web.status.available_replicas) == (3, 3);
            eventually("the rollout", async || bench.api().get("web").await.ok().filter(is_up)).await;
            eventually("the lease", async || {
                client.api::<Lease>("kube-node-lease").list(&Selection::all()).await.ok()?.pop()
            })
            .await;
            let started = Selection::all().field("reason", "Started");
            eventually("an event", async || bench.api::<Event>().list(&started).await.ok()?.pop()).await;
        };
        tokio::select! {
            _ = parts => panic!("the parts have ended"),
            () = roll_out => {}
        }
        let sprung = sprung.lock().unwrap();
        for sort in [
            "controllers watch pods/",
            "replicaset-controller create pods/",
            "scheduler create pods/binding",
            "node update pods/status",
            "node create leases/",
            "node create events/",
        ] {
            assert!(sprung.contains(sort), "{sort} is not in {sprung:#?}");
        }
    });
}

/// A log that panics within the next request once it is armed.
struct Trap;

static IS_ARMED: AtomicBool = AtomicBool::new(false);

impl Subscriber for Trap {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().ends_with("oversight")
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }

    fn event(&self, _: &tracing::Event) {
        assert!(!IS_ARMED.swap(false, Ordering::Relaxed), "a secret");
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn a_request_that_panics_gets_a_status_and_the_next_one_its_answer() {
    privileged(async {
        tracing::subscriber::set_global_default(Trap).unwrap();
        let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap();
        let config = coracle_server::Config {
            data_dir: folder.path().into(),
            address,
            host_name: "test".into(),
            extra_names: Vec::new(),
            etcd: None,
            service_ranges: vec!["10.96.0.0/24".parse().unwrap()],
            cluster_domain: "cluster.local".into(),
            runs_node: false,
            runs_controllers: false,
            runs_scheduler: false,
            seats: 10,
            audit: None,
            access: Default::default(),
        };
        let server = Arc::new(Server::open(config).await.unwrap());
        let authority = &server.keys().authority;
        let credential = authority.issue_client(&Identity::new("admin", &["system:masters"])).unwrap();
        let kubeconfig = Kubeconfig::new(format!("https://{address}"), authority.certificate_pem(), credential);
        tokio::spawn(async move { server.serve(listener, CancellationToken::new()).await });
        let maps = Client::https(&kubeconfig).unwrap().api::<ConfigMap>("default");
        assert!(maps.get("a").await.unwrap_err().is_not_found());

        IS_ARMED.store(true, Ordering::Relaxed);
        let error = maps.get("a").await.unwrap_err();
        assert_eq!((error.code(), error.to_string().contains("secret")), (500, false), "{error}");
        assert!(maps.get("a").await.unwrap_err().is_not_found());
    });
}
