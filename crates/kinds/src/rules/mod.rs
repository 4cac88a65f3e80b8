//! Rules that several kinds share.
//!
//! A rule for one value returns a [`Verdict`](crate::check::Verdict) and is applied with `at.check`, `at.required` or
//! `at.optional`. A rule for a structure is named `check_*` and takes the checker.

pub mod api_version;
pub mod conditions;
pub mod labels;
pub mod metadata;
pub mod names;
pub mod net;
pub mod node_selector;
pub mod numbers;
pub mod paths;
pub mod resources;
pub mod routing;
pub mod webhook;
pub mod wildcards;
