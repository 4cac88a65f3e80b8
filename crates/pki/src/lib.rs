//! Certificates, tokens and kubeconfig files.
//!
//! [`Keys`] is what a cluster keeps on disk: an [`Authority`] that issues certificates and a [`TokenKey`] that signs
//! service account tokens. Both are P-256. Everything else is issued at each start, held in memory and [`Renewing`].
//! [`SecretKeys`] lie beside them, and are opened by the store. A machine that has joined keeps a [`NodeKey`].

mod authority;
mod error;
pub mod files;
mod identity;
mod issuing;
mod key_files;
mod keys;
mod kubeconfig;
mod lapsed;
mod node_key;
mod renewing;
mod replaceable;
mod request;
mod secret_claims;
mod secret_keys;
pub mod tls;
mod token;
mod trust;

pub use authority::{Authority, Credential, EARLIEST_TIME};
pub use error::Error;
pub use identity::{Identity, validity};
pub use key_files::KeyFiles;
pub use keys::Keys;
pub use kubeconfig::Kubeconfig;
pub use node_key::{NodeKey, fingerprint};
pub use renewing::Renewing;
pub use replaceable::Replaceable;
pub use request::{AlternativeNames, SigningRequest, Terms, Usage, expiry};
pub use secret_claims::SecretClaims;
pub use secret_keys::{SecretKeys, UnsealError, Unsealed};
pub use token::{TokenError, TokenKey, bearer_token, detached_signature};
