//! The API server.
//!
//! A request comes from `http` or, inside the process, from `local`. Either way it goes through the one `pipeline`,
//! which asks the `catalog` for the kind's strategy, has `admission` look at writes, and alone knows the store.

mod admission;
mod caller;
mod catalog;
mod http;
mod local;
mod operations;
mod pipeline;
mod server;
mod upkeep;

use caller::Caller;
pub use server::{Config, Error, Server};
