//! Who is asking.

use std::sync::Arc;

use coracle_api::authentication::{ExtraValue, UserInfo};
use coracle_pki::Identity;
use ring::digest::{SHA256, digest};

/// The key of a user's extras that tells which certificate or token was shown.
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";
const CERTIFICATE_PREFIX: &str = "X509SHA256=";

/// Its members may do anything, whatever the authorizers say.
pub const MASTERS: &str = "system:masters";
pub const AUTHENTICATED: &str = "system:authenticated";
pub const UNAUTHENTICATED: &str = "system:unauthenticated";
pub const ANONYMOUS: &str = "system:anonymous";

#[derive(Debug)]
pub struct Caller {
    pub user: UserInfo,
    /// Who really asks, if `user` is being impersonated.
    pub impersonator: Option<Arc<Caller>>,
}

impl Caller {
    /// Adds the group of all who are authenticated, unless the user is said to be anonymous.
    pub fn new(mut user: UserInfo) -> Self {
        let group = if user.username == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED };
        if !user.groups.iter().any(|it| it == group || it == UNAUTHENTICATED) {
            user.groups.push(group.into());
        }
        Self { user, impersonator: None }
    }

    pub fn authenticated(Identity { user, groups }: Identity) -> Self {
        Self::new(UserInfo { username: user, groups, ..UserInfo::default() })
    }

    pub fn anonymous() -> Self {
        Self::authenticated(Identity::new(ANONYMOUS, &[]))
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
