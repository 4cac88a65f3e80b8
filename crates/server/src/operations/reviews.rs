//! Questions about who the caller is, and about what someone may do.

use coracle_api::{
    ApiError, Time,
    authentication::SelfSubjectReview,
    authorization::{LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview},
    meta::ObjectMeta,
};

use super::validate;
use crate::{access, pipeline::Call};

pub fn own_identity(call: &Call, review: &mut SelfSubjectReview) -> Result<(), ApiError> {
    review.metadata = ObjectMeta { creation_timestamp: Some(Time::now()), ..ObjectMeta::default() };
    review.status.user_info = call.caller.user.clone();
    Ok(())
}

pub fn access(_: &Call, review: &mut SubjectAccessReview) -> Result<(), ApiError> {
    validate(review)?;
    review.status = access::of_subject(&review.spec);
    Ok(())
}

pub fn local_access(_: &Call, review: &mut LocalSubjectAccessReview) -> Result<(), ApiError> {
    validate(review)?;
    review.status = access::of_subject(&review.spec);
    Ok(())
}

pub fn own_access(_: &Call, review: &mut SelfSubjectAccessReview) -> Result<(), ApiError> {
    validate(review)?;
    review.status = access::of_caller();
    Ok(())
}

pub fn own_rules(_: &Call, review: &mut SelfSubjectRulesReview) -> Result<(), ApiError> {
    if review.spec.namespace.is_empty() {
        return Err(ApiError::bad_request("no namespace on request"));
    }
    *review = SelfSubjectRulesReview { status: access::rules_of_caller(), ..SelfSubjectRulesReview::default() };
    Ok(())
}
