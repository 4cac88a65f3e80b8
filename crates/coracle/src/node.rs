//! A node's configuration, and the node of `coracle up`.

use anyhow::Result;
use coracle_client::Client;
use coracle_node::{Config, SimulatedNode, Stopper, network};
use coracle_pki::{Identity, Renewing, tls::ClientCertificate};
use coracle_rules::membership::{NETWORK_USER, NODE_API_PORT, NODE_USER_PREFIX, NODES_GROUP};
use coracle_server::Server;

use crate::{cli::Part, data_dir::DataDir, node_flags::NodeFlags};

/// This machine's name and address, and the cluster's ranges. The server needs them even without a node.
pub fn config(data_dir: &DataDir, flags: &NodeFlags, without: &[Part]) -> Result<Config> {
    let stacks = flags.network.cluster.stacks()?;
    let (address, second_address) = flags.network.addresses(&stacks)?;
    let (mut settings, cni) = (flags.settings()?, flags.network.cni(data_dir.path())?);
    let left_to_runtime = flags.cri.as_ref().map(|_| network::Part::PodNetwork);
    let enrolment = &mut settings.enrolment;
    enrolment.is_in_overlay = cni.is_none() && left_to_runtime.is_none();
    enrolment.has_chosen_address = flags.network.has_chosen_address();
    enrolment.labels.insert(coracle_ingress::NODE_LABEL.into(), (!without.contains(&Part::Ingress)).to_string());
    let left_to_cloud = enrolment.has_cloud.then_some(network::Part::LoadBalancer);
    let without = without.iter().filter_map(|&part| network_part(part)).chain(left_to_cloud);
    let without = without.chain(left_to_runtime).collect();
    let config = Config {
        name: flags.enrolment.name(),
        data_dir: data_dir.path().into(),
        address,
        second_address,
        dns_address: stacks[0].dns_address(),
        stacks,
        network_options: network::Options { without, cni },
        cluster_domain: flags.network.cluster.cluster_domain.clone(),
        api_port: NODE_API_PORT,
        settings,
    };
    config.network().validate()?;
    Ok(config)
}

fn network_part(part: Part) -> Option<network::Part> {
    match part {
        Part::ServiceProxy => Some(network::Part::ServiceProxy),
        Part::Dns => Some(network::Part::Dns),
        Part::NetworkPolicy => Some(network::Part::NetworkPolicy),
        Part::LoadBalancer => Some(network::Part::LoadBalancer),
        _ => None,
    }
}

pub async fn run(config: Config, server: &Server, stopper: Stopper) -> Result<()> {
    let (authority, user) = (&server.keys().authority, format!("{NODE_USER_PREFIX}{}", config.name));
    let tls =
        Renewing::server(authority, &user, &[&config.name], &config.addresses())?.serve(ClientCertificate::Optional)?;
    let client = client(server, &config.name);
    let network_client = network_client(server);
    Ok(coracle_node::run(config, &tls, client, network_client, stopper).await?)
}

pub fn simulate(node: SimulatedNode, server: &Server) -> impl Future<Output = Result<()>> + use<> {
    let client = client(server, node.name());
    async move {
        node.run(client).await;
        Ok(())
    }
}

pub fn network_client(server: &Server) -> Client {
    server.client(Identity::new(NETWORK_USER, &[]), "coracle")
}

fn client(server: &Server, node: &str) -> Client {
    server.client(Identity::new(&format!("{NODE_USER_PREFIX}{node}"), &[NODES_GROUP]), "kubelet")
}
