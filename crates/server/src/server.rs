//! Opens a cluster's state and serves it.

use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use coracle_api::ApiError;
use coracle_client::Client;
use coracle_pki::{
    Identity, Keys, Renewing,
    tls::{self, ClientCertificate},
};
use coracle_store::{EtcdConfig, Home, Limits, OpenError};
use ipnet::IpNet;
use tokio::{net::TcpListener, sync::Notify};
use tokio_util::sync::CancellationToken;

use crate::{
    Caller,
    access::{
        Policy,
        files::{AccessFiles, FileError},
    },
    audit,
    http::Gateway,
    local::Local,
    pipeline::Pipeline,
    relay::Relay,
    upkeep::Upkeep,
};

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    /// Where pods and other machines reach the server.
    pub address: SocketAddr,
    pub host_name: String,
    /// Further DNS names and addresses for the serving certificate.
    pub extra_names: Vec<String>,
    /// Without it the store is embedded.
    pub etcd: Option<EtcdConfig>,
    /// One, or one of each family. The first is that of the `kubernetes` Service, and of any that does not choose.
    pub service_ranges: Vec<IpNet>,
    pub cluster_domain: String,
    /// Whether these parts run in this process.
    pub runs_node: bool,
    pub runs_controllers: bool,
    pub runs_scheduler: bool,
    /// How many requests run at once, a long list counting as several.
    pub seats: u32,
    pub audit: Option<audit::Config>,
    pub access: AccessFiles,
}

impl Config {
    /// Such a server has only the roles and the APIs that upstream's has.
    pub(crate) fn runs_alone(&self) -> bool {
        !(self.runs_node || self.runs_controllers || self.runs_scheduler)
    }

    pub(crate) fn store_dir(&self) -> PathBuf {
        Home::new(&self.data_dir).store_dir()
    }

    /// The cluster IP of the `kubernetes` Service.
    pub(crate) fn service_address(&self) -> Option<IpAddr> {
        let range = self.service_ranges.first()?;
        range.hosts().find(|host| *host != range.network())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error(transparent)]
    Keys(#[from] coracle_pki::Error),
    #[error(transparent)]
    Access(#[from] FileError),
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error("cannot make the cluster's own objects: {0}")]
    Bootstrap(#[from] ApiError),
    #[error("{0}")]
    StoreLost(String),
}

pub struct Server {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) upkeep: Arc<Upkeep>,
    renewal: Arc<Notify>,
}

impl Server {
    /// Opens the store and the keys, making them on a first start. Clients inside the process can then be served.
    pub async fn open(config: Config) -> Result<Self, Error> {
        let policy = Policy::load(&config.access)?;
        // The store comes first, because its lock also keeps a second process from making other keys.
        let home = Home::new(&config.data_dir);
        let store = home.open(config.etcd.as_ref(), Limits::default()).await?;
        let keys = Keys::open(&home.keys_dir())?;
        let pipeline = Arc::new(Pipeline::new(config, store, keys, policy, Caller::authenticated(own_identity()))?);
        Ok(Self { upkeep: Arc::new(Upkeep::bootstrap(pipeline.clone()).await?), pipeline, renewal: Arc::default() })
    }

    /// Writes a backup of the cluster as it is now.
    pub async fn export(&self, out: impl Write + Send + 'static) -> Result<(), Error> {
        Ok(Home::new(&self.pipeline.config.data_dir).export(&self.pipeline.store, out).await.map(drop)?)
    }

    /// Waits until a handshake has found the serving certificate due, and has renewed it.
    pub async fn renewed(&self) {
        self.renewal.notified().await;
    }

    pub fn keys(&self) -> &Keys {
        &self.pipeline.keys
    }

    /// A client that acts as `identity`, and whose writes belong to `manager`.
    pub fn client(&self, identity: Identity, manager: &str) -> Client {
        let caller = Arc::new(Caller::authenticated(identity));
        Client::new(Arc::new(Local { pipeline: self.pipeline.clone(), caller, manager: manager.into() }))
    }

    /// The hosts and addresses in its certificate.
    pub fn names(&self) -> (Vec<String>, Vec<IpAddr>) {
        let config = &self.pipeline.config;
        let Config { address, host_name, cluster_domain, .. } = config;
        let full_name = format!("kubernetes.default.svc.{cluster_domain}");
        let mut names =
            vec!["localhost", host_name, "kubernetes", "kubernetes.default", "kubernetes.default.svc", &full_name];
        let mut addresses: Vec<IpAddr> = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into(), address.ip()];
        addresses.extend(config.service_address());
        for name in &config.extra_names {
            name.parse().map_or_else(|_| names.push(name), |address| addresses.push(address));
        }
        (names.into_iter().map(String::from).collect(), addresses)
    }

    /// Serves HTTPS until `shutdown`, or until the store is lost: after a panic, or if etcd holds another cluster.
    pub async fn serve(&self, listener: TcpListener, shutdown: CancellationToken) -> Result<(), Error> {
        let (authority, (hosts, addresses)) = (&self.keys().authority, self.names());
        let names = Vec::from_iter(hosts.iter().map(String::as_str));
        let renewal = self.renewal.clone();
        let serving = Renewing::server(authority, "coracle", &names, &addresses)?;
        let serving =
            serving.on_renewal(move || renewal.notify_one()).serve(ClientCertificate::OptionalAndMaybeExpired)?;
        let to_nodes = tls::client_config(authority.certificate_pem(), None)?;
        let to_nodes = Renewing::client(authority, &own_identity())?.identify(to_nodes);
        let [to_nodes, to_workloads] = [to_nodes, tls::unverified_client_config(None)?].map(|it| Relay::new(it, None));
        let gateway =
            Gateway::new(self.pipeline.clone(), self.upkeep.clone(), to_nodes, to_workloads, shutdown.clone());
        // Connections already queue at the listener, so a client that finds the endpoint is answered.
        self.upkeep.publish().await;
        let work =
            async { tokio::join!(Arc::new(gateway).serve(listener, Arc::new(serving).into()), self.upkeep.run()) };
        tokio::select! {
            _ = shutdown.run_until_cancelled(work) => Ok(()),
            cause = self.pipeline.store.failure() => Err(Error::StoreLost(cause)),
        }
    }

    /// Withdraws the server's endpoint, finishes the writes that are under way, ends all watches and releases the data
    /// folder. Call it after [`Self::serve`] has ended.
    pub async fn close(&self) {
        self.upkeep.withdraw().await;
        self.pipeline.store.close();
    }
}

fn own_identity() -> Identity {
    Identity::new("system:apiserver", &[crate::caller::MASTERS])
}
