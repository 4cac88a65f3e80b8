//! Cluster DNS.
//!
//! `records` knows the cluster's names, `upstream` asks the host's resolvers about all others,
//! `resolver` chooses between them, and `server` does the listening.

mod records;
mod resolver;
mod server;
mod service;
mod transport;
mod upstream;

pub use self::resolver::Resolver;
pub use self::server::Server;
pub use self::service::keep_service;

pub const PORT: u16 = 53;
