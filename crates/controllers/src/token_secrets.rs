//! Fills each Secret of the type `kubernetes.io/service-account-token` with a token of the account that it names, and
//! deletes it with that account.

use coracle_api::core::{Secret, ServiceAccount};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Entry, Key, Selection, WorkQueue};
use coracle_pki::{SecretClaims, TokenKey};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

const TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// What a token Secret is filled from.
pub struct Issuer {
    pub key: TokenKey,
    /// The PEM that the holder verifies the API server with.
    pub root_ca: String,
}

/// It names the account too, which a Secret that is gone can no longer tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Pair {
    secret: Key,
    account: Key,
}

pub async fn run(executor: Executor, issuer: Issuer) {
    let account_of = |secret: &Object| Some(Key::new(secret.namespace(), secret.meta().annotation(ACCOUNT_NAME)?));
    let secrets = executor.informers.cache_objects(Secret::RESOURCE, Selection::all().field("type", TYPE), account_of);
    let accounts = executor.informers.cache_objects(ServiceAccount::RESOURCE, Selection::all(), |_| Some(()));
    let (by_account, queue) = (secrets.index(|secret| [secret.summary.clone()]), WorkQueue::default());
    let pair = |secret: &Entry<Key>| Pair { secret: secret.key.clone(), account: secret.summary.clone() };
    let (on_secret, on_account) = (queue.clone(), queue.clone());
    secrets.on_change(move |old, new| old.into_iter().chain(new).for_each(|secret| on_secret.add(pair(secret))));
    accounts.on_change(move |old, new| {
        let concerned = old.or(new).into_iter().flat_map(|account| by_account.get(&account.key));
        concerned.for_each(|secret| on_account.add(pair(&secret)));
    });
    secrets.synced().await;
    let client = executor.client.clone();
    executor.run(Filler { issuer, client, secrets, _accounts: accounts }, queue).await;
}

struct Filler {
    issuer: Issuer,
    client: Client,
    secrets: Cache<Key>,
    _accounts: Cache<()>,
}

impl Controller for Filler {
    type Key = Pair;

    async fn plan(&self, Pair { secret, account }: &Pair) -> Result<Plan, ApiError> {
        let cached = self.secrets.get(secret);
        if cached.as_ref().is_some_and(|secret| secret.summary != *account) {
            return Ok(Plan::default());
        }
        // From the server, since a cache that lacks a new account would cost the user a Secret.
        let account = match self.client.api::<ServiceAccount>(account.namespace()).get_opt(account.name()).await {
            Err(error) if error.code() == 400 => None,
            found => found?,
        };
        match cached {
            Some(cached) => plan(&self.issuer, cached.object.decode()?, account),
            None => Ok(forget(secret.name(), account)),
        }
    }
}

fn plan(issuer: &Issuer, secret: Secret, account: Option<ServiceAccount>) -> Result<Plan, ApiError> {
    let meta = &secret.metadata;
    let is_its_own = |it: &ServiceAccount| {
        meta.annotations.get(ACCOUNT_UID).is_none_or(|uid| uid.is_empty() || *uid == it.metadata.uid)
    };
    let Some(ServiceAccount { metadata: account, .. }) = account.filter(is_its_own) else {
        return Ok(Plan::default().then(meta.deletion_timestamp.is_none().then(|| Action::delete(&secret))));
    };
    let mut filled = secret.clone();
    let lacks = |key: &str| secret.data.get(key).is_none_or(Vec::is_empty);
    if lacks("token") {
        let claims = SecretClaims::new(&meta.namespace, &meta.name, &account.name, &account.uid);
        filled.data.insert("token".into(), issuer.key.sign(&claims).map_err(ApiError::internal)?.into());
    }
    if lacks("namespace") {
        filled.data.insert("namespace".into(), meta.namespace.clone().into());
    }
    filled.data.insert("ca.crt".into(), issuer.root_ca.clone().into());
    filled.metadata.annotations.insert(ACCOUNT_UID.into(), account.uid);
    Ok(Plan::default().then((filled != secret).then(|| Action::update(filled))))
}

/// Takes a Secret that is gone off its account's list.
fn forget(secret: &str, account: Option<ServiceAccount>) -> Plan {
    let listing = account.filter(|account| account.secrets.iter().any(|listed| listed.name == secret));
    Plan::default().then(listing.map(|mut account| {
        account.secrets.retain(|listed| listed.name != secret);
        Action::update(account)
    }))
}

#[cfg(test)]
mod tests {
    use coracle_pki::Keys;
    use serde_json::json;

    use super::*;
    use crate::testing::{World, outline};

    #[test]
    fn a_secret_is_filled_once_and_goes_with_the_account_that_it_was_filled_for() {
        let issuer = Issuer { key: Keys::generate().unwrap().tokens, root_ca: "pem".into() };
        let mut world = World::default();
        world.add::<ServiceAccount>(json!({"metadata": {"name": "web"}, "secrets": [{"name": "t"}]}));
        world.add::<Secret>(json!({"metadata": {"name": "t", "annotations": {ACCOUNT_NAME: "web"}}}));
        let steps = world.settle(|world| plan(&issuer, world.get("t"), Some(world.get("web"))).unwrap());
        assert_eq!(steps, ["update secrets/t"]);

        let (secret, mut account) = (world.get::<Secret>("t"), world.get::<ServiceAccount>("web"));
        let claims: SecretClaims = issuer.key.verify(str::from_utf8(&secret.data["token"]).unwrap()).unwrap();
        assert_eq!(
            (&*claims.secret, &claims.account_uid, &*secret.data["ca.crt"]),
            ("t", &account.metadata.uid, &b"pem"[..])
        );
        account.metadata.uid = "another".into();
        for account in [None, Some(account)] {
            assert_eq!(outline(&plan(&issuer, secret.clone(), account).unwrap()), "delete secrets/t");
        }
        assert_eq!(world.settle(|world| forget("t", Some(world.get("web")))), ["update serviceaccounts/web"]);
    }
}
