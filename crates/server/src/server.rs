//! Opens a cluster's state and serves it.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
};

use coracle_api::ApiError;
use coracle_client::Client;
use coracle_pki::{
    Identity, Keys,
    tls::{self, ClientCertificate},
};
use coracle_store::{OpenError, Store};
use ipnet::IpNet;
use tokio::net::TcpListener;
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

/// Within the data folder.
const STORE: &str = "store";
const SECRETS_KEY: &str = "keys/secrets.key";

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    /// Where pods and other machines reach the server.
    pub address: SocketAddr,
    pub host_name: String,
    pub service_range: IpNet,
    pub cluster_domain: String,
    /// Whether these parts run in this process, which is what their ComponentStatus says.
    pub runs_controllers: bool,
    pub runs_scheduler: bool,
    /// How many requests run at once, a long list counting as several.
    pub seats: u32,
    pub audit: Option<audit::Config>,
    /// Roles that upstream does not have are made only if some part runs.
    pub runs_node: bool,
    pub access: AccessFiles,
}

impl Config {
    pub(crate) fn store_dir(&self) -> PathBuf {
        self.data_dir.join(STORE)
    }

    /// The cluster IP of the `kubernetes` Service.
    pub(crate) fn service_address(&self) -> Option<IpAddr> {
        self.service_range.hosts().find(|host| *host != self.service_range.network())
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
}

pub struct Server {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) upkeep: Arc<Upkeep>,
}

impl Server {
    /// Opens the store and the keys, making them on a first start. Clients inside the process can then be served.
    pub async fn open(config: Config) -> Result<Self, Error> {
        let policy = Policy::load(&config.access)?;
        // The store comes first, because its lock also keeps a second process from making other keys.
        let store = Store::open(&config.data_dir.join(STORE), &config.data_dir.join(SECRETS_KEY))?;
        let keys = Keys::open(&config.data_dir.join("keys"))?;
        let pipeline = Arc::new(Pipeline::new(config, store, keys, policy, Caller::authenticated(own_identity()))?);
        Ok(Self { upkeep: Arc::new(Upkeep::bootstrap(pipeline.clone()).await?), pipeline })
    }

    /// Encrypts the Secrets of a cluster that is not running with a new key.
    pub fn rotate_secrets_key(data_dir: &Path) -> Result<(), Error> {
        Ok(Store::rotate_key(&data_dir.join(STORE), &data_dir.join(SECRETS_KEY))?)
    }

    pub fn keys(&self) -> &Keys {
        &self.pipeline.keys
    }

    /// A client that acts as `identity`, and whose writes belong to `manager`.
    pub fn client(&self, identity: Identity, manager: &str) -> Client {
        let caller = Arc::new(Caller::authenticated(identity));
        Client::new(Arc::new(Local { pipeline: self.pipeline.clone(), caller, manager: manager.into() }))
    }

    /// Serves HTTPS until `shutdown`.
    pub async fn serve(&self, listener: TcpListener, shutdown: CancellationToken) -> Result<(), Error> {
        let (config, authority) = (&self.pipeline.config, &self.keys().authority);
        let Config { address, host_name, cluster_domain, .. } = config;
        let full_name = format!("kubernetes.default.svc.{cluster_domain}");
        let names = ["localhost", host_name, "kubernetes", "kubernetes.default", "kubernetes.default.svc", &full_name];
        let mut addresses: Vec<IpAddr> = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into(), address.ip()];
        addresses.extend(config.service_address());

        let serving = authority.issue_server("coracle", &names, &addresses)?;
        let serving = tls::server_config(&serving, authority.certificate_pem(), ClientCertificate::Optional)?;
        let to_nodes =
            tls::client_config(authority.certificate_pem(), Some(&authority.issue_client(&own_identity())?))?;
        let [to_nodes, to_workloads] = [to_nodes, tls::unverified_client_config(None)?].map(|it| Relay::new(it, None));
        let gateway =
            Gateway::new(self.pipeline.clone(), self.upkeep.clone(), to_nodes, to_workloads, shutdown.clone());
        // Connections already queue at the listener, so a client that finds the endpoint is answered.
        self.upkeep.publish().await;
        let work =
            async { tokio::join!(Arc::new(gateway).serve(listener, Arc::new(serving).into()), self.upkeep.run()) };
        shutdown.run_until_cancelled(work).await;
        Ok(())
    }

    /// Withdraws the server's endpoint, finishes the writes that are under way, ends all watches and releases the data
    /// folder. Call it after [`Self::serve`] has ended.
    pub async fn close(&self) {
        self.upkeep.withdraw().await;
        self.pipeline.store.close();
    }
}

fn own_identity() -> Identity {
    Identity::new("system:apiserver", &["system:masters"])
}
