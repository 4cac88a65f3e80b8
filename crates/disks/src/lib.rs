//! The volumes and snapshots of the built-in storage class. Each is a sparse file on a node, used through a loop device.
//!
//! - `orders` takes from the Node what the controllers ask for, and `store` makes, grows and deletes the files.
//! - `copy` clones them, also while they are written to.
//! - `driver` mounts them for the node's volume manager.
//! - `loops`, `ext4` and `kernel` know nothing of Kubernetes.
//!
//! Nothing exists, on disk or in memory, before the first volume does.

mod copy;
mod driver;
mod error;
mod ext4;
mod kernel;
mod loops;
mod orders;
mod store;

pub use ext4::{PACKAGE, missing_programs};
pub use orders::{Keeper, Pretence, serve};
pub use store::Disks;
