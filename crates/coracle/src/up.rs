//! `coracle up`: starts the parts and runs them until a signal, or until one of them fails.

use std::{
    env,
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use coracle_admin::{
    example,
    manifests::{self, Manifest},
    process::Claim,
};
use coracle_client::{Client, Informers};
use coracle_images::{HostImage, ImageStore};
use coracle_node::{SimulatedNode, network::Family};
use coracle_pki::Identity;
use coracle_server::{AuditConfig, AuditLog, Server};
use tokio::{
    net::TcpListener,
    task::{JoinSet, spawn_blocking},
};
use tokio_util::sync::CancellationToken;

use crate::{
    address, backup,
    cli::{Part, Up},
    data_dir::DataDir,
    image, ingress,
    kubeconfig::{self, administrator},
    leadership::Leadership,
    node, scheduler, signals, systemd,
};

/// The names of these parts' Leases, and of the managers of their fields.
const CONTROLLERS: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";

pub async fn run(data_dir: &DataDir, options: Up) -> Result<()> {
    // Asked now, since the answer changes once an upgrade has replaced the file.
    let program = env::current_exe();
    let Some(moved_to) = run_at_one_address(data_dir, options).await? else { return Ok(()) };
    match address::start_over(&program?, moved_to)? {}
}

/// Returns the machine's new address if that is why it has ended.
async fn run_at_one_address(data_dir: &DataDir, mut options: Up) -> Result<Option<IpAddr>> {
    options.log.start();
    let stop = signals::stop_token()?;
    if !options.simulate.is_empty() && options.runs(Part::Node) && coracle_node::require_root().is_err() {
        tracing::info!("without root there is no real node, only the simulated ones");
        options.without.push(Part::Node);
    }
    ensure!(
        !options.example || options.simulate.is_empty(),
        "--example cannot go with --simulate, whose nodes run nothing"
    );
    ensure!(
        !options.example || options.without.is_empty(),
        "--example needs every part, so it cannot go with --without"
    );
    let manifests: Vec<_> = options.apply.iter().map(|path| manifests::read(path)).collect::<Result<_>>()?;
    let mut machine = node::config(data_dir, &options.node, &options.without)?;
    let may_move = options.node.network.follows(machine.address);
    let (own_address, etcd) = (machine.address, options.store.config()?);
    machine.settings.enrolment.is_given_ranges = options.runs(Part::Controllers) || etcd.is_some();
    let is_member = data_dir.has_joined();
    ensure!(!is_member, "this machine has joined a cluster; run `coracle join`, or leave it with `coracle reset`");
    let mut leadership = Leadership::new(&machine.name, etcd.is_some());
    let simulated = SimulatedNode::all(&options.simulate, &machine)?;
    let scheduling = scheduler::config(&options)?;
    if options.runs(Part::Node) {
        coracle_node::require_root()?;
    }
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
        audit: audit(&options, data_dir)?,
        runs_node: options.runs(Part::Node),
        access: options.access_files(),
    };
    // Opening may wait for etcd.
    let Some(server) = stop.run_until_cancelled(Server::open(config)).await else { return Ok(None) };
    let (server, url) = (Arc::new(server?), format!("https://127.0.0.1:{port}"));
    let kubeconfig = kubeconfig::Keeper::start(server.clone(), data_dir.kubeconfig(), &url)?;

    let mut parts = start_parts(&server, machine, scheduling, listener, &options, &mut leadership, &stop);
    parts.spawn(kubeconfig.run());
    parts.spawn(backup::offer(server.clone(), data_dir));
    for node in simulated {
        parts.spawn(node::simulate(node, &server));
    }
    let images = options.example.then(|| image::open(data_dir)).transpose()?;
    let welcome = welcome(
        server.client(administrator(), "coracle"),
        manifests.into_iter().flatten().collect(),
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

fn audit(options: &Up, data_dir: &DataDir) -> Result<Option<AuditConfig>> {
    let Some(policy_file) = options.audit_policy_file.clone() else {
        ensure!(options.audit_log_path.is_none(), "--audit-log-path needs --audit-policy-file, which says what to log");
        return Ok(None);
    };
    let log = AuditLog {
        path: options.audit_log_path.clone().unwrap_or_else(|| data_dir.path().join("audit.log")),
        max_bytes: u64::from(options.audit_log_maxsize.get()) << 20,
        max_backups: options.audit_log_maxbackup,
    };
    Ok(Some(AuditConfig { policy_file, log }))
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

fn start_parts(
    server: &Arc<Server>,
    machine: coracle_node::Config,
    scheduling: coracle_scheduler::Config,
    listener: TcpListener,
    options: &Up,
    leadership: &mut Leadership,
    stop: &CancellationToken,
) -> JoinSet<Result<()>> {
    let mut parts = JoinSet::new();
    let shared = || (server.clone(), stop.clone());

    let (api, api_stop) = shared();
    parts.spawn(async move { Ok(api.serve(listener, api_stop).await?) });
    if options.runs(Part::Controllers) {
        let (server, stop) = shared();
        let cluster = crate::cluster::describe(&machine, options, &server);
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
        let (server, stop) = shared();
        parts.spawn(async move { node::run(machine, &server, stop).await });
    }
    parts
}

async fn first_failure(parts: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = parts.join_next().await {
        ended??;
    }
    Ok(())
}

/// Applies what was asked for and says what to do next. This node's images and name are given if the example is wanted.
async fn welcome(
    client: Client,
    manifests: Vec<Manifest>,
    example: Option<(ImageStore, String)>,
    data_dir: &DataDir,
    url: &str,
) -> Result<()> {
    manifests::apply(&client, manifests).await?;
    let kubeconfig = data_dir.kubeconfig_for_shell();
    println!("Coracle is up at {url}. To use it, as the user who started it:\n");
    println!("    export KUBECONFIG={kubeconfig}\n    kubectl get pods --all-namespaces\n");
    println!("Ctrl-C stops Coracle and leaves its pods running. `coracle down` stops them too.");
    systemd::notify_ready();
    if let Some((images, node)) = example {
        let import =
            move || images.import_from_host(&example::IMAGE.parse()?, &HostImage::of_running_program("/coracle")?);
        spawn_blocking(import).await?.context("cannot make the example's image")?;
        println!("\nThe example web server answers at http://{}", example::deploy(&client, &node).await?.ip());
    }
    Ok(())
}
