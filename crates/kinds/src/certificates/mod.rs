//! The kinds of the `certificates` group.

mod pem;
mod signing_request;

use coracle_api::certificates as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::CertificateSigningRequest>()];
