use serde::{Deserialize, Serialize};

use crate::Identity;

/// The claims of the token in a Secret of the type `kubernetes.io/service-account-token`. It has no expiry, and lasts
/// as long as that Secret holds it.
#[derive(Debug, Deserialize, Serialize)]
pub struct SecretClaims {
    iss: String,
    sub: String,
    #[serde(rename = "kubernetes.io/serviceaccount/namespace")]
    pub namespace: String,
    #[serde(rename = "kubernetes.io/serviceaccount/secret.name")]
    pub secret: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.name")]
    pub account: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.uid")]
    pub account_uid: String,
}

impl SecretClaims {
    pub fn new(namespace: &str, secret: &str, account: &str, account_uid: &str) -> Self {
        Self {
            iss: "kubernetes/serviceaccount".into(),
            sub: Identity::service_account(namespace, account).user,
            namespace: namespace.into(),
            secret: secret.into(),
            account: account.into(),
            account_uid: account_uid.into(),
        }
    }
}
