//! Keeps a member's certificates fresh and its list of servers right.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::discovery::EndpointSlice;
use coracle_client::{Informers, Selection};
use coracle_pki::{Credential, Replaceable};
use coracle_rules::membership::servers;
use rustls::ServerConfig;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::folder::Item;
use crate::signing::{self, Particulars, Purpose};
use crate::{Error, Member, persist};

/// A sleep does not notice that the clock is set, or that the machine was suspended.
const CLOCK_CHECK: Duration = Duration::from_secs(60);
/// Also the least time between renewals, which matters where this machine's clock is far ahead of the cluster's.
const PAUSE: Duration = Duration::from_secs(300);
/// Beyond this many, servers that are no longer listed are forgotten.
const MOST_SERVERS: usize = 16;

impl Member {
    /// Returns the settings of the node's API, and the work that must run beside the node.
    ///
    /// The API starts with a certificate of its own making, which is all that a cluster needs that approves none.
    pub fn upkeep(self, names: Vec<String>) -> Result<(ServerConfig, impl Future<Output = Infallible>), Error> {
        let serving = Replaceable::new(&self.key.self_signed(&names)?)?;
        let config = serving.clone().server_config(&self.authority_pem)?;
        let work = async move {
            tokio::select! {
                never = self.keep_client_certificate() => never,
                never = self.keep_serving_certificate(&serving, &names) => never,
                never = self.follow_servers() => never,
            }
        };
        Ok((config, work))
    }

    async fn keep_client_certificate(&self) -> Infallible {
        loop {
            if let Ok(Some(certificate)) = self.folder.read(Item::Certificate) {
                until_renewal(&self.key.credential(certificate)).await;
            }
            if let Err(error) = persist("renew the node's certificate", || self.renew()).await {
                tracing::warn!(%error, "cannot renew the node's certificate");
            }
            sleep(PAUSE).await;
        }
    }

    async fn keep_serving_certificate(&self, serving: &Arc<Replaceable>, names: &[String]) -> Infallible {
        let obtain = || async {
            let credential = signing::obtain(&self.client, &self.key, &self.name, Purpose::Serving(names)).await?;
            serving.replace(&credential)?;
            Ok(credential)
        };
        loop {
            match persist("get a certificate for the node's API", obtain).await {
                Ok(credential) => until_renewal(&credential).await,
                Err(error) => tracing::warn!(%error, "cannot get a certificate for the node's API"),
            }
            sleep(PAUSE).await;
        }
    }

    async fn follow_servers(&self) -> Infallible {
        let urls_of = |slice: &EndpointSlice| Vec::from_iter(servers(slice).iter().map(|it| format!("https://{it}")));
        let informers = Informers::new(self.network_client.clone()).in_namespace("default");
        let slice = informers.cache(Selection::named("kubernetes"), move |slice| Some(urls_of(slice)));
        let (sender, mut listed) = watch::channel(Vec::new());
        slice.on_change(move |_, new| _ = new.map(|new| sender.send_replace(new.summary.clone())));
        loop {
            if listed.changed().await.is_err() {
                return std::future::pending().await;
            }
            let urls = listed.borrow_and_update().clone();
            if let Err(error) = self.know_servers(urls) {
                tracing::warn!(%error, "cannot note the cluster's servers");
            }
        }
    }

    fn know_servers(&self, mut urls: Vec<String>) -> Result<(), Error> {
        if urls.is_empty() {
            return Ok(());
        }
        // A server that is down is not listed, but may be the first to come back.
        for earlier in self.given_url.clone().into_iter().chain(self.known_servers()?) {
            if urls.len() < MOST_SERVERS && !urls.contains(&earlier) {
                urls.push(earlier);
            }
        }
        self.servers.set(&urls)?;
        Ok(self.folder.write(Item::Servers, &urls.join("\n"))?)
    }
}

async fn until_renewal(credential: &Credential) {
    let Some(Particulars { start, renewal, .. }) = Particulars::of(credential) else { return };
    // It has yet to begin if the server's clock was ahead. An unset clock here proves nothing.
    let misdated = SystemTime::UNIX_EPOCH + Duration::from_secs(coracle_pki::EARLIEST_TIME.unsigned_abs())..start;
    while let Ok(left) = renewal.duration_since(SystemTime::now())
        && !misdated.contains(&SystemTime::now())
    {
        sleep(left.min(CLOCK_CHECK)).await;
    }
}
