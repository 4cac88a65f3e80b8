//! The API client, with informers and a work queue.
//!
//! A [`Client`] sends requests through a [`Transport`]: the server's own, inside the process, or HTTPS. Code built on
//! it cannot tell which. [`Informers`] make [`Cache`]s that follow the server; their change handlers put keys on a
//! [`WorkQueue`]; workers read the caches, write through the client and tell users through a [`Recorder`].

mod backoff;
mod client;
pub mod clock;
mod collection;
mod discovery;
mod events;
mod https;
mod informer;
mod panics;
mod queue;
#[cfg(test)]
mod scripted;
mod typed;

pub use backoff::Backoff;
pub use client::{Client, JsonRead, Transport};
pub use collection::{Collection, Patch, Selection};
pub use discovery::{Discovery, Served};
pub use events::{Recorder, reference, reference_to};
pub use https::{Claim, Servers, to_http};
pub use informer::{Cache, Entry, Index, Informers, Key};
pub use panics::{Panicked, caught, restarting};
pub use queue::{QueueFigures, QueueTotals, Work, WorkQueue};
pub use typed::Api;
