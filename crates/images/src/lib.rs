//! Container images on one node: pulled, imported and unpacked for overlayfs.
//!
//! The [`ImageStore`] keeps no state in memory, so any number of processes can use one folder at once and each sees
//! what the others have done.
//!
//! - `store` is the folder, with a record of each `image` under its `reference`. `reclaim` makes room in it.
//! - Images come by `pull` from a `registry` that `registries` has chosen, from an `archive`, or from files of the `host`.
//! - `manifest` reads their documents. `layers` adds each layer whole or not at all, and `unpack` writes its files.

mod archive;
mod compression;
mod digest;
mod error;
mod host;
mod image;
mod in_flight;
mod layers;
mod manifest;
mod progress;
mod pull;
mod reclaim;
mod reference;
mod registries;
mod registry;
mod store;
mod unpack;

pub use digest::Digest;
pub use error::{Error, Result};
pub use host::{HostFile, HostImage};
pub use image::{Image, ImageConfig, Origin};
pub use manifest::architecture;
pub use progress::Progress;
pub use reclaim::{Reclaimed, Thresholds};
pub use reference::Reference;
pub use registries::check_registries;
pub use registry::Credential;
pub use store::ImageStore;
