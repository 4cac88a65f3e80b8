//! A cluster with a node, and the tests of that node as a whole.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
};

use coracle_api::{
    Kind,
    coordination::Lease,
    core::{Event, Node, Pod},
    json,
    meta::DeleteOptions,
    yaml,
};
use coracle_client::{Api, Client, Selection};
use coracle_testkit::{Machine, RootFs};
use rustix::process::{Signal, geteuid};

use crate::{
    cluster::{Cluster, PROGRAM, eventually, privileged, unprivileged},
    command_line::assert_says,
};

/// A script for a container that runs until it is asked to stop.
pub const IDLE: &str = "trap 'exit 0' TERM; sleep 999 & wait";
pub const IMAGE: &str = "example.test/shell:1";

/// A cluster whose node has [`IMAGE`]. Everything happens in the namespace `default`.
pub struct Bench {
    pub cluster: Cluster,
    client: Client,
}

impl Bench {
    pub fn start() -> Self {
        let cluster = Cluster::start(&[]);
        let root = RootFs::with_programs(&["sh", "sleep", "cat", "stat"]);
        cluster.containerd.iter().for_each(|containerd| containerd.import(&root, IMAGE, &["sh"]));
        let archive = cluster.data_dir().with_file_name("image.tar");
        root.write_archive(&archive, IMAGE, &["sh"]);
        assert_says(cluster.command(&["image", "import", &archive.to_string_lossy()]), true, IMAGE);
        Self::on(cluster)
    }

    /// For nodes that need no image.
    pub fn on(cluster: Cluster) -> Self {
        Self { client: cluster.client(), cluster }
    }

    pub fn restart(&mut self, flags: &[&str]) {
        self.cluster.restart_with(flags);
        self.client = self.cluster.client();
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        self.client.api(if K::RESOURCE.namespaced { "default" } else { "" })
    }

    /// Creates an object from the inside of a YAML flow mapping. A pod has to wait for its service account.
    pub async fn create<K: Kind>(&self, fields: &str) {
        let (value, _) = yaml::parse(format!("{{{fields}}}").as_bytes()).expect("YAML");
        let object: K = json::from_value(&value).expect("an object");
        eventually("the object is accepted", async || match self.api().create(&object).await {
            Err(error) if error.code() == 403 => None,
            created => Some(created.expect("a valid object")),
        })
        .await;
    }

    /// Creates a pod whose container `main` runs `script`. `container` and `spec` are further fields.
    pub async fn run(&self, name: &str, script: &str, container: &str, spec: &str) {
        let container = format!("{{name: main, image: {IMAGE}, command: [sh, -c, {script:?}], {container}}}");
        self.create::<Pod>(&format!("metadata: {{name: {name}}}, spec: {{containers: [{container}], {spec}}}")).await;
    }

    pub async fn until(&self, name: &str, what: &str, holds: impl Fn(&Pod) -> bool) -> Pod {
        eventually(what, async || self.api().get(name).await.ok().filter(&holds)).await
    }

    pub async fn until_phase(&self, name: &str, phase: &str) -> Pod {
        self.until(name, phase, |pod| pod.status.phase == phase).await
    }

    pub async fn until_logged(&self, name: &str, text: &str) -> String {
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(self.cluster.kube().await);
        eventually(text, async || pods.logs(name, &Default::default()).await.ok().filter(|log| log.contains(text)))
            .await
    }

    /// The message of the pod's event with this reason.
    pub async fn event(&self, name: &str, reason: &str) -> String {
        let selection = Selection::all().field("involvedObject.name", name).field("reason", reason);
        eventually(reason, async || Some(self.api::<Event>().list(&selection).await.ok()?.pop()?.message)).await
    }

    pub async fn delete(&self, name: &str, grace: Option<i64>) {
        let options = DeleteOptions { grace_period_seconds: grace, ..Default::default() };
        self.api::<Pod>().delete(name, options).await.expect("the pod exists");
        eventually("the pod is gone", async || self.api::<Pod>().get_opt(name).await.ok()?.is_none().then_some(()))
            .await;
    }
}

/// The processes, mounts, cgroups, links and files on this machine that belong to pods.
pub fn traces_of_pods() -> Vec<String> {
    let under = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let lines = |path: &Path| Vec::from_iter(fs::read_to_string(path).unwrap_or_default().lines().map(String::from));
    let hierarchies = under(Path::new("/sys/fs/cgroup")).chain(["/sys/fs/cgroup".into()]);
    let folders = ["/var/lib/kubelet/pods", "/var/lib/kubelet/projected", "/var/log/pods"].map(Into::into);
    let files = hierarchies.map(|root| root.join("kubepods/besteffort")).chain(folders).flat_map(|it| under(&it));
    let programs = under(Path::new("/proc")).flat_map(|process| lines(&process.join("cmdline")));
    (files.filter(|path| path.is_dir()).map(|path| path.display().to_string()))
        .chain(under(Path::new("/var/log/containers")).map(|link| link.display().to_string()))
        .chain(programs.filter(|command| command.starts_with("sleep")))
        .chain(lines(Path::new("/proc/net/dev")).into_iter().filter(|link| link.contains("coracle0af4")))
        .chain(lines(Path::new("/proc/mounts")).into_iter().filter(|mount| mount.contains("/kubelet/pods")))
        .collect()
}

pub async fn until_no_trace_is_left() {
    eventually("nothing is left of the pods", async || traces_of_pods().is_empty().then_some(())).await;
}

#[test]
fn the_example_answers_at_the_printed_address() {
    privileged(async {
        let line = Cluster::start(&["--example"]).line_with("answers at");
        let mut server = TcpStream::connect((line.rsplit('/').next().unwrap(), 80)).unwrap();
        server.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        server.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("Hello from example-"), "{answer}");
    });
}

#[test]
fn the_node_registers_holds_a_lease_and_comes_back_when_deleted() {
    privileged(async {
        let cluster = Cluster::start(&[]);
        let (nodes, leases) = (cluster.client().api::<Node>(""), cluster.client().api::<Lease>("kube-node-lease"));
        let usable = async || nodes.get(Machine::HOST_NAME).await.ok().filter(|node| node.spec.taints.is_empty());
        let first = eventually("the node is usable", usable).await;
        assert_eq!(first.status.addresses[0].address, Machine::ADDRESS.to_string());
        assert_eq!(first.spec.pod_cidrs, ["10.244.0.0/24"]);
        let lease = eventually("its lease", async || leases.get(Machine::HOST_NAME).await.ok()).await;
        assert_eq!(lease.metadata.owner_references[0].uid, first.metadata.uid);

        nodes.delete(Machine::HOST_NAME, Default::default()).await.unwrap();
        assert_ne!(eventually("the node is back", usable).await.metadata.uid, first.metadata.uid);
    });
}

#[test]
fn after_a_crash_pods_are_adopted_and_those_deleted_meanwhile_are_cleared_away() {
    privileged(async {
        let mut bench = Bench::start();
        for name in ["kept", "deleted"] {
            bench.run(name, &format!("echo started; {IDLE}"), "", "").await;
            bench.until_phase(name, "Running").await;
        }
        let before = bench.until_phase("kept", "Running").await;
        let deleted = bench.until_phase("deleted", "Running").await.metadata.uid;
        bench.cluster.stop(Signal::KILL);
        bench.restart(&["--without", "node"]);
        bench.delete("deleted", Some(0)).await;
        bench.cluster.stop(Signal::TERM);

        bench.restart(&[]);
        eventually("the clean-up", async || traces_of_pods().iter().all(|it| !it.contains(&deleted)).then_some(()))
            .await;
        assert_eq!(bench.until_logged("kept", "started").await, "started\n");
        assert_eq!(bench.api::<Pod>().get("kept").await.unwrap(), before);
        bench.delete("kept", None).await;
        until_no_trace_is_left().await;
    });
}

#[test]
fn down_leaves_nothing_and_up_starts_the_pods_again() {
    privileged(async {
        let mut bench = Bench::start();
        let volume = "volumes: [{name: v, emptyDir: {medium: Memory}}]";
        bench.run("web", &format!("echo started; {IDLE}"), "volumeMounts: [{name: v, mountPath: /v}]", volume).await;
        bench.until_logged("web", "started").await;
        bench.until_phase("web", "Running").await;
        assert!(traces_of_pods().len() >= 6, "{:?}", traces_of_pods());

        assert_says(bench.cluster.command(&["down"]), true, "stopped");
        assert_eq!(traces_of_pods(), [""; 0]);
        for table in ["/proc/net/dev", "/proc/mounts"] {
            assert!(
                !["coracle", "kubelet"].iter().any(|ours| fs::read_to_string(table).unwrap().contains(ours)),
                "{table}"
            );
        }

        bench.restart(&[]);
        let runs_again = |pod: &Pod| pod.status.container_statuses.iter().all(|it| it.ready && it.restart_count == 1);
        bench.until("web", "it runs again", runs_again).await;
    });
}

#[test]
fn a_taken_node_port_is_named_with_the_remedy() {
    privileged(async {
        let _taken = TcpListener::bind("127.0.0.1:10250").unwrap();
        assert_says(Command::new(PROGRAM).arg("up").output().unwrap(), false, "is taken. Stop the kubelet");
    });
}

#[test]
fn without_root_up_names_the_remedy() {
    unprivileged(async {
        // The folder of the build may be closed to other users, and a descriptor gets around that.
        let program = fs::File::open(PROGRAM).unwrap();
        let mut up = Command::new("/proc/self/fd/0");
        if geteuid().is_root() {
            up.uid(65534);
        }
        let output = up.stdin(program).args(["up", "--data-dir", "/nonexistent"]).output().unwrap();
        assert_says(output, false, "needs root. Use sudo, or pass --without node");
    });
}
