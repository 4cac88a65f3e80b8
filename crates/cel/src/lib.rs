//! The Common Expression Language as Kubernetes 1.34 accepts it. No I/O.
//!
//! An [`Environment`] declares variables and compiles text to a [`Program`]: `syntax` parses it, and `check` gives it
//! types, estimates its cost and lowers it to what `evaluate` runs. Every function is one entry of `library`.
//! [`admission`] and [`device`] are the environments of admission control and of device selectors.

pub mod admission;
mod check;
mod cost;
mod decisions;
mod declared;
pub mod device;
mod error;
mod evaluate;
pub mod formats;
mod library;
pub mod limits;
mod meter;
mod pattern;
mod program;
mod schema;
mod syntax;
mod types;
mod value;

pub use declared::{Declared, is_reserved};
pub use error::{CompileError, EvalError};
pub use meter::Budget;
pub use pattern::pattern;
pub use program::{Environment, Program};
pub use types::Type;
pub use value::Value;
