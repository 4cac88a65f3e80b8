//! Checks the host, and puts a node together from its parts.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;

use coracle_api::names::{is_dns_subdomain, is_label_value};
use coracle_client::{Client, Informers};
use coracle_network::Network;
use coracle_plugins::Registry;
use coracle_plugins::registration::CSI_PLUGIN;
use coracle_volumes::Volumes;
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;

use crate::config::{KUBELET_FOLDER, registries_file};
use crate::context::Context;
use crate::devices::Devices;
use crate::eviction::Monitor;
use crate::platform::{self, HostStorage, Platform};
use crate::pods::{Dispatcher, PodCache};
use crate::registration::{LastKnown, enrolment};
use crate::shutdown::{self, Stopper};
use crate::usage::machine::pids;
use crate::{Config, Error, api, host, registration, static_pods};

/// When memory runs out, the kernel kills any pod before the process that could evict one.
const OOM_SCORE: i32 = -999;

/// Checks that a node can run on this host, and changes nothing.
pub fn preflight(config: &Config) -> Result<(), Error> {
    require_root()?;
    if !is_dns_subdomain(&config.name) || !is_label_value(&config.name) {
        return Err(Error::BadName(config.name.clone()));
    }
    if let Some(resource) = config.settings.resources.exhausted(&host::capacity(&config.data_dir), pids().total) {
        return Err(Error::AllReserved(resource));
    }
    coracle_images::check_registries(&registries_file(&config.data_dir))?;
    listen(config)?;
    coracle_runtime::preflight()?;
    platform::check_runtime(config)?;
    Ok(coracle_network::preflight(&config.network())?)
}

/// Runs a node until it is stopped. Unless the host shuts down its pods keep running, and the next node adopts them.
///
/// `tls` is for the node's API, and must verify the certificates that clients show. `client` acts as the node, and
/// `network_client` as its service proxy and DNS.
pub async fn run(
    config: Config,
    tls: &rustls::ServerConfig,
    client: Client,
    network_client: Client,
    stopper: Stopper,
) -> Result<(), Error> {
    let (_lock, _delay) = (lock_machine()?, stopper.delay());
    coracle_runtime::adjust_oom_score(OOM_SCORE).map_err(coracle_runtime::Error::from)?;
    let listener = listen(&config)?;
    let listener = (listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)))
        .map_err(Error::io("listen for the node API"))?;
    let volumes = Volumes::at(Path::new(KUBELET_FOLDER));
    volumes.mount()?;
    let (informers, network_informers) = (Informers::new(client.clone()), Informers::new(network_client.clone()));
    let last_known = LastKnown::open(&config)?;
    let config = tokio::select! {
        enrolled = enrolment::enrol(config, &last_known, &client, &informers) => enrolled?,
        () = stopper.give_up_starting() => return Ok(()),
    };
    let gate = api::Gate { client: client.clone(), node_name: config.name.clone() };
    let (machine, runtime, images) = platform::open_runtime(&config).await?;
    let devices = Devices::open()?;
    let storage = HostStorage::open(volumes, &config, &client, &informers);
    let plugins = devices.add_handlers(Registry::default().with(CSI_PLUGIN, storage.manager.clone()));
    let network = Network::start(config.network())?;
    for sandbox in runtime.sandboxes() {
        runtime.addresses(&sandbox.id).inspect(|addresses| network.adopt(&sandbox.config.uid, addresses));
    }
    let platform = Platform {
        machine,
        runtime,
        images,
        network: Box::new(network.clone()),
        storage: storage.clone(),
        devices: Some(devices.clone()),
    };
    let pods = PodCache::new(&informers, &config.name);
    let node = Context::new(config, client, informers, platform);
    let pods = pods.with_static(node.static_pods.clone());
    let follow = |folder: &Path| {
        let following = node.static_pods.clone().follow(folder, &node.config.name);
        following.map_err(Error::io(format_args!("read the static pods in {}", folder.display())))
    };
    let manifests = OptionFuture::from(node.config.settings.static_pods.as_deref().map(follow).transpose()?);
    let monitor = Monitor::new(node.clone(), Arc::new(pods.clone()));
    tokio::select! {
        Some(Err(cause)) = manifests => Err(Error::io("follow the manifests of static pods")(cause)),
        () = static_pods::mirror::keep(&node) => Ok(()),
        error = devices.serve(&node, pods.clone()) => Err(error),
        Err(cause) = plugins.run(Path::new(KUBELET_FOLDER)) => Err(Error::io("look for plugins")(cause)),
        () = storage.manager.clone().run() => Ok(()),
        () = coracle_disks::serve(storage.disks.clone(), node.client.clone(), &node.informers, &node.config.name) => Ok(()),
        () = stopper.now.cancelled() => Ok(()),
        () = shutdown::stop_pods(&stopper, &node, &pods) => {
            shutdown::sweep(&node, storage.clone()).await;
            Ok(())
        }
        () = last_known.keep(&node, &network_informers) => Ok(()),
        () = registration::keep_registered(&node) => Ok(()),
        error = enrolment::displacement(&node) => {
            last_known.forget().await;
            Err(error)
        }
        () = Dispatcher::new(node.clone(), pods.clone()).run() => Ok(()),
        () = monitor.run() => Ok(()),
        _ = api::serve(listener, tls, gate, Arc::new(pods.clone()), node.runtime.clone(), node.clone()) => Ok(()),
        ended = network.serve(network_client, &network_informers, &node.informers, stopper.now.clone()) => Ok(ended?),
    }
}

/// The first of the checks of [`preflight`], for callers who would otherwise stumble over the data folder before it.
pub fn require_root() -> Result<(), Error> {
    if rustix::process::geteuid().is_root() { Ok(()) } else { Err(Error::NotRoot) }
}

fn listen(config: &Config) -> Result<std::net::TcpListener, Error> {
    let any = if config.address.is_ipv4() { IpAddr::V4(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    std::net::TcpListener::bind((any, config.api_port)).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => Error::PortTaken(config.api_port),
        _ => Error::io(format_args!("listen on port {}", config.api_port))(cause),
    })
}

/// Volumes and links belong to the machine and not to a data folder, so only one process may manage them.
pub fn lock_machine() -> Result<File, Error> {
    let folder = fs::create_dir_all(KUBELET_FOLDER).and_then(|()| File::open(KUBELET_FOLDER));
    let folder = folder.map_err(Error::io(format_args!("open {KUBELET_FOLDER}")))?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning),
        Err(TryLockError::Error(cause)) => Err(Error::io(format_args!("lock {KUBELET_FOLDER}"))(cause)),
    }
}
