//! Discovery and OpenAPI documents, as plain functions of the resources that a server has. No I/O and no cache.
//!
//! `routes` says which operations exist and `schemas` what they carry; `v2` and `v3` write both in their own way.

mod custom;
mod descriptions;
pub mod discovery;
mod document;
mod foreign;
mod gnostic;
mod groups;
mod operation;
mod parameters;
mod routes;
mod schemas;
pub mod v2;
pub mod v3;

pub use custom::{CustomSchema, Definitions};
pub use foreign::Foreign;
