//! Network policy for real containers. The rules themselves are checked in the network's crate.

use std::net::UdpSocket;

use coracle_api::{core::Pod, networking::NetworkPolicy};
use coracle_testkit::{Machine, RootFs};

use crate::{
    cluster::{eventually, privileged},
    command_line::assert_says,
    node::Bench,
};

const IMAGE: &str = "example.test/bash:1";

#[test]
fn a_containers_first_packet_already_meets_the_policy() {
    privileged(async {
        let bench = Bench::start();
        let archive = bench.cluster.data_dir().with_file_name("bash.tar");
        RootFs::with_programs(&["bash"]).write_archive(&archive, IMAGE, &["bash"]);
        assert_says(bench.cluster.command(&["image", "import", &archive.to_string_lossy()]), true, IMAGE);
        let [closed, open] = [7001, 7002].map(|port| UdpSocket::bind((Machine::ADDRESS, port)).unwrap());
        [&closed, &open].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());

        let spec = "{policyTypes: [Egress], egress: [{ports: [{protocol: UDP, port: 7002}]}]}";
        bench.create::<NetworkPolicy>(&format!("metadata: {{name: fence}}, spec: {spec}")).await;
        let script = format!("for port in 7001 7002; do echo >/dev/udp/{}/$port; done", Machine::ADDRESS);
        let container = format!("{{name: first, image: {IMAGE}, command: [bash, -c, '{script}']}}");
        let spec = format!(
            "{{restartPolicy: Never, initContainers: [{container}], containers: [{}]}}",
            container.replace("first", "main")
        );
        bench.create::<Pod>(&format!("metadata: {{name: eager}}, spec: {spec}")).await;
        for _ in 0..2 {
            eventually("the allowed packet", async || open.recv(&mut [0]).ok()).await;
        }
        assert!(closed.recv(&mut [0]).is_err());
    });
}
