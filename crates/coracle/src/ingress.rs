//! The two halves of the built-in ingress controller.

use std::{convert::Infallible, sync::Arc};

use anyhow::Result;
use coracle_client::{Client, restarting};
use coracle_pki::Identity;
use coracle_server::Server;
use tokio::task::JoinSet;

use crate::{
    cli::{Part, Up},
    node,
};

pub fn start(server: &Arc<Server>, node_name: &str, options: &Up, parts: &mut JoinSet<Result<()>>) {
    let (is_wanted, has_node) = (options.runs(Part::Ingress), options.runs(Part::Node));
    if has_node || options.runs(Part::Controllers) {
        let client = server.client(Identity::new("system:coracle:ingress", &[]), "coracle");
        parts.spawn(async move {
            if is_wanted {
                match restarting("the keeper of Ingresses", || coracle_ingress::publish(client.clone())).await {}
            }
            if let Err(error) = coracle_ingress::withdraw(client).await {
                tracing::warn!("cannot remove the built-in IngressClass: {error}");
            }
            Ok(())
        });
    }
    if has_node && is_wanted {
        let (client, node_name) = (node::network_client(server), node_name.to_owned());
        parts.spawn(async move { match proxy(client, &node_name).await {} });
    }
}

pub async fn proxy(client: Client, node_name: &str) -> Infallible {
    restarting("the ingress proxy", || coracle_ingress::serve(client.clone(), node_name)).await
}
