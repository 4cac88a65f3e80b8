//! The long-running parts of `coracle up`, each as a task with an identity of its own.

use std::sync::Arc;

use anyhow::Result;
use coracle_client::Informers;
use coracle_node::Stopper;
use coracle_pki::Identity;
use coracle_server::Server;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    cli::{Part, Up},
    cluster, ingress,
    leadership::Leadership,
    node,
};

/// The names of these parts' Leases, and of the managers of their fields.
const CONTROLLERS: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";

pub fn start_parts(
    server: &Arc<Server>,
    machine: coracle_node::Config,
    scheduling: coracle_scheduler::Config,
    listener: TcpListener,
    options: &Up,
    leadership: &mut Leadership,
    stopper: &Stopper,
) -> JoinSet<Result<()>> {
    let (mut parts, stop) = (JoinSet::new(), &stopper.now);
    let shared = || (server.clone(), stop.clone());

    let (api, api_stop) = shared();
    parts.spawn(async move { Ok(api.serve(listener, api_stop).await?) });
    if options.runs(Part::Controllers) {
        let (server, stop) = shared();
        let cluster = cluster::describe(&machine, options, &server);
        let own = server.client(Identity::new("system:kube-controller-manager", &[]), CONTROLLERS);
        parts.spawn(leadership.run(&own.clone(), CONTROLLERS, move || {
            let (server, informers, stop) = (server.clone(), Informers::new(own.clone()), stop.clone());
            let cluster = cluster.clone();
            async move {
                let client_for =
                    |name: &str| server.client(Identity::service_account("kube-system", name), CONTROLLERS);
                coracle_controllers::run(&client_for, &informers, server.keys(), cluster, stop).await;
            }
        }));
    }
    if options.runs(Part::Scheduler) {
        let (own, stop) = (server.client(Identity::new("system:kube-scheduler", &[]), SCHEDULER), stop.clone());
        parts.spawn(leadership.run(&own.clone(), SCHEDULER, move || {
            let (config, client, stop) = (scheduling.clone(), own.clone(), stop.clone());
            async move { coracle_scheduler::run(config, client.clone(), &Informers::new(client), stop).await }
        }));
    }
    ingress::start(server, &machine.name, options, &mut parts);
    if options.runs(Part::Node) {
        let (server, stopper) = (server.clone(), stopper.clone());
        parts.spawn(async move { node::run(machine, &server, stopper).await });
    }
    parts
}

pub async fn first_failure(parts: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = parts.join_next().await {
        ended??;
    }
    Ok(())
}
