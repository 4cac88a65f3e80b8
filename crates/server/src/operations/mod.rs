//! Requests that store no object of their own, but do something or answer a question.

mod binding;
mod components;
mod eviction;
mod reviews;
mod token;

use coracle_api::{
    AnyKind, ApiError, Described, Kind, Object,
    authentication::{SelfSubjectReview, TokenRequest, TokenReview},
    authorization::{LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview},
    core::{Binding, ComponentStatus},
    meta::Status,
    policy::Eviction,
    table::MessageType,
};
use futures_util::future::{BoxFuture, ready};

use crate::pipeline::{Call, Outcome};

/// Takes a body that has its defaults and has been admitted.
pub type Operation = for<'a> fn(Call<'a>, Box<dyn AnyKind>) -> BoxFuture<'a, Result<Outcome, ApiError>>;

/// The operation that a create with a body of this type asks for.
pub fn find(body: &MessageType) -> Option<Operation> {
    static OPERATIONS: &[(&MessageType, Operation)] = &[
        (Binding::TYPE, |call, body| Box::pin(binding::bind(call, body))),
        (Eviction::TYPE, |call, body| Box::pin(eviction::evict(call, body))),
        (TokenRequest::TYPE, |call, body| Box::pin(answer_later(call, body, token::issue))),
        (TokenReview::TYPE, |call, body| Box::pin(answer_later(call, body, token::review))),
        (SelfSubjectReview::TYPE, |call, body| answer(&call, body, reviews::own_identity)),
        (SubjectAccessReview::TYPE, |call, body| Box::pin(answer_later(call, body, reviews::access))),
        (LocalSubjectAccessReview::TYPE, |call, body| Box::pin(answer_later(call, body, reviews::local_access))),
        (SelfSubjectAccessReview::TYPE, |call, body| Box::pin(answer_later(call, body, reviews::own_access))),
        (SelfSubjectRulesReview::TYPE, |call, body| answer(&call, body, reviews::own_rules)),
    ];
    OPERATIONS.iter().find(|(r#type, _)| *r#type == body).map(|(_, operation)| *operation)
}

/// The objects of a resource that is worked out for each read.
pub fn computed(call: &Call) -> Option<Vec<Object>> {
    (call.resource() == ComponentStatus::RESOURCE).then(|| components::statuses(call.pipeline))
}

/// Sends a question back with what `fill` has written into it.
fn answer<K: AnyKind>(
    call: &Call,
    body: Box<dyn AnyKind>,
    fill: fn(&Call, &mut K) -> Result<(), ApiError>,
) -> BoxFuture<'static, Result<Outcome, ApiError>> {
    let filled = typed::<K>(body).and_then(|mut question| {
        call.track_create(&mut *question)?;
        fill(call, &mut question)?;
        Ok(Outcome::Created(Object::new(&*question)))
    });
    Box::pin(ready(filled))
}

/// The same for a question that may have to be put to another server.
async fn answer_later<K: AnyKind>(
    call: Call<'_>,
    body: Box<dyn AnyKind>,
    fill: for<'a> fn(&'a Call, &'a mut K) -> Filled<'a>,
) -> Result<Outcome, ApiError> {
    let mut question = typed::<K>(body)?;
    call.track_create(&mut *question)?;
    fill(&call, &mut question).await?;
    Ok(Outcome::Created(Object::new(&*question)))
}

type Filled<'a> = BoxFuture<'a, Result<(), ApiError>>;

fn typed<K: AnyKind>(body: Box<dyn AnyKind>) -> Result<Box<K>, ApiError> {
    body.downcast().ok_or_else(|| ApiError::internal("an operation was given a body of another type"))
}

fn validate(body: &dyn AnyKind) -> Result<(), ApiError> {
    coracle_kinds::body_strategy(body.message_type()).validate_create(body).map(drop)
}

fn success() -> Outcome {
    Outcome::Status(Status { status: "Success".into(), code: 201, ..Status::default() }.into())
}
