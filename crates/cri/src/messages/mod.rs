//! The messages of CRI v1, with only the fields that are used. Those of one shape share a type.

mod container;
mod image;
mod node;
mod sandbox;

use std::collections::BTreeMap;

use prost::Message;

pub use self::{container::*, image::*, node::*, sandbox::*};

pub type Labels = BTreeMap<String, String>;

/// Names a sandbox or a container, in a request or a response. Only requests for a status know `verbose`.
#[derive(Clone, PartialEq, Message)]
pub struct Id {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bool, tag = "2")]
    pub verbose: bool,
}

/// A number that is told from an absent one.
#[derive(Clone, PartialEq, Message)]
pub struct Number {
    #[prost(int64, tag = "1")]
    pub value: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Url {
    #[prost(string, tag = "1")]
    pub url: String,
}
