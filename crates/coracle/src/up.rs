//! `coracle up`: starts the parts and runs them until a signal, or until one of them fails.

use std::{
    env,
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use coracle_admin::process::Claim;
use coracle_node::network::Family;
use coracle_server::Server;
use tokio::net::TcpListener;

use crate::{
    address, backup,
    cli::{Part, Up},
    data_dir::DataDir,
    image,
    kubeconfig::{self, administrator},
    leadership::Leadership,
    node,
    parts::{first_failure, start_parts},
    preparation::{Preparation, prepare},
    signals,
    welcome::welcome,
};

pub async fn run(data_dir: &DataDir, options: Up) -> Result<()> {
    // Asked now, since the answer changes once an upgrade has replaced the file.
    let program = env::current_exe();
    let Some(moved_to) = run_at_one_address(data_dir, options).await? else { return Ok(()) };
    match address::start_over(&program?, &address::moved_to(moved_to))? {}
}

/// Returns the machine's new address if that is why it has ended.
async fn run_at_one_address(data_dir: &DataDir, mut options: Up) -> Result<Option<IpAddr>> {
    options.log.start();
    let stopper = signals::stopper()?;
    let stop = &stopper.now;
    let Preparation { machine, simulated, scheduling, manifests, etcd, audit } = prepare(data_dir, &mut options)?;
    let (own_address, may_move) = (machine.address, options.node.network.follows(machine.address));
    let mut leadership = Leadership::new(&machine.name, etcd.is_some());

    let _claim = Claim::take(data_dir.path())?;
    if options.runs(Part::Node) {
        coracle_node::preflight(&machine)?;
    }
    let listener = listen(options.port, &machine.addresses()).await?;
    let port = listener.local_addr()?.port();

    let config = coracle_server::Config {
        data_dir: data_dir.path().into(),
        address: SocketAddr::new(machine.address, port),
        host_name: machine.name.clone(),
        extra_names: options.tls_san.clone(),
        etcd,
        service_ranges: machine.stacks.iter().map(|stack| stack.service_range).collect(),
        cluster_domain: machine.cluster_domain.clone(),
        runs_controllers: options.runs(Part::Controllers),
        runs_scheduler: options.runs(Part::Scheduler),
        seats: options.max_requests_inflight,
        audit,
        runs_node: options.runs(Part::Node),
        access: options.access_files(),
    };
    // Opening may wait for etcd.
    let Some(server) = stop.run_until_cancelled(Server::open(config)).await else { return Ok(None) };
    let (server, url) = (Arc::new(server?), format!("https://127.0.0.1:{port}"));
    let kubeconfig = kubeconfig::Keeper::start(server.clone(), data_dir.kubeconfig(), &url)?;

    let mut parts = start_parts(&server, machine, scheduling, listener, &options, &mut leadership, &stopper);
    parts.spawn(kubeconfig.run());
    parts.spawn(backup::offer(server.clone(), data_dir));
    for node in simulated {
        parts.spawn(node::simulate(node, &server));
    }
    let images = options.example.then(|| image::open(data_dir)).transpose()?;
    let welcome = welcome(
        server.client(administrator(), "coracle"),
        manifests,
        images.map(|images| (images, options.node.enrolment.name())),
        data_dir,
        &url,
    );
    let outcome = tokio::select! {
        biased;
        () = stop.cancelled() => Ok(None),
        ended = async { tokio::try_join!(welcome, first_failure(&mut parts)) } => ended.map(|_| None),
        // A sandbox may forbid netlink, and then the address is followed only from one start to the next.
        Ok(moved_to) = address::moved_from(own_address), if may_move => Ok(Some(moved_to)),
    };
    stop.cancel();
    parts.shutdown().await;
    leadership.resign().await;
    server.close().await;
    outcome
}

/// An IPv6 socket takes IPv4 connections too.
async fn listen(port: u16, addresses: &[IpAddr]) -> Result<TcpListener> {
    let family = if addresses.iter().any(IpAddr::is_ipv6) { Family::V6 } else { Family::V4 };
    match TcpListener::bind((family.unspecified(), port)).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            bail!("port {port} is taken by another program; stop that one, or choose another port with --port")
        }
        bound => bound.with_context(|| format!("cannot listen on port {port}; choose another with --port")),
    }
}
