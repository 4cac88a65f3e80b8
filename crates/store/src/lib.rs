//! The revisioned object store.
//!
//! A [`Store`] holds objects in named [`Collection`]s. Every write gets the next revision of the whole store. Reads and
//! watches are served from memory, and never see a write before it is durable.
//!
//! One thread does all writing. It takes whatever has queued up, checks each write's condition, commits the rest to the
//! backend as one transaction, shows them to readers, hands them to watchers, and only then replies.

mod backend;
mod collection;
mod contents;
mod encrypted;
mod error;
mod key;
mod queue;
mod snapshot;
mod sqlite;
mod state;
mod store;
mod watch;
mod writer;

pub use collection::{Collection, Usage};
pub use error::{Expired, OpenError, ReadError, WatchEnded, WriteError};
pub use key::Range;
pub use snapshot::Snapshot;
pub use store::{Limits, Store};
pub use watch::{Delivery, Event, EventKind, Filter, Start, Watch};
