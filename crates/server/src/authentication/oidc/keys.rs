//! A provider's public keys, fetched when a token needs them.

use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::Instant};

use super::jwt::{Jwt, Key};
use crate::{
    access::require,
    outbound::{Outbound, Settings},
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can send a token that no key verifies, and must not make this server flood the provider.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);
/// After this the keys are fetched again, so that one which was withdrawn stops counting.
const MAX_AGE: Duration = Duration::from_hours(1);
const MAX_KEYS: usize = 100;

pub struct KeySet {
    issuer: String,
    discovery_url: String,
    client: Outbound,
    /// They stay while the provider cannot be reached.
    keys: RwLock<Vec<Key>>,
    last_attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    ended: Instant,
    outcome: Result<(), String>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Published {
    keys: Vec<Key>,
}

impl KeySet {
    pub fn new(issuer: &str, discovery_url: String, ca_bundle: &str) -> Result<Self, String> {
        let client = Outbound::new(Settings { ca_bundle: ca_bundle.as_bytes(), ..Settings::default() });
        let client = client.map_err(|cause| cause.to_string())?;
        Ok(Self {
            issuer: issuer.into(),
            discovery_url,
            client,
            keys: RwLock::default(),
            last_attempt: Mutex::default(),
        })
    }

    pub async fn verify(&self, jwt: &Jwt<'_>) -> Result<(), String> {
        let is_signed = || self.keys.read().iter().any(|key| jwt.is_signed_by(key));
        // A token of a known key does not wait for a fetch that another has set off.
        let is_due =
            self.last_attempt.try_lock().is_ok_and(|last| last.as_ref().is_none_or(|it| it.ended.elapsed() > MAX_AGE));
        if !is_due && is_signed() {
            return Ok(());
        }
        let fetched = self.refresh().await;
        if is_signed() { Ok(()) } else { fetched.and(Err("no key of the issuer has signed the token".into())) }
    }

    async fn refresh(&self) -> Result<(), String> {
        let mut last = self.last_attempt.lock().await;
        if let Some(recent) = last.as_ref().filter(|it| it.ended.elapsed() < SHORTEST_INTERVAL) {
            return recent.outcome.clone();
        }
        // Noted first, so that a client which hangs up cannot start one fetch after another.
        *last = Some(Attempt { ended: Instant::now(), outcome: Err("the issuer's keys have not been fetched".into()) });
        let outcome = self.fetch().await.map(|keys| *self.keys.write() = keys);
        if let Err(cause) = &outcome {
            tracing::warn!(issuer = self.issuer, "cannot fetch the keys of an OIDC provider: {cause}");
        }
        last.insert(Attempt { ended: Instant::now(), outcome }).outcome.clone()
    }

    async fn fetch(&self) -> Result<Vec<Key>, String> {
        let Discovery { issuer, jwks_uri } = self.get(&self.discovery_url).await?;
        require(issuer == self.issuer, &format!("{} is about the issuer {issuer:?}", self.discovery_url))?;
        let Published { keys } = self.get(&jwks_uri).await?;
        require(keys.len() <= MAX_KEYS, &format!("{jwks_uri} has more than {MAX_KEYS} keys")).map(|()| keys)
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, String> {
        let body = self.client.get(url, TIMEOUT).await.map_err(|cause| format!("{url}: {cause}"))?;
        serde_json::from_slice(&body).map_err(|cause| format!("{url}: {cause}"))
    }
}
