//! How a machine becomes a node of a cluster, and stays one.
//!
//! - `token` makes, lists and deletes bootstrap tokens. One as `join` takes it also pins the cluster's authority.
//! - `discovery` fetches that authority's certificate, and `signing` gets certificates from it.
//! - `member` puts them together, and `upkeep` renews the certificates and follows the list of servers.
//! - `folder` is all that a machine keeps of this.

mod discovery;
mod folder;
mod member;
mod signing;
pub mod token;
mod upkeep;

use std::time::Duration;

use coracle_api::ApiError;
use coracle_client::Backoff;

pub use discovery::pin_of;
pub use member::{Application, Member};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this machine has not joined yet; run the command that `coracle token create` prints on a server")]
    NotJoined,
    #[error("the server at {0} is not the cluster's that the token is for; nothing secret was sent to it")]
    WrongAuthority(String),
    #[error("this machine belongs to another cluster than the token; run `coracle reset` first")]
    OtherCluster,
    #[error("the token has expired or was deleted; make a new one with `coracle token create`")]
    BadToken,
    #[error("the cluster no longer knows this machine as {0}; join with a new token from `coracle token create`")]
    Forgotten(String),
    #[error("the cluster refuses a certificate for the node {node}: {why}")]
    Refused { node: String, why: String },
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Pki(#[from] coracle_pki::Error),
}

/// Tries again for as long as the fault may pass, as when machines boot before their server.
async fn persist<T, F: Future<Output = Result<T, Error>>>(what: &str, attempt: impl Fn() -> F) -> Result<T, Error> {
    let mut failures = 0;
    loop {
        match attempt().await {
            Err(Error::Api(error)) if error.code() >= 500 || error.code() == 429 || error.is_not_found() => {
                if failures > 2 {
                    tracing::warn!(%error, "cannot {what} yet");
                }
                tokio::time::sleep(RETRY.delay(failures)).await;
                failures += 1;
            }
            outcome => return outcome,
        }
    }
}
