//! The service account tokens of one pod.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use coracle_api::authentication::{BoundObjectReference, TokenRequest, TokenRequestSpec, TokenRequestStatus};
use coracle_api::core::{Pod, ServiceAccount};
use coracle_api::{ApiError, Time};
use coracle_client::Client;

use crate::TokenSpec;

const SHORTEST_USE: Duration = Duration::from_secs(10);
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Tokens(BTreeMap<TokenSpec, Token>);

struct Token {
    granted: TokenRequestStatus,
    /// If the clock goes back before this, the token is not valid yet.
    granted_at: SystemTime,
    renew_at: SystemTime,
}

impl Tokens {
    /// A token that is bound to the pod and has a fifth of its life left at least.
    pub async fn get(&mut self, client: &Client, pod: &Pod, spec: &TokenSpec) -> Result<String, ApiError> {
        Ok(self.granted(client, pod, spec).await?.token.clone())
    }

    /// The same with its expiry.
    pub async fn granted(
        &mut self,
        client: &Client,
        pod: &Pod,
        spec: &TokenSpec,
    ) -> Result<&TokenRequestStatus, ApiError> {
        let is_fresh = |token: &Token| (token.granted_at..token.renew_at).contains(&SystemTime::now());
        let token = match self.0.remove(spec).filter(is_fresh) {
            Some(token) => token,
            None => request(client, pod, spec).await?,
        };
        Ok(&self.0.entry(spec.clone()).or_insert(token).granted)
    }

    /// When the first of them is due.
    pub fn renew_at(&self) -> Option<SystemTime> {
        self.0.values().map(|token| token.renew_at).min()
    }
}

async fn request(client: &Client, pod: &Pod, spec: &TokenSpec) -> Result<Token, ApiError> {
    let (name, uid) = (pod.metadata.name.clone(), pod.metadata.uid.clone());
    let spec = TokenRequestSpec {
        audiences: Vec::from_iter(Some(spec.audience.clone()).filter(|audience| !audience.is_empty())),
        expiration_seconds: spec.expiration_seconds,
        bound_object_ref: Some(Box::new(BoundObjectReference {
            kind: "Pod".into(),
            api_version: "v1".into(),
            name,
            uid,
        })),
    };
    let accounts = client.api::<ServiceAccount>(&pod.metadata.namespace);
    let request = TokenRequest { spec, ..Default::default() };
    let granted_at = SystemTime::now();
    let reply = accounts.create_subresource(&pod.spec.service_account_name, "token", &request).await?;
    let granted = reply.ok_or_else(|| ApiError::internal("the server sent no token"))?.decode::<TokenRequest>()?.status;
    Ok(Token { granted_at, renew_at: granted_at + use_for(Time::now(), granted.expiration_timestamp), granted })
}

fn use_for(now: Time, expiry: Option<Time>) -> Duration {
    let until = |expiry: Time| Duration::from_secs((expiry.seconds() - now.seconds()).max(0).unsigned_abs());
    (expiry.map_or(LONGEST_USE, until) / 5 * 4).clamp(SHORTEST_USE, LONGEST_USE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_at_four_fifths_of_its_life_but_daily_and_never_in_a_tight_loop() {
        let now = Time::from_seconds(1000);
        for (expiry, expected) in [(1600, 480), (1_000_000, 86_400), (500, 10)] {
            assert_eq!(use_for(now, Some(Time::from_seconds(expiry))).as_secs(), expected);
        }
    }
}
