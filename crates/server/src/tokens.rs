//! The tokens of service accounts: what they claim, and whether that still holds.

use coracle_api::{
    Kind, Object, Time,
    core::{Node, Pod, Secret, ServiceAccount},
};
use coracle_pki::{Identity, SecretClaims};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Caller, caller::CREDENTIAL_ID, catalog::Catalog};

/// Also the audience that stands for this server.
pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
/// The lifetime that admission gives to the token that it mounts in every pod.
pub const MOUNTED_SECONDS: i64 = 3607;
/// Many programs read that token only once, so it really lasts this long, or as long as its pod.
const EXTENDED_SECONDS: i64 = 365 * 24 * 3600;
/// Allows for clocks that differ, and gives a pod that is being deleted time to finish.
const LEEWAY_SECONDS: i64 = 60;
/// Marks a token Secret that has not been used for so long that it no longer counts.
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";

/// What a token that this cluster has signed says.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Signed {
    Requested(Box<Claims>),
    InSecret(SecretClaims),
}

#[derive(Deserialize, Serialize)]
pub struct Claims {
    aud: Vec<String>,
    exp: i64,
    iat: i64,
    iss: String,
    jti: String,
    #[serde(rename = "kubernetes.io")]
    ties: Ties,
    nbf: i64,
    sub: String,
}

/// The objects with which a token dies. Beside a pod, the node is only named.
#[derive(Default, Deserialize, Serialize)]
pub struct Ties {
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Tie>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Tie>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Tie>,
    pub serviceaccount: Tie,
    /// When an extended token should have been replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnafter: Option<i64>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Tie {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("token audiences {0:?} is invalid for the target audiences {1:?}")]
    Audience(Vec<String>, Vec<String>),
    #[error("service account token has expired")]
    Expired,
    #[error("service account token is not valid yet")]
    Early,
    #[error("service account token has been invalidated: its {0} {1:?} has been deleted")]
    Orphaned(&'static str, String),
    #[error("service account token has been invalidated: its Secret {0:?} does not hold it")]
    Withdrawn(String),
}

impl Claims {
    pub fn new(mut ties: Ties, audiences: &[String], now: Time, mut seconds: i64) -> Self {
        let now = now.seconds();
        if ties.pod.is_some() && seconds == MOUNTED_SECONDS && audiences.iter().all(|audience| audience == ISSUER) {
            (ties.warnafter, seconds) = (Some(now + seconds), EXTENDED_SECONDS);
        }
        Self {
            aud: audiences.into(),
            exp: now.saturating_add(seconds),
            iat: now,
            iss: ISSUER.into(),
            jti: Uuid::new_v4().to_string(),
            nbf: now,
            sub: Identity::service_account(&ties.namespace, &ties.serviceaccount.name).user,
            ties,
        }
    }

    fn check(&self, catalog: &Catalog, now: Time) -> Result<(), Rejection> {
        if now.seconds() - LEEWAY_SECONDS > self.exp {
            return Err(Rejection::Expired);
        }
        if now.seconds() + LEEWAY_SECONDS < self.nbf {
            return Err(Rejection::Early);
        }
        let Ties { namespace, node, pod, secret, serviceaccount, .. } = &self.ties;
        serviceaccount.check::<ServiceAccount>(catalog, namespace, now)?;
        match (pod, secret, node) {
            (Some(pod), ..) => pod.check::<Pod>(catalog, namespace, now),
            (_, Some(secret), _) => secret.check::<Secret>(catalog, namespace, now),
            (.., Some(node)) => node.check::<Node>(catalog, "", now),
            _ => Ok(()),
        }
    }

    fn holder(&self) -> Caller {
        let Ties { namespace, node, pod, serviceaccount, .. } = &self.ties;
        let mut holder = account_holder(namespace, &serviceaccount.name, &serviceaccount.uid);
        holder.note(CREDENTIAL_ID, format!("JTI={}", self.jti));
        for (kind, tie) in [("pod", pod), ("node", node)] {
            let Some(Tie { name, uid }) = tie else { continue };
            holder.note(&format!("authentication.kubernetes.io/{kind}-name"), name.clone());
            if !uid.is_empty() {
                holder.note(&format!("authentication.kubernetes.io/{kind}-uid"), uid.clone());
            }
        }
        holder
    }
}

fn account_holder(namespace: &str, name: &str, uid: &str) -> Caller {
    let mut holder = Caller::authenticated(Identity::service_account(namespace, name));
    holder.user.uid = uid.into();
    holder
}

impl Tie {
    pub fn to(object: &Object) -> Self {
        Self { name: object.name().into(), uid: object.meta().uid().into() }
    }

    fn check<K: Kind>(&self, catalog: &Catalog, namespace: &str, now: Time) -> Result<(), Rejection> {
        let is_alive = |object: Object| {
            object.meta().uid() == self.uid
                && object.meta().deletion_timestamp().is_none_or(|at| at.plus_seconds(LEEWAY_SECONDS) >= now)
        };
        if catalog.stored::<K>(namespace, &self.name).is_some_and(is_alive) {
            return Ok(());
        }
        Err(Rejection::Orphaned(K::RESOURCE.kind, self.name.clone()))
    }
}

impl Signed {
    pub fn holder(&self) -> Caller {
        match self {
            Self::Requested(claims) => claims.holder(),
            Self::InSecret(claims) => account_holder(&claims.namespace, &claims.account, &claims.account_uid),
        }
    }

    /// Whether the token still holds, and which of `wanted` audiences it is meant for.
    pub fn check(
        &self,
        catalog: &Catalog,
        token: &str,
        wanted: &[String],
        now: Time,
    ) -> Result<Vec<String>, Rejection> {
        let meant = match self {
            Self::Requested(claims) => claims.check(catalog, now).map(|()| claims.aud.clone())?,
            Self::InSecret(claims) => check_secret(claims, catalog, token).map(|()| vec![ISSUER.into()])?,
        };
        let shared = Vec::from_iter(meant.iter().filter(|audience| wanted.contains(audience)).cloned());
        if shared.is_empty() { Err(Rejection::Audience(meant, wanted.into())) } else { Ok(shared) }
    }
}

fn check_secret(claims: &SecretClaims, catalog: &Catalog, token: &str) -> Result<(), Rejection> {
    let is_live = |object: &Object| object.meta().deletion_timestamp().is_none();
    let account = catalog.stored::<ServiceAccount>(&claims.namespace, &claims.account).filter(is_live);
    if account.is_none_or(|account| account.meta().uid() != claims.account_uid) {
        return Err(Rejection::Orphaned(ServiceAccount::RESOURCE.kind, claims.account.clone()));
    }
    let secret = catalog.stored::<Secret>(&claims.namespace, &claims.secret).filter(is_live);
    let secret = secret.filter(|secret| secret.meta().label(INVALID_SINCE).is_none_or(str::is_empty));
    let held = secret.and_then(|secret| secret.decode::<Secret>().ok()?.data.remove("token"));
    let is_held = held.is_some_and(|held| held.ct_eq(token.as_bytes()).into());
    if is_held { Ok(()) } else { Err(Rejection::Withdrawn(claims.secret.clone())) }
}

#[cfg(test)]
mod tests {
    use coracle_api::meta::{DeleteOptions, ObjectMeta};

    use super::*;
    use crate::tests::{Scratch, named};

    #[tokio::test]
    async fn a_token_holds_for_its_lifetime_and_a_minute_beyond_the_deletion_of_its_account() {
        let scratch = Scratch::new();
        let server = scratch.open().await;
        let accounts = Scratch::client(&server).api::<ServiceAccount>("default");
        let metadata = ObjectMeta { finalizers: vec!["example.com/hold".into()], ..named("web") };
        let account = accounts.create(&ServiceAccount { metadata, ..ServiceAccount::default() }).await.unwrap();
        let ties = Ties { namespace: "default".into(), serviceaccount: Tie::to(&account), ..Ties::default() };
        let (now, audiences) = (Time::now(), [ISSUER.to_owned()]);
        let token = server.keys().tokens.sign(&Claims::new(ties, &audiences, now, 6000)).unwrap();
        let (signed, catalog) = (server.keys().tokens.verify::<Signed>(&token).unwrap(), &server.pipeline.catalog);
        let holds = |at: Time, after| signed.check(catalog, &token, &audiences, at.plus_seconds(after)).is_ok();
        assert_eq!([-61, -60, 6060, 6061].map(|after| holds(now, after)), [false, true, true, false]);

        let deleted = accounts.delete("web", DeleteOptions::default()).await.unwrap().unwrap();
        assert_eq!([60, 61].map(|after| holds(deleted.meta().deletion_timestamp().unwrap(), after)), [true, false]);
    }

    #[test]
    fn only_the_token_that_admission_mounts_is_extended() {
        let lifetime = |has_pod: bool, audience: &str, seconds| {
            let ties = Ties { pod: has_pod.then(Tie::default), ..Ties::default() };
            Claims::new(ties, &[audience.into()], Time::from_seconds(0), seconds).exp
        };
        assert_eq!(lifetime(true, ISSUER, 3607), EXTENDED_SECONDS);
        assert_eq!([lifetime(true, ISSUER, 3600), lifetime(true, "vault", 3607)], [3600, 3607]);
        assert_eq!(lifetime(false, ISSUER, 3607), 3607);
    }
}
