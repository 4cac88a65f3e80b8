//! The revisioned object store.
//!
//! A [`Store`] holds objects in named [`Collection`]s. Every write gets the next revision of the whole store. Reads and
//! watches are served from memory, and never see a write before it is durable.
//!
//! In the embedded store one thread does all writing. It takes whatever has queued up, checks each write's condition,
//! commits the rest to the backend as one transaction, shows them to readers, hands them to watchers, and only then
//! replies. A store that several servers share is a mirror of `etcd` instead.
//!
//! A [`Home`] opens either kind in a data folder, and makes and restores a [`Backup`].

mod backend;
mod backup;
mod collection;
mod contents;
mod encrypted;
mod error;
mod etcd;
mod field_index;
mod home;
mod key;
mod key_set;
mod last_backup;
mod migration;
mod queue;
mod snapshot;
mod sqlite;
mod state;
mod store;
mod watch;
mod writer;

pub use backup::{Backup, BadBackup};
pub use collection::{Collection, Turn, Usage};
pub use error::{Expired, OpenError, ReadError, Unreachable, WatchEnded, WriteError};
pub use etcd::EtcdConfig;
pub use field_index::IndexedField;
pub use home::Home;
pub use key::Range;
pub use snapshot::Snapshot;
pub use store::{Limits, Store};
pub use watch::{Delivery, Event, EventKind, Filter, Start, Watch};
