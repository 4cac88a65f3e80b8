//! The volumes of pods.
//!
//! [`Projection`] and [`Downward`] work out what a volume holds and do no I/O. [`Volumes`] puts it on the host; its
//! calls block. Fetching the objects that a projection names is the caller's job.

mod beneath;
mod downward;
mod driver;
mod error;
mod host_path;
mod layout;
mod projection;
mod remove;
mod writer;

pub use downward::Downward;
pub use driver::{Abilities, Amounts, Driver, DriverError, DriverResult, Place, Properties, Request, Stats};
pub use error::{Error, Result};
pub use layout::{PodVolumes, Volumes};
pub use projection::{Contents, Data, Projection, Source, SourceKind, TokenSpec};
pub use writer::{File, Files};
