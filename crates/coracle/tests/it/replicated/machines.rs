//! Three machines on a bridge, each with a member of etcd and a server.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
};

use coracle_client::Client;
use coracle_pki::{Authority, Identity, Kubeconfig};
use coracle_testkit::{Daemon, NetworkNamespace};

use crate::{
    cluster::{PROGRAM, eventually, ip},
    machines::site::make_switch,
};

pub const COUNT: usize = 3;

pub struct Machine {
    pub name: String,
    pub address: Ipv4Addr,
    pub server: Daemon,
    etcd: Daemon,
    network: NetworkNamespace,
    data_dir: PathBuf,
}

fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, 201, 0, (index % COUNT) as u8 + 1)
}

/// They all start at once, on an empty etcd.
pub fn start(scratch: &Path) -> Vec<Machine> {
    make_switch(Ipv4Addr::new(10, 201, 0, 100));
    let authority = Authority::generate().expect("an authority");
    let serving = authority.issue_server("etcd", &[], &[0, 1, 2].map(|index| address(index).into()));
    let client = authority.issue_client(&Identity::new("coracle", &[]));
    fs::write(scratch.join("ca.pem"), authority.certificate_pem()).expect("a scratch file");
    fs::write(scratch.join("encryption.key"), "A".repeat(43) + "=").expect("a scratch file");
    for (name, credential) in [("etcd.pem", serving), ("client.pem", client)] {
        let credential = credential.expect("a certificate");
        fs::write(scratch.join(name), credential.certificate_pem + &credential.key_pem).expect("a scratch file");
    }
    let members = Vec::from_iter((0..COUNT).map(|index| member(scratch, index)));
    for (_, etcd) in &members {
        while !etcd.output().contains("ready to serve client requests") {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
    members
        .into_iter()
        .enumerate()
        .map(|(index, (network, etcd))| Machine::new(scratch, index, network, etcd))
        .collect()
}

fn member(scratch: &Path, index: usize) -> (NetworkNamespace, Daemon) {
    let (network, own) = (NetworkNamespace::empty(), address(index));
    let peers = Vec::from_iter((0..COUNT).map(|peer| format!("m{peer}=http://{}:2380", address(peer)))).join(",");
    let flags = format!(
        "--name=m{index} --initial-cluster={peers} \
         --listen-peer-urls=http://{own}:2380 --initial-advertise-peer-urls=http://{own}:2380 \
         --listen-client-urls=https://{own}:2379 --advertise-client-urls=https://{own}:2379 \
         --cert-file=../etcd.pem --key-file=../etcd.pem --client-cert-auth --trusted-ca-file=../ca.pem"
    );
    network.enter(|| {
        ip(&format!("link add eth0 up type veth peer name port{index} netns 1"));
        ip(&format!("address add {own}/24 dev eth0"));
        ip("link set lo up");
    });
    ip(&format!("link set port{index} up master switch"));
    let etcd = network.enter(|| Daemon::etcd(&scratch.join(format!("etcd{index}")), &flags));
    (network, etcd)
}

impl Machine {
    /// It has no default route. Its server prefers the next machine's member, so every fault also forces a fail-over.
    fn new(scratch: &Path, index: usize, network: NetworkNamespace, etcd: Daemon) -> Self {
        let urls = [1, 2, 0].map(|step| format!("https://{}:2379", address(index + step))).join(",");
        let flags = format!(
            "up --without=node --etcd={urls} --etcd-cafile=ca.pem --etcd-certfile=client.pem --etcd-keyfile=client.pem \
             --etcd-encryption-key=encryption.key --data-dir=m{index}"
        );
        let (name, mut command) = (format!("m{index}"), Command::new("unshare"));
        command.args(["--uts", "sh", "-c", r#"hostname "$0" && exec "$@""#, &name, PROGRAM]);
        command.args(flags.split_whitespace()).current_dir(scratch);
        let server = network.enter(|| Daemon::start(command, &scratch.join(format!("{name}.log"))));
        Self { data_dir: scratch.join(&name), name, address: address(index), server, etcd, network }
    }

    pub fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig::read(&self.data_dir.join("kubeconfig")).expect("a kubeconfig")
    }

    pub async fn client(&self) -> Client {
        eventually("a server is up", async || self.server.output().contains("is up").then_some(())).await;
        let own = self.kubeconfig();
        Client::https(&Kubeconfig { server: format!("https://{}:6443", self.address), ..own }).expect("a client")
    }

    pub fn kill(&mut self) {
        self.server.kill();
        self.etcd.kill();
    }

    pub fn revive(&mut self) {
        self.network.enter(|| {
            self.etcd.restart();
            self.server.restart();
        });
    }
}

/// Makes packets between one machine and the others vanish, or arrive again. Clients still reach all three.
pub fn partition(machines: &[Machine], index: usize, is_cut: bool) {
    let victim = &machines[index];
    for other in machines.iter().filter(|other| other.name != victim.name) {
        for (from, to) in [(victim, other.address), (other, victim.address)] {
            from.network.enter(|| match is_cut {
                true => ip(&format!("neighbour replace {to} dev eth0 lladdr 02:00:00:00:00:01 nud permanent")),
                false => ip(&format!("neighbour delete {to} dev eth0")),
            });
        }
    }
}
