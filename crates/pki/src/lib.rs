//! Certificates, tokens and kubeconfig files.
//!
//! [`Keys`] is what a cluster keeps on disk: an [`Authority`] that issues certificates and a [`TokenKey`] that signs
//! service account tokens. Everything else is issued anew at each start and held in memory. Both are P-256.
//! [`SecretKeys`] lie beside them, and are opened by the store.

mod authority;
mod error;
mod files;
mod identity;
mod issuing;
mod keys;
mod kubeconfig;
mod request;
mod secret_claims;
mod secret_keys;
pub mod tls;
mod token;
mod trust;

pub use authority::{Authority, Credential};
pub use error::Error;
pub use identity::{Identity, validity};
pub use keys::Keys;
pub use kubeconfig::Kubeconfig;
pub use request::{AlternativeNames, SigningRequest, Terms, Usage, expiry};
pub use secret_claims::SecretClaims;
pub use secret_keys::{SecretKeys, UnsealError, Unsealed};
pub use token::{TokenError, TokenKey, bearer_token};
