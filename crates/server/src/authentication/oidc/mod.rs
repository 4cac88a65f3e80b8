//! The ID tokens of OpenID Connect providers.

mod jwt;
mod keys;
mod mapping;

use std::{sync::Arc, time::Duration};

use coracle_api::Time;
use serde::Deserialize;
use serde_json::Value;

use self::{jwt::Jwt, keys::KeySet, mapping::Mapping};
use super::Rejection;
use crate::{
    Caller,
    access::{
        memo::{Kept, Memo},
        require,
    },
    tokens::ISSUER,
};

/// How long a token that has passed is not checked again, and so how long it outlives its key.
const LIFETIME_SECONDS: f64 = 10.0;
/// For a provider whose clock is ahead. Expiry gets none.
const LEEWAY_SECONDS: f64 = 300.0;

/// An entry of `jwt` in an AuthenticationConfiguration.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    issuer: IssuerSettings,
    #[serde(default)]
    claim_validation_rules: Vec<mapping::RuleSettings>,
    claim_mappings: mapping::Settings,
    #[serde(default)]
    user_validation_rules: Vec<mapping::RuleSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct IssuerSettings {
    url: String,
    #[serde(rename = "discoveryURL")]
    discovery_url: Option<String>,
    #[serde(default)]
    certificate_authority: String,
    audiences: Vec<String>,
    #[serde(default)]
    audience_match_policy: String,
}

#[derive(Default)]
pub struct Issuers {
    issuers: Vec<Issuer>,
    holders: Memo<Arc<Caller>, Rejection>,
}

struct Issuer {
    url: String,
    audiences: Vec<String>,
    keys: KeySet,
    mapping: Mapping,
}

impl Issuers {
    /// Calls no provider, so that one which is down, or runs in the cluster, does not hold up the start.
    pub fn new(all: Vec<Settings>) -> Result<Self, String> {
        let mut issuers = Vec::<Issuer>::new();
        for settings in all {
            let url = settings.issuer.url.clone();
            let is_new = url != ISSUER && issuers.iter().all(|known| known.url != url);
            let issuer =
                require(is_new, "it is the cluster's own, or is listed twice").and_then(|()| Issuer::new(settings));
            issuers.push(issuer.map_err(|cause| format!("issuer {url:?}: {cause}"))?);
        }
        Ok(Self { issuers, holders: Memo::default() })
    }

    pub async fn holder(&self, token: &str, now: Time) -> Result<Arc<Caller>, Rejection> {
        let check = async {
            let jwt = Jwt::parse(token).ok_or(None)?;
            let issuer = self.issuers.iter().find(|issuer| jwt.claims["iss"] == issuer.url).ok_or(None)?;
            let (caller, lifetime) = issuer.holder(&jwt, now).await.map_err(|cause| format!("oidc: {cause}"))?;
            Ok::<_, Rejection>(Kept { value: caller.into(), lifetime, bytes: 2 * token.len() })
        };
        self.holders.recall(&[token.as_bytes()], check).await.map_err(Arc::unwrap_or_clone)
    }
}

impl Issuer {
    fn new(settings: Settings) -> Result<Self, String> {
        let IssuerSettings { url, discovery_url, certificate_authority, audiences, audience_match_policy } =
            settings.issuer;
        let discovery = discovery_url.filter(|given| !given.is_empty());
        let discovery =
            discovery.unwrap_or_else(|| format!("{}/.well-known/openid-configuration", url.trim_end_matches('/')));
        let is_plain = |url: &String| url.starts_with("https://") && !url.contains(['?', '#']);
        require(
            [&url, &discovery].into_iter().all(is_plain),
            "its URLs must be https:// and have no query or fragment",
        )?;
        require(!audiences.is_empty() && !audiences.contains(&String::new()), "audiences must name at least one")?;
        let matches_any =
            audience_match_policy == "MatchAny" || (audience_match_policy.is_empty() && audiences.len() == 1);
        require(matches_any, "audienceMatchPolicy must be MatchAny, and may be left out only for a single audience")?;
        Ok(Self {
            keys: KeySet::new(&url, discovery, &certificate_authority)?,
            mapping: Mapping::new(
                settings.claim_mappings,
                settings.claim_validation_rules,
                settings.user_validation_rules,
            )?,
            url,
            audiences,
        })
    }

    /// Also says for how long the answer holds.
    async fn holder(&self, jwt: &Jwt<'_>, now: Time) -> Result<(Caller, Duration), String> {
        let (claims, now) = (&jwt.claims, now.seconds() as f64);
        let named = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let is_meant = named.iter().filter_map(Value::as_str).any(|named| self.audiences.iter().any(|it| it == named));
        require(is_meant, "the token is meant for another audience")?;
        let left = claims["exp"].as_f64().map(|expiry| expiry - now).filter(|left| *left > 0.0);
        let left = left.ok_or("the token has expired, or has no expiry")?;
        require(
            claims["nbf"].as_f64().is_none_or(|start| start <= now + LEEWAY_SECONDS),
            "the token is not valid yet",
        )?;
        self.keys.verify(jwt).await?;
        Ok((self.mapping.holder(claims)?, Duration::from_secs_f64(left.min(LIFETIME_SECONDS))))
    }
}
