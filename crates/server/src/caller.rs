//! Who is asking.

use coracle_api::authentication::{ExtraValue, UserInfo};
use coracle_pki::Identity;
use ring::digest::{SHA256, digest};

/// The key of a user's extras that tells which certificate or token was shown.
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";
pub const CERTIFICATE_PREFIX: &str = "X509SHA256=";

#[derive(Debug)]
pub struct Caller {
    pub user: UserInfo,
}

impl Caller {
    pub fn authenticated(Identity { user, mut groups }: Identity) -> Self {
        groups.push("system:authenticated".into());
        Self { user: UserInfo { username: user, groups, ..UserInfo::default() } }
    }

    /// The holder of a certificate that has been verified.
    pub fn certified(der: &[u8]) -> Result<Self, coracle_pki::Error> {
        let mut caller = Self::authenticated(Identity::from_certificate(der)?);
        caller.note(CREDENTIAL_ID, format!("{CERTIFICATE_PREFIX}{}", hex::encode(digest(&SHA256, der))));
        Ok(caller)
    }

    pub fn note(&mut self, key: &str, value: String) {
        self.user.extra.insert(key.into(), ExtraValue { items: vec![value] });
    }
}
