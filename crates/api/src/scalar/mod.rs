//! Messages that JSON shows as a single value.

mod int_or_string;
mod quantity;
mod raw_json;
mod time;

pub use int_or_string::IntOrString;
pub use quantity::{Quantity, QuantityFormat};
pub use raw_json::RawJson;
pub use time::{Duration, MicroTime, Time};
