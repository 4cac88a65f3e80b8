//! Label and field selectors.

mod fields;
mod labels;

pub use fields::{FieldReader, FieldTerm, parse_fields};
pub use labels::{Operator, Requirement, Selector};
