//! Cluster DNS.
//!
//! `records` knows the cluster's names, `upstream` asks the host's resolvers about all others and
//! keeps a `cache`, `resolver` chooses between them, and `server` does the listening.

mod cache;
mod records;
mod resolver;
mod server;
mod service;
mod transport;
mod upstream;

pub use self::resolver::Resolver;
pub use self::server::Server;
pub use self::service::{NAME, NAMESPACE, keep_service};

pub const PORT: u16 = 53;
