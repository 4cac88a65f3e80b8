//! The node of `coracle up`.

use std::net::Ipv4Addr;

use anyhow::Result;
use coracle_client::Client;
use coracle_node::{Config, SimulatedNode};
use coracle_pki::{
    Identity,
    tls::{self, ClientCertificate},
};
use coracle_server::Server;
use ipnet::Ipv4Net;
use tokio_util::sync::CancellationToken;

use crate::{data_dir::DataDir, node_flags::NodeFlags};

const POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);

/// This machine's name and address, and the cluster's ranges. The server needs them even without a node.
pub fn config(data_dir: &DataDir, flags: &NodeFlags) -> Result<Config> {
    Ok(Config {
        name: coracle_node::host_name(),
        data_dir: data_dir.path().into(),
        address: coracle_node::host_address().into(),
        pod_range: Ipv4Net::new_assert(POD_RANGE.network(), 24),
        cluster_pod_range: POD_RANGE,
        service_range: Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16),
        dns_address: Ipv4Addr::new(10, 96, 0, 10),
        cluster_domain: "cluster.local".into(),
        api_port: 10250,
        settings: flags.settings()?,
    })
}

pub async fn run(config: Config, server: &Server, stop: CancellationToken) -> Result<()> {
    let (authority, user) = (&server.keys().authority, format!("system:node:{}", config.name));
    let serving = authority.issue_server(&user, &[&config.name], &[config.address])?;
    let tls = tls::server_config(&serving, authority.certificate_pem(), ClientCertificate::Optional)?;
    let client = client(server, &config.name);
    let network_client = server.client(Identity::new("system:coracle:network", &[]), "coracle");
    Ok(coracle_node::run(config, &tls, client, network_client, stop).await?)
}

pub fn simulate(node: SimulatedNode, server: &Server) -> impl Future<Output = Result<()>> + use<> {
    let client = client(server, node.name());
    async move {
        node.run(client).await;
        Ok(())
    }
}

fn client(server: &Server, node: &str) -> Client {
    server.client(Identity::new(&format!("system:node:{node}"), &["system:nodes"]), "kubelet")
}
