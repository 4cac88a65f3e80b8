//! The administrator's kubeconfig, whose certificate is renewed at half of its life.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use coracle_client::clock;
use coracle_pki::{Credential, Identity, Kubeconfig};
use coracle_server::Server;
use tokio::time::sleep;

const RETRY: Duration = Duration::from_secs(60);

pub fn administrator() -> Identity {
    Identity::new("admin", &["system:masters"])
}

pub struct Keeper {
    server: Arc<Server>,
    path: PathBuf,
    url: String,
    /// What the file holds, unless writing it has failed.
    written: Option<Credential>,
}

impl Keeper {
    /// Writes the file. If there is one already, a full disk does not keep the cluster from starting.
    pub fn start(server: Arc<Server>, path: PathBuf, url: &str) -> Result<Self> {
        let mut keeper = Self { server, path, url: url.into(), written: None };
        if keeper.path.exists() {
            keeper.renew();
        } else {
            keeper.written = Some(keeper.write()?);
        }
        Ok(keeper)
    }

    pub async fn run(mut self) -> Result<()> {
        let mut jumps = clock::jumps();
        loop {
            let wait = self.written.as_ref().map_or(RETRY, Credential::until_renewal);
            // The serving certificate is as old, and a client that meets it due is about to need this one.
            tokio::select! {
                () = sleep(wait) => {}
                _ = jumps.changed() => continue,
                () = self.server.renewed() => {}
            }
            self.renew();
        }
    }

    fn renew(&mut self) {
        self.written = self.write().inspect_err(|error| tracing::warn!("cannot renew the kubeconfig: {error}")).ok();
    }

    fn write(&self) -> Result<Credential, coracle_pki::Error> {
        let authority = &self.server.keys().authority;
        let credential = authority.issue_client(&administrator())?;
        Kubeconfig::new(&self.url, authority.certificate_pem(), credential.clone()).write(&self.path)?;
        Ok(credential)
    }
}
