//! A machine that the cluster accepts as a node.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use coracle_client::{Claim, Client, Servers};
use coracle_pki::{Credential, NodeKey, Replaceable, tls};
use coracle_rules::membership::NETWORK_USER;

use crate::folder::{Folder, Item};
use crate::signing::{self, Particulars, Purpose};
use crate::token::JoinToken;
use crate::{Error, discovery, persist};

/// What `join` was given. A machine that has joined needs neither the URL nor the token again.
#[derive(Clone, Copy)]
pub struct Application<'a> {
    pub data_dir: &'a Path,
    pub name: &'a str,
    pub url: Option<&'a str>,
    pub token: Option<&'a JoinToken>,
}

pub struct Member {
    pub name: String,
    pub(crate) folder: Folder,
    pub(crate) key: NodeKey,
    pub(crate) authority_pem: String,
    /// It stays among the servers, since it may be that of a load balancer.
    pub(crate) given_url: Option<String>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) certificate: Arc<Replaceable>,
    /// Acts as the node.
    pub client: Client,
    /// Acts as its service proxy, DNS, network policy and ingress.
    pub network_client: Client,
}

impl Member {
    pub fn has_joined(data_dir: &Path) -> bool {
        Folder::of(data_dir).has_joined()
    }

    /// The membership as it is on disk, for a command beside the running node. It asks no server and writes nothing.
    pub fn stored(data_dir: &Path) -> Result<Self, Error> {
        let folder = Folder::of(data_dir);
        let certificate = folder.read(Item::Certificate)?.ok_or(Error::NotJoined)?;
        let credential = folder.key()?.credential(certificate);
        let name = &Particulars::of(&credential).ok_or(Error::NotJoined)?.node;
        Self::new(Application { data_dir, name, url: None, token: None }, &credential)
    }

    /// The URLs of the servers that it remembers.
    pub fn known_servers(&self) -> Result<Vec<String>, Error> {
        Ok(self.folder.read(Item::Servers)?.unwrap_or_default().lines().map(String::from).collect())
    }

    /// Joins, or takes up the membership that the machine has. It waits for as long as no server answers.
    pub async fn open(application: Application<'_>) -> Result<Self, Error> {
        let Application { name, token, .. } = application;
        let folder = Folder::of(application.data_dir);
        let held = folder.read(Item::Certificate)?;
        if let (Some(authority), Some(token), Some(_)) = (folder.read(Item::Authority)?, token, &held) {
            discovery::pinned(&authority, &token.pin).ok_or(Error::OtherCluster)?;
        }
        let Some(certificate) = held else { return Self::join(application).await };
        let credential = folder.key()?.credential(certificate);
        if let Some(particulars) = Particulars::of(&credential).filter(|it| it.node == name) {
            let member = Self::new(application, &credential)?;
            if particulars.expiry > SystemTime::now() {
                return Ok(member);
            }
            match persist("renew the node's certificate", || member.renew()).await {
                Err(Error::Api(error)) if error.code() == 401 => {}
                outcome => return outcome.map(|()| member),
            }
        }
        if token.is_some() { Self::join(application).await } else { Err(Error::Forgotten(name.into())) }
    }

    async fn join(application: Application<'_>) -> Result<Self, Error> {
        let Application { data_dir, name, url: Some(url), token: Some(token) } = application else {
            return Err(Error::NotJoined);
        };
        let authority_pem = persist("reach the cluster", || discovery::authority(url, &token.pin)).await?;
        let (folder, servers) = (Folder::of(data_dir), Servers::new(url, tls::client_config(&authority_pem, None)?)?);
        let (key, applicant) = (folder.key()?, Client::of_servers(servers, Claim::Token(&token.bearer))?);
        let credential = match persist("join", || signing::obtain(&applicant, &key, name, Purpose::Client)).await {
            Err(Error::Api(error)) if error.code() == 401 => return Err(Error::BadToken),
            outcome => outcome?,
        };
        folder.write(Item::Authority, &authority_pem)?;
        folder.write(Item::Servers, url)?;
        // Last, since it is what says that the machine has joined.
        folder.write(Item::Certificate, &credential.certificate_pem)?;
        Self::new(application, &credential)
    }

    fn new(Application { data_dir, name, url, .. }: Application, credential: &Credential) -> Result<Self, Error> {
        let folder = Folder::of(data_dir);
        let (authority_pem, stored) = (folder.read(Item::Authority)?, folder.read(Item::Servers)?.unwrap_or_default());
        let urls = Vec::from_iter(url.into_iter().chain(stored.lines()).map(String::from));
        let (authority_pem, first) = authority_pem.zip(urls.first()).ok_or(Error::NotJoined)?;
        let certificate = Replaceable::new(credential)?;
        let servers = Servers::new(first, certificate.clone().client_config(&authority_pem)?)?;
        servers.set(&urls)?;
        Ok(Self {
            name: name.into(),
            key: folder.key()?,
            folder,
            authority_pem,
            given_url: url.map(String::from),
            client: Client::of_servers(servers.clone(), Claim::Nothing)?,
            network_client: Client::of_servers(servers.clone(), Claim::ActingAs(NETWORK_USER))?,
            servers,
            certificate,
        })
    }

    /// What tells this machine from another of the same name.
    pub fn fingerprint(&self) -> String {
        self.key.fingerprint()
    }

    /// The flags that the cluster wants every machine to have, as a `--config` file. It waits for a server.
    pub fn settings(&self) -> impl Future<Output = Result<String, Error>> + use<> {
        let (client, folder) = (self.client.clone(), self.folder.clone());
        async move {
            let published = persist("reach the cluster", || async { Ok(discovery::settings(&client).await?) }).await?;
            let settings = published.or(folder.read(Item::Settings)?).unwrap_or_else(|| "{}".into());
            folder.write(Item::Settings, &settings)?;
            Ok(settings)
        }
    }

    /// What [`Self::settings`] gave last time.
    pub fn last_settings(&self) -> Result<Option<String>, Error> {
        Ok(self.folder.read(Item::Settings)?)
    }

    pub(crate) async fn renew(&self) -> Result<(), Error> {
        let credential = signing::obtain(&self.client, &self.key, &self.name, Purpose::Client).await?;
        self.certificate.replace(&credential)?;
        self.servers.reconnect();
        Ok(self.folder.write(Item::Certificate, &credential.certificate_pem)?)
    }
}
