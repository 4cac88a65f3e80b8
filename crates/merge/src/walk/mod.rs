//! The walks over a tree and its schema that ownership is made of.

mod claim;
mod diff;
mod diff_encoded;
mod merge;
mod parts;
mod prune;

pub use self::claim::claim;
pub use self::diff::{Delta, diff};
pub use self::diff_encoded::diff_encoded;
pub use self::merge::merge;
pub use self::prune::prune;
