//! Questions about who the caller is, and about what someone may do.

use coracle_api::{
    ApiError, Time,
    authentication::SelfSubjectReview,
    authorization::{
        LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview,
        SubjectAccessReviewSpec,
    },
    meta::ObjectMeta,
};

use super::{Filled, validate};
use crate::pipeline::Call;

pub fn own_identity(call: &Call, review: &mut SelfSubjectReview) -> Result<(), ApiError> {
    review.metadata = ObjectMeta { creation_timestamp: Some(Time::now()), ..ObjectMeta::default() };
    review.status.user_info = call.caller.user.clone();
    Ok(())
}

pub fn access<'a>(call: &'a Call, review: &'a mut SubjectAccessReview) -> Filled<'a> {
    Box::pin(async {
        validate(review)?;
        review.status = call.pipeline.review_access(&review.spec).await;
        Ok(())
    })
}

pub fn local_access<'a>(call: &'a Call, review: &'a mut LocalSubjectAccessReview) -> Filled<'a> {
    Box::pin(async {
        validate(review)?;
        review.status = call.pipeline.review_access(&review.spec).await;
        Ok(())
    })
}

pub fn own_access<'a>(call: &'a Call, review: &'a mut SelfSubjectAccessReview) -> Filled<'a> {
    Box::pin(async {
        validate(review)?;
        let question = SubjectAccessReviewSpec {
            resource_attributes: review.spec.resource_attributes.clone(),
            non_resource_attributes: review.spec.non_resource_attributes.clone(),
            ..SubjectAccessReviewSpec::default()
        };
        review.status = call.pipeline.review_access_of(&call.caller.user, &question).await;
        Ok(())
    })
}

pub fn own_rules(call: &Call, review: &mut SelfSubjectRulesReview) -> Result<(), ApiError> {
    if review.spec.namespace.is_empty() {
        return Err(ApiError::bad_request("no namespace on request"));
    }
    let status = call.pipeline.access.rules(&call.caller.user, &review.spec.namespace);
    *review = SelfSubjectRulesReview { status, ..SelfSubjectRulesReview::default() };
    Ok(())
}
