//! Three servers on a three-member etcd, of which one at a time is killed or cut off.

use std::time::{Duration, Instant};

use coracle_api::{
    coordination::Lease,
    core::{Endpoints, Namespace, ServiceAccount},
    discovery::EndpointSlice,
};
use coracle_client::Client;
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    history::History,
    machines::{self, COUNT, Machine},
    object,
};
use crate::cluster::eventually;

const LEASES: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];
const LEADER_CHANGE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Partition,
    Stop,
}

#[test]
fn losing_any_one_machine_loses_no_write_and_no_event() {
    super::in_suite(async |scratch| {
        let mut machines = machines::start(scratch);
        let clients = join_all(machines.iter().map(Machine::client)).await;
        let history = History::begin(&clients).await;
        let test = async {
            let load = join_all((0..2 * COUNT).map(|worker| history.write_for_ever(worker % COUNT, worker)));
            let faults = async {
                for fault in [Fault::Kill, Fault::Partition, Fault::Stop] {
                    until_serving(&machines, &clients, &history, None).await;
                    survive(fault, &mut machines, &clients, &history).await;
                }
            };
            tokio::select! {
                _ = load => {}
                () = faults => {}
            }
            eventually("the watches catch up", async || history.is_watched().then_some(())).await;
        };
        tokio::select! {
            _ = join_all((0..COUNT).map(|server| history.watch_for_ever(server))) => {}
            () = test => {}
        }
        history.judge();
    });
}

/// Strikes the machine that runs the controllers, and mends it once the others have taken over.
async fn survive(fault: Fault, machines: &mut [Machine], clients: &[Client], history: &History) {
    let victim = eventually("a leader", async || leader(machines, &clients[0], LEASES[0]).await).await;
    let (witness, struck) = (&clients[(victim + 1) % COUNT], Instant::now());
    match fault {
        Fault::Kill => machines[victim].kill(),
        Fault::Partition => machines::partition(machines, victim, true),
        Fault::Stop => kill_process(Pid::from_child(machines[victim].server.process()), Signal::TERM).expect("it runs"),
    }
    for lease in LEASES {
        eventually("a new leader", async || leader(machines, witness, lease).await.filter(|it| *it != victim)).await;
    }
    println!("{fault:?}: the leaders had changed after {:.1?}", struck.elapsed());
    assert!(struck.elapsed() < LEADER_CHANGE);

    let name = format!("{fault:?}").to_lowercase();
    witness.api("").create(&object::<Namespace>(json!({"metadata": {"name": name}}))).await.expect("a namespace");
    eventually("controllers work", async || witness.api::<ServiceAccount>(&name).get("default").await.ok()).await;
    until_serving(machines, clients, history, Some(victim)).await;
    match fault {
        Fault::Kill => machines[victim].revive(),
        Fault::Partition => {
            assert!(machines[victim].server.output().contains("no longer leads kube-controller-manager"));
            machines::partition(machines, victim, false);
        }
        Fault::Stop => assert!(machines[victim].server.process().wait().expect("a child").success()),
    }
}

async fn leader(machines: &[Machine], client: &Client, lease: &str) -> Option<usize> {
    let holder = client.api::<Lease>("kube-system").get(lease).await.ok()?.spec.holder_identity?;
    machines.iter().position(|machine| holder.starts_with(&machine.name))
}

/// Until every server but `absent` takes writes, and they alone are the endpoints of the `kubernetes` Service.
async fn until_serving(machines: &[Machine], clients: &[Client], history: &History, absent: Option<usize>) {
    let (present, since) = (Vec::from_iter((0..COUNT).filter(|index| Some(*index) != absent)), Instant::now());
    let (client, addresses) =
        (&clients[present[0]], Vec::from_iter(present.iter().map(|it| machines[*it].address.to_string())));
    eventually("the endpoints are the live servers", async || {
        let subsets = client.api::<Endpoints>("default").get("kubernetes").await.ok()?.subsets;
        let slice = client.api::<EndpointSlice>("default").get("kubernetes").await.ok()?.endpoints;
        let is_listed = subsets.iter().flat_map(|it| &it.addresses).map(|it| &it.ip).eq(&addresses);
        (is_listed && slice.iter().flat_map(|it| &it.addresses).eq(&addresses)).then_some(())
    })
    .await;
    let all_write = async || present.iter().all(|server| history.has_written_since(*server, since)).then_some(());
    eventually("every live server takes writes", all_write).await;
}
