//! A web server to try a new cluster with. Its image is this program, so it needs no registry.

mod server;

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use coracle_api::core::Service;
use coracle_client::Client;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

pub use self::server::serve;
use crate::manifests;

/// The image that `example.yaml` names.
pub const IMAGE: &str = "coracle.local/example:1";
const START_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Deploys the example on the one node that has its image, and returns its address once it answers there.
pub async fn deploy(client: &Client, node: &str) -> Result<SocketAddr> {
    let text = include_str!("example.yaml").replace("NODE", &format!("{node:?}"));
    manifests::apply(client, manifests::parse("the example", text.as_bytes())?).await?;
    let address = SocketAddr::new(client.api::<Service>("default").get("example").await?.spec.cluster_ip.parse()?, 80);
    let answering = async {
        while TcpStream::connect(address).await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
    };
    timeout(START_TIMEOUT, answering).await.with_context(|| format!("the example does not answer at {address}"))?;
    Ok(address)
}
