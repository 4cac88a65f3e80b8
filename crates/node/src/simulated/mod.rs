//! Nodes that do all that a node does in the API, and run nothing. They need no root and touch nothing on the host.

mod group;
mod platform;
mod ration;
mod runtime;
mod survivors;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Client, Informers};
use coracle_disks::Pretence;
use coracle_network::{Family, Stack, nth_address};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use tokio::sync::Mutex;

pub use self::group::SimulatedGroup;
use self::platform::{Addresses, Nothing};
use self::runtime::Simulated;
use crate::api::Pods;
use crate::context::Context;
use crate::platform::Platform;
use crate::pods::{Dispatcher, PodCache};
use crate::{Config, Error, registration};

/// Both ranges are reserved, so no real machine has such an address. Each node has a /24 of the first.
const POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(240, 0, 0, 0), 8);
/// For packets that are to be discarded. Each node has a /120.
const IPV6_POD_RANGE: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 0), 64);
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(241, 0, 0, 1);
const MOST_NODES: usize = 50_000;
/// After a restart the nodes take up their pods in turn, at this pace. All at once they would keep the leases, and the
/// server that shares their threads, waiting for many seconds.
const ADOPTION_OF_A_POD: Duration = Duration::from_micros(50);

pub struct SimulatedNode {
    config: Config,
    group: Arc<SimulatedGroup>,
    turn: Arc<Mutex<()>>,
}

impl SimulatedNode {
    /// The nodes of all groups. They take the cluster's settings from `real`, the configuration of this machine's node.
    pub fn all(groups: &[SimulatedGroup], real: &Config) -> Result<Vec<Self>, Error> {
        if groups.iter().map(|group| usize::from(group.count)).sum::<usize>() > MOST_NODES {
            return Err(Error::Simulation(format!("at most {MOST_NODES} nodes can be simulated")));
        }
        let (mut nodes, turn) = (Vec::new(), Arc::<Mutex<()>>::default());
        for (at, group) in groups.iter().enumerate() {
            // Groups of one name are numbered on.
            let namesakes = groups[..at].iter().filter(|earlier| earlier.name == group.name);
            let (before, group) = (namesakes.map(|earlier| earlier.count).sum::<u16>(), Arc::new(group.clone()));
            for number in before + 1..=before + group.count {
                let (name, index) = (format!("{}-{number}", group.name), nodes.len() as u32);
                if name == real.name {
                    return Err(Error::Simulation(format!("a simulated node would have this machine's name, {name}")));
                }
                let mut config = Config {
                    name,
                    address: Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + index).into(),
                    second_address: None,
                    stacks: real
                        .stacks
                        .iter()
                        .map(|&stack| Stack { pod_range: pod_range(stack.family(), index), ..stack })
                        .collect(),
                    api_port: 0,
                    ..real.clone()
                };
                config.settings.enrolment = Default::default();
                config.settings.resources = Default::default();
                nodes.push(Self { config, group: group.clone(), turn: turn.clone() });
            }
        }
        Ok(nodes)
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Never returns. `client` acts as the node.
    pub async fn run(self, client: Client) {
        let informers = Informers::new(client.clone());
        let pods = PodCache::new(&informers, &self.config.name);
        let runtime = Arc::new(Simulated::new(pods.clone()));
        let addresses = Addresses::new(self.config.stacks.clone());
        let platform = Platform {
            machine: Box::new(self.group),
            runtime: runtime.clone(),
            images: Arc::new(Nothing),
            network: Box::new(addresses.clone()),
            storage: Arc::new(Nothing),
            devices: None,
        };
        let node = Context::new(self.config, client, informers, platform);
        let disks = coracle_disks::serve(Arc::new(Pretence), node.client.clone(), &node.informers, &node.config.name);
        let run_pods = async {
            pods.synced().await;
            if let Ok(count @ 1..) = u32::try_from(pods.entries().len()) {
                let _turn = self.turn.lock().await;
                tokio::time::sleep(ADOPTION_OF_A_POD * count).await;
            }
            for (sandbox, address) in pods.list().iter().filter_map(|pod| survivors::of(pod, &node.config)) {
                addresses.adopt(&sandbox.config.uid, address);
                runtime.adopt(sandbox);
            }
            Dispatcher::new(node.clone(), pods).run().await;
        };
        tokio::join!(registration::keep_registered(&node), disks, run_pods);
    }
}

fn pod_range(family: Family, node: u32) -> IpNet {
    let all = if family == Family::V4 { IpNet::from(POD_RANGE) } else { IPV6_POD_RANGE.into() };
    IpNet::new_assert(nth_address(all, node << 8), all.max_prefix_len() - 8)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::config;

    fn nodes(groups: &[&str]) -> Result<Vec<String>, Error> {
        let nodes = SimulatedNode::all(&Vec::from_iter(groups.iter().map(|it| it.parse().unwrap())), &config())?;
        Ok(nodes
            .iter()
            .map(|SimulatedNode { config: it, .. }| format!("{} {} {}", it.name, it.address, it.stacks[0].pod_range))
            .collect())
    }

    #[test]
    fn each_node_has_a_name_an_address_and_a_range_of_its_own() {
        let expected = ["sim-1 241.0.0.1 240.0.0.0/24", "gpu-1 241.0.0.2 240.0.1.0/24", "sim-2 241.0.0.3 240.0.2.0/24"];
        assert_eq!(nodes(&["1", "{count: 1, name: gpu}", "1"]).unwrap(), expected);
        assert!(nodes(&["50000", "50000"]).unwrap_err().to_string().contains("at most"));
        assert!(nodes(&["{count: 1, name: node}"]).unwrap_err().to_string().contains("this machine's name"));
    }
}
