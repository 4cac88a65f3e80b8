//! Sets of paths into an object, and their stored form, FieldsV1.

mod codec;
mod set;
mod step;

pub use self::set::FieldSet;
pub use self::step::Step;
