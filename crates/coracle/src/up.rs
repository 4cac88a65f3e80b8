//! `coracle up`: starts the parts and runs them until a signal, or until one of them fails.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr},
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
use coracle_node::SimulatedNode;
use coracle_pki::{Identity, Kubeconfig};
use coracle_server::{AuditConfig, AuditLog, Server};
use tokio::{
    net::TcpListener,
    task::{JoinSet, spawn_blocking},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cli::{Part, Up},
    data_dir::DataDir,
    image, node, scheduler, signals,
};

pub async fn run(data_dir: &DataDir, mut options: Up) -> Result<()> {
    coracle_logs::start(options.log_format, options.log_level.clone());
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
    let machine = node::config(data_dir, &options.node)?;
    let simulated = SimulatedNode::all(&options.simulate, &machine)?;
    let scheduling = scheduler::config(&options)?;
    if options.runs(Part::Node) {
        coracle_node::require_root()?;
    }
    let _claim = Claim::take(data_dir.path())?;
    if options.runs(Part::Node) {
        coracle_node::preflight(&machine)?;
    }
    let listener = listen(options.port).await?;
    let port = listener.local_addr()?.port();

    let config = coracle_server::Config {
        data_dir: data_dir.path().into(),
        address: SocketAddr::new(machine.address, port),
        host_name: machine.name.clone(),
        service_range: machine.service_range.into(),
        cluster_domain: machine.cluster_domain.clone(),
        runs_controllers: options.runs(Part::Controllers),
        runs_scheduler: options.runs(Part::Scheduler),
        seats: options.max_requests_inflight,
        audit: audit(&options, data_dir)?,
        runs_node: options.runs(Part::Node),
        access: options.access_files(),
    };
    let server = Arc::new(Server::open(config).await?);
    let (authority, url) = (&server.keys().authority, format!("https://127.0.0.1:{port}"));
    Kubeconfig::new(&url, authority.certificate_pem(), authority.issue_client(&administrator())?)
        .write(&data_dir.kubeconfig())?;

    let mut parts = start_parts(&server, machine, scheduling, listener, &options, &stop);
    for node in simulated {
        parts.spawn(node::simulate(node, &server));
    }
    let images = options.example.then(|| image::open(data_dir)).transpose()?;
    let welcome = welcome(
        server.client(administrator(), "coracle"),
        manifests.into_iter().flatten().collect(),
        images,
        data_dir,
        &url,
    );
    let outcome = stop.run_until_cancelled(async { tokio::try_join!(welcome, first_failure(&mut parts)) }).await;
    stop.cancel();
    parts.shutdown().await;
    server.close().await;
    outcome.transpose().map(drop)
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

fn administrator() -> Identity {
    Identity::new("admin", &["system:masters"])
}

async fn listen(port: u16) -> Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await {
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
    stop: &CancellationToken,
) -> JoinSet<Result<()>> {
    let mut parts = JoinSet::new();
    let shared = || (server.clone(), stop.clone());

    let (api, api_stop) = shared();
    parts.spawn(async move { Ok(api.serve(listener, api_stop).await?) });
    if options.runs(Part::Controllers) {
        let (server, stop) = shared();
        parts.spawn(async move {
            let client = |identity| server.client(identity, "kube-controller-manager");
            let client_for = |name: &str| client(Identity::service_account("kube-system", name));
            let informers = Informers::new(client(Identity::new("system:kube-controller-manager", &[])));
            coracle_controllers::run(&client_for, &informers, server.keys(), stop).await;
            Ok(())
        });
    }
    if options.runs(Part::Scheduler) {
        let (server, stop) = shared();
        let client = server.client(Identity::new("system:kube-scheduler", &[]), "kube-scheduler");
        parts.spawn(async move {
            coracle_scheduler::run(scheduling, client.clone(), &Informers::new(client), stop).await;
            Ok(())
        });
    }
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

/// Applies what was asked for and says what to do next. `images` is given if the example is wanted.
async fn welcome(
    client: Client,
    manifests: Vec<Manifest>,
    images: Option<ImageStore>,
    data_dir: &DataDir,
    url: &str,
) -> Result<()> {
    manifests::apply(&client, manifests).await?;
    let kubeconfig = data_dir.kubeconfig_for_shell();
    println!("Coracle is up at {url}. To use it, as the user who started it:\n");
    println!("    export KUBECONFIG={kubeconfig}\n    kubectl get pods --all-namespaces\n");
    println!("Ctrl-C stops Coracle and leaves its pods running. `coracle down` stops them too.");
    if let Some(images) = images {
        let import =
            move || images.import_from_host(&example::IMAGE.parse()?, &HostImage::of_running_program("/coracle")?);
        spawn_blocking(import).await?.context("cannot make the example's image")?;
        println!("\nThe example web server answers at http://{}", example::deploy(&client).await?.ip());
    }
    Ok(())
}
