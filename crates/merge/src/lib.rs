//! Patches, server-side apply and field ownership, over JSON trees and any [`Schema`]. No I/O.
//!
//! The built-in types are schemas as they stand: pass `Pod::TYPE`. [`Writer`] is the way into ownership.

mod error;
mod fields;
mod ownership;
mod patch;
pub mod schema;
mod table;
mod tree;
mod walk;

pub use error::{Conflict, Error, Misfit};
pub use ownership::{Applied, Change, Ignored, Writer, accept_entries, same_ownership, scale};
pub use patch::{json_patch, merge_patch, strategic_merge_patch};
pub use schema::Schema;
