//! Upstream's kubeadm, kubelet and kube-proxy, with our control plane.

use std::{
    fs,
    io::Read,
    net::{IpAddr, TcpStream, UdpSocket},
    process::{Command, Output},
    sync::Arc,
};

use coracle_api::core::{Node, Secret, Service};
use coracle_testkit::{Containerd, Daemon, OtherMachine, RootFs};

use super::{Kubectl, in_suite};
use crate::{
    cluster::{eventually, ip},
    command_line::assert_says,
    machines::{
        site::{SERVER, Site, address, is_ready, network_of, plug_in},
        traffic::{addresses, reach, serve},
    },
    node::IMAGE,
};

const POD_RANGE: &str = "10.244.0.0/16";

/// The machine `node-2`, with a running containerd that has [`IMAGE`].
struct ForeignMachine {
    machine: Arc<OtherMachine>,
    _containerd: Containerd,
}

impl ForeignMachine {
    fn boot() -> Self {
        let machine = Arc::new(plug_in(2));
        let mut prepare = machine.command(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mixed/prepare-machine"));
        assert_says(prepare.arg(format!("https://{SERVER}:6443")).output().expect("the script starts"), true, "");
        let (folder, host) = (machine.folder.join("containerd"), machine.clone());
        let containerd = Containerd::start_with(&folder, &network("{{.PodCIDR}}"), move |it| host.command(it));
        containerd.import(&RootFs::with_programs(&["sh", "sleep"]), IMAGE, &["sh"]);
        Self { machine, _containerd: containerd }
    }

    /// The part of `kubeadm join` that finds the cluster, checks its signature, and writes the kubelet's files.
    fn kubeadm_join(&self, token: &str, pin: &str) -> Output {
        // With no PATH it cannot find a service manager.
        let script = r#"kubeadm=$(command -v kubeadm); PATH= exec "$kubeadm" "$@""#;
        let arguments = format!(
            "join phase kubelet-start {SERVER}:6443 --token {token} --discovery-token-ca-cert-hash sha256:{pin}"
        );
        let mut kubeadm = self.machine.command("sh");
        kubeadm.args(["-c", script, "kubeadm"]).args(arguments.split(' ')).output().expect("sh starts")
    }

    fn kubelet(&self, flags: &str) -> Daemon {
        let files = "--config /var/lib/kubelet/config.yaml --config-dir /run/kubelet.d \
                     --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --kubeconfig /etc/kubernetes/kubelet.conf";
        daemon(&self.machine, "kubelet", &format!("{files} --node-ip {} {flags}", address(2)))
    }

    fn kube_proxy(&self) -> Daemon {
        // The size of the conntrack table is the whole host's.
        let flags =
            "--kubeconfig /run/kube-proxy.conf --proxy-mode nftables --conntrack-max-per-core 0 --oom-score-adj 0";
        daemon(&self.machine, "kube-proxy", &format!("{flags} --cluster-cidr {POD_RANGE}"))
    }
}

fn command(machine: &OtherMachine, program: &str, arguments: &str) -> Command {
    let mut command = machine.command(program);
    command.args(arguments.split_whitespace());
    command
}

fn daemon(machine: &OtherMachine, program: &str, arguments: &str) -> Daemon {
    Daemon::start(command(machine, program, arguments), &machine.folder.join(format!("{program}.log")))
}

/// Has CNI plugins give pods addresses from `range`, with no translation.
fn network(range: &str) -> String {
    let ipam = serde_json::json!({"type": "host-local", "subnet": range, "routes": [{"dst": "0.0.0.0/0"}]});
    serde_json::json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]}).to_string()
}

async fn expose(site: &Site, pod: &str) -> IpAddr {
    let spec = format!("{{selector: {{app: {pod}}}, ports: [{{port: 81, targetPort: 80}}]}}");
    site.bench.create::<Service>(&format!("metadata: {{name: {pod}}}, spec: {spec}")).await;
    site.bench.api::<Service>().get(pod).await.expect("the Service").spec.cluster_ip.parse().expect("an address")
}

#[test]
fn upstreams_node_joins_with_a_token_and_runs_a_pod_that_logs_exec_and_services_reach() {
    in_suite(async {
        fs::create_dir("/run/cni")
            .and_then(|()| fs::write("/run/cni/pods.conflist", network("10.244.0.0/24")))
            .unwrap();
        let site = Site::start(&["--cni", "--cni-conf-dir=/run/cni"]);
        let kubectl = Kubectl(site.bench.cluster.data_dir().join("kubeconfig"));
        assert_says(kubectl.run("apply -f ../../dist/for-upstream-nodes.yaml"), true, "created");
        let (invitation, foreign) = (site.invitation(), ForeignMachine::boot());
        let (token, pin) = invitation.rsplit(' ').next().unwrap().split_once(':').unwrap();
        assert_says(foreign.kubeadm_join(token, pin), true, "Starting the kubelet");

        let self_signed = foreign.kubelet("--rotate-server-certificates=false");
        let range = site.node("node-2", "it has a range", |it| !it.spec.pod_cidr.is_empty()).await.spec.pod_cidr;
        ip(&format!("route add {range} via {}", address(2)));
        foreign.machine.network.enter(|| ip(&format!("route add default via {SERVER}")));
        let _proxy = foreign.kube_proxy();
        let Node { metadata, status, .. } = site.node("node-2", "it is ready", is_ready).await;
        assert!(status.node_info.container_runtime_version.starts_with("containerd://"));
        assert!(!metadata.labels.keys().any(|key| key.contains("coracle.dev")), "{:?}", metadata.labels);

        let [(near_pod, near), (far_pod, far)] = [site.pod("near", "node-1").await, site.pod("far", "node-2").await];
        assert_says(kubectl.run("logs far"), false, "serverTLSBootstrap");
        assert_says(kubectl.run("exec far -- sleep 0"), false, "serverTLSBootstrap");
        drop(self_signed);
        let _kubelet = foreign.kubelet("");
        kubectl.until_says("logs far", "on node-2").await;
        let exec = kubectl.command("exec far -- sh -c").arg("echo in $HOSTNAME; exit 3").output().unwrap();
        assert_eq!(exec.status.code(), Some(3), "{exec:?}");
        assert_says(exec, false, "in far");

        [&near, &far].into_iter().for_each(serve);
        assert_eq!(reach(&near, expose(&site, "far").await, 81).await, addresses(&near_pod)[0]);
        assert_eq!(reach(&far, expose(&site, "near").await, 81).await, addresses(&far_pod)[0]);

        // A pod behind the Service kube-dns gets the queries, as CoreDNS would.
        assert_says(kubectl.run("set selector service kube-dns --namespace kube-system app=dns"), true, "updated");
        assert_says(kubectl.run(&format!("run dns -n kube-system -l app=dns --image {IMAGE} -- sleep 999")), true, "");
        kubectl.until_says("get pod dns -n kube-system", "Running").await;
        let server = network_of("dns").enter(|| UdpSocket::bind("0.0.0.0:53")).unwrap();
        server.set_nonblocking(true).unwrap();
        for (client, mark) in [(&near, 1), (&far, 2)] {
            let arrives = async || {
                client.enter(|| UdpSocket::bind("0.0.0.0:0")).ok()?.send_to(&[mark], "10.96.0.10:53").ok()?;
                let mut query = [0];
                server.recv(&mut query).ok().filter(|_| query == [mark])
            };
            eventually("the query arrives", arrives).await;
        }

        let tunnel = Daemon::start(kubectl.command("port-forward far 8080:80"), &foreign.machine.folder.join("tunnel"));
        eventually("kubectl listens", async || tunnel.output().contains("Forwarding from").then_some(())).await;
        let mut answer = [0; 9];
        TcpStream::connect("127.0.0.1:8080").unwrap().read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"127.0.0.1");

        site.bench.create::<Secret>("metadata: {name: unused}").await;
        let as_node = |asked: &str| {
            let mut kubectl = command(&foreign.machine, "kubectl", asked);
            kubectl.env("KUBECONFIG", "/etc/kubernetes/kubelet.conf").env("KUBECACHEDIR", "/run/kubectl");
            kubectl.output().expect("kubectl starts")
        };
        assert_says(as_node("get pod far"), true, "Running");
        assert_says(as_node("get secret unused"), false, "Forbidden");

        kubectl.until_says("top node node-2", "MEMORY").await;
        site.bench.delete("far", None).await;
    });
}
