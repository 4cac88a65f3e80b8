//! Whose a bearer token is. Certificates and impersonation belong to a connection or a request, and are in `http`.

mod bootstrap;
mod configuration;
mod oidc;
mod webhook;

use std::{sync::Arc, time::Duration};

use coracle_api::Time;
use coracle_pki::TokenError;

use self::{configuration::Configuration, webhook::TokenWebhook};
use crate::{
    Caller,
    access::{
        files::{self, AccessFiles, FileError},
        memo::{Kept, Memo},
    },
    pipeline::Pipeline,
    tokens::{ISSUER, Signed},
};

/// Only the check of the signature is spared. Expiry and the token's objects are looked at on every use.
const SIGNATURE_LIFETIME: Duration = Duration::from_mins(10);

type Verified = (Arc<Signed>, Arc<Caller>);

pub struct Authenticator {
    configuration: Configuration,
    webhook: Option<TokenWebhook>,
    signed: Memo<Verified, TokenError>,
}

#[derive(Clone)]
pub struct Holder {
    pub caller: Arc<Caller>,
    /// Those of the audiences asked about for which the token is meant.
    pub audiences: Vec<String>,
}

/// Why a token was refused, if more can be said than that nobody knows it. It never quotes the token.
pub type Rejection = Option<String>;

impl Authenticator {
    pub fn load(files: &AccessFiles) -> Result<Self, FileError> {
        Ok(Self {
            configuration: files::using(files.authentication.as_ref(), Configuration::read)?.unwrap_or_default(),
            webhook: files::using(files.token_webhook.as_ref(), TokenWebhook::at)?,
            signed: Memo::default(),
        })
    }

    /// Whether a request for this path may come without credentials. RBAC still has to allow it.
    pub fn admits_anonymous(&self, path: &str) -> bool {
        self.configuration.anonymous_paths.as_ref().is_none_or(|paths| paths.iter().any(|it| it == path))
    }
}

impl Pipeline {
    /// No `audiences` stands for this server's own.
    pub async fn authenticate(&self, token: &str, audiences: &[String], now: Time) -> Result<Holder, Rejection> {
        let own = [ISSUER.to_owned()];
        let (audiences, authenticator) =
            (if audiences.is_empty() { &own } else { audiences }, &self.access.authenticator);
        // A token that this cluster has signed is judged here alone, and is never shown to another server.
        if let Ok((signed, caller)) =
            authenticator.signed.recall(&[token.as_bytes()], async { self.verify(token) }).await
        {
            let audiences = signed.check(&self.catalog, token, audiences, now).map_err(|cause| cause.to_string())?;
            return Ok(Holder { caller, audiences });
        }
        // These know of no audiences, so their tokens are meant for this server only.
        let mut rejection = None;
        if audiences.contains(&own[0]) {
            let caller = match bootstrap::holder(&self.catalog, token, now) {
                Some(caller) => Ok(caller.into()),
                None => Box::pin(authenticator.configuration.issuers.holder(token, now)).await,
            };
            match caller {
                Ok(caller) => return Ok(Holder { caller, audiences: own.into() }),
                Err(cause) => rejection = cause,
            }
        }
        match &authenticator.webhook {
            Some(webhook) => Box::pin(webhook.holder(token, audiences)).await.map_err(|cause| rejection.or(cause)),
            None => Err(rejection),
        }
    }

    fn verify(&self, token: &str) -> Result<Kept<Verified>, TokenError> {
        let signed: Signed = self.keys.tokens.verify(token)?;
        let caller = signed.holder().into();
        Ok(Kept { value: (signed.into(), caller), lifetime: SIGNATURE_LIFETIME, bytes: 2 * token.len() })
    }
}
