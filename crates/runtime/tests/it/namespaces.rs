//! What containers share with each other and with the host.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;

use coracle_runtime::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::*;

const KINDS: [&str; 6] = ["net", "ipc", "uts", "pid", "mnt", "cgroup"];

/// The kinds of namespace that two listings have in common.
fn common(one: &str, other: &str) -> Vec<&'static str> {
    let pairs = KINDS.into_iter().zip(one.lines().zip(other.lines()));
    pairs.filter(|(_, (one, other))| one == other).map(|(kind, _)| kind).collect()
}

#[test]
fn containers_share_the_namespaces_that_the_pod_asks_for() {
    on_node(async |node| {
        let paths = KINDS.map(|kind| format!("/proc/self/ns/{kind}"));
        let host = paths.each_ref().map(|path| fs::read_link(path).unwrap().display().to_string()).join("\n");
        let listing = format!("readlink {}", paths.join(" "));
        let of_host = SandboxConfig { host_network: true, host_ipc: true, pid_namespace: PidNamespace::Host, ..pod() };
        for (config, with_each_other, with_host) in [
            (pod(), &KINDS[..3], &KINDS[..0]),
            (SandboxConfig { pid_namespace: PidNamespace::Pod, ..pod() }, &KINDS[..4], &KINDS[..0]),
            (of_host, &KINDS[..4], &KINDS[..4]),
        ] {
            let sandbox = node.runtime.run_sandbox(config).await.unwrap();
            let first = node.start_in(&sandbox, node.container(&format!("{listing}; {IDLE}"))).await;
            node.await_log(&first, "cgroup").await;
            let second = node.output_in(&sandbox, node.container(&listing)).await;
            assert_eq!(common(&node.log(&first), &second), with_each_other);
            assert_eq!(common(&host, &second), with_host);
            assert_eq!(node.exec(&first, &listing).await, node.log(&first));
        }
    });
}

#[test]
fn a_container_can_join_the_processes_of_a_running_one_and_ends_with_it() {
    on_node(async |node| {
        let sandbox = node.sandbox().await;
        let target = node.start_in(&sandbox, node.container(IDLE)).await;
        let beside = |script| ContainerConfig { beside: Some(target.clone()), ..node.container(script) };
        let debugger = node.start_in(&sandbox, beside(IDLE)).await;
        let own = "readlink /proc/self/ns/pid";
        assert_eq!(node.exec(&debugger, own).await, node.exec(&target, own).await);
        node.runtime.stop_container(&target, std::time::Duration::ZERO).await.unwrap();
        assert_eq!(node.exit(&debugger).await.0, 137);
        assert!(matches!(node.runtime.run_container(&sandbox, beside(IDLE)).await, Err(Error::NotRunning(_))));
    });
}

#[test]
fn shared_memory_and_sysctls_belong_to_the_pod() {
    on_node(async |node| {
        let sysctls = [("net.ipv4.ip_default_ttl".into(), "17".into()), ("kernel.msgmax".into(), "4242".into())].into();
        let sandbox = node.runtime.run_sandbox(SandboxConfig { sysctls, ..pod() }).await.unwrap();
        node.output_in(&sandbox, node.container("echo note >/dev/shm/note")).await;
        let script = "cd /proc/sys; cat /dev/shm/note net/ipv4/ip_default_ttl kernel/msgmax 2>/dev/null";
        assert_eq!(node.output_in(&sandbox, node.container(script)).await, "note\n17\n4242");
        let id = node.start_in(&sandbox, node.container(IDLE)).await;
        assert_eq!(node.exec(&id, script).await, "note\n17\n4242");
        assert_eq!(node.seen_by_both(script, |_| {}).await, "64\n8192");
    });
}

#[test]
fn a_container_s_other_processes_end_with_it_in_any_pid_namespace() {
    on_node(async |node| {
        for pid_namespace in [PidNamespace::Container, PidNamespace::Pod, PidNamespace::Host] {
            let sandbox = node.runtime.run_sandbox(SandboxConfig { pid_namespace, ..pod() }).await.unwrap();
            let id = node.start_in(&sandbox, node.container("sleep 1000 & wait")).await;
            let session = node.session(&id, IDLE, OUTPUT, false).await;
            until(|| processes_named("sleep").len() == 2).await;
            node.runtime.stop_container(&id, std::time::Duration::ZERO).await.unwrap();
            assert_eq!(session.exit.await, Ok(137));
            until(|| processes_named("sleep").is_empty()).await;
        }
    });
}

#[test]
fn the_first_process_of_a_shared_pid_namespace_reaps_and_holds_nothing() {
    on_node(async |node| {
        let sandbox =
            node.runtime.run_sandbox(SandboxConfig { pid_namespace: PidNamespace::Pod, ..pod() }).await.unwrap();
        let mut config = node.container(
            "orphan=$(sleep 0 & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done
            ls -A /proc/1/root/; echo $(grep -E '^Cap(Prm|Bnd)' /proc/1/status)",
        );
        config.security.capabilities.add = vec!["SYS_PTRACE".into()];
        assert_eq!(node.output_in(&sandbox, config).await, format!("CapPrm: {0:016} CapBnd: {0:016}", 0));

        let id = node.start_in(&sandbox, node.container(IDLE)).await;
        kill("pod-supervisor", processes_named("pod-supervisor")[2]).await;
        let mut status = node.runtime.watch(&sandbox).unwrap();
        status.wait_for(|status| status.state == SandboxState::Stopped).await.unwrap();
        assert_eq!(node.exit(&id).await.0, 137);
    });
}

fn raise_loopback() {
    use rustix::net::{AddressFamily, SendFlags, SocketType, send, socket};
    // A netlink header, then the index of the link with the flags to set and their mask.
    let header =
        [32u32.to_ne_bytes().as_slice(), &libc::RTM_NEWLINK.to_ne_bytes(), &1u16.to_ne_bytes(), &[0; 8]].concat();
    let link = [0, 1, libc::IFF_UP, libc::IFF_UP].map(i32::to_ne_bytes).concat();
    socket(AddressFamily::NETLINK, SocketType::RAW, None)
        .and_then(|netlink| send(netlink, &[header, link].concat(), SendFlags::empty()))
        .expect("a netlink request");
}

#[test]
fn a_connection_reaches_the_pod_s_own_loopback() {
    on_node(async |node| {
        let sandbox = node.sandbox().await;
        let namespace = node.runtime.network_namespace(&sandbox).await.unwrap().unwrap();
        let listen = move || {
            rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
            raise_loopback();
            TcpListener::bind("127.0.0.1:80").unwrap()
        };
        let listener = std::thread::spawn(listen).join().unwrap();
        let _of_host = TcpListener::bind("127.0.0.1:81").unwrap();
        let refusal = node.runtime.connect(&sandbox, 81).await.err().unwrap();
        assert!(refusal.to_string().contains("Connection refused"), "{refusal}");

        let mut client = node.runtime.connect(&sandbox, 80).await.unwrap();
        client.write_all(b"ping").await.unwrap();
        client.shutdown().await.unwrap();
        let (mut server, mut heard) = (listener.accept().unwrap().0, String::new());
        server.read_to_string(&mut heard).unwrap();
        server.write_all(b"!").unwrap();
        assert_eq!((heard.as_str(), client.read_u8().await.unwrap()), ("ping", b'!'));
    });
}
