//! Certificates, tokens and kubeconfig files.
//!
//! [`Keys`] is what a cluster keeps on disk: an [`Authority`] that issues certificates and a [`TokenKey`] that signs
//! service account tokens. Everything else is issued anew at each start and held in memory. All keys are P-256.

mod authority;
mod error;
mod files;
mod identity;
mod keys;
mod kubeconfig;
pub mod tls;
mod token;

pub use authority::{Authority, Credential};
pub use error::Error;
pub use identity::Identity;
pub use keys::Keys;
pub use kubeconfig::Kubeconfig;
pub use token::{TokenError, TokenKey};
