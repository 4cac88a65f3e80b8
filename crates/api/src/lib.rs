//! The table of the Kubernetes API, and the types and codecs made from it. No I/O.
//!
//! An object has two forms. [`Object`] is its canonical protobuf, immutable and shared; it is what
//! is stored, watched and cached. A generated struct such as [`core::Pod`] is decoded from that to
//! change or inspect it. Structs have Go's zero values, with `Option` only for pointers and times.

mod budget;
pub mod custom;
pub mod document;
mod error;
mod excerpt;
pub mod json;
mod message;
pub mod names;
mod object;
mod preload;
pub mod protobuf;
pub mod reflect;
pub mod request;
mod scalar;
mod scan;
pub mod selector;
pub mod table;
pub mod wire;
pub mod yaml;

#[allow(clippy::all, unused, unused_qualifications)]
mod generated {
    mod prelude {
        pub use std::{collections::BTreeMap, fmt};

        pub(crate) use crate::reflect::message_element;
        pub use crate::{
            AnyKind, Described, Kind, Message,
            reflect::{self, Slot},
            table::{MessageType, Resource},
        };
    }

    include!(concat!(env!("OUT_DIR"), "/structs.rs"));
}

pub use custom::Custom;
pub use error::{ApiError, DecodeError};
pub use excerpt::Excerpt;
pub use generated::*;
pub use message::{AnyKind, Described, Kind, Message};
pub use object::{Meta, Object, Revision};
pub use scalar::{Duration, IntOrString, MicroTime, Quantity, QuantityFormat, RawJson, Time};
