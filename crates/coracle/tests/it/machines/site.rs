//! A server on the test's own machine, and other machines on a switch with it.

use std::{
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    process::{Command, Output},
    time::Duration,
};

use coracle_api::core::{Node, Pod};
use coracle_testkit::{Daemon, NetworkNamespace, OtherMachine, RootFs};

use crate::{
    cluster::{Cluster, PROGRAM, block_on, eventually, ip},
    command_line::assert_says,
    node::{Bench, IDLE, IMAGE},
};

pub const SERVER: Ipv4Addr = address(1);

pub const fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 201, 0, number)
}

pub fn in_suite(test: impl Future<Output = ()>) {
    if coracle_testkit::in_suite("machines") {
        coracle_testkit::isolated_within(Duration::from_secs(300), |_| block_on(test));
    }
}

pub struct Site {
    pub bench: Bench,
    /// Of [`IMAGE`].
    archive: PathBuf,
}

/// The machine `node-N`, at [`address`] N. It has no default route.
pub fn plug_in(number: u8) -> OtherMachine {
    let machine = OtherMachine::boot(&format!("node-{number}"));
    machine.network.enter(|| {
        ip(&format!("link add eth0 up type veth peer name port{number} netns 1"));
        ip(&format!("address add {}/24 dev eth0", address(number)));
        ip("link set lo up");
    });
    ip(&format!("link set port{number} up master switch"));
    machine
}

pub fn make_switch(own_address: Ipv4Addr) {
    // Or this machine's firewall would see what passes between the others, as no real switch does.
    _ = fs::write("/proc/sys/net/bridge/bridge-nf-call-iptables", "0");
    ip("link add switch up address 02:00:00:00:01:01 type bridge");
    ip(&format!("address add {own_address}/24 dev switch"));
}

pub fn coracle(machine: &OtherMachine, arguments: &str) -> Command {
    let mut command = machine.command(PROGRAM);
    command.args(arguments.split_whitespace());
    command
}

pub fn run(machine: &OtherMachine, arguments: &str) -> Output {
    coracle(machine, arguments).output().expect("the program starts")
}

impl Site {
    pub fn start(flags: &[&str]) -> Self {
        make_switch(SERVER);
        let cluster = Cluster::start(&[&["--port=6443", &format!("--node-ip={SERVER}")], flags].concat());
        let archive = cluster.data_dir().with_file_name("image.tar");
        RootFs::with_programs(&["sh", "sleep"]).write_archive(&archive, IMAGE, &["sh"]);
        assert_says(cluster.command(&["image", "import", &archive.to_string_lossy()]), true, IMAGE);
        Self { bench: Bench::on(cluster), archive }
    }

    /// What follows `coracle` in the command that `token create` prints.
    pub fn invitation(&self) -> String {
        let printed = String::from_utf8(self.bench.cluster.command(&["token", "create"]).stdout).expect("text");
        printed.trim().strip_prefix("coracle ").expect("a command").into()
    }

    /// Returns once the machine is a ready node.
    pub async fn join(&self, machine: &OtherMachine, arguments: &str) -> Daemon {
        assert_says(run(machine, &format!("image import {}", self.archive.display())), true, IMAGE);
        let node = Daemon::start(coracle(machine, arguments), &machine.folder.join("join.log"));
        eventually("it has joined", async || node.output().contains("is the node").then_some(())).await;
        self.node(&machine.name, "it is ready", is_ready).await;
        node
    }

    pub async fn node(&self, name: &str, what: &str, holds: impl Fn(&Node) -> bool) -> Node {
        eventually(what, async || self.bench.api().get(name).await.ok().filter(&holds)).await
    }

    /// Runs an idle pod with the label `app: NAME`, and returns its network, in which the test plays its part.
    pub async fn pod(&self, name: &str, node: &str) -> (Pod, NetworkNamespace) {
        let container = format!("{{name: main, image: {IMAGE}, command: [sh, -c, \"echo on {node}; {IDLE}\"]}}");
        let metadata = format!("{{name: {name}, labels: {{app: {name}}}}}");
        self.bench
            .create::<Pod>(&format!("metadata: {metadata}, spec: {{nodeName: {node}, containers: [{container}]}}"))
            .await;
        let pod = self.bench.until_phase(name, "Running").await;
        (pod, network_of(name))
    }
}

/// That of a running pod, on whichever machine.
pub fn network_of(pod: &str) -> NetworkNamespace {
    let is_its = |process: &PathBuf| {
        let variables = fs::read_to_string(process.join("environ")).unwrap_or_default();
        variables.split('\0').any(|variable| variable.strip_prefix("HOSTNAME=") == Some(pod))
    };
    let process = fs::read_dir("/proc").expect("processes").flatten().map(|entry| entry.path()).find(is_its);
    NetworkNamespace::open(&process.expect("its process").join("ns/net").to_string_lossy())
}

pub fn is_ready(node: &Node) -> bool {
    node.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
}
