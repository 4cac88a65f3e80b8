//! The Secrets that hold bootstrap tokens. The server stops accepting one at the moment at which it is due for deletion.

use coracle_api::{Time, core::Secret};

pub const NAMESPACE: &str = "kube-system";
pub const TYPE: &str = "bootstrap.kubernetes.io/token";

/// `None` if the token lasts for ever. An expiry that cannot be read has passed.
pub fn expiry(secret: &Secret) -> Option<Time> {
    let text = secret.data.get("expiration").filter(|text| !text.is_empty())?;
    Some(String::from_utf8_lossy(text).parse().unwrap_or(Time::from_seconds(0)))
}
