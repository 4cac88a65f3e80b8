//! The kinds of the `authorization` group.

mod access_reviews;

use coracle_api::authorization as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::LocalSubjectAccessReview>(),
    AnyStrategy::of::<api::SelfSubjectAccessReview>(),
    AnyStrategy::of::<api::SubjectAccessReview>(),
];
